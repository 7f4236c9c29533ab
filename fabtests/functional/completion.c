/* Completion queues: formats, batches, selective completion, error entries and levels. */
#include "support.h"

TEST(each_format_fills_exactly_its_entries, .kinds = EVERY_KIND)
{
	static const size_t sizes[] = { [FI_CQ_FORMAT_CONTEXT] = sizeof(struct fi_cq_entry),
					[FI_CQ_FORMAT_MSG] = sizeof(struct fi_cq_msg_entry),
					[FI_CQ_FORMAT_DATA] = sizeof(struct fi_cq_data_entry),
					[FI_CQ_FORMAT_TAGGED] = sizeof(struct fi_cq_tagged_entry) };
	uint64_t class = test_kind & MATCHING ? FI_TAGGED : 0;

	for (int format = FI_CQ_FORMAT_CONTEXT; format <= FI_CQ_FORMAT_TAGGED; format++) {
		enum { COUNT = 5 };
		struct pair pair = PAIR(.format = format);
		struct buffer *in = buffer_new(pair.b, 100), *out = buffer_new(pair.a, 100);
		struct fi_cq_tagged_entry space[COUNT + 1] = { 0 };
		uint8_t *raw = (uint8_t *)space;
		size_t size = sizes[format];

		test_note("format %d", format);
		for (size_t i = 0; i < COUNT; i++) {
			RECV(pair.b, in, SLOT(i, 20), .flags = class, .tag = 50 + i);
			SEND(pair.a, out, .len = 10 + i, .flags = class | FI_REMOTE_CQ_DATA,
			     .tag = 50 + i, .data = 70 + i);
		}
		expect_many(pair.a->tx_cq, COUNT);
		for (ssize_t got = 0, ret; got < COUNT; got += ret) {
			ret = RETRY(fi_cq_read(pair.b->rx_cq, raw + got * size, 2));
			CHECK(ret == 1 || ret == 2);
		}
		CHECK_ZEROS(raw + COUNT * size, sizeof(space) - COUNT * size);
		for (size_t i = 0; i < COUNT; i++) {
			struct fi_cq_tagged_entry entry = { 0 };

			memcpy(&entry, raw + i * size, size);
			CHECK_EQ(entry.op_context, i + 1);
			CHECK(format < FI_CQ_FORMAT_MSG || entry.len == 10 + i);
			CHECK(format < FI_CQ_FORMAT_DATA || entry.data == 70 + i);
			CHECK(format < FI_CQ_FORMAT_TAGGED || !class || entry.tag == 50 + i);
		}
	}
}

TEST(empty_queue_says_try_again)
{
	struct node *node = NODE();
	struct fi_cq_err_entry entry = { 0 };

	CHECK_ERR(fi_cq_read(node->rx_cq, &entry, 1), FI_EAGAIN);
	CHECK_ERR(fi_cq_readerr(node->rx_cq, &entry, 0), FI_EAGAIN);
}

TEST(one_queue_serves_both_directions, .kinds = EVERY_KIND)
{
	struct pair pair = PAIR(.one_cq = true);
	struct buffer *in = buffer_new(pair.a, 8), *out = buffer_new(pair.a, 8);

	post_recv(pair.a, in);
	post_recv(pair.b, buffer_new(pair.b, 8));
	post_send(pair.a, out);
	CHECK_HAS(expect_done(pair.a->tx_cq, out).flags, FI_SEND);
	next_done(pair.b->rx_cq);
	send_pattern(pair.b, 8, 1);
	CHECK_HAS(expect_done(pair.a->tx_cq, in).flags, FI_RECV);
}

TEST(tiny_queue_loses_nothing, .kinds = EVERY_KIND)
{
	struct pair pair = PAIR(.cq_size = 2);

	stream(pair.a, pair.b, 100, 16);
}

TEST(queue_larger_than_the_device_has_works, .kinds = EVERY_KIND)
{
	struct pair pair = PAIR(.cq_size = 1 << 20, .one_cq = true);

	transfer(pair.a, pair.b, 16);
}

TEST(selective_queue_reports_only_what_asks, .kinds = EVERY_KIND)
{
	enum { COUNT = 30 };
	struct pair pair = PAIR(.selective = true);
	struct buffer *in = buffer_new(pair.b, (size_t)COUNT * 8);
	struct buffer *out = buffer_filled(pair.a, in->len, 1);

	for (size_t i = 0; i < COUNT; i++) {
		RECV(pair.b, in, SLOT(i, 8), .flags = i % 5 == 4 ? FI_COMPLETION : 0);
		SEND(pair.a, out, SLOT(i, 8), .flags = i % 3 == 2 ? FI_COMPLETION : 0);
	}
	for (size_t i = 5; i <= COUNT; i += 5)
		expect_done(pair.b->rx_cq, CONTEXT(i));
	for (size_t i = 3; i <= COUNT; i += 3)
		expect_done(pair.a->tx_cq, CONTEXT(i));
	CHECK_PATTERN(in->data, in->len, 1);
	expect_quiet(pair.a->tx_cq);
	expect_quiet(pair.b->rx_cq);
}

TEST(selective_queue_is_silent_for_long_and_one_sided_operations, .kinds = RELIABLE)
{
	struct pair pair = PAIR(.caps = FI_RMA | FI_ATOMIC, .selective = true, .counters = true);
	struct buffer *local = buffer_new(pair.a, RENDEZVOUS);
	struct buffer *remote = buffer_exposed(pair.b, RENDEZVOUS, ACCESS_ALL);

	post_recv(pair.b, buffer_new(pair.b, RENDEZVOUS));
	post_send(pair.a, local);
	post_write(pair.a, local, remote);
	post_read(pair.a, buffer_new(pair.a, 100), remote);
	FETCH_ADD(pair.a, buffer_new(pair.a, 16), remote);
	WAIT_UNTIL(fi_cntr_read(pair.a->tx_cntr) == 4 && fi_cntr_read(pair.b->rx_cntr) == 1);
	expect_quiet(pair.a->tx_cq);
	expect_quiet(pair.b->rx_cq);
}

TEST(default_flags_apply_to_calls_without_flags, .kinds = EVERY_KIND)
{
	struct pair pair =
		PAIR(.selective = true, .tx_flags = FI_COMPLETION, .rx_flags = FI_COMPLETION);
	struct buffer *in = buffer_new(pair.b, 8), *out = buffer_new(pair.a, 8);
	uint64_t flags = FI_TRANSMIT;

	transfer(pair.a, pair.b, 8);
	CHECK_OK(fi_control(&pair.a->ep->fid, FI_GETOPSFLAG, &flags));
	CHECK_HAS(flags, FI_COMPLETION);
	flags = FI_TRANSMIT;
	CHECK_OK(fi_control(&pair.a->ep->fid, FI_SETOPSFLAG, &flags));
	post_recv(pair.b, in);
	post_send(pair.a, out);
	expect_done(pair.b->rx_cq, in);
	expect_quiet(pair.a->tx_cq);
	flags = FI_TRANSMIT | FI_RECV;
	CHECK_ERR(fi_control(&pair.a->ep->fid, FI_SETOPSFLAG, &flags), FI_EINVAL);
}

static struct buffer *post_doomed_write(struct pair pair)
{
	struct buffer remote = *buffer_exposed(pair.b, 8, ACCESS_ALL);
	struct buffer *local = buffer_new(pair.a, 8);

	remote.key ^= 0x55;
	post_write(pair.a, local, &remote);
	return local;
}

TEST(error_entry_explains_itself, .kinds = RELIABLE)
{
	struct pair pair = PAIR(.caps = FI_RMA);
	struct buffer *local = post_doomed_write(pair);
	struct fi_cq_err_entry error = { 0 };
	struct fi_cq_tagged_entry entry;
	const char *cause = device_denial() == FI_EACCES ? "access" : "flush";
	char text[200], clipped[8];

	CHECK_ERR(RETRY(fi_cq_read(pair.a->tx_cq, &entry, 1)), FI_EAVAIL);
	CHECK_ERR(fi_cq_read(pair.a->tx_cq, &entry, 1), FI_EAVAIL);
	CHECK_EQ(fi_cq_readerr(pair.a->tx_cq, &error, 0), 1);
	CHECK_EQ(error.op_context, local);
	CHECK_EQ(error.flags, FI_RMA | FI_WRITE);
	CHECK_EQ(error.err, device_denial());
	CHECK_NE(error.prov_errno, 0);
	fi_cq_strerror(pair.a->tx_cq, error.prov_errno, error.err_data, text, sizeof(text));
	CHECK_MENTIONS(text, cause);
	CHECK_MENTIONS(fi_cq_strerror(pair.a->tx_cq, error.prov_errno, NULL, NULL, 0), cause);
	fi_cq_strerror(pair.a->tx_cq, error.prov_errno, error.err_data, clipped, sizeof(clipped));
	CHECK(memchr(clipped, 0, sizeof(clipped)));
	CHECK_ERR(fi_cq_read(pair.a->tx_cq, &entry, 1), FI_EAGAIN);
}

TEST(failure_is_reported_though_no_completion_was_asked, .kinds = RELIABLE)
{
	struct pair pair = PAIR(.caps = FI_RMA, .selective = true, .counters = true);
	struct buffer *local = post_doomed_write(pair);

	expect_error(pair.a->tx_cq, local, device_denial());
	CHECK_EQ(fi_cntr_readerr(pair.a->tx_cntr), 1);
	CHECK_EQ(fi_cntr_read(pair.a->tx_cntr), 0);
}

TEST(failed_inject_is_reported, .kinds = RELIABLE)
{
	struct pair pair = PAIR(.caps = FI_RMA);
	struct buffer *remote = buffer_exposed(pair.b, 8, ACCESS_ALL);

	POST(fi_inject_write(pair.a->ep, "x", 1, pair.a->peer, remote->addr, remote->key ^ 0x55));
	CHECK_EQ(next_entry(pair.a->tx_cq).err, device_denial());
}

TEST(every_level_completes_and_frees_the_buffer, .kinds = RELIABLE)
{
	static const uint64_t levels[] = { FI_INJECT_COMPLETE, FI_TRANSMIT_COMPLETE,
					   FI_DELIVERY_COMPLETE };
	struct pair pair = PAIR();

	for (size_t i = 0; i < COUNT_OF(levels); i++) {
		for (size_t len = 10; len < MIB; len *= 10) {
			struct buffer *in = buffer_new(pair.b, len);
			struct buffer *out = buffer_filled(pair.a, len, i);

			test_note("level %zu, %zu bytes", i, len);
			post_recv(pair.b, in);
			SEND(pair.a, out, .flags = levels[i]);
			expect_done(pair.a->tx_cq, out);
			memset(view(out->data), 0, len);
			if (levels[i] == FI_DELIVERY_COMPLETE)
				CHECK_PATTERN(in->data, len, i);
			expect_done(pair.b->rx_cq, in);
			CHECK_PATTERN(in->data, len, i);
		}
	}
}

/* libfabric report 5601. */
TEST(delivery_complete_waits_for_the_target, .kinds = MATCHING)
{
	struct pair pair = PAIR(.tx_flags = FI_DELIVERY_COMPLETE);

	transfer(pair.a, pair.b, 1);
	for (size_t len = 10; len < MIB; len *= 30) {
		struct buffer *in = buffer_new(pair.b, len), *out = buffer_filled(pair.a, len, 1);

		post_recv(pair.b, in);
		pair.b->paused = true;
		post_send(pair.a, out);
		/* With no SRQ, the target's service thread may deliver it. */
		if (!node_is_on_the_device(pair.b) || device_has_srqs())
			expect_quiet(pair.a->tx_cq);
		pair.b->paused = false;
		expect_done(pair.a->tx_cq, out);
		CHECK_PATTERN(in->data, len, 1);
		expect_done(pair.b->rx_cq, in);
	}
}

TEST(delivery_complete_needs_no_posted_receive, .kinds = MATCHING)
{
	struct pair pair = PAIR(.tx_flags = FI_DELIVERY_COMPLETE);

	send_pattern(pair.a, ONE_PIECE, 1);
	recv_pattern(pair.b, ONE_PIECE, 1);
}

TEST(transmit_complete_outlives_the_sender, .kinds = MATCHING)
{
	struct pair pair = PAIR(.tx_flags = FI_TRANSMIT_COMPLETE);

	transfer(pair.a, pair.b, 1);
	pair.b->paused = true;
	send_pattern(pair.a, ONE_PIECE, 1);
	node_close(pair.a);
	recv_pattern(pair.b, ONE_PIECE, 1);
}

static void inject_and_leave(struct peer *parent, void *arg)
{
	struct node *node = NODE();
	uint8_t data[40];

	peer_connect(parent, node);
	peer_sync(parent);
	for (size_t i = 0; i < 20; i++) {
		pattern_fill(data, sizeof(data), i);
		POST(fi_inject(node->ep, data, sizeof(data), node->peer));
	}
}

TEST(closing_waits_for_injected_messages, .kinds = RELIABLE)
{
	struct peer *child = peer_fork(inject_and_leave, NULL);
	struct node *node = NODE();
	struct buffer *in = buffer_new(node, (size_t)20 * 40);

	peer_connect(child, node);
	for (size_t i = 0; i < 20; i++)
		RECV(node, in, SLOT(i, 40));
	peer_sync(child);
	for (size_t i = 0; i < 20; i++) {
		expect_done(node->rx_cq, CONTEXT(i + 1));
		CHECK_PATTERN(in->data + i * 40, 40, i);
	}
}

TEST(closing_discards_outstanding_operations_silently, .kinds = EVERY_KIND)
{
	struct pair pair = PAIR();

	transfer(pair.a, pair.b, 8);
	post_recv(pair.a, buffer_new(pair.a, 100));
	if (test_kind != DGRAM)
		post_send(pair.a, buffer_new(pair.a, RENDEZVOUS));
	node_drop(pair.a, &pair.a->ep->fid);
	expect_quiet(pair.a->tx_cq);
	expect_quiet(pair.a->rx_cq);
}

TEST(match_complete_waits_for_the_receive, .kinds = MATCHING)
{
	struct pair pair = PAIR();
	struct buffer *in = buffer_new(pair.b, 16), *out = buffer_filled(pair.a, 16, 5);
	struct iovec iov = { out->data, out->len };
	struct fi_msg msg = { &iov, &out->desc, 1, pair.a->peer, out, 0 };

	transfer(pair.a, pair.b, 8);
	POST(fi_sendmsg(pair.a->ep, &msg, FI_COMPLETION | FI_MATCH_COMPLETE));
	expect_quiet(pair.a->tx_cq);
	post_recv(pair.b, in);
	expect_done(pair.b->rx_cq, in);
	expect_done(pair.a->tx_cq, out);
	CHECK_PATTERN(in->data, 16, 5);
}
