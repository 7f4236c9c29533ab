/* Every form of RMA write and read, and the access checks on them. */
#include "support.h"

#define DATA 0x8899aabbccddeeff

enum { MARGIN = 32 };
enum form { SINGLE, VECTOR, MESSAGE, WITH_DATA, MESSAGE_DATA, INJECT, INJECT_DATA, INJECT_FLAG };

/* On plain connections, remote CQ data consumes a receive (FI_RX_CQ_DATA). */
static void make_room_for_cq_data(struct node *node, void *context)
{
	if (node->info->mode & FI_RX_CQ_DATA)
		POST(fi_recv(node_rx(node), NULL, 0, NULL, FI_ADDR_UNSPEC, context));
}

static ssize_t write_as(struct node *node, enum form form, struct vector *out,
			const struct fi_rma_iov *to)
{
	uint64_t data = cq_data_of(node, DATA);
	struct fi_msg_rma msg = { out->iov, out->desc, out->count, node->peer, to, 1, out, data };
	void *buf = out->iov[0].iov_base;
	struct fid_ep *ep = node->ep;

	switch (form) {
	case SINGLE:
		return fi_write(ep, buf, out->len, out->desc[0], msg.addr, to->addr, to->key, out);
	case VECTOR:
		return fi_writev(ep, out->iov, out->desc, out->count, msg.addr, to->addr, to->key,
				 out);
	case WITH_DATA:
		return fi_writedata(ep, buf, out->len, out->desc[0], data, msg.addr, to->addr,
				    to->key, out);
	case INJECT:
		return fi_inject_write(ep, view(buf), out->len, msg.addr, to->addr, to->key);
	case INJECT_DATA:
		return fi_inject_writedata(ep, view(buf), out->len, data, msg.addr, to->addr,
					   to->key);
	case INJECT_FLAG:
		return fi_writemsg(ep, &msg, FI_INJECT);
	default:
		return fi_writemsg(ep, &msg, form == MESSAGE_DATA ? FI_REMOTE_CQ_DATA : 0);
	}
}

static ssize_t read_as(struct node *node, enum form form, struct vector *in,
		       const struct fi_rma_iov *from)
{
	struct fi_msg_rma msg = { in->iov, in->desc, in->count, node->peer, from, 1, in, 0 };

	if (form == SINGLE)
		return fi_read(node->ep, in->iov[0].iov_base, in->len, in->desc[0], node->peer,
			       from->addr, from->key, in);
	if (form == VECTOR)
		return fi_readv(node->ep, in->iov, in->desc, in->count, node->peer, from->addr,
				from->key, in);
	return fi_readmsg(node->ep, &msg, 0);
}

static struct vector vector_for(struct node *node, enum form form, size_t len)
{
	bool scattered = form == VECTOR || form == MESSAGE || form == INJECT_FLAG;

	test_note("form %d, %zu bytes", form, len);
	return vector_new(node, len,
			  scattered ? MIN_OF(node->info->tx_attr->iov_limit, MAX_PARTS) : 1);
}

static void write_once(struct pair pair, enum form form, size_t len)
{
	bool has_data = form == WITH_DATA || form == MESSAGE_DATA || form == INJECT_DATA;
	struct buffer *target = buffer_exposed(pair.b, MARGIN + len + MARGIN, FI_REMOTE_WRITE);
	struct fi_rma_iov to = { target->addr + MARGIN, len, target->key };
	struct vector out = vector_for(pair.a, form, len);

	vector_fill(&out, len);
	if (has_data)
		make_room_for_cq_data(pair.b, NULL);
	POST(write_as(pair.a, form, &out, &to));
	if (form >= INJECT)
		vector_fill(&out, ~len);
	if (form != INJECT && form != INJECT_DATA)
		CHECK_EQ(expect_done(pair.a->tx_cq, &out).flags, FI_RMA | FI_WRITE);
	if (has_data) {
		struct entry entry = expect_done(pair.b->rx_cq, NULL);

		CHECK_EQ(entry.flags, FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA);
		CHECK_EQ(entry.data, cq_data_of(pair.a, DATA));
		CHECK_EQ(entry.len, len);
	} else {
		transfer(pair.a, pair.b, 1);
	}
	CHECK_ZEROS(target->data, MARGIN);
	CHECK_PATTERN(target->data + MARGIN, len, len);
	CHECK_ZEROS(target->data + MARGIN + len, MARGIN);
}

static void read_once(struct pair pair, enum form form, size_t len)
{
	struct buffer *source = buffer_exposed(pair.b, MARGIN + len, FI_REMOTE_READ);
	struct fi_rma_iov from = { source->addr + MARGIN, len, source->key };
	struct vector in = vector_for(pair.a, form, len);

	pattern_fill(source->data + MARGIN, len, len);
	POST(read_as(pair.a, form, &in, &from));
	CHECK_EQ(expect_done(pair.a->tx_cq, &in).flags, FI_RMA | FI_READ);
	vector_check(&in, len);
}

static void try_forms(enum form first, enum form last,
		      void (*once)(struct pair pair, enum form form, size_t len))
{
	struct pair pair = PAIR(.caps = FI_RMA, .order = FI_ORDER_SAW);
	size_t inject_size = pair.a->info->tx_attr->inject_size;

	for (enum form form = first; form <= last; form++) {
		once(pair, form, 0);
		once(pair, form, inject_size);
		for (const size_t *len = telling_sizes(pair.a); *len; len++)
			if (form < INJECT || *len < inject_size)
				once(pair, form, *len);
	}
	expect_quiet(pair.a->tx_cq);
	expect_quiet(pair.b->rx_cq);
}

TEST(write_and_its_vector_forms, .kinds = RELIABLE)
{
	try_forms(SINGLE, MESSAGE, write_once);
}

/* The empty write among these is libfabric report 7652. */
TEST(write_with_cq_data_tells_the_target, .kinds = RELIABLE)
{
	try_forms(WITH_DATA, MESSAGE_DATA, write_once);
}

TEST(injected_write_frees_the_buffer_at_once, .kinds = RELIABLE)
{
	try_forms(INJECT, INJECT_FLAG, write_once);
}

TEST(read_and_its_vector_forms, .kinds = RELIABLE)
{
	try_forms(SINGLE, MESSAGE, read_once);
}

TEST(remote_vectors_reach_each_region, .kinds = RELIABLE)
{
	struct pair pair = PAIR(.caps = FI_RMA);
	size_t count = MIN_OF(pair.a->info->tx_attr->rma_iov_limit, MAX_PARTS), part = 5000;
	struct vector out = vector_for(pair.a, VECTOR, count * part);
	struct vector in = vector_new(pair.a, out.len, MIN_OF(out.count, 2));
	struct fi_rma_iov remote[MAX_PARTS];
	struct vector target = { .count = count, .len = out.len };
	struct fi_msg_rma msg = {
		out.iov, out.desc, out.count, pair.a->peer, remote, count, &out, 0
	};

	for (size_t i = 0; i < count; i++) {
		struct buffer *region = buffer_exposed(pair.b, part, ACCESS_ALL);

		remote[i] = (struct fi_rma_iov){ region->addr, part, region->key };
		target.iov[i] = (struct iovec){ region->data, part };
	}
	vector_fill(&out, 1);
	POST(fi_writemsg(pair.a->ep, &msg, FI_DELIVERY_COMPLETE));
	expect_done(pair.a->tx_cq, &out);
	vector_check(&target, 1);

	msg = (struct fi_msg_rma){ in.iov, in.desc, in.count, pair.a->peer, remote, count, &in, 0 };
	POST(fi_readmsg(pair.a->ep, &msg, 0));
	expect_done(pair.a->tx_cq, &in);
	vector_check(&in, 1);
	expect_quiet(pair.a->tx_cq);
}

TEST(target_need_not_progress, .kinds = RELIABLE)
{
	struct pair pair = PAIR(.caps = FI_RMA);
	struct buffer *target = buffer_exposed(pair.b, RENDEZVOUS, ACCESS_ALL);
	struct buffer *out = buffer_filled(pair.a, RENDEZVOUS, 1);
	struct buffer *in = buffer_new(pair.a, RENDEZVOUS);

	transfer(pair.a, pair.b, 1);
	pair.b->paused = true;
	post_write(pair.a, out, target);
	expect_done(pair.a->tx_cq, out);
	post_read(pair.a, in, target);
	expect_done(pair.a->tx_cq, in);
	CHECK_PATTERN(in->data, in->len, 1);
}

TEST(many_reads_can_be_in_flight, .kinds = RELIABLE)
{
	enum { COUNT = 300, SIZE = 512 };
	struct pair pair = PAIR(.caps = FI_RMA);
	struct buffer *source = buffer_exposed(pair.b, (size_t)COUNT * SIZE, FI_REMOTE_READ);
	struct buffer *in = buffer_new(pair.a, source->len);

	pattern_fill(source->data, source->len, 1);
	for (size_t i = 0; i < COUNT; i++)
		READ(pair.a, in, source, SLOT(i, SIZE), .remote_offset = i * SIZE);
	expect_many(pair.a->tx_cq, COUNT);
	CHECK_PATTERN(in->data, in->len, 1);
}

/* libfabric report 9336. */
TEST(more_writes_with_data_than_the_srq_is_deep, .kinds = RELIABLE, .env = "FI_WEFT_RX_BUFFERS=16")
{
	enum { DEPTH = 16, COUNT = 10 * DEPTH };
	struct node *target = NODE(.caps = FI_RMA, .shared_rx = true, .rx_size = DEPTH);
	struct node *writer =
		node_add_client(target, &(struct setup){ .caps = FI_RMA, .tx_size = COUNT });
	struct buffer *region = buffer_exposed(target, (size_t)COUNT * 8, FI_REMOTE_WRITE);
	struct buffer *out = buffer_filled(writer, region->len, 1);

	for (size_t i = 0; i < DEPTH; i++)
		make_room_for_cq_data(target, NULL);
	for (size_t i = 0; i < COUNT; i++)
		WRITE(writer, out, region, SLOT(i, 8), .remote_offset = i * 8,
		      .flags = FI_REMOTE_CQ_DATA, .data = i);
	for (size_t i = 0; i < COUNT; i++) {
		CHECK_EQ(next_done(target->rx_cq).data, i);
		CHECK_PATTERN(region->data, (i + 1) * 8, 1);
		make_room_for_cq_data(target, NULL);
	}
	expect_many(writer->tx_cq, COUNT);
	expect_quiet(target->rx_cq);
}

enum offence { WRONG_KEY, PAST_THE_END, NO_PERMISSION, CLOSED_REGION };

static void offend(enum offence offence, uint64_t direction)
{
	struct pair pair = PAIR(.caps = FI_RMA);
	uint64_t needed = direction == FI_WRITE ? FI_REMOTE_WRITE : FI_REMOTE_READ;
	struct buffer *region = buffer_exposed(
		pair.b, 64, offence == NO_PERMISSION ? ACCESS_ALL & ~needed : ACCESS_ALL);
	struct buffer *local = buffer_filled(pair.a, 64, 1), remote = *region;

	test_note("offence %d, %s", offence, direction == FI_WRITE ? "write" : "read");
	remote.key ^= offence == WRONG_KEY ? 0x55 : 0;
	remote.addr += offence == PAST_THE_END;
	if (offence == CLOSED_REGION)
		node_drop(pair.b, &region->mr->fid);
	(direction == FI_WRITE ? post_write : post_read)(pair.a, local, &remote);
	CHECK_HAS(expect_error(pair.a->tx_cq, local, device_denial()).flags, FI_RMA | direction);
	CHECK_ZEROS(region->data, region->len);
	CHECK_PATTERN(local->data, local->len, 1);
	if (test_kind == RDM)
		transfer(pair.a, pair.b, 100);
}

TEST(wrong_key_is_denied, .kinds = RELIABLE)
{
	offend(WRONG_KEY, FI_WRITE);
	offend(WRONG_KEY, FI_READ);
}

TEST(access_past_the_region_is_denied, .kinds = RELIABLE)
{
	offend(PAST_THE_END, FI_WRITE);
	offend(PAST_THE_END, FI_READ);
}

TEST(region_has_only_the_access_asked_for, .kinds = RELIABLE)
{
	offend(NO_PERMISSION, FI_WRITE);
	offend(NO_PERMISSION, FI_READ);
}

TEST(closed_region_is_out_of_reach, .kinds = RELIABLE)
{
	offend(CLOSED_REGION, FI_WRITE);
	offend(CLOSED_REGION, FI_READ);
}
