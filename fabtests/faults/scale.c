/* Many peers at once, many in turn, and a long silence. */
#include <stdio.h>
#include <sys/resource.h>

#include "support/support.h"

enum { PEERS = 256, GROUPS = 4, CLIENTS = 1100, SETTLING = 100, USUAL_FILE_LIMIT = 1024 };

/* A client's endpoint needs little; the server keeps the default settings. */
static void be_frugal(void)
{
	struct rlimit limit;

	CHECK_EQ(setenv("FI_WEFT_RX_BUFFERS", "16", 1), 0);
	CHECK_EQ(getrlimit(RLIMIT_NOFILE, &limit), 0);
	limit.rlim_cur = limit.rlim_max;
	CHECK_EQ(setrlimit(RLIMIT_NOFILE, &limit), 0);
}

static void introduce_self(struct node *node, const struct address *server)
{
	struct address own = node_address(node);

	node_dial(node, server);
	POST(fi_inject(node->ep, &own, sizeof(own), node->peer));
}

/* Inserts the address that the next client sends. */
static fi_addr_t meet_client(struct node *server, struct buffer *in)
{
	post_recv(server, in);
	expect_done(server->rx_cq, in);
	return node_dial(server, (struct address *)in->data);
}

static void be_a_group(struct peer *parent, void *arg)
{
	struct node *nodes[PEERS / GROUPS];
	struct address server;

	be_frugal();
	peer_get(parent, &server, sizeof(server));
	for (size_t i = 0; i < COUNT_OF(nodes); i++)
		nodes[i] = NODE(.beside = i ? nodes[0] : NULL);
	for (size_t i = 0; i < COUNT_OF(nodes); i++)
		introduce_self(nodes[i], &server);
	for (size_t i = 0; i < COUNT_OF(nodes); i++) {
		recv_pattern(nodes[i], 100, 1);
		send_pattern(nodes[i], 70 * KIB, 2);
	}
	peer_sync(parent);
}

TEST(one_endpoint_serves_256_peers_at_once, .env = "FI_WEFT_PEER_TIMEOUT=120", .seconds = 600)
{
	struct peer *groups[GROUPS];
	bool heard[PEERS] = { 0 };
	struct buffer *in, *big;
	struct address address;
	struct node *server;

	for (size_t i = 0; i < GROUPS; i++)
		groups[i] = peer_fork(be_a_group, NULL);
	CHECK_OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ USUAL_FILE_LIMIT, USUAL_FILE_LIMIT }));
	server = NODE(.caps = FI_SOURCE);
	address = node_address(server);
	in = buffer_new(server, sizeof(address));
	big = buffer_new(server, 70 * KIB);
	for (size_t i = 0; i < GROUPS; i++)
		peer_put(groups[i], &address, sizeof(address));
	for (size_t i = 0; i < PEERS; i++)
		CHECK_EQ(meet_client(server, in), i);
	for (server->peer = 0; server->peer < PEERS; server->peer++)
		send_pattern(server, 100, 1);
	for (size_t i = 0; i < PEERS; i++) {
		fi_addr_t source;

		memset(big->data, 0, big->len);
		post_recv(server, big);
		source = expect_done(server->rx_cq, big).source;
		CHECK(source < PEERS && !heard[source]);
		CHECK_PATTERN(big->data, big->len, 2);
		heard[source] = true;
	}
	CHECK_EQ(usage_now().census.count[SHIM_QP], test_carrier == VERBS ? PEERS : 0);
	CHECK_EQ(node_stats(server).connects, PEERS);
	for (size_t i = 0; i < GROUPS; i++)
		peer_sync(groups[i]);
}

enum { NEIGHBOURS = 128, BURST = 8 };

static void be_neighbours(struct peer *parent, void *arg)
{
	struct node *first = NULL;

	be_frugal();
	for (size_t i = 0; i < NEIGHBOURS; i++) {
		struct node *node = NODE(.beside = first);

		first = first ?: node;
		peer_connect(parent, node);
		for (size_t j = 0; j < BURST; j++)
			recv_pattern(node, 8 * KIB * j, j);
		send_pattern(node, 300 * KIB, i);
		node->paused = true;
	}
	peer_sync(parent);
}

/* Both ends map what either made, so this allows 8 MiB to each. */
TEST(rings_for_128_local_peers_take_at_most_8_mib_at_each_end, .over = WITH_SHM, .env = "")
{
	struct peer *child = peer_fork(be_neighbours, NULL);
	struct node *node = NODE();

	for (size_t i = 0; i < NEIGHBOURS; i++) {
		peer_connect(child, node);
		for (size_t j = 0; j < BURST; j++)
			send_pattern(node, 8 * KIB * j, j);
		recv_pattern(node, 300 * KIB, i);
	}
	printf("# %zu KiB of rings are mapped\n", rings_mapped(getpid()) / KIB);
	CHECK_EQ(node_stats(node).shm_channels, NEIGHBOURS);
	CHECK_GE(rings_mapped(getpid()), 1);
	CHECK_LE(rings_mapped(getpid()), 2 * (8 * MIB));
	peer_sync(child);
}

static void be_clients_in_turn(struct peer *parent, void *arg)
{
	struct address server;
	struct node *base;

	be_frugal();
	base = NODE(.no_endpoint = true);
	peer_get(parent, &server, sizeof(server));
	for (int i = 0; i < CLIENTS; i++) {
		struct node *node = NODE(.beside = base);

		if (node_is(node, CONNECTED)) {
			node_dial(node, &server);
			expect_event(node, FI_CONNECTED);
		} else {
			introduce_self(node, &server);
		}
		recv_pattern(node, 100, 1);
		if (node->av)
			CHECK_OK(fi_av_remove(node->av, &node->peer, 1, 0));
		node_close(node);
		if (i == SETTLING - 1)
			peer_sync(parent);
	}
}

static void serve_one_client(struct node *server, struct buffer *in, struct buffer *out)
{
	struct node *node;

	if (node_is(server, RDM)) {
		meet_client(server, in);
		POST(fi_inject(server->ep, out->data, out->len, server->peer));
		CHECK_OK(fi_av_remove(server->av, &server->peer, 1, 0));
		return;
	}
	node = NODE(.beside = server);
	node_accept(node, server);
	POST(fi_inject(node->ep, out->data, out->len, 0));
	expect_event(node, FI_SHUTDOWN);
	node_close(node);
}

/* An inject that beats its connection is kept in pools, which any client may be first to need. */
static void inject_before_connecting(struct node *server, struct buffer *out)
{
	struct node *node = NODE();
	struct address address = node_address(node);

	node_dial(server, &address);
	POST(fi_inject(server->ep, out->data, out->len, server->peer));
	recv_pattern(node, out->len, 1);
	node_close(node);
	CHECK_OK(fi_av_remove(server->av, &server->peer, 1, 0));
}

static struct usage usage_when_idle(void)
{
	WAIT_UNTIL(!usage_now().census.count[SHIM_QP] && !rings_mapped(getpid()));
	progress_for(0.2);
	return usage_now();
}

/* libfabric report 5864. */
TEST(clients_in_turn_leave_nothing_behind, .kinds = PLAIN | RDM, .env = "", .seconds = 900)
{
	struct peer *clients = peer_fork(be_clients_in_turn, NULL);
	struct node *server = NODE();
	struct address address = node_address(server);
	struct buffer *in = buffer_new(server, sizeof(address));
	struct buffer *out = buffer_filled(server, 100, 1);
	struct usage before = { 0 }, after;

	if (node_is(server, RDM))
		inject_before_connecting(server, out);
	peer_put(clients, &address, sizeof(address));
	for (int i = 0; i < CLIENTS; i++) {
		test_note("client %d", i);
		serve_one_client(server, in, out);
		if (i == SETTLING - 1) {
			before = usage_when_idle();
			peer_sync(clients);
		}
	}
	peer_join(clients);
	after = usage_when_idle();
	printf("# from client %d to %d: heap %zu to %zu bytes, resident %zu to %zu\n", SETTLING,
	       CLIENTS, before.census.bytes[SHIM_MEMORY], after.census.bytes[SHIM_MEMORY],
	       before.resident, after.resident);
	CHECK_NO_GROWTH(&before, CLIENTS * 4UL);
}

static void sleep_two_minutes(struct peer *parent, void *arg)
{
	struct node *node = NODE();

	peer_connect(parent, node);
	sleep(120);
	recv_pattern(node, MIB, 1);
	peer_sync(parent);
}

static void wait_out_a_silence(struct peer *parent, void *kind)
{
	struct fi_cq_tagged_entry entry;
	struct peer *child;
	struct node *node;

	test_kind = *(enum kind *)kind;
	child = peer_fork(sleep_two_minutes, NULL);
	node = NODE(.wait = FI_WAIT_UNSPEC);
	peer_connect(child, node);
	post_send(node, buffer_filled(node, MIB, 1));
	CHECK_EQ(fi_cq_sread(node->tx_cq, &entry, 1, NULL, -1), 1);
	peer_sync(child);
}

TEST(two_minutes_of_silence_are_not_death, .seconds = 300)
{
	enum kind kinds[] = { PLAIN, FRAMED, RDM };

	for (size_t i = 0; i < COUNT_OF(kinds); i++)
		if (test_transport != SHM || kinds[i] == RDM)
			peer_fork(wait_out_a_silence, &kinds[i]);
	sleep(120);
}
