/* Options and transfers for the tests of GPU memory. */
#include "provider.h"

void cut_off_the_card(void)
{
	gpu_imitate("no-peer-memory,no-dmabuf");
}

int set_p2p(struct fid_ep *ep, int mode)
{
	return fi_setopt(&ep->fid, FI_OPT_ENDPOINT, FI_OPT_FI_HMEM_P2P, &mode, sizeof(mode));
}

int permit_cuda(struct fid_ep *ep, bool permitted)
{
	return fi_setopt(&ep->fid, FI_OPT_ENDPOINT, OPT_CUDA_API_PERMITTED, &permitted,
			 sizeof(permitted));
}

void forbid_cuda(struct node *node)
{
	CHECK_OK(permit_cuda(node->ep, false));
}

void disable_p2p(struct node *node)
{
	CHECK_OK(set_p2p(node->ep, FI_HMEM_P2P_DISABLED));
}

void require_p2p(struct node *node)
{
	CHECK_OK(set_p2p(node->ep, FI_HMEM_P2P_REQUIRED));
}

struct buffer *gpu_filled(struct node *node, size_t len, uint64_t seed)
{
	struct buffer *buffer = buffer_on_gpu(node, len, ACCESS_LOCAL);

	pattern_fill(buffer->data, len, seed);
	return buffer;
}

void gpu_message(struct pair pair, size_t len)
{
	struct buffer *in = buffer_on_gpu(pair.b, len, FI_RECV),
		      *out = gpu_filled(pair.a, len, len);

	test_note("a message of %zu bytes", len);
	post_recv(pair.b, in);
	post_send(pair.a, out);
	CHECK_EQ(expect_done(pair.b->rx_cq, in).len, len);
	CHECK_PATTERN(in->data, len, len);
	expect_done(pair.a->tx_cq, out);
}

static void unexpected_message(struct pair pair, size_t len)
{
	struct buffer *in = buffer_on_gpu(pair.b, len, FI_RECV),
		      *out = gpu_filled(pair.a, len, len);

	test_note("an unexpected message of %zu bytes", len);
	post_tsend(pair.a, out, 1);
	await_unexpected(pair.b, 1);
	post_trecv(pair.b, in, 1);
	expect_done(pair.b->rx_cq, in);
	CHECK_PATTERN(in->data, len, len);
	expect_done(pair.a->tx_cq, out);
}

void gpu_write_and_read(struct pair pair, size_t len)
{
	struct buffer *target = buffer_on_gpu(pair.b, len, ACCESS_ALL);
	struct buffer *in = buffer_on_gpu(pair.a, len, FI_READ),
		      *out = gpu_filled(pair.a, len, len);

	test_note("a write and a read of %zu bytes", len);
	WRITE(pair.a, out, target, .flags = FI_DELIVERY_COMPLETE);
	expect_done(pair.a->tx_cq, out);
	CHECK_PATTERN(target->data, len, len);
	post_read(pair.a, in, target);
	expect_done(pair.a->tx_cq, in);
	CHECK_PATTERN(in->data, len, len);
}

void gpu_workout(struct pair pair)
{
	static const size_t sizes[] = { 1, 32, 200, 4097, SEVERAL_PIECES, 65537, 300001 };

	for (size_t i = 0; i < COUNT_OF(sizes); i++) {
		gpu_message(pair, sizes[i]);
		gpu_write_and_read(pair, sizes[i]);
		if (node_is(pair.a, MATCHING))
			unexpected_message(pair, sizes[i]);
	}
}
