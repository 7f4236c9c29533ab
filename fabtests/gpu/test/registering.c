/* Asking for FI_HMEM, and each way to register GPU memory. */
#include "provider.h"

static int get_info(uint64_t caps, int mr_mode, enum fi_ep_type type, struct fi_info **info)
{
	struct fi_info *hints = setup_hints(&(struct setup){ .caps = caps });
	int err;

	hints->domain_attr->mr_mode = (hints->domain_attr->mr_mode & ~FI_MR_HMEM) | mr_mode;
	hints->ep_attr->type = type ?: hints->ep_attr->type;
	err = fi_getinfo(test_api_version(), NULL, NULL, 0, hints, info);
	fi_freeinfo(hints);
	return err;
}

TEST(hmem_is_given_only_when_asked_for_with_its_mode, .kinds = RELIABLE, .not_on_iwarp = PLAIN)
{
	struct fi_info *info;

	CHECK_OK(get_info(0, FI_MR_HMEM, 0, &info));
	CHECK_LACKS(info->caps, FI_HMEM);
	CHECK_LACKS(info->domain_attr->mr_mode, FI_MR_HMEM);
	CHECK_EQ(gpu_counts().calls, 0);
	fi_freeinfo(info);
	CHECK_ERR(get_info(FI_HMEM, 0, 0, &info), FI_ENODATA);
	CHECK_OK(get_info(FI_HMEM, FI_MR_HMEM, 0, &info));
	CHECK_HAS(info->caps & info->tx_attr->caps & info->rx_attr->caps, FI_HMEM);
	CHECK_HAS(info->domain_attr->mr_mode, FI_MR_HMEM);
	CHECK_EQ(info->domain_attr->mr_key_size, test_kind == PLAIN ? 4 : 8);
	fi_freeinfo(info);
}

TEST(datagrams_have_no_hmem, .kinds = DGRAM)
{
	struct fi_info *info;

	CHECK_ERR(get_info(FI_HMEM, FI_MR_HMEM, 0, &info), FI_ENODATA);
}

TEST(setting_can_withhold_hmem, .env = "FI_WEFT_HMEM=off")
{
	struct fi_info *info;

	CHECK_ERR(get_info(FI_HMEM, FI_MR_HMEM, 0, &info), FI_ENODATA);
}

TEST(setting_offers_hmem_with_no_driver_call, .env = "FI_WEFT_HMEM=yes")
{
	struct pair pair = GPU_PAIR();

	transfer(pair.a, pair.b, RENDEZVOUS);
	CHECK_EQ(gpu_counts().calls, 0);
}

TEST(endpoint_needs_a_domain_with_hmem)
{
	struct node *node = NODE(.no_endpoint = true);
	struct fid_ep *ep;

	node->info->caps |= FI_HMEM;
	CHECK_ERR(fi_endpoint(node->domain, node->info, &ep, NULL), FI_EINVAL);
}

TEST(cuda_memory_is_registered_by_its_dmabuf, .kinds = RELIABLE, CARD_REACHES_GPU)
{
	struct pair pair = GPU_PAIR();

	gpu_imitate("no-peer-memory");
	gpu_workout(pair);
	CHECK_GE(gpu_counts().exports, 1);
	CHECK_EQ(gpu_counts().copies, 0);
}

TEST(peer_memory_serves_where_there_is_no_dmabuf, .kinds = RELIABLE, CARD_REACHES_GPU)
{
	struct pair pair = GPU_PAIR();

	gpu_imitate("no-export");
	gpu_workout(pair);
	gpu_imitate("no-export=0,no-dmabuf");
	gpu_message(pair, RENDEZVOUS);
	CHECK_EQ(gpu_counts().dmabuf_registrations, 0);
	CHECK_EQ(gpu_counts().copies, 0);
}

static int register_as(struct node *node, struct buffer *buffer, const void *what,
		       enum fi_hmem_iface iface, uint64_t flags)
{
	struct fi_mr_attr attr = { what, 1, ACCESS_LOCAL, .iface = iface };
	int err = fi_mr_regattr(node->domain, &attr, flags, &buffer->mr);

	if (err)
		return err;
	node_own(node, &buffer->mr->fid);
	buffer->desc = fi_mr_desc(buffer->mr);
	return 0;
}

/* The region starts some way into its dmabuf, and the descriptor is closed at once. */
static struct buffer by_dmabuf(struct node *node, size_t len, enum fi_hmem_iface iface)
{
	uint8_t *memory = gpu_alloc(len + 5000);
	struct buffer buffer = { .data = memory + 5000, .len = len };
	struct dmabuf dmabuf = { .len = len };

	dmabuf.fd = gpu_dmabuf(memory, len + 5000, &dmabuf.offset);
	dmabuf.base_addr = memory - dmabuf.offset;
	dmabuf.offset += 5000;
	CHECK_OK(register_as(node, &buffer, &dmabuf, iface, MR_DMABUF));
	close(dmabuf.fd);
	return buffer;
}

static void exchange(struct pair pair, struct buffer out, struct buffer in)
{
	pattern_fill(out.data, out.len, 7);
	post_recv(pair.b, &in);
	post_send(pair.a, &out);
	expect_done(pair.b->rx_cq, &in);
	expect_done(pair.a->tx_cq, &out);
	CHECK_PATTERN(in.data, in.len, 7);
}

TEST(any_vendors_memory_needs_no_gpu_library, .kinds = RELIABLE, CARD_REACHES_GPU,
     .env = "FI_WEFT_HMEM=yes")
{
	struct pair pair = GPU_PAIR();
	size_t descriptors;

	transfer(pair.a, pair.b, 1);
	for (size_t len = 8; len <= MIB; len *= 32) {
		struct buffer peer = { .data = gpu_alloc(len), .len = len };

		CHECK_OK(register_as(pair.b, &peer, &(struct iovec){ peer.data, len }, FI_HMEM_ROCR,
				     FI_HMEM_DEVICE_ONLY));
		exchange(pair, by_dmabuf(pair.a, len, FI_HMEM_ZE), peer);
	}
	CHECK_EQ(gpu_counts().calls, 0);
	descriptors = count_entries("/proc/self/fd");
	node_drop(pair.a, &by_dmabuf(pair.a, 8, FI_HMEM_ZE).mr->fid);
	CHECK_EQ(count_entries("/proc/self/fd"), descriptors);
}

TEST(dmabuf_that_the_card_refuses_is_copied, .kinds = MATCHING)
{
	struct pair pair = GPU_PAIR();

	cut_off_the_card();
	exchange(pair, by_dmabuf(pair.a, RENDEZVOUS, FI_HMEM_CUDA),
		 by_dmabuf(pair.b, RENDEZVOUS, FI_HMEM_CUDA));
	CHECK_EQ(gpu_counts().bytes_to_device, RENDEZVOUS);
}

TEST(memory_that_nothing_reaches_is_refused, .kinds = RELIABLE, .not_on_iwarp = PLAIN,
     .env = "FI_LOG_LEVEL=warn")
{
	struct node *node = NODE(.caps = GPU_CAPS);
	struct buffer buffer = { .data = gpu_alloc(8), .len = 8 };

	cut_off_the_card();
	log_capture();
	CHECK_ERR(register_as(node, &buffer, &(struct iovec){ buffer.data, 8 },
			      test_kind == PLAIN ? FI_HMEM_CUDA : FI_HMEM_ROCR, 0),
		  FI_EOPNOTSUPP);
	CHECK_MENTIONS(log_release(), "weft-doctor");
}

TEST(bad_registrations_are_refused)
{
	struct node *node = NODE(.caps = GPU_CAPS), *without = NODE();
	struct buffer buffer = { .data = gpu_alloc(8), .len = 8 };
	struct dmabuf dmabuf = { -1, 0, 8, buffer.data };

	CHECK_ERR(register_as(node, &buffer, &dmabuf, FI_HMEM_CUDA, MR_DMABUF), FI_EINVAL);
	CHECK_ERR(register_as(node, &buffer, NULL, FI_HMEM_CUDA, MR_DMABUF), FI_EINVAL);
	CHECK_ERR(register_as(node, &buffer, &(struct iovec){ NULL, 8 }, FI_HMEM_CUDA, 0),
		  FI_EINVAL);
	CHECK_ERR(register_as(without, &buffer, &dmabuf, FI_HMEM_CUDA, MR_DMABUF), FI_EBADFLAGS);
}

TEST(host_allocation_of_a_gpu_library_is_host_memory)
{
	static uint8_t out[ONE_PIECE];
	struct pair pair = GPU_PAIR();
	struct buffer buffer = { .data = out, .len = sizeof(out) };

	CHECK_OK(register_as(pair.a, &buffer, &(struct iovec){ out, sizeof(out) }, FI_HMEM_CUDA,
			     FI_HMEM_HOST_ALLOC));
	exchange(pair, buffer, *buffer_new(pair.b, sizeof(out)));
	CHECK_EQ(gpu_counts().copies + node_stats(pair.a).gpu_moved_bytes, 0);
}

TEST(raw_key_of_gpu_memory_keeps_its_meaning, .kinds = MATCHING)
{
	struct pair pair = GPU_PAIR();
	struct buffer *buffer = buffer_on_gpu(pair.b, 8, ACCESS_ALL);
	uint8_t raw[8];
	size_t size = sizeof(raw);
	uint64_t base, key;

	CHECK_OK(fi_mr_raw_attr(buffer->mr, &base, raw, &size, 0));
	CHECK_OK(fi_mr_map_raw(pair.a->domain, base, raw, size, &key, 0));
	CHECK_EQ(key, buffer->key);
}

TEST(closing_gives_back_all_that_the_driver_lent, .kinds = RELIABLE)
{
	struct pair pair = GPU_PAIR();
	struct gpu_counts counts;

	gpu_workout(pair);
	nodes_close_all();
	counts = gpu_counts();
	CHECK_EQ(counts.regions + counts.streams + counts.context_holds + counts.in_flight, 0);
}
