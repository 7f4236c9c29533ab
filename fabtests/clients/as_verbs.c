/* The alias plug-in itself. Like all of this program, these run under weft-run --as-verbs. */
#include "client.h"

#define UNDER_ALIAS "WEFT_TEST_PROVIDER=" ALIAS

static size_t count_listed(const char *provider, enum fi_ep_type type, uint32_t protocol)
{
	struct fi_info *hints = client_hints(provider, FI_MSG), *all = NULL;
	size_t count = 0;

	hints->ep_attr->type = type;
	hints->ep_attr->protocol = protocol;
	fi_getinfo(test_api_version(), NULL, NULL, 0, hints, &all);
	for (const struct fi_info *info = all; info; info = info->next) {
		if (strcmp(info->fabric_attr->prov_name, ALIAS) != 0)
			continue;
		CHECK_EQ(info->ep_attr->type, FI_EP_RDM);
		CHECK_EQ(info->ep_attr->protocol, FI_PROTO_RXM);
		count++;
	}
	fi_freeinfo(all);
	fi_freeinfo(hints);
	return count;
}

TEST(alias_is_listed_for_its_own_names_only)
{
	size_t count = count_listed(ALIAS, FI_EP_RDM, FI_PROTO_RXM);

	CHECK(count);
	CHECK_EQ(count_listed(NULL, FI_EP_UNSPEC, 0), count);
	CHECK_EQ(count_listed("verbs", FI_EP_RDM, 0), count);
	CHECK_EQ(count_listed("ofi_rxm", FI_EP_RDM, 0), count);
	CHECK_EQ(count_listed("weft", FI_EP_RDM, 0), 0);
	CHECK_EQ(count_listed("tcp;ofi_rxm", FI_EP_RDM, 0), 0);
	CHECK_EQ(count_listed(ALIAS, FI_EP_MSG, 0), 0);
	CHECK_EQ(count_listed(ALIAS, FI_EP_RDM, FI_PROTO_WEFT), 0);
}

TEST(settings_and_log_are_wefts_even_where_weft_is_not_listed,
     .env = UNDER_ALIAS " FI_PROVIDER=" ALIAS " FI_LOG_LEVEL=warn FI_WEFT_EAGER_SIZE=4k "
			"FI_WEFT_COPY_SIZE=0 FI_WEFT_STATS=yes")
{
	struct pair pair = PAIR();

	transfer(pair.a, pair.b, 5000);
	CHECK_EQ(node_stats(pair.a).rendezvous.messages, 1);
	log_capture();
	nodes_close_all();
	CHECK_MENTIONS(log_release(), "stats: rendezvous: 1 messages");
}

TEST(both_names_share_one_weft_and_reach_each_other)
{
	struct node *plain = NODE(), *aliased;
	size_t threads = count_entries("/proc/self/task");

	setenv("WEFT_TEST_PROVIDER", ALIAS, 1);
	aliased = NODE();
	CHECK_LE(count_entries("/proc/self/task"), threads);
	node_connect(plain, aliased);
	transfer(plain, aliased, RENDEZVOUS);
	transfer(aliased, plain, 8);
}

static void allow_what_rxm_needs(struct fi_info *hints)
{
	hints->domain_attr->mr_mode |= FI_MR_LOCAL;
}

/* libfabric's own provider of that name. It only answers requests while it is driven. */
static void run_real_rxm(struct peer *parent, void *arg)
{
	struct node *node;

	unsetenv("FI_LOG_LEVEL");
	setenv("FI_PROVIDER_PATH", "/nonexistent", 1);
	setenv("FI_PROVIDER", ALIAS, 1);
	/* By default it asks for a larger CQ than Soft-RoCE has. */
	setenv("FI_UNIVERSE_SIZE", "8", 1);
	setenv("FI_OFI_RXM_MSG_RX_SIZE", "8", 1);
	setenv("FI_MR_CACHE_MAX_COUNT", "0", 1);
	node = NODE(.adjust = allow_what_rxm_needs);
	peer_connect(parent, node);
	peer_sync(parent);
	CHECK_ERR(fi_inject(node->ep, "x", 1, node->peer), FI_EAGAIN);
	peer_sync(parent);
}

/* Between log_capture and log_release. */
static bool log_says(const char *words)
{
	char text[8192] = "";

	return pread(STDERR_FILENO, text, sizeof(text) - 1, 0) > 0 && strstr(text, words);
}

/* With this timeout, the case would end long before weft gave up on a peer that might yet start. */
TEST(real_rxm_peer_fails_at_once_and_the_log_says_why,
     .env = UNDER_ALIAS " FI_LOG_LEVEL=warn FI_WEFT_PEER_TIMEOUT=1h", .over = WITH_DEVICE)
{
	struct peer *rxm = peer_fork(run_real_rxm, NULL);
	struct node *node = NODE();
	struct buffer *message = buffer_new(node, 8);

	peer_connect(rxm, node);
	log_capture();
	post_send(node, message);
	expect_error(node->tx_cq, message, FI_ECONNREFUSED);
	CHECK_MENTIONS(log_release(), "weft-run --as-verbs");

	log_capture();
	peer_sync(rxm);
	WAIT_UNTIL(log_says("no weft greeting"));
	CHECK_MENTIONS(log_release(), "weft-run --as-verbs");
	peer_sync(rxm);
}
