/* Protected transfers: the remote layout, each mismatch, chaining and refusals. */
#include "config.h"

#include "harness.h"

enum {
	EVERY_FIELD = FI_WEFT_GUARD | FI_WEFT_APP_TAG | FI_WEFT_REF_TAG,
	TUPLE = FI_WEFT_TUPLE_SIZE
};

struct store {
	struct pair pair;
	struct fi_weft_protect_ops *ops;
	struct buffer *data, *disk; /* at a; at b */
	struct fi_weft_protected_msg msg;
};

static struct fi_weft_protect_ops *protect_ops(struct node *node)
{
	struct fi_weft_protect_ops *ops;
	int ret = fi_open_ops(&node->ep->fid, FI_WEFT_PROTECT_OPS, 0, (void **)&ops, NULL);

#ifndef HAVE_ISAL
	CHECK_ERR(ret, FI_ENOSYS);
	test_skip("built without ISA-L");
#endif
	CHECK_OK(ret);
	return ops;
}

static struct store store_on(struct pair pair, uint32_t block_size, size_t blocks)
{
	struct store store = {
		.pair = pair,
		.ops = protect_ops(pair.a),
		.data = buffer_exposed(pair.a, blocks * block_size, ACCESS_LOCAL),
		.disk = buffer_exposed(pair.b, blocks * (block_size + TUPLE) + 1, ACCESS_ALL),
	};

	store.msg = (struct fi_weft_protected_msg){
		.buf = store.data->data,
		.len = store.data->len,
		.desc = store.data->desc,
		.addr = pair.a->peer,
		.remote_addr = store.disk->addr,
		.key = store.disk->key,
		.context = store.data,
		.block_size = block_size,
		.ref_tag = 0x01020300,
		.app_tag = 0xa1b2,
		.check = EVERY_FIELD,
	};
	pattern_fill(store.data->data, store.data->len, blocks);
	return store;
}

static struct store store_open(uint32_t block_size, size_t blocks)
{
	return store_on(PAIR(.caps = FI_RMA), block_size, blocks);
}

static void store_write(struct store *store)
{
	POST(store->ops->write(store->pair.a->ep, &store->msg, 0));
	CHECK_EQ(expect_done(store->pair.a->tx_cq, store->data).flags, FI_RMA | FI_WRITE);
}

static struct entry store_read(struct store *store)
{
	memset(store->data->data, 0, store->data->len);
	POST(store->ops->read(store->pair.a->ep, &store->msg, 0));
	return next_entry(store->pair.a->tx_cq);
}

static void check_round_trip(struct pair pair, uint32_t size, size_t blocks)
{
	struct store store = store_on(pair, size, blocks);
	struct entry entry;

	test_note("%zu blocks of %u", blocks, size);
	store_write(&store);
	for (size_t block = 0; block < blocks; block++) {
		const uint8_t *stored = store.disk->data + block * (size + TUPLE);
		const uint8_t tags[] = { 0xa1, 0xb2, 1, 2, 3, (uint8_t)block };

		CHECK(!memcmp(stored, store.data->data + block * size, size));
		CHECK(!memcmp(stored + size + 2, tags, sizeof(tags)));
	}
	CHECK_ZEROS(store.disk->data + store.disk->len - 1, 1);
	entry = store_read(&store);
	CHECK_EQ(entry.err, 0);
	CHECK_EQ(entry.flags, FI_RMA | FI_READ);
	CHECK_PATTERN(store.data->data, store.data->len, blocks);
}

TEST(tuples_follow_each_block_and_are_stripped_again, .kinds = RELIABLE)
{
	struct pair pair = PAIR(.caps = FI_RMA);
	size_t most = protect_ops(pair.a)->max_blocks(pair.a->ep);

	for (uint32_t size = 512; size <= 4096; size *= 8) {
		check_round_trip(pair, size, 1);
		check_round_trip(pair, size, MIN_OF(9, most));
		check_round_trip(pair, size, most);
	}
	expect_quiet(pair.a->tx_cq);
	transfer(pair.a, pair.b, 100);
}

/* Leading zeros leave this CRC at 0, so the block has the check value of "123456789". */
TEST(stored_guard_is_the_published_check_value)
{
	struct store store = store_open(512, 1);

	memset(store.data->data, 0, 512);
	for (int digit = 1; digit <= 9; digit++)
		store.data->data[502 + digit] = (uint8_t)('0' + digit);
	store_write(&store);
	CHECK_EQ(store.disk->data[512] << 8 | store.disk->data[513], 0xd0db);
}

static struct fi_weft_protect_error spoil(struct store *store, size_t offset, uint16_t field)
{
	uint8_t *byte = store->disk->data + (size_t)5 * (512 + TUPLE) + offset;
	struct fi_weft_protect_error error;
	struct entry entry;

	*byte ^= 1;
	store->msg.check = EVERY_FIELD & ~field;
	CHECK_EQ(store_read(store).err, 0);
	store->msg.check = EVERY_FIELD;
	entry = store_read(store);
	*byte ^= 1;

	CHECK_EQ(entry.err, FI_ECRC);
	CHECK_EQ(entry.context, store->data);
	CHECK_EQ(entry.flags, FI_RMA | FI_READ);
	CHECK_EQ(entry.err_data_size, sizeof(error));
	memcpy(&error, entry.err_data, sizeof(error));
	CHECK_EQ(error.block, 5);
	CHECK_EQ(error.field, field);
	return error;
}

TEST(each_spoiled_field_is_named_unless_masked, .kinds = RELIABLE)
{
	struct store store = store_open(512, 12);
	struct fi_weft_protect_error error;
	uint32_t guard;

	store_write(&store);
	error = spoil(&store, 512 + 1, FI_WEFT_GUARD);
	guard = error.expected;
	CHECK_EQ(error.found, guard ^ 1);
	error = spoil(&store, 100, FI_WEFT_GUARD);
	CHECK_EQ(error.found, guard);
	CHECK_NE(error.expected, guard);
	error = spoil(&store, 512 + 3, FI_WEFT_APP_TAG);
	CHECK_EQ(error.expected, 0xa1b2);
	CHECK_EQ(error.found, 0xa1b3);
	error = spoil(&store, 512 + 7, FI_WEFT_REF_TAG);
	CHECK_EQ(error.expected, 0x01020305);
	CHECK_EQ(error.found, 0x01020304);
	CHECK_EQ(store_read(&store).err, 0);
}

TEST(write_and_fenced_read_are_one_post_and_count_once_each, .kinds = RELIABLE, .over = VERBS)
{
	struct pair pair = PAIR(.caps = FI_RMA | FI_FENCE, .selective = true, .counters = true);
	struct store store = store_on(pair, 512, protect_ops(pair.a)->max_blocks(pair.a->ep) / 4);
	struct fi_weft_stats before, after;

	POST(store.ops->write(pair.a->ep, &store.msg, FI_COMPLETION));
	expect_done(pair.a->tx_cq, store.data);
	store.msg.ref_tag = 7;
	before = node_stats(pair.a);
	CHECK_OK(store.ops->write(pair.a->ep, &store.msg, FI_MORE));
	CHECK_OK(store.ops->read(pair.a->ep, &store.msg, FI_FENCE | FI_COMPLETION));
	after = node_stats(pair.a);
	CHECK_EQ(after.posts - before.posts, 1);
	CHECK_GE(after.requests - before.requests, 4);
	CHECK_EQ(after.read.bytes - before.read.bytes, store.data->len);
	CHECK_EQ(expect_done(pair.a->tx_cq, store.data).flags, FI_RMA | FI_READ);
	expect_quiet(pair.a->tx_cq);
	CHECK_EQ(fi_cntr_read(pair.a->tx_cntr), 3);
}

/* The read has no entry, so with a descriptor nothing but the fence asks for its end. */
TEST(fenced_write_carries_what_an_earlier_read_fetched, .kinds = RELIABLE)
{
	struct pair pair = PAIR(.caps = FI_RMA | FI_FENCE, .selective = true, .descriptors = true);
	struct store store = store_on(pair, 512, 2);
	struct buffer *source = buffer_exposed(pair.b, store.data->len, ACCESS_ALL);
	void *descs[] = { NULL, store.data->desc };

	POST(store.ops->write(pair.a->ep, &store.msg, FI_COMPLETION));
	expect_done(pair.a->tx_cq, store.data);
	for (size_t i = test_kind == PLAIN; i < COUNT_OF(descs); i++) {
		struct iovec iov = { store.data->data, store.data->len };
		struct fi_rma_iov remote = { source->addr, source->len, source->key };
		struct fi_msg_rma read = { &iov, &descs[i], 1, pair.a->peer, &remote, 1, NULL, 0 };

		pattern_fill(source->data, source->len, 7 + i);
		POST(fi_readmsg(pair.a->ep, &read, 0));
		POST(store.ops->write(pair.a->ep, &store.msg, FI_FENCE | FI_COMPLETION));
		expect_done(pair.a->tx_cq, store.data);
		memset(store.data->data, 0, store.data->len);
		POST(store.ops->read(pair.a->ep, &store.msg, FI_COMPLETION));
		expect_done(pair.a->tx_cq, store.data);
		CHECK_PATTERN(store.data->data, store.data->len, 7 + i);
	}
}

TEST(fenced_write_carries_what_an_earlier_protected_read_fetched, .kinds = RELIABLE)
{
	struct pair pair = PAIR(.caps = FI_RMA | FI_FENCE, .selective = true);
	struct store from = store_on(pair, 512, 2), to = store_on(pair, 512, 2);

	POST(from.ops->write(pair.a->ep, &from.msg, FI_COMPLETION));
	expect_done(pair.a->tx_cq, from.data);
	memset(from.data->data, 0, from.data->len);
	to.msg.buf = from.msg.buf;
	to.msg.desc = from.msg.desc;
	POST(from.ops->read(pair.a->ep, &from.msg, FI_MORE));
	POST(to.ops->write(pair.a->ep, &to.msg, FI_FENCE | FI_COMPLETION));
	expect_done(pair.a->tx_cq, to.data);
	CHECK(!memcmp(to.disk->data, from.disk->data, from.disk->len));
}

TEST(more_transfers_than_fit_all_complete_in_order, .kinds = RELIABLE)
{
	enum { TRANSFERS = 200 };
	struct store store = store_open(512, 9);
	struct node *node = store.pair.a;

	for (size_t i = 1; i <= TRANSFERS; i++) {
		store.msg.context = CONTEXT(i);
		store.msg.len = i % 10 * 512;
		POST(store.ops->write(node->ep, &store.msg, i < TRANSFERS ? FI_MORE : 0));
	}
	for (size_t i = 1; i <= TRANSFERS; i++)
		expect_done(node->tx_cq, CONTEXT(i));
}

/* A transfer is in flight until its sender has polled, as it would be to a peer that is cut off. */
TEST(transfers_in_flight_to_other_peers_leave_room_for_one_more)
{
	enum { PEERS = 3, EACH = 30 };
	struct node *node = NODE(.caps = FI_RMA);
	struct store stores[PEERS];

	for (size_t i = 0; i < PEERS; i++) {
		struct pair pair = { node, NODE(.caps = FI_RMA) };

		node_connect(pair.a, pair.b);
		stores[i] = store_on(pair, 512, 1);
		store_write(&stores[i]);
		memset(stores[i].disk->data, 0, stores[i].disk->len);
	}
	for (size_t i = 0; i < (size_t)PEERS * EACH; i++)
		CHECK_OK(stores[0].ops->write(node->ep, &stores[i / EACH].msg, 0));
	expect_many(node->tx_cq, (size_t)PEERS * EACH);
	for (size_t i = 0; i < PEERS; i++) {
		CHECK_EQ(store_read(&stores[i]).err, 0);
		CHECK_PATTERN(stores[i].data->data, 512, 1);
	}
}

TEST(largest_transfer_fits_a_shallow_queue_of_unsignalled_requests, .kinds = RELIABLE)
{
	struct pair pair = PAIR(.caps = FI_RMA, .tx_size = 8);
	struct store store = store_on(pair, 512, protect_ops(pair.a)->max_blocks(pair.a->ep));

	POST(fi_inject_write(pair.a->ep, "x", 1, pair.a->peer, store.disk->addr, store.disk->key));
	store_write(&store);
	CHECK_EQ(store_read(&store).err, 0);
}

TEST(wrong_key_fails_the_whole_chain_once, .kinds = RELIABLE)
{
	struct store store = store_open(512, 16);

	store.msg.key ^= 0x55;
	POST(store.ops->write(store.pair.a->ep, &store.msg, 0));
	CHECK_NE(expect_error(store.pair.a->tx_cq, store.data, device_denial()).prov_errno, 0);
	expect_quiet(store.pair.a->tx_cq);
	CHECK_ZEROS(store.disk->data, store.disk->len);
}

TEST(closing_with_transfers_in_flight_is_safe, .kinds = RELIABLE)
{
	struct store store = store_open(4096, 16);

	for (int i = 0; i < 4; i++)
		POST(store.ops->read(store.pair.a->ep, &store.msg, FI_MORE));
	node_close(store.pair.a);
	CHECK_ZEROS(store.disk->data, store.disk->len);
}

TEST(bad_arguments_are_refused_with_nothing_posted, .kinds = RELIABLE)
{
	struct store store = store_open(512, 2);
	struct fid_ep *ep = store.pair.a->ep;
	struct buffer *read_only = buffer_exposed(store.pair.a, 1024, FI_WRITE);
	struct fi_weft_protected_msg msg;

#define CHECK_CHANGE(change, code) \
	(msg = store.msg, (change), CHECK_ERR(store.ops->read(ep, &msg, 0), code))
	CHECK_CHANGE(msg.block_size = 0, FI_EINVAL);
	CHECK_CHANGE(msg.block_size = 1024, FI_EINVAL);
	CHECK_CHANGE(msg.len = 513, FI_EINVAL);
	CHECK_CHANGE(msg.len = 1536, FI_EINVAL);
	CHECK_CHANGE(msg.check = 8, FI_EINVAL);
	CHECK_CHANGE(msg.desc = NULL, FI_EINVAL);
	CHECK_CHANGE((msg.buf = store.disk->data, msg.desc = store.disk->desc), FI_EINVAL);
	CHECK_CHANGE((msg.buf = read_only->data, msg.desc = read_only->desc), FI_EACCES);
	CHECK_CHANGE(msg.len = (store.ops->max_blocks(ep) + 1) * 512, FI_EMSGSIZE);
	if (test_kind == RDM)
		CHECK_CHANGE(msg.addr = 1000, FI_EINVAL);
	CHECK_ERR(store.ops->write(ep, NULL, 0), FI_EINVAL);
	CHECK_ERR(store.ops->write(ep, &store.msg, FI_INJECT), FI_EBADFLAGS);
	expect_quiet(store.pair.a->tx_cq);
	store_write(&store);
}

TEST(datagram_endpoint_has_none, .kinds = DGRAM)
{
	struct node *node = NODE(.caps = FI_MSG);
	void *ops;

	CHECK_ERR(fi_open_ops(&node->ep->fid, FI_WEFT_PROTECT_OPS, 0, &ops, NULL), FI_ENOSYS);
	CHECK_ERR(fi_open_ops(&node->ep->fid, FI_WEFT_KEY_OPS, 0, &ops, NULL), FI_ENOSYS);
}
