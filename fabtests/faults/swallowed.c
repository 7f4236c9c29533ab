/* A plain shared context's buffers, while one endpoint ends and another is in a long message. */
#include "support/support.h"

static const size_t huge = 200 * MIB;

static void send_huge(struct peer *parent, void *arg)
{
	struct node *node = NODE();

	peer_connect(parent, node);
	peer_sync(parent);
	send_pattern(node, huge, 7);
	peer_sync(parent);
}

/* Returns once the huge message has begun to arrive, and a short one has overtaken it. */
static struct buffer *overtake(struct node *server, struct peer *sender)
{
	struct node *second = NODE(.shared_rx = true, .beside = server), *client = NODE();
	struct buffer *in = buffer_new(server, huge);

	node_connect(client, second);
	post_recv(server, in);
	peer_sync(sender);
	WAIT_UNTIL(*(volatile uint8_t *)in->data);
	transfer(client, second, 8);
	return in;
}

TEST(a_buffer_that_is_being_filled_is_never_given_up, .kinds = PLAIN, .seconds = 240,
     .env = "FI_WEFT_PEER_TIMEOUT=2")
{
	struct peer *sender = peer_fork(send_huge, NULL);
	struct node *server = NODE(.shared_rx = true);
	struct node *leaver = NODE(.shared_rx = true, .beside = server);
	struct buffer *in;

	peer_connect(sender, server);
	node_connect(NODE(), leaver);
	node_close(leaver);
	in = overtake(server, sender);
	expect_done(server->rx_cq, in);
	CHECK_PATTERN(in->data, huge, 7);
	peer_sync(sender);
}

TEST(a_buffer_that_a_dead_sender_was_filling_ends_in_an_error, .kinds = PLAIN, .seconds = 240)
{
	struct peer *sender = peer_fork(send_huge, NULL);
	struct node *server = NODE(.shared_rx = true);
	struct entry entry;
	struct buffer *in;

	peer_connect(sender, server);
	in = overtake(server, sender);
	peer_kill(sender);
	entry = next_entry(server->rx_cq);
	CHECK_EQ(entry.context, in);
	/* A fast device may have finished first. */
	if (entry.err)
		CHECK_EQ(entry.err, device_is_iwarp() ? FI_ECONNRESET : FI_ECANCELED);
	else
		CHECK_PATTERN(in->data, huge, 7);
}
