/* Checks what fi_getinfo answers to hints and addresses, on made-up ports. */
#include "api/info/info.h"
#include "api/info/hints.h"
#include "base/compat.h"
#include "base/settings.h"
#include "log.h"
#include "ports.h"
#include <rdma/fi_ext_weft.h>
#include <stdlib.h>

static struct weft_port ports[3];
static size_t port_count;
static uint32_t version;
static struct fi_info *hints, *found;

static union weft_addr kernels_choice;

/* The linker puts this in place of weft_port_route, so that the machine's routes don't matter. */
int made_up_route(const union weft_addr *dest,
		  union weft_addr *source) __asm__("__wrap_weft_port_route");

int made_up_route(const union weft_addr *dest, union weft_addr *source)
{
	*source = kernels_choice;
	return 0;
}

/* This stands in for the library's, so that a test can pretend to be on a newer one. */
static uint32_t library_version;

uint32_t fi_version(void)
{
	return library_version;
}

/* One port, and hints that allow everything and ask for nothing. */
static int set_up(void **state)
{
	ports[0] = made_up_port("dev0", "192.0.2.1");
	ports[1] = made_up_port("dev1", "198.51.100.1");
	ports[2] = made_up_port("dev1", "2001:db8::1");
	port_count = 1;
	version = library_version = FI_VERSION(1, 17);
	hints = fi_allocinfo();
	hints->mode = ~0ULL;
	hints->domain_attr->mr_mode = FI_MR_LOCAL | WEFT_MR_REMOTE;
	return 0;
}

static int tear_down(void **state)
{
	fi_freeinfo(hints);
	fi_freeinfo(found);
	found = NULL;
	return 0;
}

/* Spells out the answer: R for RDM, D for DGRAM, P, F and E for plain, framed and emulated MSG. */
static const char *ask_for(const char *node, const char *service, uint64_t flags,
			   const struct fi_info *asked)
{
	static char letters[16];
	size_t count = 0;
	int err;

	fi_freeinfo(found);
	found = NULL;
	log_clear();
	err = weft_info_list(ports, port_count, version, node, service, flags | FI_NUMERICHOST,
			     asked, &found);
	assert_int_equal(err, found ? 0 : -FI_ENODATA);
	for (const struct fi_info *info = found; info; info = info->next)
		letters[count++] = "RPFDE"[weft_info_flavor(info)];
	letters[count] = '\0';
	return letters;
}

#define assert_kinds(letters) assert_string_equal(ask_for(NULL, NULL, 0, hints), letters)
#define assert_has(bits, wanted) assert_int_equal((bits) & (wanted), wanted)
#define assert_lacks(bits, unwanted) assert_int_equal((bits) & (unwanted), 0)
#define assert_address(addr, text) assert_string_equal(weft_addr_str(addr), text)

static void without_hints_everything_is_listed(void **state)
{
	assert_string_equal(ask_for(NULL, NULL, 0, NULL), "RPFD");
	assert_has(found->caps,
		   FI_TAGGED | FI_ATOMIC | FI_DIRECTED_RECV | FI_SOURCE | FI_RMA_EVENT);
	assert_has(found->tx_attr->msg_order, WEFT_ATOMIC_ORDERS);
	assert_int_equal(found->mode, 0);
	assert_int_equal(found->domain_attr->mr_mode, WEFT_MR_REMOTE);
	assert_string_equal(found->domain_attr->name, "dev0");
	assert_null(found->fabric_attr->prov_name);
	assert_address(found->src_addr, "192.0.2.1:0");
	assert_null(found->dest_addr);
}

static void each_answer_serves_as_hints_and_passes_the_check(void **state)
{
	struct fi_info *all;

	ask_for(NULL, NULL, 0, NULL);
	all = found;
	found = NULL;
	for (const struct fi_info *info = all; info; info = info->next) {
		assert_int_equal(weft_info_check(info, &ports[0]), 0);
		assert_int_equal(strlen(ask_for(NULL, NULL, 0, info)), 1);
		assert_int_equal(found->caps, info->caps);
		assert_memory_equal(found->tx_attr, info->tx_attr, sizeof(*info->tx_attr));
	}
	fi_freeinfo(all);
}

static void the_adapter_is_msg_and_outlives_a_copy(void **state)
{
	struct fi_info *copy;

	ports[0].hardware = (struct weft_hardware){ .on_pci = true, .pci = { 0, 0x3b, 0, 1 } };
	assert_kinds("RPFD");
	copy = fi_dupinfo(found);
	fi_freeinfo(found);
	found = copy;
	assert_string_equal(copy->nic->device_attr->name, "dev0");
	assert_int_equal(copy->nic->bus_attr->bus_type, FI_BUS_PCI);
	assert_int_equal(copy->nic->bus_attr->attr.pci.bus_id, 0x3b);
	assert_int_equal(copy->nic->link_attr->mtu, 1024);
	assert_non_null(strstr(fi_tostr(copy, FI_TYPE_INFO), "bus: PCI 0000:3b:00.1\n"));
}

static void what_costs_is_given_only_when_asked(void **state)
{
	assert_kinds("RPFD");
	assert_lacks(found->caps, FI_SOURCE | FI_RMA_EVENT);
	assert_lacks(found->tx_attr->msg_order, WEFT_ATOMIC_ORDERS);
	hints->caps = FI_ATOMIC | FI_RMA_EVENT;
	hints->rx_attr->msg_order = FI_ORDER_ATOMIC_WAR;
	assert_kinds("RF");
	assert_has(found->rx_attr->caps, FI_RMA_EVENT | FI_REMOTE_WRITE);
	assert_has(found->tx_attr->msg_order, WEFT_ATOMIC_ORDERS);
}

static void what_changes_completions_is_given_only_when_named(void **state)
{
	assert_string_equal(ask_for(NULL, NULL, 0, NULL), "RPFD");
	assert_lacks(found->caps | found->domain_attr->caps, WEFT_OPT_IN_CAPS);
	hints->caps = FI_MSG | FI_SOURCE_ERR;
	assert_kinds("");
	hints->caps |= FI_SOURCE | FI_AV_USER_ID;
	assert_kinds("RD");
	assert_has(found->caps, WEFT_OPT_IN_CAPS);
	assert_has(found->rx_attr->caps, FI_SOURCE_ERR);
	assert_has(found->domain_attr->caps, FI_AV_USER_ID);
}

static void both_directions_may_have_the_same_default_flags(void **state)
{
	hints->tx_attr->op_flags = hints->rx_attr->op_flags = FI_COMPLETION | FI_TRANSMIT_COMPLETE;
	assert_kinds("RPFD");
}

static void capabilities_are_narrowed_to_those_asked(void **state)
{
	hints->caps = FI_TAGGED | FI_SEND;
	assert_kinds("RF");
	assert_int_equal(found->caps, FI_TAGGED | FI_SEND | FI_LOCAL_COMM | FI_REMOTE_COMM);
	assert_int_equal(found->tx_attr->caps, FI_TAGGED | FI_SEND);
	assert_int_equal(found->domain_attr->mr_mode, 0);
	hints->caps = FI_MSG | FI_RMA_PMEM;
	assert_kinds("");
	assert_logged("caps asks for FI_RMA_PMEM");
}

static void memory_modes_decide_what_is_offered(void **state)
{
	hints->domain_attr->mr_mode = 0;
	assert_kinds("RF");
	assert_lacks(found->caps, FI_RMA | FI_ATOMIC | FI_READ);
	hints->caps = FI_RMA;
	assert_kinds("");
	assert_logged("mr_mode must allow FI_MR_VIRT_ADDR");
	hints->domain_attr->mr_mode = ~(WEFT_MR_BASIC | WEFT_MR_SCALABLE);
	assert_kinds("RPF");
	assert_int_equal(found->domain_attr->mr_mode, WEFT_MR_REMOTE);
	assert_int_equal(found->next->domain_attr->mr_mode, WEFT_MR_REMOTE | FI_MR_LOCAL);
}

static void old_callers_hear_of_basic_registration(void **state)
{
	version = FI_VERSION(1, 4);
	hints->caps = FI_RMA;
	hints->domain_attr->mr_mode = 0;
	assert_kinds("RPF");
	assert_int_equal(found->domain_attr->mr_mode, WEFT_MR_BASIC);
	assert_int_equal(found->mode, 0);
	assert_int_equal(found->next->domain_attr->mr_mode, WEFT_MR_BASIC);
	assert_has(found->next->mode, WEFT_LOCAL_MR);
	version = FI_VERSION(1, 17);
	hints->mode = 0;
	hints->domain_attr->mr_mode = WEFT_MR_BASIC;
	assert_kinds("RF");
	assert_int_equal(found->domain_attr->mr_mode, WEFT_MR_BASIC);
	hints->domain_attr->mr_mode = WEFT_MR_SCALABLE;
	assert_kinds("");
}

static void plain_cq_data_needs_its_mode_bit(void **state)
{
	hints->ep_attr->type = FI_EP_MSG;
	assert_kinds("PF");
	assert_int_equal(found->mode, FI_RX_CQ_DATA);
	assert_int_equal(found->domain_attr->cq_data_size, 4);
	hints->mode = 0;
	assert_kinds("PF");
	assert_int_equal(found->mode, 0);
	assert_int_equal(found->domain_attr->cq_data_size, 0);
	hints->domain_attr->cq_data_size = 4;
	assert_kinds("F");
}

static void limits_follow_the_device(void **state)
{
	hints->tx_attr->size = 1999;
	hints->tx_attr->inject_size = 96;
	hints->tx_attr->iov_limit = 2;
	assert_kinds("RPFD");
	assert_int_equal(found->next->tx_attr->size, 1999);
	assert_int_equal(found->next->rx_attr->size, weft_settings.rx_size);
	hints->tx_attr->iov_limit = 3;
	assert_kinds("RFD");
	hints->ep_attr->max_msg_size = 1025;
	assert_kinds("RF");
	hints->tx_attr->size = 2000;
	assert_kinds("RF");
	assert_logged("tx_attr->size is 2000, over the limit of 1999");
	hints->tx_attr->inject_size = WEFT_INJECT_SIZE + 1;
	assert_kinds("");
}

static void what_the_device_lacks_is_not_offered(void **state)
{
	ports[0].limits.max_srq_wr = 0;
	ports[0].limits.datagrams = false;
	ports[0].limits.atomics = false;
	ports[0].limits.send_immediate = false;
	assert_kinds("RPF");
	assert_logged("the device has no unreliable datagrams");
	assert_lacks(found->next->caps, FI_ATOMIC);
	assert_int_equal(found->next->domain_attr->cq_data_size, 0);
	hints->ep_attr->rx_ctx_cnt = FI_SHARED_CONTEXT;
	assert_kinds("RF");
}

static void without_rnr_retry_plain_msg_is_emulated(void **state)
{
	ports[0].limits.rnr_retry = ports[0].limits.datagrams = false;
	ports[0].limits.max_srq_wr = 0;
	assert_kinds("REF");
	assert_int_equal(found->next->ep_attr->protocol, FI_PROTO_IWARP);
	assert_has(found->next->domain_attr->mr_mode, FI_MR_LOCAL);
	assert_lacks(found->next->caps, FI_TAGGED);
	assert_lacks(found->next->tx_attr->msg_order, FI_ORDER_WAS | FI_ORDER_RAS);
	assert_int_equal(weft_info_check(found->next, &ports[0]), 0);
	found->next->ep_attr->protocol = FI_PROTO_RDMA_CM_IB_RC;
	assert_int_equal(weft_info_check(found->next, &ports[0]), -FI_EINVAL);
	hints->ep_attr->protocol = FI_PROTO_RDMA_CM_IB_RC;
	assert_kinds("");
}

static void only_rdm_is_scalable(void **state)
{
	hints->ep_attr->tx_ctx_cnt = hints->ep_attr->rx_ctx_cnt = FI_SHARED_CONTEXT;
	assert_kinds("RPFD");
	hints->ep_attr->tx_ctx_cnt = hints->ep_attr->rx_ctx_cnt = WEFT_RX_CONTEXTS_MAX;
	assert_kinds("R");
	hints->ep_attr->rx_ctx_cnt++;
	assert_kinds("");
	hints->ep_attr->rx_ctx_cnt = 0;
	hints->ep_attr->tx_ctx_cnt = 1026;
	assert_kinds("R");
	assert_int_equal(found->ep_attr->tx_ctx_cnt, 1026);
	assert_true(found->domain_attr->max_ep_tx_ctx >= 1026);
}

static void a_scalable_endpoint_has_no_shared_context(void **state)
{
	hints->ep_attr->tx_ctx_cnt = 2;
	hints->ep_attr->rx_ctx_cnt = FI_SHARED_CONTEXT;
	assert_kinds("");
	assert_logged("a scalable endpoint with a shared context");
	hints->ep_attr->tx_ctx_cnt = FI_SHARED_CONTEXT;
	hints->ep_attr->rx_ctx_cnt = 2;
	assert_kinds("");
}

static void collectives_need_a_receive_queue_of_their_own(void **state)
{
	hints->ep_attr->rx_ctx_cnt = FI_SHARED_CONTEXT;
	assert_kinds("RPFD");
	assert_lacks(found->caps, FI_COLLECTIVE);
	hints->caps = FI_COLLECTIVE;
	assert_kinds("");
	hints->ep_attr->rx_ctx_cnt = 0;
	assert_kinds("R");
	hints->ep_attr->tx_ctx_cnt = 2;
	assert_kinds("");
}

static void a_shared_receive_context_is_as_deep_as_the_devices(void **state)
{
	ports[0].limits.max_srq_wr = 100;
	hints->ep_attr->rx_ctx_cnt = FI_SHARED_CONTEXT;
	assert_kinds("RPFD");
	assert_int_equal(found->next->rx_attr->size, 100);
	hints->rx_attr->size = 101;
	assert_kinds("RF");
}

static void plain_order_is_kept_with_rma_or_with_atomics_but_not_both(void **state)
{
	hints->tx_attr->msg_order = FI_ORDER_RAW | FI_ORDER_WAW | FI_ORDER_SAW;
	assert_kinds("RPF");
	assert_has(found->caps, FI_RMA);
	assert_lacks(found->caps, FI_ATOMIC);
	assert_has(found->rx_attr->msg_order, WEFT_MIXED_ORDERS);
	assert_false(weft_attrs_orders_atomics(found));
	found->caps |= FI_ATOMIC;
	assert_int_equal(weft_info_check(found, &ports[0]), -FI_EINVAL);

	hints->caps = FI_ATOMIC;
	assert_kinds("RPF");
	assert_true(weft_attrs_orders_atomics(found));
	hints->caps = FI_ATOMIC | FI_RMA;
	assert_kinds("P");
	assert_logged("order between RMA and atomics");
	assert_string_equal(ask_for(NULL, NULL, 0, NULL), "RPFD");
	assert_lacks(found->tx_attr->msg_order, WEFT_MIXED_ORDERS);
}

static void key_sizes_and_traffic_classes_are_met_or_refused(void **state)
{
	assert_kinds("RPFD");
	assert_int_equal(found->domain_attr->mr_key_size, 4);
	hints->domain_attr->mr_key_size = 8;
	assert_kinds("RPFD");
	assert_int_equal(found->domain_attr->mr_key_size, 8);
	hints->domain_attr->mr_key_size = 9;
	assert_kinds("");
	hints->domain_attr->mr_key_size = 0;
	hints->tx_attr->tclass = FI_TC_NETWORK_CTRL + 1;
	assert_kinds("");
	assert_logged("neither a label nor a DSCP");
}

static void an_address_that_a_node_replaces_is_ignored(void **state)
{
	hints->ep_attr->type = FI_EP_RDM;
	hints->src_addr = strdup("?");
	hints->src_addrlen = 1;
	assert_kinds("");
	assert_string_equal(ask_for("192.0.2.1", "99", FI_SOURCE, hints), "R");
}

static void fields_of_newer_libraries_are_heeded(void **state)
{
	size_t start = offsetof(struct fi_domain_attr, mr_cnt);
	struct weft_domain_attr_end *end;

	hints->domain_attr =
		realloc(hints->domain_attr, sizeof(*hints->domain_attr) + sizeof(*end));
	end = (void *)((char *)hints->domain_attr + start);
	*end = (struct weft_domain_attr_end){ .max_group_id = 1 };
	library_version = FI_VERSION(1, 22);
	assert_kinds("RPFD");
	library_version = FI_VERSION(2, 0);
	assert_kinds("");
	assert_logged("max_group_id");
	*end = (struct weft_domain_attr_end){ .max_ep_auth_key = 2 };
	assert_kinds("");
}

struct fi_provider *fi_prov_ini(void);

static void the_provider_is_as_new_as_any_version_2(void **state)
{
	assert_true(fi_prov_ini()->fi_version >= FI_VERSION(2, 7));
	assert_true(fi_prov_ini()->fi_version >= FI_VERSION(2, 1000));
	assert_true(fi_prov_ini()->fi_version < FI_VERSION(3, 0));
	version = FI_VERSION(2, 7);
	assert_kinds("RPFD");
}

static void choices_are_echoed(void **state)
{
	struct fid handle;

	assert_kinds("RPFD");
	assert_int_equal(found->domain_attr->threading, FI_THREAD_SAFE);
	assert_int_equal(found->domain_attr->data_progress, FI_PROGRESS_MANUAL);
	hints->domain_attr->threading = FI_THREAD_DOMAIN;
	hints->domain_attr->data_progress = FI_PROGRESS_AUTO;
	hints->tx_attr->op_flags = FI_DELIVERY_COMPLETE;
	hints->ep_attr->mem_tag_format = 0xff00ff;
	hints->handle = &handle;
	assert_kinds("RPF");
	assert_int_equal(found->domain_attr->threading, FI_THREAD_DOMAIN);
	assert_int_equal(found->domain_attr->data_progress, FI_PROGRESS_AUTO);
	assert_int_equal(found->tx_attr->op_flags, FI_DELIVERY_COMPLETE);
	assert_int_equal(found->ep_attr->mem_tag_format, 0xff00ff);
	assert_ptr_equal(found->handle, &handle);
}

static void layers_are_declined_unless_they_are_named(void **state)
{
	struct fi_info bare = { .mode = ~0ULL };

	setenv("FI_PROVIDER", "weft", 1);
	assert_string_equal(ask_for(NULL, NULL, WEFT_LAYER_QUERY, &bare), "");
	setenv("FI_PROVIDER", "^ofi_rxm", 1);
	assert_string_equal(ask_for(NULL, NULL, WEFT_LAYER_QUERY, &bare), "");
	setenv("FI_PROVIDER", "weft;ofi_rxm", 1);
	assert_string_equal(ask_for(NULL, NULL, WEFT_LAYER_QUERY, &bare), "P");
	weft_settings.layering = true;
	assert_string_equal(ask_for(NULL, NULL, WEFT_LAYER_QUERY, &bare), "PD");
	weft_settings.layering = false;
}

static void names_and_sources_choose_the_port(void **state)
{
	port_count = 3;
	hints->ep_attr->type = FI_EP_RDM;
	assert_string_equal(ask_for(NULL, "99", FI_SOURCE, hints), "RRR");
	assert_address(found->next->next->src_addr, "[2001:db8::1]:99");
	assert_int_equal(found->next->next->addr_format, FI_SOCKADDR_IN6);
	assert_string_equal(ask_for("198.51.100.1", "99", FI_SOURCE, hints), "R");
	assert_string_equal(found->domain_attr->name, "dev1");
	assert_string_equal(ask_for("198.51.100.2", "99", FI_SOURCE, hints), "");
	assert_logged("source 198.51.100.2:99");
	hints->domain_attr->name = strdup("dev1");
	assert_kinds("RR");
	hints->addr_format = FI_SOCKADDR_IN;
	assert_kinds("R");
	hints->addr_format = FI_ADDR_STR;
	assert_kinds("");
}

static void only_a_listener_is_given_the_wildcard(void **state)
{
	port_count = 3;
	hints->ep_attr->type = FI_EP_MSG;
	assert_string_equal(ask_for(NULL, "99", FI_SOURCE, hints), "PFPFPF");
	assert_address(found->src_addr, "0.0.0.0:99");
	assert_string_equal(ask_for("::", "99", FI_SOURCE, hints), "PF");
	assert_address(found->src_addr, "[::]:99");
	assert_kinds("PFPFPF");
	assert_address(found->src_addr, "192.0.2.1:0");
	weft_settings.layering = true;
	assert_string_equal(ask_for(NULL, "99", FI_SOURCE | WEFT_LAYER_QUERY, hints), "PPP");
	weft_settings.layering = false;
	assert_address(found->src_addr, "192.0.2.1:99");
	hints->domain_attr->name = strdup("dev1");
	assert_string_equal(ask_for(NULL, "99", FI_SOURCE, hints), "PFPF");
	assert_address(found->src_addr, "198.51.100.1:99");
	assert_string_equal(ask_for("0.0.0.0", "99", FI_SOURCE, hints), "PF");
	assert_address(found->src_addr, "0.0.0.0:99");
	hints->ep_attr->type = FI_EP_DGRAM;
	assert_string_equal(ask_for("0.0.0.0", "99", FI_SOURCE, hints), "D");
	assert_address(found->src_addr, "198.51.100.1:99");
}

static void an_info_is_lowered_to_fit_a_smaller_device(void **state)
{
	struct weft_attrs attrs;

	hints->ep_attr->type = FI_EP_MSG;
	assert_kinds("PF");
	ports[0].limits.max_inline = 32;
	ports[0].limits.max_qp = 100;
	assert_int_equal(weft_info_check(found, &ports[0]), -FI_EINVAL);
	weft_attrs_make(&attrs, WEFT_MSG_PLAIN, &ports[0]);
	weft_hints_lower(found, &attrs);
	assert_int_equal(weft_info_check(found, &ports[0]), 0);
	assert_int_equal(found->tx_attr->inject_size, 32);
	assert_int_equal(found->tx_attr->size, weft_settings.tx_size);
}

static void a_destination_chooses_the_port_that_reaches_it(void **state)
{
	port_count = 3;
	hints->ep_attr->type = FI_EP_RDM;
	kernels_choice = ports[0].addr;
	assert_string_equal(ask_for("198.51.100.7", "99", 0, hints), "R");
	assert_address(found->src_addr, "192.0.2.1:0");
	/* Where the route leaves by no RDMA port, one on the same subnet will do. */
	kernels_choice = address("203.0.113.1", NULL);
	assert_string_equal(ask_for("198.51.100.7", "99", 0, hints), "R");
	assert_address(found->src_addr, "198.51.100.1:0");
	assert_address(found->dest_addr, "198.51.100.7:99");
	assert_string_equal(ask_for("203.0.113.7", "99", 0, hints), "");
	assert_logged("destination 203.0.113.7:99");
}

static void loopback_means_this_machine(void **state)
{
	hints->ep_attr->type = FI_EP_RDM;
	assert_string_equal(ask_for("::1", "99", 0, hints), "R");
	assert_address(found->dest_addr, "192.0.2.1:99");
	port_count = 3;
	assert_string_equal(ask_for("::1", "99", 0, hints), "R");
	assert_address(found->dest_addr, "[2001:db8::1]:99");
	assert_string_equal(ask_for("127.0.0.1", "99", FI_SOURCE, hints), "RR");
	assert_address(found->src_addr, "192.0.2.1:99");
}

static void an_edited_info_is_checked_again(void **state)
{
	hints->ep_attr->type = FI_EP_MSG;
	assert_kinds("PF");
	assert_int_equal(weft_info_check(found, &ports[1]), -FI_EINVAL);
	found->caps |= FI_TAGGED;
	assert_int_equal(weft_info_check(found, &ports[0]), -FI_EINVAL);
	assert_logged("FI_TAGGED");
	assert_int_equal(weft_info_check(&(struct fi_info){ 0 }, &ports[0]), -FI_EINVAL);
}

static void the_traffic_class_comes_from_the_setting_or_the_info(void **state)
{
	assert_int_equal(weft_info_tclass(hints), -1);
	hints->domain_attr->tclass = FI_TC_SCAVENGER;
	assert_int_equal(weft_info_tclass(hints), 8 << 2);
	hints->tx_attr->tclass = fi_tc_dscp_set(26);
	assert_int_equal(weft_info_tclass(hints), 26 << 2);
	weft_settings.tclass = 106;
	assert_int_equal(weft_info_tclass(hints), 106);
	weft_settings.tclass = -1;
}

UNIT_MAIN(unit_with_fixture(without_hints_everything_is_listed),
	  unit_with_fixture(each_answer_serves_as_hints_and_passes_the_check),
	  unit_with_fixture(the_adapter_is_msg_and_outlives_a_copy),
	  unit_with_fixture(what_costs_is_given_only_when_asked),
	  unit_with_fixture(what_changes_completions_is_given_only_when_named),
	  unit_with_fixture(both_directions_may_have_the_same_default_flags),
	  unit_with_fixture(capabilities_are_narrowed_to_those_asked),
	  unit_with_fixture(memory_modes_decide_what_is_offered),
	  unit_with_fixture(old_callers_hear_of_basic_registration),
	  unit_with_fixture(plain_cq_data_needs_its_mode_bit),
	  unit_with_fixture(limits_follow_the_device),
	  unit_with_fixture(what_the_device_lacks_is_not_offered),
	  unit_with_fixture(without_rnr_retry_plain_msg_is_emulated),
	  unit_with_fixture(only_rdm_is_scalable), unit_with_fixture(choices_are_echoed),
	  unit_with_fixture(a_scalable_endpoint_has_no_shared_context),
	  unit_with_fixture(collectives_need_a_receive_queue_of_their_own),
	  unit_with_fixture(a_shared_receive_context_is_as_deep_as_the_devices),
	  unit_with_fixture(plain_order_is_kept_with_rma_or_with_atomics_but_not_both),
	  unit_with_fixture(key_sizes_and_traffic_classes_are_met_or_refused),
	  unit_with_fixture(an_address_that_a_node_replaces_is_ignored),
	  unit_with_fixture(the_provider_is_as_new_as_any_version_2),
	  unit_with_fixture(fields_of_newer_libraries_are_heeded),
	  unit_with_fixture(layers_are_declined_unless_they_are_named),
	  unit_with_fixture(names_and_sources_choose_the_port),
	  unit_with_fixture(only_a_listener_is_given_the_wildcard),
	  unit_with_fixture(an_info_is_lowered_to_fit_a_smaller_device),
	  unit_with_fixture(a_destination_chooses_the_port_that_reaches_it),
	  unit_with_fixture(loopback_means_this_machine),
	  unit_with_fixture(an_edited_info_is_checked_again),
	  unit_with_fixture(the_traffic_class_comes_from_the_setting_or_the_info))
