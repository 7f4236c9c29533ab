/* Posts and checks simple transfers. */
#include "harness.h"

void post_send(struct node *node, struct buffer *buffer)
{
	POST(fi_send(node->ep, buffer->data, buffer->len, buffer->desc, node->peer, buffer));
}

void post_recv(struct node *node, struct buffer *buffer)
{
	POST(fi_recv(node_rx(node), buffer->data, buffer->len, buffer->desc, FI_ADDR_UNSPEC,
		     buffer));
}

void post_tsend(struct node *node, struct buffer *buffer, uint64_t tag)
{
	POST(fi_tsend(node->ep, buffer->data, buffer->len, buffer->desc, node->peer, tag, buffer));
}

void post_trecv(struct node *node, struct buffer *buffer, uint64_t tag)
{
	POST(fi_trecv(node_rx(node), buffer->data, buffer->len, buffer->desc, FI_ADDR_UNSPEC, tag,
		      0, buffer));
}

void post_write(struct node *node, struct buffer *local, const struct buffer *remote)
{
	POST(fi_write(node->ep, local->data, local->len, local->desc, node->peer, remote->addr,
		      remote->key, local));
}

void post_read(struct node *node, struct buffer *local, const struct buffer *remote)
{
	POST(fi_read(node->ep, local->data, local->len, local->desc, node->peer, remote->addr,
		     remote->key, local));
}

static void expect_pattern(struct node *node, struct buffer *buffer, uint64_t seed)
{
	CHECK_EQ(expect_done(node->rx_cq, buffer).len, buffer->len);
	CHECK_PATTERN(buffer->data, buffer->len, seed);
}

void send_pattern(struct node *node, size_t len, uint64_t seed)
{
	struct buffer *buffer = buffer_filled(node, len, seed);

	post_send(node, buffer);
	expect_done(node->tx_cq, buffer);
}

void recv_pattern(struct node *node, size_t len, uint64_t seed)
{
	struct buffer *buffer = buffer_new(node, len);

	post_recv(node, buffer);
	expect_pattern(node, buffer, seed);
}

void transfer_message(struct node *from, struct node *to, size_t len)
{
	struct buffer *buffer = buffer_new(to, len);
	uint64_t seed = (uintptr_t)buffer;

	post_recv(to, buffer);
	send_pattern(from, len, seed);
	expect_pattern(to, buffer, seed);
}
