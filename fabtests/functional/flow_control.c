/* Credits, unexpected messages and the cap on them. */
#include "support.h"

static ssize_t inject_number(struct node *node, fi_addr_t to, uint64_t number, size_t len)
{
	uint64_t message[KIB / sizeof(uint64_t)] = { number };

	return fi_tinject(node->ep, message, len, to, 1);
}

/* Receives messages from inject_number, which must come in order. */
static void receive_numbers(struct node *node, size_t first, size_t end)
{
	struct buffer *in = buffer_new(node, KIB);

	for (size_t i = first; i < end; i++) {
		post_trecv(node, in, 1);
		CHECK_EQ(expect_done(node->rx_cq, in).len, KIB);
		CHECK_EQ(words(in)[0], i);
	}
}

TEST(unexpected_messages_cost_little_and_give_it_back, .kinds = RDM)
{
	enum { COUNT = 10000 };
	struct pair pair = PAIR();
	size_t resident, pinned;

	stream(pair.a, pair.b, 600, 8 * KIB);
	resident = process_memory("VmRSS");
	pinned = process_memory("VmPin");
	for (size_t i = 0; i < COUNT; i++)
		POST(inject_number(pair.a, pair.a->peer, i, KIB));
	WAIT_UNTIL(node_stats(pair.b).unexpected_peak_messages == COUNT);
	CHECK_LE(process_memory("VmPin"), pinned + MIB);
	if (memory_is_measurable())
		CHECK_LE(process_memory("VmRSS"), resident + COUNT * KIB * 13 / 10);
	receive_numbers(pair.b, 0, COUNT);
	if (memory_is_measurable())
		CHECK_LE(process_memory("VmRSS"), resident + COUNT * KIB / 4);
}

/* Injects until the sender has been held back for a good while; returns how many went. */
static size_t flood(struct node *node)
{
	size_t sent = 0;

	for (int refusals = 0; refusals < 10;) {
		ssize_t ret = inject_number(node, node->peer, sent, KIB);

		if (ret) {
			CHECK_ERR(ret, FI_EAGAIN);
			progress_for(0);
		}
		refusals = ret ? refusals + 1 : 0;
		sent += !ret;
		CHECK_LE(sent, 10000);
	}
	return sent;
}

TEST(flooding_sender_is_held_back_and_others_flow, .kinds = RDM,
     .env = "FI_WEFT_UNEXPECTED_MAX=512k")
{
	struct pair pair = PAIR();
	struct node *other = node_add_client(pair.b, &pair.b->setup);
	size_t sent;

	transfer(pair.a, pair.b, 8);
	sent = flood(pair.a);
	CHECK_GE(node_stats(pair.a).again_credit + node_stats(pair.a).again_send_queue, 1);
	CHECK_LE(node_stats(pair.b).unexpected_peak_bytes, 2 * MIB);
	stream(other, pair.b, 600, 100);
	transfer(other, pair.b, RENDEZVOUS);
	transfer(pair.b, other, 100);
	receive_numbers(pair.b, 0, sent);
	transfer(pair.a, pair.b, 8);
}

TEST(one_message_left_waiting_does_not_stall_its_sender_beside_a_flood, .kinds = RDM,
     .env = "FI_WEFT_UNEXPECTED_MAX=256k")
{
	struct pair pair = PAIR();
	struct node *other = node_add_client(pair.b, &pair.b->setup);
	struct buffer *in = buffer_new(pair.b, 8), *out = buffer_new(other, 8);

	transfer(pair.a, pair.b, 8);
	flood(pair.a);
	POST(fi_tinject(other->ep, NULL, 0, other->peer, 2));
	for (size_t i = 0; i < 300; i++) {
		post_tsend(other, out, 3);
		expect_done(other->tx_cq, out);
		progress_all();
		post_trecv(pair.b, in, 3);
		expect_done(pair.b->rx_cq, in);
	}
}

TEST(held_back_sender_still_answers, .kinds = MATCHING, .env = "FI_WEFT_UNEXPECTED_MAX=256k")
{
	struct pair pair = PAIR(.tx_flags = FI_DELIVERY_COMPLETE);
	size_t sent;

	transfer(pair.a, pair.b, 8);
	sent = flood(pair.a);
	transfer(pair.b, pair.a, 8);
	transfer(pair.b, pair.a, RENDEZVOUS);
	receive_numbers(pair.b, 0, sent);
}

TEST(receiver_that_makes_no_progress_loses_nothing, .kinds = MATCHING,
     .env = "FI_WEFT_UNEXPECTED_MAX=512k")
{
	struct pair pair = PAIR();
	size_t sent;

	transfer(pair.a, pair.b, 8);
	pair.b->paused = true;
	sent = flood(pair.a);
	pair.b->paused = false;
	receive_numbers(pair.b, 0, sent);
}

TEST(many_senders_share_few_receive_buffers, .kinds = RDM, .env = "FI_WEFT_RX_BUFFERS=16")
{
	enum { SENDERS = 6, EACH = 20 };
	struct node *node = NODE(), *senders[SENDERS];

	for (size_t i = 0; i < SENDERS; i++)
		senders[i] = node_add_client(node, &node->setup);
	for (size_t i = 0; i < (size_t)SENDERS * EACH; i++)
		post_tsend(senders[i % SENDERS],
			   buffer_filled(senders[i % SENDERS], SEVERAL_PIECES, i), i);
	for (size_t i = 0; i < (size_t)SENDERS * EACH; i++) {
		struct buffer *in = buffer_new(node, SEVERAL_PIECES);

		post_trecv(node, in, i);
		expect_done(node->rx_cq, in);
		CHECK_PATTERN(in->data, in->len, i);
	}
}

enum { RANKS = 4, WINDOWS = 10, CREDITS = 256, PER_PEER = WINDOWS * CREDITS };

/* Sends everything before receiving anything, as the other ranks do. */
static void all_to_all(struct node *node, const struct address *addresses, size_t rank)
{
	struct buffer *in = buffer_new(node, 64);
	size_t received[RANKS] = { 0 };

	for (size_t i = 0; i < RANKS; i++)
		CHECK_EQ(node_dial(node, &addresses[i]), i);
	for (size_t i = 0; i < PER_PEER; i++)
		for (size_t to = 0; to < RANKS; to++)
			if (to != rank)
				POST(inject_number(node, to, i, in->len));
	for (size_t i = 0; i < (size_t)(RANKS - 1) * PER_PEER; i++) {
		fi_addr_t from;

		post_trecv(node, in, 1);
		from = expect_done(node->rx_cq, in).source;
		CHECK(from < RANKS && from != rank);
		CHECK_EQ(words(in)[0], received[from]++);
	}
}

static void be_a_rank(struct peer *parent, void *rank)
{
	struct node *node = NODE(.caps = FI_SOURCE);
	struct address addresses[RANKS] = { node_address(node) };

	peer_put(parent, addresses, sizeof(addresses[0]));
	peer_get(parent, addresses, sizeof(addresses));
	all_to_all(node, addresses, CONTEXT_NUMBER(rank));
	peer_sync(parent);
	peer_sync(parent);
}

/* libfabric report 5907. The SRQ is far smaller than one window. */
TEST(four_processes_exchange_ten_credit_windows, .kinds = RDM, .env = "FI_WEFT_RX_BUFFERS=32")
{
	struct address addresses[RANKS];
	struct peer *ranks[RANKS];

	for (size_t i = 0; i < RANKS; i++)
		ranks[i] = peer_fork(be_a_rank, CONTEXT(i));
	for (size_t i = 0; i < RANKS; i++)
		peer_get(ranks[i], &addresses[i], sizeof(addresses[i]));
	for (size_t i = 0; i < RANKS; i++)
		peer_put(ranks[i], addresses, sizeof(addresses));
	for (size_t i = 0; i < (size_t)2 * RANKS; i++)
		peer_sync(ranks[i % RANKS]);
}
