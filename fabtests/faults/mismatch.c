/* Peers whose settings differ, and hints that can't be met. */
#include "support/support.h"

static const size_t sizes[] = { 1, 300, 1500, 7000, 20000, 70000, 300000 };

static void exchange(struct peer *peer)
{
	struct node *node = NODE();

	peer_connect(peer, node);
	for (size_t i = 0; i < COUNT_OF(sizes); i++) {
		struct buffer *in = buffer_new(node, sizes[i]);

		post_recv(node, in);
		send_pattern(node, sizes[i], i);
		CHECK_EQ(expect_done(node->rx_cq, in).len, sizes[i]);
		CHECK_PATTERN(in->data, sizes[i], i);
	}
	peer_sync(peer);
}

static void exchange_with_setting(struct peer *parent, void *setting)
{
	char turn;

	test_note("%s", (char *)setting);
	CHECK_EQ(putenv(setting), 0);
	CHECK_EQ(read(parent->fd, &turn, 1), 1); /* the wait may outlast peer_get's patience */
	exchange(parent);
}

/* libfabric report 6712. The peers are forked before the provider has read its settings. */
TEST(peers_with_different_settings_negotiate, .kinds = MATCHING, .env = "", .seconds = 240)
{
	static char *const settings[] = {
		"FI_WEFT_BUFFER_SIZE=8k",  "FI_WEFT_BUFFER_SIZE=32k",	 "FI_WEFT_EAGER_SIZE=4k",
		"FI_WEFT_EAGER_SIZE=256k", "FI_WEFT_RX_BUFFERS=16",	 "FI_WEFT_TX_SIZE=16",
		"FI_WEFT_INLINE_SIZE=0",   "FI_WEFT_UNEXPECTED_MAX=64k", "FI_WEFT_MR_CACHE_COUNT=0",
	};
	struct peer *peers[COUNT_OF(settings)];

	for (size_t i = 0; i < COUNT_OF(settings); i++)
		peers[i] = peer_fork(exchange_with_setting, settings[i]);
	for (size_t i = 0; i < COUNT_OF(settings); i++) {
		test_note("a peer that has %s", settings[i]);
		peer_put(peers[i], "", 1);
		exchange(peers[i]);
		nodes_close_all();
	}
}

TEST(plain_and_framed_ends_refuse_each_other_with_the_reason, .kinds = CONNECTED)
{
	struct node *client = NODE(), *server = NODE(.kind = test_kind ^ CONNECTED);
	struct address address = node_address(server);
	struct event event;

	log_capture();
	node_dial(client, &address);
	WAIT_UNTIL((CHECK(!eq_take(server, &event)), eq_take(client, &event)));
	CHECK_EQ(event.err, FI_ECONNREFUSED);
	CHECK_LOGGED("another kind of endpoint");
}

#define EXPECT_NAMED(field, value, word) \
	do { \
		struct fi_info *hints = setup_hints(&(struct setup){ 0 }); \
		hints->field = value; \
		expect_named(hints, word); \
	} while (0)

static void expect_named(struct fi_info *hints, const char *word)
{
	struct fi_info *info;

	log_forget();
	test_note("the hint %s", word);
	CHECK_ERR(fi_getinfo(test_api_version(), NULL, NULL, 0, hints, &info), FI_ENODATA);
	CHECK_LOGGED(word);
	fi_freeinfo(hints);
}

/* libfabric report 11091. */
TEST(a_hint_that_cannot_be_met_is_named)
{
	log_capture();
	EXPECT_NAMED(tx_attr->inject_size, MIB, "inject_size");
	EXPECT_NAMED(tx_attr->iov_limit, 1000, "iov_limit");
	EXPECT_NAMED(domain_attr->cq_data_size, 16, "cq_data_size");
	EXPECT_NAMED(caps, FI_MSG | FI_RMA_PMEM, "FI_RMA_PMEM");
	EXPECT_NAMED(domain_attr->name, strdup("absent0"), "absent0");
}
