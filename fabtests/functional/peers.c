/* How unconnected endpoints find, tell apart and pay for their peers. */
#include "support.h"

TEST(endpoint_can_send_to_itself, .kinds = UNCONNECTED)
{
	struct node *node = NODE();

	node_connect(node, node);
	for (const size_t *len = telling_sizes(node); *len; len++)
		transfer(node, node, *len);
	stream(node, node, 200, 16);
}

TEST(endpoint_can_write_to_itself, .kinds = RDM)
{
	struct node *node = NODE(.caps = FI_RMA);
	struct buffer *target = buffer_exposed(node, RENDEZVOUS, ACCESS_ALL);

	node_connect(node, node);
	WRITE(node, buffer_filled(node, RENDEZVOUS, 1), target, .flags = FI_REMOTE_CQ_DATA,
	      .data = 5);
	next_done(node->tx_cq);
	CHECK_EQ(next_done(node->rx_cq).data, 5);
	CHECK_PATTERN(target->data, target->len, 1);
}

TEST(crossing_connects_keep_order, .kinds = RDM)
{
	for (int round = 0; round < 6; round++) {
		struct pair pair = PAIR(.order = FI_ORDER_SAS);

		for (size_t i = 0; i < 20; i++) {
			post_send(pair.a, buffer_filled(pair.a, 100, i));
			/* Each round lets the first connection get a little further. */
			for (int step = 0; !i && step < round * round; step++) {
				progress_all();
				usleep(200);
			}
			post_send(pair.b, buffer_filled(pair.b, 100, 100 + i));
		}
		for (size_t i = 0; i < 20; i++) {
			recv_pattern(pair.b, 100, i);
			recv_pattern(pair.a, 100, 100 + i);
		}
		expect_many(pair.a->tx_cq, 20);
		expect_many(pair.b->tx_cq, 20);
		node_close(pair.a);
		node_close(pair.b);
	}
}

TEST(first_operation_may_be_one_sided, .kinds = RDM)
{
	struct pair pair = PAIR(.caps = FI_RMA | FI_ATOMIC);
	struct buffer *word = buffer_exposed(pair.b, 16, ACCESS_ALL),
		      *local = buffer_new(pair.a, 16);
	uint64_t value = 42;

	words(word)[0] = 7;
	words(local)[0] = 1;
	CHECK_OK(try_fetch_add(pair.a, local, word, OP()));
	CHECK_OK(fi_inject_write(pair.a->ep, &value, 8, pair.a->peer, word->addr + 8, word->key));
	value = 0;
	expect_done(pair.a->tx_cq, local);
	CHECK(words(local)[1] == 7 && words(word)[0] == 8);
	WAIT_UNTIL(words(word)[1] == 42);
}

TEST(source_names_each_sender, .kinds = UNCONNECTED)
{
	struct node *node = NODE(.caps = FI_SOURCE), *senders[3], *stranger = NODE();
	struct address address = node_address(node);
	struct buffer *in = buffer_new(node, 8);

	for (size_t i = 0; i < COUNT_OF(senders); i++)
		senders[i] = node_add_client(node, &node->setup);
	for (size_t i = 2 * COUNT_OF(senders); i--;) {
		post_recv(node, in);
		send_pattern(senders[i % COUNT_OF(senders)], 8, i);
		CHECK_EQ(expect_done(node->rx_cq, in).source, i % COUNT_OF(senders));
	}
	node_dial(stranger, &address);
	post_recv(node, in);
	send_pattern(stranger, 8, 1);
	CHECK_EQ(expect_done(node->rx_cq, in).source, FI_ADDR_NOTAVAIL);
}

TEST(unknown_address_is_refused, .kinds = UNCONNECTED)
{
	static const fi_addr_t unknown[] = { 1, 1 << 20, FI_ADDR_UNSPEC };
	struct pair pair = PAIR();
	struct buffer *out = buffer_new(pair.a, 8);

	for (size_t i = 0; i < COUNT_OF(unknown); i++) {
		CHECK_REFUSED(try_send(pair.a, out, OP(.addr = &unknown[i])));
		CHECK_REFUSED(fi_inject(pair.a->ep, out->data, 8, unknown[i]));
	}
	transfer(pair.a, pair.b, 8);
}

enum { PEERS = 32 };

static void be_many_peers(struct peer *parent, void *arg)
{
	struct node *first = NODE();

	for (size_t i = 0; i < PEERS; i++) {
		struct node *node = i ? NODE(.beside = first) : first;

		peer_connect(parent, node);
		recv_pattern(node, ONE_PIECE, i);
		send_pattern(node, ONE_PIECE, i);
		node->paused = true;
	}
	peer_sync(parent);
}

TEST(thirty_two_peers_pin_at_most_four_mebibytes, .kinds = RDM, .over = VERBS)
{
	struct peer *child = peer_fork(be_many_peers, NULL);
	struct node *node = NODE();
	size_t resident = 0;

	for (size_t i = 0; i < PEERS; i++) {
		peer_connect(child, node);
		send_pattern(node, ONE_PIECE, i);
		recv_pattern(node, ONE_PIECE, i);
		if (i == PEERS / 2 - 1)
			resident = process_memory("VmRSS");
	}
	CHECK_LE(process_memory("VmPin"), 4 * MIB);
	if (memory_is_measurable())
		CHECK_LE(process_memory("VmRSS"),
			 resident + PEERS / 2 * ((device_has_srqs() ? 64 : 128) * KIB));
	CHECK_EQ(node_stats(node).connects, PEERS);
	peer_sync(child);
}
