/* An ordinary user's locked-memory limit, and a sender that outruns its receiver. */
#include <sys/resource.h>

#include "support/support.h"

/* Root may pin any amount, so stop being root. */
static void limit_locked_memory(size_t bytes)
{
	CHECK_EQ(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ bytes, bytes }), 0);
	become_nobody();
}

static void receive_huge(struct peer *parent, void *arg)
{
	struct node *node;

	if (!arg)
		limit_locked_memory(8 * MIB);
	node = NODE();
	peer_connect(parent, node);
	recv_pattern(node, 64 * MIB, 1);
	peer_sync(parent);
}

static void send_huge(bool sender_limited, bool receiver_limited)
{
	struct peer *child = peer_fork(receive_huge, receiver_limited ? NULL : "unlimited");
	struct node *node;

	if (sender_limited)
		limit_locked_memory(8 * MIB);
	node = NODE();
	peer_connect(child, node);
	send_pattern(node, 64 * MIB, 1);
	peer_sync(child);
}

TEST(a_64_mib_message_passes_under_an_8_mib_limit, .kinds = MATCHING, .seconds = 240)
{
	send_huge(true, true);
}

TEST(a_64_mib_message_passes_when_only_the_receiver_is_limited, .seconds = 240, .over = VERBS)
{
	send_huge(false, true);
}

TEST(everything_works_under_an_8_mib_limit, .kinds = MATCHING)
{
	limit_locked_memory(8 * MIB);
	workout(PAIR(.caps = WORKOUT_CAPS));
}

TEST(plain_endpoints_work_under_an_8_mib_limit, .kinds = PLAIN | DGRAM)
{
	struct pair pair;

	limit_locked_memory(8 * MIB);
	pair = PAIR();
	transfer(pair.a, pair.b, test_kind == DGRAM ? 1000 : MIB);
}

TEST(messages_that_together_pass_the_limit_all_arrive, .kinds = MATCHING)
{
	struct buffer *in[12];
	struct pair pair;

	limit_locked_memory(8 * MIB);
	pair = PAIR();
	for (size_t i = 0; i < COUNT_OF(in); i++)
		post_tsend(pair.a, buffer_filled(pair.a, MIB, i), i);
	/* Backwards, so that the memory pinned first is the last to come free. */
	for (size_t i = COUNT_OF(in); i--;) {
		in[i] = buffer_new(pair.b, MIB);
		post_trecv(pair.b, in[i], i);
		expect_done(pair.b->rx_cq, in[i]);
		CHECK_PATTERN(in[i]->data, MIB, i);
	}
	expect_many(pair.a->tx_cq, COUNT_OF(in));
}

static void expose(struct peer *parent, void *arg)
{
	struct node *node = NODE(.caps = FI_RMA);

	peer_connect(parent, node);
	window_put(parent, node, 12 * MIB);
	peer_sync(parent);
}

TEST(rma_with_a_local_buffer_too_big_to_pin_succeeds, .kinds = MATCHING, .over = VERBS)
{
	struct peer *child = peer_fork(expose, NULL);
	struct buffer *out, *in, target = { 0 };
	struct window window;
	struct node *node;

	limit_locked_memory(8 * MIB);
	node = NODE(.caps = FI_RMA);
	peer_connect(child, node);
	window = window_get(child);
	target.addr = window.addr;
	target.key = window.key;
	out = buffer_filled(node, 12 * MIB, 1);
	in = buffer_new(node, 12 * MIB);
	post_write(node, out, &target);
	expect_done(node->tx_cq, out);
	post_read(node, in, &target);
	expect_done(node->tx_cq, in);
	CHECK_PATTERN(in->data, in->len, 1);
	peer_sync(child);
}

static void receive_many(struct peer *parent, void *arg)
{
	struct node *node = NODE();

	peer_connect(parent, node);
	for (int i = 0; i < 10; i++)
		recv_pattern(node, 512 * KIB, 1);
	peer_sync(parent);
}

static void receive_one(struct peer *parent, void *arg)
{
	struct node *node = NODE();

	peer_connect(parent, node);
	recv_pattern(node, 8, 0);
	peer_sync(parent);
	peer_sync(parent);
}

TEST(a_slow_peer_with_every_bounce_buffer_holds_up_no_other, .env = "FI_WEFT_RX_BUFFERS=16",
     .over = VERBS)
{
	struct peer *slow;
	struct node *node, *healthy;
	struct buffer *out, *in, *region;
	fi_addr_t to_slow;

	limit_locked_memory(8 * MIB);
	slow = peer_fork(receive_one, NULL);
	node = NODE(.caps = FI_RMA), healthy = NODE(.caps = FI_RMA);
	out = buffer_filled(node, 5000, 1), in = buffer_new(healthy, out->len);
	region = buffer_exposed(healthy, out->len, ACCESS_ALL);
	to_slow = peer_connect(slow, node);
	send_pattern(node, 8, 0);
	peer_sync(slow);
	node_connect(node, healthy);
	transfer(node, healthy, 8);

	CHECK_EQ(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ 0, 0 }), 0);
	peer_suspend(slow);
	for (int i = 0; i < 40; i++)
		POST(fi_send(node->ep, out->data, out->len, out->desc, to_slow, NULL));
	progress_for(0.2);
	post_recv(healthy, in);
	post_write(node, out, region);
	post_send(node, out);
	expect_done(healthy->rx_cq, in);
	CHECK_PATTERN(in->data, in->len, 1);
	CHECK_PATTERN(region->data, region->len, 1);
	peer_resume(slow);
	expect_many(node->tx_cq, 42);
	peer_sync(slow);
}

TEST(cached_registrations_give_way_to_the_application, .over = VERBS)
{
	struct peer *child = peer_fork(receive_many, NULL);
	struct node *node;

	limit_locked_memory(8 * MIB);
	node = NODE(.caps = FI_RMA);
	peer_connect(child, node);
	for (int i = 0; i < 10; i++)
		send_pattern(node, 512 * KIB, 1);
	CHECK(buffer_exposed(node, 4 * MIB, ACCESS_ALL)->mr);
	peer_sync(child);
}

TEST(a_region_over_the_limit_is_refused_with_the_limit_named, .kinds = PLAIN | RDM,
     .over = WITH_DEVICE)
{
	void *memory = malloc(16 * MIB);
	struct node *node;
	struct fid_mr *mr;

	limit_locked_memory(8 * MIB);
	node = NODE();
	log_capture();
	CHECK_ERR(fi_mr_reg(node->domain, memory, 16 * MIB, ACCESS_LOCAL, 0, 0, 0, &mr, NULL),
		  FI_ENOMEM);
	CHECK_LOGGED("ulimit -l");
	free(memory);
}

TEST(too_low_a_limit_fails_the_open_with_the_limit_named, .over = VERBS)
{
	struct node *node;
	int ret;

	limit_locked_memory(64 * KIB);
	log_capture();
	node = NODE(.no_endpoint = true);
	ret = fi_endpoint(node->domain, node->info, &node->ep, NULL);
	if (!ret) {
		node_own(node, &node->ep->fid);
		CHECK_OK(fi_ep_bind(node->ep, &node->av->fid, 0));
		CHECK_OK(fi_ep_bind(node->ep, &node->tx_cq->fid, FI_TRANSMIT | FI_RECV));
		ret = fi_enable(node->ep);
	}
	CHECK_ERR(ret, FI_ENOMEM);
	CHECK_LOGGED("ulimit -l");
	CHECK_LOGGED("64 KiB");
}

enum { FLOOD = 6000, FLOOD_SIZE = 1024 };

static void flood(struct peer *parent, void *arg)
{
	struct node *node = NODE();
	uint8_t message[FLOOD_SIZE];
	bool told = false;

	peer_connect(parent, node);
	for (size_t sent = 0; sent < FLOOD; sent++) {
		double start = seconds_now();
		ssize_t ret;

		pattern_fill(message, sizeof(message), sent);
		while ((ret = fi_tinject(node->ep, message, sizeof(message), node->peer, 1)) ==
		       -FI_EAGAIN) {
			progress_for(0);
			if (!told && seconds_now() > start + 2) {
				peer_put(parent, &sent, sizeof(sent));
				told = true;
			}
		}
		CHECK_OK(ret);
	}
	CHECK(told);
	peer_sync(parent);
}

/* libfabric report 6855. */
TEST(a_flooding_sender_is_held_back_and_nothing_is_lost, .env = "FI_WEFT_UNEXPECTED_MAX=1M")
{
	struct peer *child = peer_fork(flood, NULL);
	struct pair pair = PAIR();
	struct buffer *in = buffer_new(pair.b, FLOOD_SIZE);
	fi_addr_t bystander = pair.b->peer;
	struct usage before;
	size_t sent;

	transfer(pair.a, pair.b, 8);
	before = usage_now();
	peer_connect(child, pair.b);
	peer_get(child, &sent, sizeof(sent));
	CHECK(sent < FLOOD);
	CHECK_LE(usage_now().census.bytes[SHIM_MEMORY], before.census.bytes[SHIM_MEMORY] + 2 * MIB);
	pair.b->peer = bystander;
	transfer(pair.a, pair.b, 100);
	transfer(pair.b, pair.a, 200 * KIB);
	for (size_t i = 0; i < FLOOD; i++) {
		post_trecv(pair.b, in, 1);
		expect_done(pair.b->rx_cq, in);
		CHECK_PATTERN(in->data, FLOOD_SIZE, i);
	}
	peer_sync(child);
}

static size_t engines_open(void)
{
	return usage_now().census.count[SHIM_COMP_CHANNEL];
}

/* So that the cost of fi_cq_read doesn't grow with a server's clients. */
TEST(connected_endpoints_on_one_cq_are_polled_as_one, .kinds = CONNECTED)
{
	struct node *server = NODE(), *client = NODE();
	struct fid_ep *ends[4][2];
	size_t engines = 0;

	for (size_t i = 0; i < COUNT_OF(ends); i++) {
		client->ep = NULL;
		node_connect(client, server);
		ends[i][0] = client->ep;
		ends[i][1] = server->ep;
		engines = engines ?: engines_open();
		CHECK_EQ(engines_open(), engines);
	}
	/* Each goes on working while those beside it are closed. */
	for (size_t i = 0; i < COUNT_OF(ends); i++) {
		for (size_t j = COUNT_OF(ends); j-- > i;) {
			client->ep = ends[j][0];
			server->ep = ends[j][1];
			transfer(client, server, 8);
			transfer(server, client, 70 * KIB);
		}
		node_drop(server, &server->ep->fid);
		node_drop(client, &client->ep->fid);
	}
}
