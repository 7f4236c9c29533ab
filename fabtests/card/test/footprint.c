/* What RDM's queue pairs pin on a card, and that the shallow ones still do everything. */
#include "config.h"

#include "../../faults/support/support.h"
#include "crowd.h"
#include "support.h"

enum { DEEP = 16, PEERS = 120 };

#define DIRECT "FI_WEFT_SHM=no FI_WEFT_MLX5=yes"
#define PORTABLE "FI_WEFT_SHM=no FI_WEFT_MLX5=no"

static void be_a_crowd(struct peer *parent, void *arg)
{
	struct node *first = NULL;

	for (size_t i = 0; i < PEERS; i++) {
		struct node *node = crowd_add(first, 0);

		first = first ?: node;
		peer_connect(parent, node);
	}
	peer_sync(parent);
}

/* The statistics leave out only the pages of doorbell records, and the ends of pages. */
static void check_statistics(struct node *node)
{
	size_t counted = node_stats(node).pinned_bytes, pinned = pinned_now();

	CHECK_LE(counted, pinned);
	CHECK_LE(pinned, counted + 24 * KIB);
}

/* `kept` is what stays once the peers have gone. */
static void measure_pairs(size_t kept)
{
	struct peer *child = peer_fork(be_a_crowd, NULL);
	struct node *node = NODE();
	size_t before = pinned_now();

	check_statistics(node);
	for (size_t i = 0; i < PEERS; i++) {
		peer_connect(child, node);
		send_pattern(node, 8, i);
		if (i < DEEP)
			CHECK_LE(pinned_now(), before + (i + 1) * 16 * KIB);
	}
	CHECK_LE(pinned_now(), before + PEERS * (16 * KIB));
	check_statistics(node);
	peer_sync(child);
	peer_join(child);
	/* The pairs go with their peers, and further CQs with their pairs. */
	WAIT_UNTIL(node_stats(node).pinned_bytes <= before + kept);
	check_statistics(node);
}

TEST(direct_pairs_pin_at_most_16_kibibytes_each, .env = DIRECT)
{
	ON_CARD("");
	measure_pairs(0);
}

TEST(portable_pairs_pin_at_most_16_kibibytes_each, .env = PORTABLE)
{
	ON_CARD("");
	measure_pairs(384 * KIB); /* its one CQ was resized */
}

TEST(statistics_count_the_queues_of_every_kind_of_endpoint, .env = DIRECT)
{
	static const enum kind kinds[] = { PLAIN, FRAMED, DGRAM };

	ON_CARD("");
	for (size_t i = 0; i < COUNT_OF(kinds); i++) {
		struct pair pair;

		test_kind = kinds[i];
		test_note("kind %d", test_kind);
		pair.a = NODE();
		pair.b = NODE(.beside = pair.a);
		node_connect(pair.a, pair.b);
		check_statistics(pair.a);
		nodes_close_all();
	}
}

TEST(without_an_srq_a_peer_pins_at_most_96_kibibytes, .env = DIRECT)
{
	struct peer *child;
	struct node *node;
	size_t before;

	ON_CARD("--no-srq");
	child = peer_fork(be_a_crowd, NULL);
	node = NODE();
	before = pinned_now();
	for (size_t i = 0; i < PEERS; i++) {
		peer_connect(child, node);
		send_pattern(node, 8, i);
		CHECK_LE(pinned_now(), before + (i + 1) * 96 * KIB);
	}
	check_statistics(node);
	peer_sync(child);
	peer_join(child);
	WAIT_UNTIL(node_stats(node).pinned_bytes <= before);
}

TEST(without_an_srq_a_framed_connection_pins_at_most_96_kibibytes, .env = DIRECT, .kinds = FRAMED)
{
	struct pair pair;
	size_t before;

	ON_CARD("--no-srq");
	pair.a = NODE(.shared_rx = true);
	pair.b = NODE(.shared_rx = true, .beside = pair.a);
	node_connect(pair.a, pair.b);
	before = pinned_now();
	pair.a = NODE(.shared_rx = true, .beside = pair.a);
	pair.b = NODE(.shared_rx = true, .beside = pair.a);
	node_connect(pair.a, pair.b);
	CHECK_LE(pinned_now(), before + 2 * (96 * KIB));
}

/* Returns two nodes whose connection is shallow at the first. */
static struct pair shallow_pair(void)
{
	struct node *node = NODE(.caps = WORKOUT_CAPS), *first = NULL, *last;

	for (size_t i = 0; i < DEEP; i++) {
		struct node *other = crowd_add(first, 0);

		first = first ?: other;
		node_connect(node, other);
		send_pattern(node, 8, i);
	}
	last = NODE(.caps = WORKOUT_CAPS);
	node_connect(node, last);
	transfer(node, last, 8);
	return (struct pair){ node, last };
}

/* The longest has more requests than the queue holds, and a send must not pass the rest. */
static void protect_the_most_blocks(struct pair pair)
{
#ifdef HAVE_ISAL
	enum { BLOCKS = 256, SIZE = 512, STRIDE = SIZE + FI_WEFT_TUPLE_SIZE };
	struct buffer *data = buffer_exposed(pair.a, (size_t)BLOCKS * SIZE, ACCESS_LOCAL);
	struct buffer *disk = buffer_exposed(pair.b, (size_t)BLOCKS * STRIDE, ACCESS_ALL);
	struct fi_weft_protected_msg msg = {
		.buf = data->data,
		.len = data->len,
		.desc = data->desc,
		.addr = pair.a->peer,
		.remote_addr = disk->addr,
		.key = disk->key,
		.context = data,
		.block_size = SIZE,
		.check = FI_WEFT_GUARD | FI_WEFT_APP_TAG | FI_WEFT_REF_TAG,
	};
	struct fi_weft_protect_ops *ops;

	CHECK_OK(fi_open_ops(&pair.a->ep->fid, FI_WEFT_PROTECT_OPS, 0, (void **)&ops, NULL));
	CHECK_EQ(ops->max_blocks(pair.a->ep), BLOCKS);
	pattern_fill(data->data, data->len, 1);
	POST(ops->write(pair.a->ep, &msg, 0));
	post_send(pair.a, buffer_filled(pair.a, 8, 2));
	recv_pattern(pair.b, 8, 2);
	for (size_t i = 0; i < BLOCKS; i++)
		CHECK(!memcmp(disk->data + i * STRIDE, data->data + i * SIZE, SIZE));
	expect_many(pair.a->tx_cq, 2);
	memset(data->data, 0, data->len);
	POST(ops->read(pair.a->ep, &msg, 0));
	expect_done(pair.a->tx_cq, data);
	CHECK_PATTERN(data->data, data->len, 1);

	msg.key ^= 0x55;
	POST(ops->write(pair.a->ep, &msg, 0));
	expect_error(pair.a->tx_cq, data, FI_EACCES);
	expect_quiet(pair.a->tx_cq);
#endif
}

static void use_a_shallow_pair(void)
{
	enum { COUNT = 200, LONGEST_INLINE = 220 };
	struct pair pair = shallow_pair();
	struct buffer *target = buffer_exposed(pair.b, (size_t)COUNT * LONGEST_INLINE, ACCESS_ALL);
	struct buffer *out = buffer_filled(pair.a, target->len, 3);

	/* The model fails the run if these, the longest entries, overrun the ring. */
	for (size_t at = 0; at < target->len; at += LONGEST_INLINE)
		CHECK_OK(fi_write(pair.a->ep, out->data + at, LONGEST_INLINE, NULL, pair.a->peer,
				  target->addr + at, target->key, NULL));
	expect_many(pair.a->tx_cq, COUNT);
	CHECK_PATTERN(target->data, target->len, 3);
	workout(pair);
	protect_the_most_blocks(pair);
}

TEST(a_shallow_direct_pair_does_all_that_a_deep_one_does, .env = DIRECT)
{
	ON_CARD("--reorder");
	use_a_shallow_pair();
}

TEST(a_shallow_portable_pair_does_all_that_a_deep_one_does, .env = PORTABLE)
{
	ON_CARD("--reorder");
	use_a_shallow_pair();
}
