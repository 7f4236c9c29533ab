/* Who moves GPU memory: the card, the driver or the application, as the options say. */
#include "provider.h"

static size_t overridden;

static ssize_t copy_out(void *to, size_t len, enum fi_hmem_iface iface, uint64_t device,
			const struct iovec *iov, size_t count, uint64_t offset)
{
	CHECK(gpu_owns(iov->iov_base) && count == 1 && offset + len <= iov->iov_len);
	memcpy(to, (char *)gpu_view(iov->iov_base) + offset, len);
	__atomic_fetch_add(&overridden, len, __ATOMIC_RELAXED);
	return (ssize_t)len;
}

static ssize_t copy_in(enum fi_hmem_iface iface, uint64_t device, const struct iovec *iov,
		       size_t count, uint64_t offset, const void *from, size_t len)
{
	CHECK(gpu_owns(iov->iov_base) && count == 1 && offset + len <= iov->iov_len);
	memcpy((char *)gpu_view(iov->iov_base) + offset, from, len);
	__atomic_fetch_add(&overridden, len, __ATOMIC_RELAXED);
	return (ssize_t)len;
}

static void override(struct node *node)
{
	struct fi_hmem_override_ops ops = { sizeof(ops), copy_out, copy_in };

	CHECK_OK(fi_set_ops(&node->domain->fid, FI_SET_OPS_HMEM_OVERRIDE, 0, &ops, NULL));
	forbid_cuda(node);
}

static uint64_t by_card(struct pair pair)
{
	struct fi_weft_stats a = node_stats(pair.a), b = node_stats(pair.b);

	return a.gpu_direct_bytes + a.gpu_moved_bytes + b.gpu_direct_bytes + b.gpu_moved_bytes;
}

TEST(card_does_it_all_with_cuda_forbidden, .kinds = RELIABLE, CARD_REACHES_GPU)
{
	struct pair pair = GPU_PAIR(.before_enable = forbid_cuda);
	size_t calls = gpu_counts().calls;

	gpu_workout(pair);
	CHECK_EQ(gpu_counts().calls, calls);
}

TEST(required_and_preferred_use_the_card, .kinds = RELIABLE, CARD_REACHES_GPU)
{
	struct node *preferring = NODE(.caps = GPU_CAPS, .no_endpoint = true);
	int mode = -1;
	struct fid_ep *ep;

	gpu_workout(GPU_PAIR(.before_enable = require_p2p));
	CHECK_EQ(gpu_counts().copies, 0);
	CHECK_OK(fi_endpoint(preferring->domain, preferring->info, &ep, NULL));
	node_own(preferring, &ep->fid);
	CHECK_OK(fi_getopt(&ep->fid, FI_OPT_ENDPOINT, FI_OPT_FI_HMEM_P2P, &mode,
			   &(size_t){ sizeof(mode) }));
	CHECK_EQ(mode, FI_HMEM_P2P_ENABLED);
	CHECK_OK(set_p2p(ep, FI_HMEM_P2P_PREFERRED));
	CHECK_ERR(set_p2p(ep, 4), FI_EINVAL);
	CHECK_ERR(set_p2p(ep, FI_HMEM_P2P_DISABLED), test_kind == PLAIN ? FI_EOPNOTSUPP : 0);
}

static void prefer_p2p(struct node *node)
{
	CHECK_OK(set_p2p(node->ep, FI_HMEM_P2P_PREFERRED));
}

TEST(preferred_copies_only_what_the_card_cannot_reach, .kinds = MATCHING, CARD_REACHES_GPU)
{
	struct pair pair = GPU_PAIR(.before_enable = prefer_p2p);

	gpu_workout(pair);
	CHECK_EQ(gpu_counts().copies, 0);
	cut_off_the_card();
	gpu_workout(pair);
	CHECK_GE(gpu_counts().copies, 1);
}

TEST(disabled_keeps_the_card_off_the_gpu, .kinds = MATCHING)
{
	struct pair pair = GPU_PAIR(.before_enable = disable_p2p);

	gpu_workout(pair);
	CHECK_EQ(by_card(pair), 0);
	CHECK_ERR(set_p2p(pair.a->ep, FI_HMEM_P2P_ENABLED), FI_EOPBADSTATE);
}

TEST(disabled_target_copies_what_its_peers_write, .kinds = MATCHING, CARD_REACHES_GPU)
{
	struct pair pair = { NODE(.caps = GPU_CAPS),
			     NODE(.caps = GPU_CAPS, .before_enable = disable_p2p) };

	node_connect(pair.a, pair.b);
	gpu_write_and_read(pair, RENDEZVOUS);
	CHECK_EQ(node_stats(pair.b).gpu_copied_bytes, 2 * RENDEZVOUS);
	gpu_workout(pair);
	gpu_workout((struct pair){ pair.b, pair.a });
	CHECK_EQ(node_stats(pair.a).gpu_copied_bytes, 0);
}

TEST(libfabrics_own_setting_disables_p2p, .kinds = MATCHING, .env = "FI_HMEM_DISABLE_P2P=1")
{
	struct pair pair = GPU_PAIR();

	gpu_workout(pair);
	CHECK_EQ(by_card(pair) + gpu_counts().regions, 0);
}

static void expect_refusals(struct pair pair, const char *word)
{
	struct buffer *buffer = buffer_on_gpu(pair.a, 64, ACCESS_ALL);
	struct buffer *remote = buffer_on_host(pair.b, 64, ACCESS_ALL);

	log_capture();
	CHECK_ERR(try_send(pair.a, buffer, OP()), FI_EOPNOTSUPP);
	CHECK_ERR(try_recv(pair.a, buffer, OP()), FI_EOPNOTSUPP);
	CHECK_ERR(try_write(pair.a, buffer, remote, OP()), FI_EOPNOTSUPP);
	CHECK_MENTIONS(log_release(), word);
	transfer(pair.a, pair.b, 64);
}

TEST(required_refuses_to_copy, .kinds = MATCHING, CARD_REACHES_GPU, .env = "FI_LOG_LEVEL=warn")
{
	cut_off_the_card();
	expect_refusals(GPU_PAIR(.before_enable = require_p2p), "FI_HMEM_P2P_REQUIRED");
	CHECK_EQ(gpu_counts().copies, 0);
}

TEST(forbidden_driver_is_not_used_to_copy, .kinds = MATCHING, CARD_REACHES_GPU,
     .env = "FI_LOG_LEVEL=warn")
{
	cut_off_the_card();
	expect_refusals(GPU_PAIR(.before_enable = forbid_cuda), "FI_OPT_CUDA_API_PERMITTED");
	CHECK_EQ(gpu_counts().copies, 0);
}

static void try_impossible_options(struct node *node)
{
	CHECK_ERR(set_p2p(node->ep, FI_HMEM_P2P_REQUIRED), FI_EOPNOTSUPP);
	CHECK_ERR(permit_cuda(node->ep, false), FI_EOPNOTSUPP);
}

TEST(options_that_leave_no_way_are_refused, .over = SHM)
{
	gpu_message(GPU_PAIR(.before_enable = try_impossible_options), 8);
}

TEST(overrides_take_the_drivers_place, .kinds = MATCHING)
{
	struct pair pair = GPU_PAIR(.before_enable = override);

	cut_off_the_card();
	gpu_workout(pair);
	CHECK_EQ(gpu_counts().copies, 0);
	CHECK_EQ(overridden,
		 node_stats(pair.a).gpu_copied_bytes + node_stats(pair.b).gpu_copied_bytes);
	CHECK_GE(overridden, 1);
}

TEST(incomplete_overrides_are_refused)
{
	struct fi_hmem_override_ops ops = { sizeof(ops), copy_out, NULL };
	struct fid *domain = &NODE(.caps = GPU_CAPS)->domain->fid;

	CHECK_ERR(fi_set_ops(domain, FI_SET_OPS_HMEM_OVERRIDE, 0, &ops, NULL), FI_EINVAL);
	CHECK_ERR(fi_set_ops(domain, FI_SET_OPS_HMEM_OVERRIDE, 0, NULL, NULL), FI_EINVAL);
	CHECK_ERR(fi_set_ops(domain, "other", 0, &ops, NULL), FI_ENOSYS);
}
