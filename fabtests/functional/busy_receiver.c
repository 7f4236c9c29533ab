/* The service thread takes in what a rank that is computing has no buffers for, and adds some. */
#include "support.h"

#define FEW_BUFFERS "FI_WEFT_RX_BUFFERS=20"

enum { SENDERS = 4, EACH = 60, SLAB = 4 * (16 * 1024 + 64) };

TEST(sends_complete_while_the_receiver_computes, .kinds = RDM, .over = VERBS, .env = FEW_BUFFERS)
{
	struct node *node = NODE(), *senders[SENDERS];
	struct buffer *in = buffer_new(node, ONE_PIECE);
	size_t before;

	for (size_t i = 0; i < SENDERS; i++) {
		senders[i] = node_add_client(node, &node->setup);
		transfer(senders[i], node, 8);
	}
	before = node_stats(node).pinned_bytes;
	node->paused = true;
	for (size_t n = 0; n < EACH; n++)
		for (size_t i = 0; i < SENDERS; i++)
			post_tsend(senders[i], buffer_filled(senders[i], ONE_PIECE, i * EACH + n),
				   i);
	for (size_t i = 0; i < SENDERS; i++)
		expect_many(senders[i]->tx_cq, EACH);
	CHECK_GE(node_stats(node).pinned_bytes, before + (device_has_srqs() ? SLAB : 0));
	CHECK_LE(node_stats(node).pinned_bytes, before + (size_t)(SENDERS - 1) * SLAB);

	node->paused = false;
	for (size_t i = 0; i < (size_t)SENDERS * EACH; i++) {
		post_trecv(node, in, i / EACH);
		expect_done(node->rx_cq, in);
		CHECK_PATTERN(in->data, ONE_PIECE, i);
	}
}

/* The event is left off while the application polls, and that must not strand a later burst. */
TEST(bursts_are_taken_in_between_spells_of_polling, .kinds = RDM, .over = VERBS, .env = FEW_BUFFERS)
{
	struct pair pair = PAIR();

	for (size_t round = 0; round < 6; round++) {
		stream(pair.a, pair.b, 50, 8);
		pair.b->paused = true;
		for (size_t i = 0; i < EACH; i++)
			send_pattern(pair.a, 8, i);
		pair.b->paused = false;
		for (size_t i = 0; i < EACH; i++)
			recv_pattern(pair.b, 8, i);
	}
}
