/* The statistics extension counts what happened, and only that. */
#include "support.h"

#define CHECK_TRAFFIC(traffic, count, size) \
	do { \
		CHECK_EQ((traffic).messages, count); \
		CHECK_EQ((traffic).bytes, size); \
	} while (0)

TEST(messages_and_bytes_are_counted_at_both_ends, .kinds = EVERY_KIND)
{
	struct pair pair = PAIR();
	struct fi_weft_stats stats = node_stats(pair.a);

	CHECK_TRAFFIC(stats.eager, 0, 0);
	transfer(pair.a, pair.b, 100);
	transfer(pair.a, pair.b, 900);
	post_recv(pair.b, buffer_new(pair.b, 100));
	POST(fi_inject(pair.a->ep, "1234", 5, pair.a->peer));
	next_done(pair.b->rx_cq);
	stats = node_stats(pair.a);
	CHECK_TRAFFIC(stats.eager, 3, 1005);
	CHECK_TRAFFIC(stats.received, 0, 0);
	if (node_is_on_the_device(pair.a))
		CHECK(stats.posts >= 3 && stats.requests >= stats.posts &&
		      stats.longest_chain >= 1);
	CHECK_EQ(stats.errors, 0);
	stats = node_stats(pair.b);
	CHECK_TRAFFIC(stats.received, 3, 1005);
	CHECK_TRAFFIC(stats.eager, 0, 0);
}

TEST(messages_are_counted_by_protocol, .kinds = MATCHING, .env = "FI_WEFT_COPY_SIZE=0")
{
	struct pair pair = PAIR();
	struct fi_weft_stats stats;

	transfer(pair.a, pair.b, SEVERAL_PIECES);
	transfer(pair.a, pair.b, RENDEZVOUS);
	stats = node_stats(pair.a);
	CHECK_TRAFFIC(stats.eager, 1, SEVERAL_PIECES);
	CHECK_TRAFFIC(stats.rendezvous, 1, RENDEZVOUS);
	CHECK_TRAFFIC(stats.copied, 0, 0);
	if (node_is_on_the_device(pair.a))
		CHECK_GE(stats.pinned_bytes, RENDEZVOUS);
	stats = node_stats(pair.b);
	CHECK_TRAFFIC(stats.received, 2, SEVERAL_PIECES + RENDEZVOUS);
	CHECK_TRAFFIC(stats.read, 0, 0);
}

TEST(one_sided_operations_are_counted, .kinds = RELIABLE)
{
	struct pair pair = PAIR(.caps = FI_RMA | FI_ATOMIC);
	struct buffer *remote = buffer_exposed(pair.b, 9000, ACCESS_ALL);
	struct fi_weft_stats stats;

	post_write(pair.a, buffer_new(pair.a, 9000), remote);
	post_write(pair.a, buffer_new(pair.a, 10), remote);
	post_read(pair.a, buffer_new(pair.a, 300), remote);
	FETCH_ADD(pair.a, buffer_new(pair.a, 16), remote);
	expect_many(pair.a->tx_cq, 4);
	stats = node_stats(pair.a);
	CHECK_TRAFFIC(stats.write, 2, 9010);
	CHECK_TRAFFIC(stats.read, 1, 300);
	CHECK_TRAFFIC(device_is_iwarp() ? stats.target_atomic : stats.device_atomic, 1, 8);
	CHECK_EQ(stats.target_atomic.messages + stats.device_atomic.messages, 1);
	CHECK_TRAFFIC(stats.eager, 0, 0);
}

TEST(ordered_atomics_are_counted_as_the_targets, .kinds = RDM)
{
	struct pair pair = PAIR(.caps = FI_ATOMIC, .order = FI_ORDER_ATOMIC_WAW);
	struct fi_weft_stats stats;

	FETCH_ADD(pair.a, buffer_new(pair.a, 16), buffer_exposed(pair.b, 8, ACCESS_ALL));
	next_done(pair.a->tx_cq);
	stats = node_stats(pair.a);
	CHECK_TRAFFIC(stats.target_atomic, 1, 8);
	CHECK_TRAFFIC(stats.device_atomic, 0, 0);
}

TEST(each_eagain_is_counted_under_one_cause, .kinds = RELIABLE)
{
	struct pair pair = PAIR(.tx_size = 8);
	struct buffer *out = buffer_new(pair.a, 100);
	struct fi_weft_stats stats;
	size_t accepted = 0;

	for (size_t refusals = 0; refusals < 3;)
		if (try_send(pair.a, out, OP()))
			refusals++;
		else
			accepted++;
	stats = node_stats(pair.a);
	CHECK_EQ(stats.again_send_queue + stats.again_credit + stats.again_connecting, 3);
	for (size_t i = 0; i < accepted; i++)
		post_recv(pair.b, buffer_new(pair.b, 100));
	expect_many(pair.a->tx_cq, accepted);
	CHECK_EQ(node_stats(pair.a).eager.messages, accepted);
}

TEST(unexpected_peak_and_refills_are_recorded, .kinds = MATCHING, .env = "FI_WEFT_RX_BUFFERS=32")
{
	struct pair pair = PAIR(.tx_flags = FI_DELIVERY_COMPLETE);
	struct fi_weft_stats stats;

	for (size_t i = 0; i < 50; i++)
		send_pattern(pair.a, ONE_PIECE, i);
	for (size_t i = 0; i < 50; i++)
		recv_pattern(pair.b, ONE_PIECE, i);
	send_pattern(pair.a, ONE_PIECE, 0);
	stats = node_stats(pair.b);
	CHECK_EQ(stats.unexpected_peak_messages, 50);
	CHECK_GE(stats.unexpected_peak_bytes, 50 * ONE_PIECE);
	CHECK_LE(stats.unexpected_peak_bytes, 65 * ONE_PIECE);
	if (!node_is_on_the_device(pair.a))
		return;
	CHECK(stats.srq_refills && stats.srq_low_water < 32);
	/* Credit lets a sender use the last buffer of a connection's own queue. */
	CHECK(stats.srq_low_water > 0 || device_is_iwarp());
}

TEST(errors_and_reconnects_are_counted, .kinds = RDM)
{
	struct pair pair = PAIR(.caps = FI_RMA);
	struct buffer *local = buffer_new(pair.a, 8);
	struct fi_weft_stats stats;

	transfer(pair.a, pair.b, 8);
	stats = node_stats(pair.a);
	CHECK(stats.connects == 1 && !stats.reconnects);
	post_write(pair.a, local, buffer_exposed(pair.b, 8, ACCESS_LOCAL));
	expect_error(pair.a->tx_cq, local, device_denial());
	transfer(pair.a, pair.b, 8);
	stats = node_stats(pair.a);
	CHECK_EQ(stats.errors, 1);
	CHECK_EQ(stats.reconnects, 1);
}

TEST(older_caller_gets_only_the_fields_it_knows)
{
	struct pair pair = PAIR();
	struct fi_weft_stats stats = { 0 };
	struct fi_weft_stats_ops *ops;

	transfer(pair.a, pair.b, 8);
	CHECK_OK(fi_open_ops(&pair.a->ep->fid, FI_WEFT_STATS_OPS, 0, (void **)&ops, NULL));
	CHECK_GE(ops->size, sizeof(*ops));
	CHECK_OK(ops->read(pair.a->ep, &stats, sizeof(stats.eager)));
	CHECK_TRAFFIC(stats.eager, 1, 8);
	CHECK_ZEROS(&stats.rendezvous, sizeof(stats) - sizeof(stats.eager));
	CHECK_REFUSED(ops->read(pair.a->ep, NULL, sizeof(stats)));
}

TEST(setting_logs_the_statistics_at_close, .kinds = EVERY_KIND,
     .env = "FI_WEFT_STATS=yes FI_LOG_LEVEL=warn FI_LOG_PROV=weft")
{
	struct pair pair = PAIR();
	const char *log;

	transfer(pair.a, pair.b, 987);
	log_capture();
	nodes_close_all();
	log = log_release();
	CHECK_MENTIONS(log, "eager");
	CHECK_MENTIONS(log, "987");
}
