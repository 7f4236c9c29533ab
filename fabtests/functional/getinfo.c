/* fi_getinfo: what is listed, and how hints, node and service are honoured. */
#include <arpa/inet.h>
#include <stdio.h>

#include "support.h"

static int query(const char *node, const char *service, uint64_t flags, const struct fi_info *hints,
		 struct fi_info **info)
{
	return fi_getinfo(test_api_version(), node, service, flags, hints, info);
}

static struct fi_info *answer_to(const struct setup *setup)
{
	struct fi_info *hints = setup_hints(setup), *info;

	CHECK_OK(query(NULL, NULL, 0, hints, &info));
	fi_freeinfo(hints);
	return info;
}

#define ANSWER(...) TRACED(answer_to(&(struct setup){ __VA_ARGS__ }))

static void expect_no_match(struct fi_info *hints)
{
	struct fi_info *info = NULL;

	CHECK_ERR(query(NULL, NULL, 0, hints, &info), FI_ENODATA);
	fi_freeinfo(hints);
}

/* No entry may match the usual hints once this change is made to them. */
#define EXPECT_NO_MATCH(change) \
	do { \
		struct fi_info *hints = setup_hints(&(struct setup){ 0 }); \
		test_note("%s", #change); \
		change; \
		expect_no_match(hints); \
	} while (0)

static void host_of(const struct fi_info *info, char text[INET6_ADDRSTRLEN])
{
	const struct sockaddr_in6 *in6 = info->src_addr;
	const struct sockaddr_in *in = info->src_addr;

	CHECK(inet_ntop(in->sin_family,
			in->sin_family == AF_INET ? (void *)&in->sin_addr : (void *)&in6->sin6_addr,
			text, INET6_ADDRSTRLEN));
}

static unsigned int port_of(const void *address)
{
	CHECK(address);
	return ntohs(((const struct sockaddr_in *)address)->sin_port);
}

TEST(native_rdm_is_listed_first, .env = "FI_PROVIDER=weft", .over = WITH_DEVICE)
{
	unsigned int types = 0;
	struct fi_info *list;

	CHECK_OK(query(NULL, NULL, 0, NULL, &list));
	CHECK_EQ(list->ep_attr->type, FI_EP_RDM);
	for (const struct fi_info *info = list; info; info = info->next) {
		CHECK(!strcmp(info->fabric_attr->prov_name, "weft"));
		types |= 1U << info->ep_attr->type;
	}
	CHECK_EQ(types, 1U << FI_EP_RDM | 1U << FI_EP_MSG | !device_is_iwarp() << FI_EP_DGRAM);
	fi_freeinfo(list);
}

TEST(layering_is_there_for_those_who_name_it, .env = "FI_PROVIDER=weft;ofi_rxm",
     .over = WITH_DEVICE)
{
	struct fi_info *hints = setup_hints(&(struct setup){ .kind = RDM }), *info, *copy;

	free(hints->fabric_attr->prov_name);
	hints->fabric_attr->prov_name = strdup("weft;ofi_rxm");
	hints->domain_attr->mr_mode |= FI_MR_LOCAL;
	CHECK_OK(query(NULL, NULL, 0, hints, &info));
	CHECK(!strcmp(info->fabric_attr->prov_name, "weft;ofi_rxm"));
	/* The layer has made its own copy of the adapter, with our functions. */
	copy = fi_dupinfo(info);
	CHECK(copy && !strcmp(copy->nic->link_attr->address, info->nic->link_attr->address));
	CHECK_MENTIONS(fi_tostr(copy, FI_TYPE_INFO), info->nic->link_attr->address);
	fi_freeinfo(copy);
	fi_freeinfo(info);
	fi_freeinfo(hints);
}

static void want_any_threading(struct fi_info *hints)
{
	hints->domain_attr->threading = FI_THREAD_UNSPEC;
}

TEST(every_entry_is_complete, .kinds = EVERY_KIND)
{
	struct fi_info *hints = setup_hints(&(struct setup){ 0 });
	struct fi_info *list = ANSWER(.adjust = want_any_threading);

	for (const struct fi_info *info = list; info; info = info->next) {
		const struct sockaddr *source = info->src_addr;

		CHECK_EQ(info->ep_attr->type, hints->ep_attr->type);
		CHECK_HAS(info->caps, hints->caps | FI_SEND | FI_RECV);
		CHECK_HAS(info->caps, info->tx_attr->caps | info->rx_attr->caps);
		CHECK_LACKS(info->mode, ~hints->mode);
		CHECK_LACKS(info->domain_attr->mr_mode, ~hints->domain_attr->mr_mode);
		CHECK(source && info->domain_attr->name && info->fabric_attr->name);
		CHECK_EQ(info->src_addrlen, source->sa_family == AF_INET ?
						    sizeof(struct sockaddr_in) :
						    sizeof(struct sockaddr_in6));
		CHECK_EQ(info->addr_format,
			 source->sa_family == AF_INET ? FI_SOCKADDR_IN : FI_SOCKADDR_IN6);
		CHECK(info->tx_attr->size && info->rx_attr->size);
		CHECK(info->tx_attr->iov_limit && info->rx_attr->iov_limit);
		CHECK(info->tx_attr->inject_size <= info->ep_attr->max_msg_size);
		CHECK_EQ(info->domain_attr->threading, FI_THREAD_SAFE);
		CHECK_EQ(info->domain_attr->data_progress, FI_PROGRESS_MANUAL);
	}
	CHECK_EQ(list->ep_attr->protocol == FI_PROTO_WEFT, !!(test_kind & MATCHING));
	fi_freeinfo(list);
	fi_freeinfo(hints);
}

TEST(primary_capabilities_come_only_when_asked, .kinds = RELIABLE)
{
	struct fi_info *info = ANSWER();

	CHECK_LACKS(info->caps,
		    FI_RMA | FI_ATOMIC | FI_DIRECTED_RECV | FI_NAMED_RX_CTX | FI_COLLECTIVE);
	fi_freeinfo(info);
	info = ANSWER(.caps = FI_RMA | FI_ATOMIC);
	CHECK_HAS(info->caps,
		  FI_RMA | FI_ATOMIC | FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE);
	CHECK_HAS(info->domain_attr->mr_mode, FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY);
	fi_freeinfo(info);
	info = ANSWER(.caps = FI_SEND | FI_RMA | FI_READ);
	CHECK_LACKS(info->caps, FI_RECV | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE);
	fi_freeinfo(info);
}

TEST(hinted_attributes_are_honoured, .kinds = EVERY_KIND)
{
	struct fi_info *info =
		ANSWER(.threading = FI_THREAD_DOMAIN, .progress = FI_PROGRESS_AUTO, .tx_size = 2000,
		       .rx_size = 3000, .tx_flags = FI_COMPLETION, .rx_flags = FI_COMPLETION);

	CHECK_EQ(info->domain_attr->threading, FI_THREAD_DOMAIN);
	CHECK_EQ(info->domain_attr->data_progress, FI_PROGRESS_AUTO);
	CHECK_GE(info->tx_attr->size, 2000);
	CHECK_GE(info->rx_attr->size, 3000);
	CHECK_HAS(info->tx_attr->op_flags, FI_COMPLETION);
	CHECK_HAS(info->rx_attr->op_flags, FI_COMPLETION);
	fi_freeinfo(info);
}

TEST(an_answer_is_valid_as_hints, .kinds = EVERY_KIND)
{
	struct fi_info *first = ANSWER(), *hints = fi_dupinfo(first), *second;

	CHECK_OK(query(NULL, NULL, 0, hints, &second));
	CHECK_EQ(second->caps, first->caps);
	CHECK_EQ(second->ep_attr->protocol, first->ep_attr->protocol);
	CHECK(!memcmp(second->src_addr, first->src_addr, first->src_addrlen));
	fi_freeinfo(first);
	fi_freeinfo(second);
	fi_freeinfo(hints);
}

TEST(hints_that_cannot_be_met_match_nothing, .kinds = EVERY_KIND)
{
	EXPECT_NO_MATCH(hints->caps |= FI_RMA_PMEM);
	EXPECT_NO_MATCH(hints->caps |= FI_MULTICAST);
	EXPECT_NO_MATCH(hints->addr_format = FI_ADDR_PSMX2);
	EXPECT_NO_MATCH(hints->ep_attr->protocol = FI_PROTO_SOCK_TCP);
	EXPECT_NO_MATCH(hints->ep_attr->tx_ctx_cnt = 1 << 30);
	EXPECT_NO_MATCH(hints->tx_attr->size = (size_t)1 << 31);
	EXPECT_NO_MATCH(hints->tx_attr->inject_size = 1 << 30);
	EXPECT_NO_MATCH(hints->tx_attr->iov_limit = 1 << 20);
	EXPECT_NO_MATCH(hints->rx_attr->iov_limit = 1 << 20);
	EXPECT_NO_MATCH(hints->domain_attr->cq_data_size = 9);
	EXPECT_NO_MATCH(hints->domain_attr->name = strdup("no-such-device"));
	EXPECT_NO_MATCH(hints->fabric_attr->name = strdup("no-such-fabric"));
	EXPECT_NO_MATCH((hints->caps |= FI_RMA, hints->domain_attr->mr_mode = FI_MR_LOCAL));
}

TEST(datagrams_promise_no_more_than_they_can_do, .kinds = DGRAM)
{
	EXPECT_NO_MATCH(hints->caps |= FI_RMA);
	EXPECT_NO_MATCH(hints->caps |= FI_TAGGED);
	EXPECT_NO_MATCH(hints->tx_attr->size = (size_t)1 << 40);
	EXPECT_NO_MATCH(hints->ep_attr->max_msg_size = 64 * KIB);
}

TEST(the_log_names_the_hint_that_failed, .env = "FI_LOG_LEVEL=info FI_LOG_PROV=weft")
{
	const char *log;

	log_capture();
	EXPECT_NO_MATCH(hints->tx_attr->inject_size = 1 << 30);
	EXPECT_NO_MATCH(hints->caps |= FI_RMA_PMEM);
	EXPECT_NO_MATCH(hints->domain_attr->name = strdup("no-such-device"));
	log = log_release();
	CHECK_MENTIONS(log, "inject_size");
	CHECK_MENTIONS(log, "FI_RMA_PMEM");
	CHECK_MENTIONS(log, "no-such-device");
}

TEST(node_and_service_give_source_or_destination, .kinds = EVERY_KIND)
{
	struct fi_info *hints = setup_hints(&(struct setup){ 0 }), *local = ANSWER(), *info;
	char host[INET6_ADDRSTRLEN], found[INET6_ADDRSTRLEN];

	host_of(local, host);
	CHECK_OK(query(host, "7471", FI_SOURCE, hints, &info));
	host_of(info, found);
	CHECK(!strcmp(found, host) && !info->dest_addr);
	CHECK_EQ(port_of(info->src_addr), 7471);
	fi_freeinfo(info);

	CHECK_OK(query(NULL, "7472", FI_SOURCE, hints, &info));
	CHECK_EQ(port_of(info->src_addr), 7472);
	fi_freeinfo(info);

	CHECK_OK(query(host, "7473", FI_NUMERICHOST, hints, &info));
	CHECK_EQ(port_of(info->dest_addr), 7473);
	CHECK_EQ(port_of(info->src_addr), 0);

	hints->addr_format = info->addr_format;
	hints->dest_addr = info->dest_addr;
	hints->dest_addrlen = info->dest_addrlen;
	info->dest_addr = NULL;
	fi_freeinfo(info);
	CHECK_OK(query(NULL, NULL, 0, hints, &info));
	CHECK_EQ(port_of(info->dest_addr), 7473);
	fi_freeinfo(info);
	fi_freeinfo(local);
	fi_freeinfo(hints);
}

TEST(bad_node_or_service_matches_nothing)
{
	struct fi_info *hints = setup_hints(&(struct setup){ 0 }), *info;

	CHECK_REFUSED(query("203.0.113.77", NULL, FI_SOURCE, hints, &info));
	CHECK_REFUSED(query("not an address", NULL, FI_NUMERICHOST, hints, &info));
	CHECK_REFUSED(query(NULL, "no-such-service", FI_SOURCE, hints, &info));
	fi_freeinfo(hints);
}

static void want_ipv6(struct fi_info *hints)
{
	hints->addr_format = FI_SOCKADDR_IN6;
}

/* weft-run's guest has no IPv6 address of its own; a real machine's are left alone. */
static void change_guest_address(const char *verb)
{
	char command[100];

	snprintf(command, sizeof(command), "busybox ip addr %s 2001:db8::1/64 dev d0", verb);
	if (getenv("WEFT_RUN_GUEST"))
		CHECK_EQ(system(command), 0);
}

TEST(ipv6_addresses_carry_traffic, .kinds = EVERY_KIND)
{
	struct fi_info *hints = setup_hints(&(struct setup){ .adjust = want_ipv6 }), *info;
	struct pair pair;

	change_guest_address("add");
	if (getenv("WEFT_RUN_GUEST"))
		WAIT_UNTIL(!query(NULL, NULL, 0, hints, &info));
	else if (query(NULL, NULL, 0, hints, &info))
		test_skip("no RDMA port has an IPv6 address");
	unsetenv("WEFT_TEST_ADDRESS");
	pair = PAIR(.adjust = want_ipv6);
	CHECK_EQ(node_address(pair.b).any.sa_family, AF_INET6);
	transfer(pair.a, pair.b, 100);
	transfer(pair.b, pair.a, 100);
	nodes_close_all();
	change_guest_address("del");
	fi_freeinfo(info);
	fi_freeinfo(hints);
}

TEST(older_api_versions_are_served)
{
	struct fi_info *hints = setup_hints(&(struct setup){ .caps = FI_RMA }), *info;

	for (uint32_t minor = 5; minor <= 17; minor += 4) {
		test_note("version 1.%u", minor);
		CHECK_OK(fi_getinfo(FI_VERSION(1, minor), NULL, NULL, 0, hints, &info));
		CHECK_EQ(info->fabric_attr->api_version, FI_VERSION(1, minor));
		fi_freeinfo(info);
	}
	fi_freeinfo(hints);
}

TEST(device_setting_filters_the_list, .env = "FI_WEFT_DEVICE=no-such-device FI_LOG_LEVEL=info")
{
	log_capture();
	EXPECT_NO_MATCH((void)hints);
	CHECK_MENTIONS(log_release(), "no-such-device");
}

TEST(interface_setting_filters_the_list, .env = "FI_WEFT_IFACE=no-such-iface FI_LOG_LEVEL=info",
     .over = WITH_DEVICE)
{
	log_capture();
	EXPECT_NO_MATCH((void)hints);
	CHECK_MENTIONS(log_release(), "no-such-iface");
}

TEST(queue_size_settings_are_the_defaults, .kinds = PLAIN | DGRAM,
     .env = "FI_WEFT_TX_SIZE=48 FI_WEFT_RX_SIZE=80")
{
	struct pair pair = PAIR();

	CHECK_EQ(pair.a->info->tx_attr->size, 48);
	CHECK_EQ(pair.a->info->rx_attr->size, 80);
	stream(pair.a, pair.b, 100, 64);
}

static void want_traffic_class(struct fi_info *hints)
{
	hints->domain_attr->tclass = hints->tx_attr->tclass = fi_tc_dscp_set(26);
}

TEST(traffic_class_is_kept_and_carries_traffic, .kinds = EVERY_KIND)
{
	struct pair pair = PAIR(.adjust = want_traffic_class);

	CHECK_EQ(fi_tc_dscp_get(pair.a->info->tx_attr->tclass), 26);
	transfer(pair.a, pair.b, 100);
}
