/* RMA, atomics and fences between the release and this tree. */
#include "sides.h"

static const size_t sizes[] = { 8, ONE_PIECE, RENDEZVOUS };

static void write_and_read_back(struct side *side)
{
	struct node *node = side->node;
	struct buffer remote = side_learn(side);

	for (size_t i = 0; i < COUNT_OF(sizes); i++) {
		struct buffer *out = buffer_filled(node, sizes[i], i);
		struct buffer *in = buffer_new(node, sizes[i]);

		peer_sync(side->other);
		WRITE(node, out, &remote, .flags = FI_REMOTE_CQ_DATA | FI_DELIVERY_COMPLETE,
		      .data = 0xfeed + i);
		expect_done(node->tx_cq, out);
		post_read(node, in, &remote);
		expect_done(node->tx_cq, in);
		CHECK_PATTERN(in->data, in->len, i);
	}
}

static void see_writes(struct side *side)
{
	struct node *node = side->node;
	struct buffer *target = side_expose(side, RENDEZVOUS);

	for (size_t i = 0; i < COUNT_OF(sizes); i++) {
		struct entry entry;

		if (node->info->mode & FI_RX_CQ_DATA)
			post_recv(node, buffer_new(node, 1));
		peer_sync(side->other);
		entry = next_done(node->rx_cq);
		CHECK_HAS(entry.flags, FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA);
		CHECK_EQ(entry.data, 0xfeed + i);
		CHECK_PATTERN(target->data, sizes[i], i);
	}
}

TEST(writes_with_cq_data_and_reads_move_the_bytes, .kinds = RELIABLE, .env = "")
{
	converse(&(struct setup){ .caps = FI_RMA }, write_and_read_back, see_writes);
}

static struct fid_cntr *remote_accesses;

static void count_remote_accesses(struct node *node)
{
	remote_accesses = node_add_cntr(node);
	CHECK_OK(fi_ep_bind(node->ep, &remote_accesses->fid, FI_REMOTE_WRITE | FI_REMOTE_READ));
}

static void access_three_times(struct side *side)
{
	struct buffer remote = side_learn(side), *local = buffer_new(side->node, 16);

	post_write(side->node, local, &remote);
	post_read(side->node, buffer_new(side->node, 16), &remote);
	FETCH_ADD(side->node, buffer_new(side->node, 16), &remote);
	expect_many(side->node->tx_cq, 3);
}

static void count_three_accesses(struct side *side)
{
	side_expose(side, 16);
	WAIT_UNTIL(fi_cntr_read(remote_accesses) == 3);
}

TEST(the_target_counts_accesses, .kinds = MATCHING, .env = "")
{
	converse(&(struct setup){ .caps = FI_RMA | FI_ATOMIC | FI_RMA_EVENT,
				  .before_enable = count_remote_accesses },
		 access_three_times, count_three_accesses);
}

/* The target of the atomics, and what it must hold after them. */
struct cells {
	uint64_t added, swapped, greatest;
	uint32_t narrow[2];
	double real;
};

static const struct cells final_cells = { 2 * 0x0102ULL, 7, 9, { 3, 4 }, 1.5 };

static void add_and_swap(struct node *node, const struct buffer *remote)
{
	struct buffer *local = buffer_new(node, 3 * sizeof(uint64_t));
	uint64_t *operand = words(local), *result = operand + 1, *compare = operand + 2;

	*operand = 0x0102;
	for (uint64_t i = 0; i < 2; i++) {
		FETCH_ADD(node, local, remote, .remote_offset = offsetof(struct cells, added));
		expect_done(node->tx_cq, local);
		CHECK_EQ(*result, i * *operand);
	}
	/* The second swap no longer finds the 0 that it looks for. */
	for (uint64_t i = 0; i < 2; i++) {
		*operand = 7 + i;
		POST(fi_compare_atomic(node->ep, operand, 1, local->desc, compare, local->desc,
				       result, local->desc, node->peer,
				       remote->addr + offsetof(struct cells, swapped), remote->key,
				       FI_UINT64, FI_CSWAP, local));
		expect_done(node->tx_cq, local);
		CHECK_EQ(*result, i * 7);
	}
}

#define APPLY(field, count, type, op) \
	POST(fi_atomic(node->ep, &final_cells.field, count, NULL, node->peer, \
		       remote.addr + offsetof(struct cells, field), remote.key, type, op, NULL))

static void apply_atomics(struct side *side)
{
	struct node *node = side->node;
	struct buffer remote = side_learn(side);
	uint32_t narrow[2];

	add_and_swap(node, &remote);
	if (node_is(node, MATCHING)) {
		APPLY(greatest, 1, FI_UINT64, FI_MAX);
		APPLY(narrow, 2, FI_UINT32, FI_BOR);
		APPLY(real, 1, FI_DOUBLE, FI_SUM);
		expect_many(node->tx_cq, 3);
		POST(fi_fetch_atomic(node->ep, NULL, 2, NULL, narrow, NULL, node->peer,
				     remote.addr + offsetof(struct cells, narrow), remote.key,
				     FI_UINT32, FI_ATOMIC_READ, narrow));
		expect_done(node->tx_cq, narrow);
		CHECK(!memcmp(narrow, final_cells.narrow, sizeof(narrow)));
	}
	peer_sync(side->other);
}

static void check_cells(struct side *side)
{
	struct buffer *cells = side_expose(side, sizeof(struct cells));
	size_t used = node_is(side->node, MATCHING) ? cells->len : offsetof(struct cells, greatest);

	peer_sync(side->other);
	CHECK(!memcmp(cells->data, &final_cells, used));
}

TEST(atomics_give_the_right_values, .kinds = RELIABLE, .env = "")
{
	converse(&(struct setup){ .caps = FI_ATOMIC }, apply_atomics, check_cells);
}

/* With an atomic order, the target's CPU does the 64-bit atomics too. */
TEST(ordered_atomics_give_the_right_values, .kinds = MATCHING, .env = "")
{
	converse(&(struct setup){ .caps = FI_ATOMIC,
				  .order = FI_ORDER_ATOMIC_RAW | FI_ORDER_ATOMIC_WAW },
		 apply_atomics, check_cells);
}

static void use_a_wrong_key(struct side *side)
{
	struct node *node = side->node;
	struct buffer remote = side_learn(side);
	uint32_t one = 1, old;

	POST(fi_fetch_atomic(node->ep, &one, 1, NULL, &old, NULL, node->peer, remote.addr,
			     remote.key + 1, FI_UINT32, FI_SUM, &old));
	expect_error(node->tx_cq, &old, FI_EACCES);
	peer_sync(side->other);
}

static void check_untouched(struct side *side)
{
	struct buffer *target = side_expose(side, 8);

	peer_sync(side->other);
	CHECK_ZEROS(target->data, target->len);
}

TEST(an_atomic_with_a_wrong_key_is_refused, .kinds = MATCHING, .env = "")
{
	converse(&(struct setup){ .caps = FI_ATOMIC }, use_a_wrong_key, check_untouched);
}

static void fence_after_each_operation(struct side *side)
{
	struct node *node = side->node;
	struct buffer remote = side_learn(side);
	struct buffer *add = buffer_new(node, 16), *in = buffer_new(node, RENDEZVOUS);

	/* A fenced send finds a write in place, and a fenced write leaves an earlier read alone. */
	post_write(node, buffer_filled(node, RENDEZVOUS, 1), &remote);
	SEND(node, buffer_filled(node, 8, 0), .flags = FI_FENCE);
	expect_many(node->tx_cq, 2);
	peer_sync(side->other);
	post_read(node, in, &remote);
	WRITE(node, buffer_new(node, RENDEZVOUS), &remote, .flags = FI_FENCE);
	words(add)[0] = 5;
	FETCH_ADD(node, add, &remote, .flags = FI_FENCE);
	SEND(node, buffer_filled(node, 8, 0), .flags = FI_FENCE);
	expect_many(node->tx_cq, 4);
	CHECK_PATTERN(in->data, in->len, 1);
	CHECK_EQ(words(add)[1], 0);
}

static void check_at_each_fence(struct side *side)
{
	struct buffer *target = side_expose(side, RENDEZVOUS);

	recv_pattern(side->node, 8, 0);
	CHECK_PATTERN(target->data, target->len, 1);
	peer_sync(side->other);
	recv_pattern(side->node, 8, 0);
	CHECK_EQ(words(target)[0], 5);
	CHECK_ZEROS(words(target) + 1, target->len - sizeof(uint64_t));
}

TEST(fences_order_rma_atomics_and_sends, .kinds = RELIABLE, .env = "")
{
	converse(&(struct setup){ .caps = FI_RMA | FI_ATOMIC | FI_FENCE },
		 fence_after_each_operation, check_at_each_fence);
}

static void send_and_read_behind_a_fence(struct side *side)
{
	struct node *node = side->node;

	for (size_t i = 0; i < COUNT_OF(sizes); i++) {
		struct buffer remote = side_learn(side), *in = buffer_new(node, sizes[i]);

		peer_sync(side->other);
		post_send(node, buffer_filled(node, sizes[i], i));
		READ(node, in, &remote, .flags = FI_FENCE);
		expect_many(node->tx_cq, 2);
		/* The release's own fences don't wait for an eager message to be delivered. */
		if (!side->released)
			CHECK_PATTERN(in->data, in->len, i);
	}
}

static void receive_into_exposed_buffers(struct side *side)
{
	for (size_t i = 0; i < COUNT_OF(sizes); i++) {
		struct buffer *target = side_expose(side, sizes[i]);

		post_recv(side->node, target);
		peer_sync(side->other);
		expect_done(side->node->rx_cq, target);
		CHECK_PATTERN(target->data, target->len, i);
	}
}

TEST(a_fenced_read_sees_an_earlier_send, .kinds = RELIABLE, .env = "")
{
	converse(&(struct setup){ .caps = FI_RMA | FI_FENCE }, send_and_read_behind_a_fence,
		 receive_into_exposed_buffers);
}
