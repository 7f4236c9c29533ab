/* Choosing between shared memory and the device, and the domain that has no device. */
#include <arpa/inet.h>

#include "support.h"

static bool uses_shared_memory(struct node *node)
{
	size_t len = sizeof(bool);
	bool used;

	CHECK_OK(fi_getopt(&node->ep->fid, FI_OPT_ENDPOINT, OPT_SHARED_MEMORY_PERMITTED, &used,
			   &len));
	return used;
}

TEST(option_says_whether_shared_memory_is_in_use)
{
	CHECK_EQ(uses_shared_memory(NODE()), test_transport != VERBS);
}

TEST(option_keeps_both_directions_on_the_device, .over = BOTH)
{
	test_carrier = VERBS;
	for (int speaks_first = 0; speaks_first < 2; speaks_first++) {
		struct node *ends[] = { NODE(), NODE(.device_only = true) };

		node_connect(ends[0], ends[1]);
		CHECK(uses_shared_memory(ends[0]) && !uses_shared_memory(ends[1]));
		transfer(ends[speaks_first], ends[!speaks_first], 8);
		transfer(ends[!speaks_first], ends[speaks_first], RENDEZVOUS);
		CHECK(node_stats(ends[0]).requests && node_stats(ends[1]).requests);
	}
}

static void refuse_to_go_without(struct node *node)
{
	CHECK_ERR(fi_setopt(&node->ep->fid, FI_OPT_ENDPOINT, OPT_SHARED_MEMORY_PERMITTED,
			    &(bool){ false }, sizeof(bool)),
		  FI_EOPNOTSUPP);
}

TEST(option_cannot_be_turned_off_where_there_is_no_device, .over = SHM)
{
	struct pair pair = PAIR(.before_enable = refuse_to_go_without);

	transfer(pair.a, pair.b, 8);
}

static void echo_on_the_device(struct peer *parent, void *arg)
{
	struct node *node;

	CHECK_OK(setenv("FI_WEFT_SHM", "no", 1));
	node = NODE();
	peer_connect(parent, node);
	recv_pattern(node, 8, 1);
	send_pattern(node, RENDEZVOUS, 2);
	peer_sync(parent);
}

TEST(peer_that_has_it_turned_off_is_reached_through_the_device, .over = BOTH, .env = "")
{
	struct peer *child;
	struct node *node;

	test_carrier = VERBS;
	child = peer_fork(echo_on_the_device, NULL);
	node = NODE();
	peer_connect(child, node);
	send_pattern(node, 8, 1);
	recv_pattern(node, RENDEZVOUS, 2);
	peer_sync(child);
}

/* A node with one peer through shared memory and one through the device, at addresses 0 and 1. */
struct trio {
	struct node *hub, *peers[2];
};

static struct trio trio_open(struct setup setup)
{
	struct trio trio = { .hub = node_open(&setup) };

	test_carrier = BOTH;
	trio.peers[0] = node_add_client(trio.hub, &setup);
	setup.device_only = true;
	trio.peers[1] = node_add_client(trio.hub, &setup);
	return trio;
}

static void trio_check(const struct trio *trio)
{
	transport_check(trio->peers[0]->ep, SHM);
	CHECK_EQ(node_stats(trio->hub).shm_channels, 1);
	CHECK_EQ(node_stats(trio->hub).connects, 2);
}

static void receive_anything(struct node *node, struct buffer *in)
{
	RECV(node, in, .flags = FI_TAGGED, .ignore = UINT64_MAX);
}

static void expect_from(struct node *node, struct buffer *in, size_t source, uint64_t tag)
{
	struct entry entry = expect_done(node->rx_cq, in);

	CHECK_EQ(entry.source, source);
	CHECK_EQ(entry.tag, tag);
	CHECK_PATTERN(in->data, entry.len, tag);
}

TEST(wildcard_receive_sees_local_and_remote_senders_alike, .over = BOTH)
{
	static const size_t sizes[] = {
		8, 8, SEVERAL_PIECES, SEVERAL_PIECES, RENDEZVOUS, RENDEZVOUS
	};
	struct trio trio = trio_open((struct setup){ .caps = FI_SOURCE });
	struct buffer *in = buffer_new(trio.hub, RENDEZVOUS);

	for (size_t i = 0; i < COUNT_OF(sizes); i++) {
		struct node *sender = trio.peers[i % 2];

		receive_anything(trio.hub, in);
		post_tsend(sender, buffer_filled(sender, sizes[i], i), i);
		expect_from(trio.hub, in, i % 2, i);
	}
	/* Unexpected messages are matched in the order of their arrival, by whichever way. */
	for (size_t i = 0; i < COUNT_OF(sizes); i++) {
		post_tsend(trio.peers[i % 2], buffer_filled(trio.peers[i % 2], sizes[i], i), i);
		await_unexpected(trio.hub, i);
	}
	for (size_t i = 0; i < COUNT_OF(sizes); i++) {
		receive_anything(trio.hub, in);
		expect_from(trio.hub, in, i % 2, i);
	}
	for (size_t i = 0; i < 2; i++)
		expect_many(trio.peers[i]->tx_cq, COUNT_OF(sizes));
	trio_check(&trio);
}

TEST(local_and_remote_atomics_hand_out_each_ticket_once, .over = BOTH)
{
	enum { TICKETS = 200, PAIR_OF_WORDS = 16 };
	struct trio trio = trio_open((struct setup){ .caps = FI_ATOMIC });
	struct buffer *counter = buffer_exposed(trio.hub, 8, ACCESS_ALL), *draws[TICKETS];
	bool drawn[TICKETS] = { 0 };

	for (size_t i = 0; i < TICKETS; i++) {
		draws[i] = buffer_new(trio.peers[i % 2], PAIR_OF_WORDS);
		words(draws[i])[0] = 1;
		FETCH_ADD(trio.peers[i % 2], draws[i], counter);
	}
	for (size_t i = 0; i < 2; i++)
		expect_many(trio.peers[i]->tx_cq, TICKETS / 2);
	for (size_t i = 0; i < TICKETS; i++) {
		uint64_t ticket = words(draws[i])[1];

		CHECK(ticket < TICKETS && !drawn[ticket]);
		drawn[ticket] = true;
	}
	CHECK_EQ(words(counter)[0], TICKETS);
	trio_check(&trio);
}

static void name_the_domain(struct fi_info *hints)
{
	hints->domain_attr->name = strdup("shm");
}

static size_t count_listed(enum kind kind, void (*adjust)(struct fi_info *hints))
{
	struct fi_info *hints = setup_hints(&(struct setup){ .kind = kind, .adjust = adjust });
	struct fi_info *list = NULL;
	int ret = fi_getinfo(test_api_version(), NULL, NULL, 0, hints, &list);
	size_t count = 0;

	CHECK(!ret || ret == -FI_ENODATA);
	for (const struct fi_info *info = list; info; info = info->next)
		count += !strcmp(info->domain_attr->name, "shm");
	fi_freeinfo(list);
	fi_freeinfo(hints);
	return count;
}

TEST(domain_with_no_device_is_listed_only_when_named, .over = WITH_SHM, .env = "")
{
	struct pair pair;

	CHECK_OK(unsetenv("FI_WEFT_DEVICE"));
	CHECK_OK(unsetenv("WEFT_TEST_ADDRESS"));
	CHECK_EQ(count_listed(RDM, NULL), 0);
	CHECK_GE(count_listed(RDM, name_the_domain), 1);
	for (enum kind kind = PLAIN; kind <= DGRAM; kind *= 2)
		CHECK(kind == RDM || !count_listed(kind, name_the_domain));

	pair = PAIR(.caps = FI_LOCAL_COMM | FI_REMOTE_COMM, .adjust = name_the_domain);
	CHECK_EQ(node_address(pair.a).in.sin_addr.s_addr, htonl(INADDR_LOOPBACK));
	transfer(pair.a, pair.b, RENDEZVOUS);
}

TEST(remote_address_fails_at_once_where_there_is_no_device, .over = SHM,
     .env = "FI_WEFT_PEER_TIMEOUT=1h FI_LOG_LEVEL=warn FI_LOG_PROV=weft")
{
	struct pair pair = PAIR();
	struct buffer *out = buffer_new(pair.a, 8);
	struct address far = node_address(pair.b);
	fi_addr_t addr;

	CHECK_EQ(inet_pton(AF_INET, "192.0.2.77", &far.in.sin_addr), 1);
	CHECK_EQ(fi_av_insert(pair.a->av, &far.any, 1, &addr, 0, NULL), 1);
	log_capture();
	SEND(pair.a, out, .addr = &addr);
	expect_error(pair.a->tx_cq, out, FI_EHOSTUNREACH);
	CHECK_MENTIONS(log_release(), "192.0.2.77");
	transfer(pair.a, pair.b, 8);
}

TEST(statistics_count_and_log_what_shared_memory_carried, .over = WITH_SHM,
     .env = "FI_WEFT_STATS=yes FI_LOG_LEVEL=warn FI_LOG_PROV=weft")
{
	struct pair pair = PAIR();
	struct fi_weft_stats stats = node_stats(pair.a);

	CHECK(!stats.shm_channels && !stats.shm_requests && !stats.shm_bytes);
	for (int i = 0; i < 3; i++)
		transfer(pair.a, pair.b, ONE_PIECE);
	stats = node_stats(pair.a);
	CHECK_EQ(stats.shm_channels, 1);
	CHECK_GE(stats.shm_requests, 3);
	CHECK_GE(stats.shm_bytes, 3 * ONE_PIECE);
	CHECK_EQ(stats.posts, 0);
	log_capture();
	nodes_close_all();
	CHECK_MENTIONS(log_release(), "stats: shared memory: 1 connections");
}
