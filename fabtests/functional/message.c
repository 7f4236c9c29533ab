/* Every form of send and receive, untagged and tagged, at every telling size. */
#include "support.h"

#define TAG 0xfedcba9876543210
#define DATA 0x8899aabbccddeeff

enum form { SINGLE, VECTOR, MESSAGE, WITH_DATA, MESSAGE_DATA, INJECT, INJECT_DATA, INJECT_FLAG };

static ssize_t send_untagged(struct node *node, enum form form, struct vector *out, uint64_t data)
{
	struct fi_msg msg = { out->iov, out->desc, out->count, node->peer, out, data };
	void *buf = out->iov[0].iov_base;

	switch (form) {
	case SINGLE:
		return fi_send(node->ep, buf, out->len, out->desc[0], node->peer, out);
	case VECTOR:
		return fi_sendv(node->ep, out->iov, out->desc, out->count, node->peer, out);
	case WITH_DATA:
		return fi_senddata(node->ep, buf, out->len, out->desc[0], data, node->peer, out);
	case INJECT:
		return fi_inject(node->ep, view(buf), out->len, node->peer);
	case INJECT_DATA:
		return fi_injectdata(node->ep, view(buf), out->len, data, node->peer);
	case INJECT_FLAG:
		return fi_sendmsg(node->ep, &msg, FI_INJECT);
	default:
		return fi_sendmsg(node->ep, &msg, form == MESSAGE_DATA ? FI_REMOTE_CQ_DATA : 0);
	}
}

static ssize_t send_tagged(struct node *node, enum form form, struct vector *out, uint64_t data)
{
	struct fi_msg_tagged msg = {
		out->iov, out->desc, out->count, node->peer, TAG, 0, out, data
	};
	void *buf = out->iov[0].iov_base;

	switch (form) {
	case SINGLE:
		return fi_tsend(node->ep, buf, out->len, out->desc[0], node->peer, TAG, out);
	case VECTOR:
		return fi_tsendv(node->ep, out->iov, out->desc, out->count, node->peer, TAG, out);
	case WITH_DATA:
		return fi_tsenddata(node->ep, buf, out->len, out->desc[0], data, node->peer, TAG,
				    out);
	case INJECT:
		return fi_tinject(node->ep, view(buf), out->len, node->peer, TAG);
	case INJECT_DATA:
		return fi_tinjectdata(node->ep, view(buf), out->len, data, node->peer, TAG);
	case INJECT_FLAG:
		return fi_tsendmsg(node->ep, &msg, FI_INJECT);
	default:
		return fi_tsendmsg(node->ep, &msg, form == MESSAGE_DATA ? FI_REMOTE_CQ_DATA : 0);
	}
}

static ssize_t receive(struct node *node, enum form form, uint64_t class, struct vector *in)
{
	const fi_addr_t any = FI_ADDR_UNSPEC;
	struct fi_msg_tagged tagged = { in->iov, in->desc, in->count, any, TAG, 0, in, 0 };
	struct fi_msg msg = { in->iov, in->desc, in->count, any, in, 0 };
	void *buf = in->iov[0].iov_base;
	struct fid_ep *ep = node->ep;

	if (form == VECTOR)
		return class == FI_MSG ?
			       fi_recvv(ep, in->iov, in->desc, in->count, any, in) :
			       fi_trecvv(ep, in->iov, in->desc, in->count, any, TAG, 0, in);
	if (form == MESSAGE)
		return class == FI_MSG ? fi_recvmsg(ep, &msg, 0) : fi_trecvmsg(ep, &tagged, 0);
	return class == FI_MSG ? fi_recv(ep, buf, in->len, in->desc[0], any, in) :
				 fi_trecv(ep, buf, in->len, in->desc[0], any, TAG, 0, in);
}

static void exchange(struct pair pair, enum form form, uint64_t class, size_t len, bool late)
{
	bool has_data = form == WITH_DATA || form == MESSAGE_DATA || form == INJECT_DATA;
	bool scattered = form == VECTOR || form == MESSAGE;
	size_t out_parts = scattered || form == INJECT_FLAG ? pair.a->info->tx_attr->iov_limit : 1;
	size_t in_parts = scattered ? pair.b->info->rx_attr->iov_limit : 1;
	struct vector out = vector_new(pair.a, len, MIN_OF(out_parts, MAX_PARTS));
	struct vector in = vector_new(pair.b, len, MIN_OF(in_parts, 3));
	uint64_t data = cq_data_of(pair.a, DATA);
	struct entry entry;

	test_note("form %d, %zu bytes, receive posted %s", form, len, late ? "late" : "first");
	vector_fill(&out, len);
	if (!late)
		POST(receive(pair.b, form, class, &in));
	POST((class == FI_MSG ? send_untagged : send_tagged)(pair.a, form, &out, data));
	if (form >= INJECT)
		vector_fill(&out, ~len);
	if (late) {
		if (class == FI_TAGGED)
			await_unexpected(pair.b, TAG);
		else
			progress_for(0);
		POST(receive(pair.b, form, class, &in));
	}

	entry = expect_done(pair.b->rx_cq, &in);
	CHECK_EQ(entry.flags, FI_RECV | class | (has_data ? FI_REMOTE_CQ_DATA : 0));
	CHECK_EQ(entry.len, len);
	CHECK(!has_data || entry.data == data);
	CHECK(class == FI_MSG || entry.tag == TAG);
	vector_check(&in, len);
	if (form != INJECT && form != INJECT_DATA)
		CHECK_EQ(expect_done(pair.a->tx_cq, &out).flags, FI_SEND | class);
}

static void try_forms(enum form first, enum form last, uint64_t class, bool late)
{
	struct pair pair = PAIR();
	size_t inject_size = pair.a->info->tx_attr->inject_size;

	for (enum form form = first; form <= last; form++) {
		exchange(pair, form, class, 0, late);
		exchange(pair, form, class, inject_size, late);
		for (const size_t *len = telling_sizes(pair.a); *len; len++)
			if (form < INJECT || *len < inject_size)
				exchange(pair, form, class, *len, late);
	}
	expect_quiet(pair.a->tx_cq);
	expect_quiet(pair.b->rx_cq);
}

TEST(send_and_its_vector_forms, .kinds = EVERY_KIND)
{
	try_forms(SINGLE, MESSAGE, FI_MSG, false);
}

TEST(send_with_cq_data, .kinds = EVERY_KIND)
{
	try_forms(WITH_DATA, MESSAGE_DATA, FI_MSG, false);
}

TEST(inject_frees_the_buffer_at_once, .kinds = EVERY_KIND)
{
	try_forms(INJECT, INJECT_FLAG, FI_MSG, false);
}

TEST(send_waits_for_a_late_receive, .kinds = RELIABLE)
{
	try_forms(MESSAGE, WITH_DATA, FI_MSG, true);
}

TEST(tagged_forms, .kinds = MATCHING)
{
	try_forms(SINGLE, INJECT_FLAG, FI_TAGGED, false);
}

TEST(tagged_forms_arriving_unexpected, .kinds = MATCHING)
{
	try_forms(SINGLE, INJECT_FLAG, FI_TAGGED, true);
}

TEST(forms_with_small_buffers_and_no_inlining, .kinds = RDM,
     .env = "FI_WEFT_BUFFER_SIZE=8k FI_WEFT_EAGER_SIZE=4k FI_WEFT_INLINE_SIZE=0")
{
	try_forms(SINGLE, INJECT_FLAG, FI_TAGGED, false);
}

TEST(short_message_leaves_the_rest_of_the_buffer, .kinds = EVERY_KIND)
{
	struct pair pair = PAIR();

	for (const size_t *len = telling_sizes(pair.a); *len; len++) {
		struct buffer *in = buffer_new(pair.b, *len + 100);

		post_recv(pair.b, in);
		send_pattern(pair.a, *len, 1);
		CHECK_EQ(expect_done(pair.b->rx_cq, in).len, *len);
		CHECK_PATTERN(in->data, *len, 1);
		CHECK_ZEROS(in->data + *len, 100);
	}
}

TEST(empty_message_needs_no_buffer, .kinds = EVERY_KIND)
{
	struct pair pair = PAIR();

	POST(fi_recv(pair.b->ep, NULL, 0, NULL, FI_ADDR_UNSPEC, CONTEXT(1)));
	POST(fi_recvv(pair.b->ep, NULL, NULL, 0, FI_ADDR_UNSPEC, CONTEXT(2)));
	POST(fi_sendv(pair.a->ep, NULL, NULL, 0, pair.a->peer, CONTEXT(1)));
	POST(fi_send(pair.a->ep, NULL, 0, NULL, pair.a->peer, CONTEXT(2)));
	for (size_t i = 1; i <= 2; i++) {
		CHECK_EQ(expect_done(pair.b->rx_cq, CONTEXT(i)).len, 0);
		expect_done(pair.a->tx_cq, CONTEXT(i));
	}
}

/* libfabric report 7652. */
TEST(empty_tagged_message_needs_no_iov, .kinds = MATCHING)
{
	struct pair pair = PAIR();
	struct fi_msg_tagged msg = { .addr = pair.a->peer, .tag = TAG, .context = &msg };

	POST(fi_tsendmsg(pair.a->ep, &msg, 0));
	msg.addr = FI_ADDR_UNSPEC;
	POST(fi_trecvmsg(pair.b->ep, &msg, 0));
	CHECK_EQ(expect_done(pair.b->rx_cq, &msg).len, 0);
	expect_done(pair.a->tx_cq, &msg);
}

TEST(long_streams_keep_their_order, .kinds = EVERY_KIND)
{
	struct pair pair = PAIR(.order = test_kind == DGRAM ? 0 : FI_ORDER_SAS);

	stream(pair.a, pair.b, 1500, 24);
	stream(pair.b, pair.a, 300, 1000);
}

TEST(mixed_sizes_match_in_the_order_sent, .kinds = RELIABLE)
{
	static const size_t sizes[] = { RENDEZVOUS, 8, SEVERAL_PIECES, 1, RENDEZVOUS, ONE_PIECE };
	struct pair pair = PAIR(.order = FI_ORDER_SAS);
	struct buffer *in[2 * COUNT_OF(sizes)];

	for (size_t i = 0; i < COUNT_OF(in); i++)
		post_send(pair.a, buffer_filled(pair.a, sizes[i / 2], i));
	for (size_t i = 0; i < COUNT_OF(in); i++)
		post_recv(pair.b, in[i] = buffer_new(pair.b, RENDEZVOUS));
	expect_many(pair.b->rx_cq, COUNT_OF(in));
	expect_many(pair.a->tx_cq, COUNT_OF(in));
	for (size_t i = 0; i < COUNT_OF(in); i++)
		CHECK_PATTERN(in[i]->data, sizes[i / 2], i);
}
