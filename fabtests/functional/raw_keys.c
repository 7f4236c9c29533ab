/* A region's key as bytes, the way that portable programs exchange it. */
#include "support.h"

TEST(a_mapped_raw_key_reaches_the_region, .kinds = RELIABLE)
{
	struct pair pair = PAIR(.caps = FI_RMA);
	struct buffer *target = buffer_exposed(pair.b, 100, ACCESS_ALL), remote = { .len = 100 };
	struct buffer *out = buffer_filled(pair.a, 100, 1), *in = buffer_new(pair.a, 100);
	uint8_t raw[64];
	size_t size = sizeof(raw);

	CHECK_OK(fi_mr_raw_attr(target->mr, &remote.addr, raw, &size, 0));
	CHECK_EQ(size, pair.b->info->domain_attr->mr_key_size);
	CHECK_OK(fi_mr_map_raw(pair.a->domain, remote.addr, raw, size, &remote.key, 0));
	post_write(pair.a, out, &remote);
	expect_done(pair.a->tx_cq, out);
	post_read(pair.a, in, &remote);
	expect_done(pair.a->tx_cq, in);
	CHECK_PATTERN(in->data, 100, 1);
	CHECK_PATTERN(target->data, 100, 1);
	CHECK_OK(fi_mr_unmap_key(pair.a->domain, remote.key));
}

TEST(local_and_empty_regions_have_raw_keys_too, .kinds = RDM | DGRAM)
{
	struct node *node = NODE();
	char memory[8];

	for (size_t len = 0; len <= sizeof(memory); len += sizeof(memory)) {
		uint8_t raw[8];
		size_t size = sizeof(raw);
		uint64_t base, key;
		struct fid_mr *mr;

		CHECK_OK(fi_mr_reg(node->domain, memory, len, FI_SEND, 0, 0, 0, &mr, NULL));
		node_own(node, &mr->fid);
		CHECK_OK(fi_mr_raw_attr(mr, &base, raw, &size, 0));
		CHECK_EQ(base, memory);
		CHECK_OK(fi_mr_map_raw(node->domain, base, raw, size, &key, 0));
		CHECK_EQ(key, fi_mr_key(mr));
		CHECK_OK(fi_mr_unmap_key(node->domain, key));
	}
}

TEST(wrong_sizes_of_a_raw_key_are_refused)
{
	struct node *node = NODE(.caps = FI_RMA);
	struct fid_mr *mr = buffer_exposed(node, 8, ACCESS_ALL)->mr;
	size_t needed = node->info->domain_attr->mr_key_size, size = 0;
	uint8_t raw[64] = { 0 };
	uint64_t base, key;

	CHECK_ERR(fi_mr_raw_attr(mr, NULL, NULL, &size, 0), FI_ETOOSMALL);
	CHECK_EQ(size, needed);
	size--;
	CHECK_ERR(fi_mr_raw_attr(mr, &base, raw, &size, 0), FI_ETOOSMALL);
	CHECK_EQ(size, needed);
	CHECK_ZEROS(raw, sizeof(raw));
	CHECK_ERR(fi_mr_raw_attr(mr, &base, raw, NULL, 0), FI_EINVAL);
	CHECK_ERR(fi_mr_raw_attr(mr, &base, NULL, &size, 0), FI_EINVAL);
	CHECK_ERR(fi_mr_raw_attr(mr, &base, raw, &size, FI_SEND), FI_EBADFLAGS);
	CHECK_OK(fi_mr_raw_attr(mr, &base, raw, &size, 0));
	CHECK_ERR(fi_mr_map_raw(node->domain, base, raw, size - 1, &key, 0), FI_EINVAL);
	CHECK_ERR(fi_mr_map_raw(node->domain, base, raw, sizeof(raw), &key, 0), FI_EINVAL);
	CHECK_ERR(fi_mr_map_raw(node->domain, base, NULL, size, &key, 0), FI_EINVAL);
	CHECK_ERR(fi_mr_map_raw(node->domain, base, raw, size, &key, FI_SEND), FI_EBADFLAGS);
}
