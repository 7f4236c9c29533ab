/* Scalable endpoints with named receive contexts. */
#include "support.h"

enum { LANES = 3, LANE_BITS = 2 };

/* Each lane is a node whose ep is a transmit context and whose srx is a receive context. */
struct scalable {
	struct node *base, *lanes[LANES];
	struct fid_ep *sep;
	fi_addr_t peer;
};

static void want_lanes(struct fi_info *hints)
{
	hints->ep_attr->tx_ctx_cnt = hints->ep_attr->rx_ctx_cnt = LANES;
}

static struct node *open_lane(struct scalable *scalable, int index)
{
	struct setup setup = scalable->base->setup;
	struct node *lane;

	setup.beside = scalable->base;
	lane = node_open(&setup);
	CHECK_OK(fi_tx_context(scalable->sep, index, NULL, &lane->ep, NULL));
	node_own(lane, &lane->ep->fid);
	CHECK_OK(fi_rx_context(scalable->sep, index, NULL, &lane->srx, NULL));
	node_own(lane, &lane->srx->fid);
	CHECK_OK(fi_ep_bind(lane->ep, &lane->tx_cq->fid, FI_TRANSMIT));
	CHECK_OK(fi_ep_bind(lane->srx, &lane->rx_cq->fid, FI_RECV));
	CHECK_OK(fi_enable(lane->ep));
	CHECK_OK(fi_enable(lane->srx));
	return lane;
}

static void use_av_with_lane_bits(struct node *node)
{
	struct fi_av_attr attr = { .type = FI_AV_TABLE, .rx_ctx_bits = LANE_BITS };

	node_drop(node, &node->av->fid);
	CHECK_OK(fi_av_open(node->domain, &attr, &node->av, NULL));
	node_own(node, &node->av->fid);
}

static struct scalable scalable_open(void)
{
	struct node *base = NODE(.caps = FI_NAMED_RX_CTX | FI_RMA | FI_SOURCE, .adjust = want_lanes,
				 .no_endpoint = true);
	struct scalable scalable = { .base = base };

	use_av_with_lane_bits(base);
	CHECK_OK(fi_scalable_ep(base->domain, base->info, &scalable.sep, NULL));
	node_own(base, &scalable.sep->fid);
	CHECK_OK(fi_scalable_ep_bind(scalable.sep, &base->av->fid, 0));
	for (int i = 0; i < LANES; i++)
		scalable.lanes[i] = open_lane(&scalable, i);
	CHECK_OK(fi_enable(scalable.sep));
	return scalable;
}

static fi_addr_t introduce(struct node *node, const struct scalable *to)
{
	struct address address = { .len = sizeof(address.in6) };

	CHECK_OK(fi_getname(&to->sep->fid, &address.any, &address.len));
	return node_dial(node, &address);
}

static void open_two(struct scalable *a, struct scalable *b)
{
	*a = scalable_open();
	*b = scalable_open();
	a->peer = introduce(a->base, b);
	b->peer = introduce(b->base, a);
}

static void aim(struct scalable *from, int lane, int to_lane)
{
	from->lanes[lane]->peer = fi_rx_addr(from->peer, to_lane, LANE_BITS);
}

TEST(every_transmit_context_reaches_every_receive_context, .kinds = RDM)
{
	struct scalable a, b;

	open_two(&a, &b);
	for (int i = 0; i < LANES * LANES; i++) {
		int from = i / LANES, to = i % LANES;

		test_note("context %d to %d", from, to);
		aim(&a, from, to);
		aim(&b, to, from);
		transfer(a.lanes[from], b.lanes[to], i % 2 ? RENDEZVOUS : 100);
		transfer(b.lanes[to], a.lanes[from], 100);
	}
}

TEST(receive_contexts_match_separately, .kinds = RDM)
{
	struct buffer *wrong, *right;
	struct scalable a, b;

	open_two(&a, &b);
	post_trecv(b.lanes[0], wrong = buffer_new(b.lanes[0], 8), 7);
	aim(&a, 1, 2);
	post_tsend(a.lanes[1], buffer_filled(a.lanes[1], 8, 1), 7);
	CHECK_EQ(await_unexpected(b.lanes[2], 7).source, b.peer);
	expect_quiet(b.lanes[0]->rx_cq);
	post_trecv(b.lanes[2], right = buffer_new(b.lanes[2], 8), 7);
	expect_done(b.lanes[2]->rx_cq, right);
	CHECK_PATTERN(right->data, 8, 1);
	CHECK_OK(fi_cancel(&b.lanes[0]->srx->fid, wrong));
	expect_error(b.lanes[0]->rx_cq, wrong, FI_ECANCELED);
}

TEST(ordinary_endpoint_reaches_a_named_context, .kinds = RDM)
{
	struct scalable server = scalable_open();
	struct node *client = NODE(.caps = FI_NAMED_RX_CTX | FI_RMA, .no_endpoint = true);
	struct buffer *target = buffer_exposed(server.base, 100, ACCESS_ALL);

	use_av_with_lane_bits(client);
	node_open_ep(client, client->info);
	client->peer = fi_rx_addr(introduce(client, &server), 1, LANE_BITS);
	transfer(client, server.lanes[1], 100);
	WRITE(client, buffer_filled(client, 100, 1), target, .flags = FI_REMOTE_CQ_DATA, .data = 9);
	CHECK_EQ(next_done(server.lanes[1]->rx_cq).data, 9);
	CHECK_PATTERN(target->data, 100, 1);
}

enum { ROUNDS = 50 };

/* A lane's transmit and receive sides both need this thread, so it polls them together. */
static void drive_lane(void *arg)
{
	struct node *lane = arg;
	uint64_t in, out;

	for (out = 0; out < ROUNDS; out++) {
		struct entry entry;
		int ended = 0;

		POST(fi_recv(lane->srx, &in, sizeof(in), NULL, FI_ADDR_UNSPEC, NULL));
		POST(fi_send(lane->ep, &out, sizeof(out), NULL, lane->peer, NULL));
		while (ended++ < 2) {
			WAIT_UNTIL(cq_take(lane->tx_cq, &entry) || cq_take(lane->rx_cq, &entry));
			CHECK_EQ(entry.err, 0);
		}
		CHECK_EQ(in, out);
	}
}

TEST(threads_drive_their_own_contexts, .kinds = RDM, .threading = FI_THREAD_SAFE)
{
	pthread_t threads[2 * LANES];
	struct scalable ends[2];

	open_two(&ends[0], &ends[1]);
	for (int i = 0; i < 2 * LANES; i++) {
		aim(&ends[i % 2], i / 2, i / 2);
		ends[i % 2].lanes[i / 2]->paused = true;
		threads[i] = thread_start(drive_lane, ends[i % 2].lanes[i / 2]);
	}
	for (size_t i = 0; i < COUNT_OF(threads); i++)
		thread_join(threads[i]);
}

TEST(misuse_of_a_scalable_endpoint_is_refused, .kinds = RDM)
{
	struct scalable a, b;
	struct fid_ep *context;
	char byte;

	open_two(&a, &b);
	CHECK_REFUSED(fi_tx_context(a.sep, LANES, NULL, &context, NULL));
	CHECK_REFUSED(fi_rx_context(a.sep, -1, NULL, &context, NULL));
	CHECK_REFUSED(fi_send(a.sep, &byte, 1, NULL, a.peer, NULL));
	CHECK_REFUSED(fi_recv(a.sep, &byte, 1, NULL, FI_ADDR_UNSPEC, NULL));
	CHECK_ERR(fi_close(&a.sep->fid), FI_EBUSY);
	aim(&a, 0, LANES);
	if (!RETRY(fi_send(a.lanes[0]->ep, "x", 1, NULL, a.lanes[0]->peer, NULL)))
		CHECK(next_entry(a.lanes[0]->tx_cq).err);
}

/* It can't be asked to connect again, so it keeps a connection while an offer waits on it. */
TEST(transmit_context_over_its_bound_loses_no_rendezvous, .kinds = RDM, .over = VERBS,
     .env = "FI_WEFT_MAX_CONNECTIONS=1")
{
	struct scalable a, b;

	open_two(&a, &b);
	for (int i = 0; i < LANES * LANES; i++) {
		aim(&a, i / LANES, i % LANES);
		post_tsend(a.lanes[i / LANES], buffer_filled(a.lanes[i / LANES], RENDEZVOUS, i), i);
		await_unexpected(b.lanes[i % LANES], i);
	}
	for (int i = 0; i < LANES * LANES; i++) {
		struct buffer *in = buffer_new(b.lanes[i % LANES], RENDEZVOUS);

		post_trecv(b.lanes[i % LANES], in, i);
		expect_done(b.lanes[i % LANES]->rx_cq, in);
		next_done(a.lanes[i / LANES]->tx_cq);
		CHECK_PATTERN(in->data, in->len, i);
	}
	for (int i = 0; i < LANES; i++)
		WAIT_UNTIL(node_stats(a.lanes[i]).connections <= 1);
}
