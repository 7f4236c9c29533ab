/* Rounds of mixed operations, to run before, under or after a fault. */
#include <stdio.h>

#include "support.h"

enum { PIECES = 4, BURST = 300 };

struct buffer *window_put(struct peer *peer, struct node *node, size_t len)
{
	struct buffer *buffer = buffer_exposed(node, len, ACCESS_ALL);

	peer_put(peer, &(struct window){ buffer->addr, buffer->key }, sizeof(struct window));
	return buffer;
}

struct window window_get(struct peer *peer)
{
	struct window window;

	peer_get(peer, &window, sizeof(window));
	return window;
}

struct service service_of(const struct address *address)
{
	struct service service;

	/* The port is at the same place in both families. */
	snprintf(service.text, sizeof(service.text), "%u", ntohs(address->in.sin_port));
	return service;
}

ssize_t fetch_add(struct node *node, struct buffer *words, struct window window, void *context)
{
	return fi_fetch_atomic(node->ep, words->data, 1, words->desc, words->data + 8, words->desc,
			       node->peer, window.addr, window.key, FI_UINT64, FI_SUM, context);
}

void post_each_operation(struct node *node, struct window window, struct outcomes *outcomes)
{
	struct buffer *out = buffer_new(node, EACH_OPERATION_SIZE);
	struct buffer *in = buffer_new(node, EACH_OPERATION_SIZE), *words = buffer_new(node, 16);
	struct fid_ep *ep = node->ep;
	fi_addr_t to = node->peer;

	outcomes_add(outcomes,
		     RETRY(fi_send(ep, out->data, 8, out->desc, to, NEXT_CONTEXT(outcomes))));
	outcomes_add(outcomes, RETRY(fi_send(ep, out->data, out->len, out->desc, to,
					     NEXT_CONTEXT(outcomes))));
	outcomes_add(outcomes, RETRY(fi_write(ep, out->data, out->len, out->desc, to, window.addr,
					      window.key, NEXT_CONTEXT(outcomes))));
	outcomes_add(outcomes, RETRY(fi_read(ep, in->data, in->len, in->desc, to, window.addr,
					     window.key, NEXT_CONTEXT(outcomes))));
	outcomes_add(outcomes, RETRY(fetch_add(node, words, window, NEXT_CONTEXT(outcomes))));
}

/* A buffer in pieces, of which the second is empty where there is room for that. */
struct vector {
	struct iovec iov[PIECES];
	void *desc[PIECES];
	size_t count;
};

static struct vector cut(struct buffer *buffer, size_t limit)
{
	struct vector vector = { .count = MIN_OF(limit, PIECES) };
	size_t at = 0;

	for (size_t i = 0; i < vector.count; i++) {
		size_t len = i == 1 ? 0 : buffer->len / 3;

		if (i == vector.count - 1)
			len = buffer->len - at;
		vector.iov[i] = (struct iovec){ buffer->data + at, len };
		vector.desc[i] = buffer->desc;
		at += len;
	}
	return vector;
}

static void send_vectors(struct pair pair, size_t len)
{
	struct buffer *out = buffer_filled(pair.a, len, len), *in = buffer_new(pair.b, len);
	struct vector from = cut(out, pair.a->info->tx_attr->iov_limit);
	struct vector to = cut(in, pair.b->info->rx_attr->iov_limit);

	POST(fi_recvv(node_rx(pair.b), to.iov, to.desc, to.count, FI_ADDR_UNSPEC, in));
	POST(fi_sendv(pair.a->ep, from.iov, from.desc, from.count, pair.a->peer, out));
	expect_done(pair.a->tx_cq, out);
	CHECK_EQ(expect_done(pair.b->rx_cq, in).len, len);
	CHECK_PATTERN(in->data, len, len);
}

static void write_and_read_back(struct pair pair, size_t len)
{
	struct buffer *out = buffer_filled(pair.a, len, len), *in = buffer_new(pair.a, len);
	struct buffer *target = buffer_exposed(pair.b, len, ACCESS_ALL);
	struct vector from = cut(out, pair.a->info->tx_attr->iov_limit);
	struct vector to = cut(in, pair.a->info->tx_attr->iov_limit);

	POST(fi_writev(pair.a->ep, from.iov, from.desc, from.count, pair.a->peer, target->addr,
		       target->key, out));
	expect_done(pair.a->tx_cq, out);
	POST(fi_readv(pair.a->ep, to.iov, to.desc, to.count, pair.a->peer, target->addr,
		      target->key, in));
	expect_done(pair.a->tx_cq, in);
	CHECK_PATTERN(in->data, len, len);
	CHECK_PATTERN(target->data, len, len);
}

static void add_atomically(struct pair pair)
{
	struct buffer *target = buffer_exposed(pair.b, 8, ACCESS_ALL);
	struct buffer *words = buffer_new(pair.a, 16);
	uint64_t *operand = view(words->data), *result = operand + 1;

	*operand = 0x0102;
	for (uint64_t i = 0; i < 3; i++) {
		POST(fetch_add(pair.a, words, (struct window){ target->addr, target->key }, words));
		expect_done(pair.a->tx_cq, words);
		CHECK_EQ(*result, i * *operand);
	}
	CHECK_EQ(*(uint64_t *)view(target->data), 3 * *operand);
}

/* Injects ask for no completion, so the provider alone must see to getting its slots back. */
static void inject_burst(struct pair pair)
{
	size_t len = MIN_OF(pair.a->info->tx_attr->inject_size, 200);
	struct buffer *in = buffer_new(pair.b, len);
	uint8_t out[200];

	for (uint64_t i = 0; i < BURST; i++) {
		post_recv(pair.b, in);
		pattern_fill(out, len, i);
		POST(fi_inject(pair.a->ep, out, len, pair.a->peer));
		CHECK_EQ(expect_done(pair.b->rx_cq, in).len, len);
		CHECK_PATTERN(in->data, len, i);
	}
}

static void send_with_data(struct pair pair)
{
	struct buffer *out = buffer_new(pair.a, 8), *in = buffer_new(pair.b, 8);

	post_recv(pair.b, in);
	POST(fi_senddata(pair.a->ep, out->data, 8, out->desc, 0xfeed, pair.a->peer, out));
	expect_done(pair.a->tx_cq, out);
	CHECK_EQ(expect_done(pair.b->rx_cq, in).data, 0xfeed);
}

void workout_run(struct pair pair)
{
	static const size_t sizes[] = { 0, 1, 47, 49, 97, 513, 4000, 8193, 65537, 300000 };
	const struct fi_info *info = pair.a->info;

	for (size_t i = 0; i < COUNT_OF(sizes) && sizes[i] <= info->ep_attr->max_msg_size; i++) {
		test_note("%zu bytes", sizes[i]);
		transfer_message(pair.b, pair.a, sizes[i]);
		send_vectors(pair, sizes[i]);
		if (info->caps & FI_RMA)
			write_and_read_back(pair, sizes[i]);
	}
	test_note("the rest of the workout");
	if (info->caps & FI_ATOMIC)
		add_atomically(pair);
	if (info->domain_attr->cq_data_size)
		send_with_data(pair);
	inject_burst(pair);
}
