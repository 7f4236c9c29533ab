/* Copies that fail, and peers that die, in the middle of transfers of GPU memory. */
#include "provider.h"

#include <sys/resource.h>

static struct pair copying_pair(void)
{
	struct pair pair = GPU_PAIR();

	cut_off_the_card();
	transfer(pair.a, pair.b, 1);
	return pair;
}

TEST(eager_send_whose_copy_fails_harms_no_other, .kinds = MATCHING)
{
	struct pair pair = copying_pair();
	struct buffer *out = gpu_filled(pair.a, SEVERAL_PIECES, 1);

	gpu_fail_copy(1);
	post_send(pair.a, out);
	expect_error(pair.a->tx_cq, out, FI_EIO);
	gpu_message(pair, ONE_PIECE);
	CHECK_EQ(node_stats(pair.a).reconnects, 0);
}

TEST(receive_whose_copy_fails_says_so, .kinds = MATCHING)
{
	static const size_t sizes[] = { 8, SEVERAL_PIECES, MIB };
	struct pair pair = copying_pair();

	for (size_t i = 0; i < COUNT_OF(sizes); i++) {
		struct buffer *in = buffer_on_gpu(pair.b, sizes[i], FI_RECV);

		gpu_fail_copy(1 + i);
		post_recv(pair.b, in);
		post_send(pair.a, buffer_filled(pair.a, sizes[i], 1));
		expect_error(pair.b->rx_cq, in, FI_EIO);
		next_entry(pair.a->tx_cq);
	}
	gpu_message(pair, ONE_PIECE);
}

TEST(long_send_whose_copy_fails_ends_at_both_ends, .kinds = MATCHING)
{
	struct pair pair = copying_pair();
	struct buffer *out = gpu_filled(pair.a, MIB, 1), *in = buffer_new(pair.b, MIB);

	gpu_fail_copy(3);
	post_recv(pair.b, in);
	post_send(pair.a, out);
	expect_error(pair.a->tx_cq, out, FI_EIO);
	CHECK(next_entry(pair.b->rx_cq).err);
	if (test_kind == RDM)
		gpu_message(pair, MIB);
}

TEST(access_whose_copy_fails_says_so, .kinds = MATCHING)
{
	struct pair pair = copying_pair();
	struct buffer *gpu = gpu_filled(pair.a, MIB, 1), *host = buffer_new(pair.a, MIB);
	struct buffer *target = buffer_on_host(pair.b, MIB, ACCESS_ALL);

	gpu_fail_copy(3);
	post_write(pair.a, gpu, target);
	expect_error(pair.a->tx_cq, gpu, FI_EIO);
	gpu_fail_copy(3);
	post_read(pair.a, gpu, target);
	expect_error(pair.a->tx_cq, gpu, FI_EIO);
	gpu_write_and_read(pair, MIB);
	gpu_fail_copy(3);
	post_write(pair.a, host, buffer_on_gpu(pair.b, MIB, ACCESS_ALL));
	CHECK(next_entry(pair.a->tx_cq).err);
}

static void answer_once_and_wait(struct peer *parent, void *unused)
{
	struct node *node = NODE(.caps = GPU_CAPS);
	struct buffer *buffer = buffer_on_gpu(node, RENDEZVOUS, ACCESS_ALL);

	peer_connect(parent, node);
	post_recv(node, buffer);
	expect_done(node->rx_cq, buffer);
	CHECK_PATTERN(buffer->data, RENDEZVOUS, 1);
	peer_sync(parent);
	peer_sync(parent);
}

TEST(offer_to_a_peer_that_dies_fails_and_frees_its_memory, .kinds = MATCHING,
     .env = "FI_WEFT_PEER_TIMEOUT=4")
{
	struct peer *child = peer_fork(answer_once_and_wait, NULL);
	struct node *node = NODE(.caps = GPU_CAPS);
	struct buffer *out = gpu_filled(node, RENDEZVOUS, 1);

	peer_connect(child, node);
	post_send(node, out);
	expect_done(node->tx_cq, out);
	peer_sync(child);
	post_send(node, out);
	peer_kill(child);
	CHECK(next_entry(node->tx_cq).err);
	node_drop(node, &out->mr->fid);
	CHECK_EQ(gpu_counts().regions, 0);
}

TEST(closing_in_the_middle_leaves_nothing, .kinds = MATCHING)
{
	for (int rounds = 0; rounds < 12; rounds++) {
		struct pair pair = GPU_PAIR();

		if (rounds == 6)
			cut_off_the_card();
		transfer(pair.a, pair.b, 1);
		post_recv(pair.b, buffer_on_gpu(pair.b, MIB, FI_RECV));
		post_send(pair.a, gpu_filled(pair.a, MIB, 1));
		post_read(pair.a, gpu_filled(pair.a, MIB, 1),
			  buffer_on_gpu(pair.b, MIB, ACCESS_ALL));
		for (int i = 0; i < rounds % 6; i++)
			progress_all();
		node_drop(pair.a, &pair.a->ep->fid);
		nodes_close_all();
		CHECK_EQ(gpu_counts().regions, 0);
	}
}

/* The kernel refuses a device's descriptor to a process whose privileges changed after the open. */
static struct pair unprivileged_pair(void)
{
	drop_privileges();
	return copying_pair();
}

TEST(target_serves_when_nothing_more_can_be_pinned, .kinds = MATCHING, .over = VERBS)
{
	struct pair pair = unprivileged_pair();

	CHECK_OK(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ 0 }));
	gpu_message(pair, MIB);
	gpu_write_and_read(pair, MIB);
}

TEST(own_end_is_copied_when_nothing_more_can_be_pinned, .kinds = MATCHING, .over = VERBS)
{
	struct pair pair = unprivileged_pair();
	struct buffer *target = buffer_on_host(pair.b, MIB, ACCESS_ALL);
	struct buffer *out = gpu_filled(pair.a, MIB, 1), *in = buffer_on_gpu(pair.a, MIB, FI_READ);

	CHECK_OK(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ 0 }));
	post_write(pair.a, out, target);
	post_read(pair.a, in, target);
	expect_many(pair.a->tx_cq, 2);
	CHECK_PATTERN(in->data, MIB, 1);
}
