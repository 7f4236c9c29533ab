/* Opens, connects and closes nodes. */
#include "harness.h"

static _Thread_local struct node *nodes;
/* Only written: it keeps a forked child's leak checker from blaming the parent's nodes. */
static struct node *volatile inherited;

uint32_t test_api_version(void)
{
	uint32_t headers = FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION);

	return MIN_OF(headers, fi_version());
}

const char *test_provider(void)
{
	return getenv("WEFT_TEST_PROVIDER") ?: "weft";
}

struct fi_info *setup_hints(const struct setup *setup)
{
	enum kind kind = setup->kind ?: test_kind;
	struct fi_info *hints = fi_allocinfo();

	CHECK(hints);
	hints->fabric_attr->prov_name = strdup(test_provider());
	hints->caps = setup->caps | FI_MSG | (kind & MATCHING ? FI_TAGGED : 0);
	hints->mode = kind & MATCHING ? 0 : FI_RX_CQ_DATA;
	hints->ep_attr->type = kind == RDM ? FI_EP_RDM : kind == DGRAM ? FI_EP_DGRAM : FI_EP_MSG;
	hints->ep_attr->tx_ctx_cnt = setup->shared_tx ? FI_SHARED_CONTEXT : 0;
	hints->ep_attr->rx_ctx_cnt = setup->shared_rx ? FI_SHARED_CONTEXT : 0;
	hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY |
				      (kind & MATCHING ? 0 : FI_MR_LOCAL);
	if (memory_is_gpus() && kind != DGRAM)
		hints->caps |= FI_HMEM;
	if (hints->caps & FI_HMEM)
		hints->domain_attr->mr_mode |= FI_MR_HMEM;
	hints->domain_attr->threading = setup->threading ?: test_threading;
	hints->domain_attr->data_progress = setup->progress;
	hints->domain_attr->av_type = setup->av_type;
	hints->tx_attr->msg_order = hints->rx_attr->msg_order = setup->order;
	hints->tx_attr->op_flags = setup->tx_flags;
	hints->rx_attr->op_flags = setup->rx_flags;
	hints->tx_attr->size = setup->tx_size;
	hints->rx_attr->size = setup->rx_size;
	if (setup->adjust)
		setup->adjust(hints);
	return hints;
}

/* Only the device's own SRQs give datagram endpoints a shared context. */
bool device_has_srqs(void)
{
	struct fi_info *hints = setup_hints(&(struct setup){ .kind = DGRAM, .shared_rx = true });
	struct fi_info *info = NULL;
	int ret = fi_getinfo(test_api_version(), NULL, NULL, 0, hints, &info);

	fi_freeinfo(hints);
	fi_freeinfo(info);
	return !ret;
}

void require_srqs(void)
{
	if (!device_has_srqs())
		test_skip("the device has no SRQs that weft can use");
}

static bool lacks_shared_contexts(const struct setup *setup)
{
	struct fi_info *hints = setup_hints(setup), *info = NULL;
	bool lacks;

	hints->ep_attr->rx_ctx_cnt = 0;
	lacks = !fi_getinfo(test_api_version(), NULL, NULL, 0, hints, &info) &&
		!info->domain_attr->max_ep_srx_ctx;
	fi_freeinfo(hints);
	fi_freeinfo(info);
	return lacks;
}

static struct fi_info *find_info(const struct setup *setup)
{
	const char *address = setup->address ?: getenv("WEFT_TEST_ADDRESS");
	struct fi_info *hints = setup_hints(setup), *info;

	if (setup->shared_rx && (setup->kind ?: test_kind) & (PLAIN | DGRAM) &&
	    lacks_shared_contexts(setup))
		require_srqs();
	CHECK_OK(fi_getinfo(test_api_version(), address, setup->service,
			    address || setup->service ? FI_SOURCE : 0, hints, &info));
	if (strcmp(info->fabric_attr->prov_name, test_provider()) != 0)
		FAIL("the provider is %s, not %s", info->fabric_attr->prov_name, test_provider());
	fi_freeinfo(hints);
	return info;
}

void node_own(struct node *node, struct fid *fid)
{
	node->owned = reallocarray(node->owned, node->owned_count + 1, sizeof(fid));
	CHECK(node->owned);
	node->owned[node->owned_count++] = fid;
}

static bool has_statistics(const struct fid *fid)
{
	return fid->fclass == FI_CLASS_EP || fid->fclass == FI_CLASS_TX_CTX ||
	       fid->fclass == FI_CLASS_RX_CTX;
}

void node_drop(struct node *node, struct fid *fid)
{
	/* The card carries GPU memory between local peers too. */
	bool shares = (node->info->caps & FI_HMEM) && test_transport == BOTH;

	if (node_is(node, RDM) && has_statistics(fid) && !shares)
		transport_check((struct fid_ep *)fid,
				node_is_on_the_device(node) ? VERBS : test_carrier);
	for (size_t i = 0; i < node->owned_count; i++)
		if (node->owned[i] == fid)
			node->owned[i] = NULL;
	if (fid == (struct fid *)node->ep)
		node->ep = NULL;
	if (fid == (struct fid *)node->pep)
		node->pep = NULL;
	CHECK_OK(fi_close(fid));
}

struct fid_cq *node_add_cq(struct node *node)
{
	struct fi_cq_attr attr = { .format = node->setup.format ?: FI_CQ_FORMAT_TAGGED,
				   .wait_obj = node->setup.wait,
				   .size = node->setup.cq_size };
	struct fid_cq *cq;

	CHECK_OK(fi_cq_open(node->domain, &attr, &cq, NULL));
	node_own(node, &cq->fid);
	return cq;
}

struct fid_cntr *node_add_cntr(struct node *node)
{
	struct fi_cntr_attr attr = { .events = FI_CNTR_EVENTS_COMP, .wait_obj = node->setup.wait };
	struct fid_cntr *cntr;

	CHECK_OK(fi_cntr_open(node->domain, &attr, &cntr, NULL));
	node_own(node, &cntr->fid);
	return cntr;
}

static void open_domain(struct node *node)
{
	struct fi_av_attr av_attr = { .type = node->setup.av_type ?: FI_AV_TABLE };

	CHECK_OK(fi_fabric(node->info->fabric_attr, &node->fabric, NULL));
	node_own(node, &node->fabric->fid);
	if (node->setup.descriptors)
		node->info->domain_attr->mr_mode |= FI_MR_LOCAL;
	CHECK_OK(fi_domain(node->fabric, node->info, &node->domain, NULL));
	node_own(node, &node->domain->fid);
	if (node_is(node, UNCONNECTED)) {
		CHECK_OK(fi_av_open(node->domain, &av_attr, &node->av, NULL));
		node_own(node, &node->av->fid);
	}
}

static void open_shared_contexts(struct node *node)
{
	const struct node *beside = node->setup.beside;

	if (node->setup.shared_tx && !(beside && (node->stx = beside->stx))) {
		CHECK_OK(fi_stx_context(node->domain, node->info->tx_attr, &node->stx, NULL));
		node_own(node, &node->stx->fid);
	}
	if (node->setup.shared_rx && !(beside && (node->srx = beside->srx))) {
		CHECK_OK(fi_srx_context(node->domain, node->info->rx_attr, &node->srx, NULL));
		node_own(node, &node->srx->fid);
	}
}

struct node *node_open(const struct setup *setup)
{
	struct fi_eq_attr eq_attr = { .wait_obj = FI_WAIT_FD, .flags = FI_WRITE };
	struct node *node = calloc(1, sizeof(*node));

	CHECK(node);
	node->setup = *setup;
	node->setup.kind = setup->kind ?: test_kind;
	node->peer = FI_ADDR_UNSPEC;
	node->info = find_info(setup);
	if (setup->beside) {
		node->fabric = setup->beside->fabric;
		node->domain = setup->beside->domain;
		node->av = setup->beside->av;
	} else {
		open_domain(node);
	}
	CHECK_OK(fi_eq_open(node->fabric, &eq_attr, &node->eq, NULL));
	node_own(node, &node->eq->fid);
	node->tx_cq = node_add_cq(node);
	node->rx_cq = setup->one_cq ? node->tx_cq : node_add_cq(node);
	if (setup->counters) {
		node->tx_cntr = node_add_cntr(node);
		node->rx_cntr = node_add_cntr(node);
	}
	open_shared_contexts(node);
	if (node_is(node, UNCONNECTED) && !setup->no_endpoint)
		node_open_ep(node, node->info);
	node->next = nodes;
	nodes = node;
	return node;
}

void node_open_ep(struct node *node, struct fi_info *info)
{
	uint64_t selective = node->setup.selective ? FI_SELECTIVE_COMPLETION : 0;

	CHECK_OK(fi_endpoint(node->domain, info, &node->ep, node));
	node_own(node, &node->ep->fid);
	CHECK_OK(fi_ep_bind(node->ep, &node->eq->fid, 0));
	if (node->av)
		CHECK_OK(fi_ep_bind(node->ep, &node->av->fid, 0));
	if (node->stx)
		CHECK_OK(fi_ep_bind(node->ep, &node->stx->fid, 0));
	if (node->srx)
		CHECK_OK(fi_ep_bind(node->ep, &node->srx->fid, 0));
	CHECK_OK(fi_ep_bind(node->ep, &node->tx_cq->fid, FI_TRANSMIT | selective));
	CHECK_OK(fi_ep_bind(node->ep, &node->rx_cq->fid, FI_RECV | selective));
	if (node->setup.counters) {
		CHECK_OK(fi_ep_bind(node->ep, &node->tx_cntr->fid, FI_SEND | FI_WRITE | FI_READ));
		CHECK_OK(fi_ep_bind(node->ep, &node->rx_cntr->fid, FI_RECV));
	}
	if (node->setup.device_only)
		CHECK_OK(fi_setopt(&node->ep->fid, FI_OPT_ENDPOINT, OPT_SHARED_MEMORY_PERMITTED,
				   &(bool){ false }, sizeof(bool)));
	if (node->setup.before_enable)
		node->setup.before_enable(node);
	CHECK_OK(fi_enable(node->ep));
}

static bool carries_traffic(const struct fid *fid)
{
	return has_statistics(fid) || fid->fclass == FI_CLASS_SEP || fid->fclass == FI_CLASS_PEP ||
	       fid->fclass == FI_CLASS_SRX_CTX;
}

void node_close(struct node *node)
{
	struct node **link = &nodes;

	while (*link != node)
		link = &(*link)->next;
	*link = node->next;

	/* Endpoints go first: they hold on to objects that were opened after them. */
	for (size_t i = node->owned_count; i--;)
		if (node->owned[i] && carries_traffic(node->owned[i]))
			node_drop(node, node->owned[i]);
	for (size_t i = node->owned_count; i--;)
		if (node->owned[i])
			CHECK_OK(fi_close(node->owned[i]));
	buffers_free(node->buffers);
	fi_freeinfo(node->info);
	free(node->owned);
	free(node);
}

void nodes_close_all(void)
{
	while (nodes)
		node_close(nodes);
}

void nodes_forget_all(void)
{
	inherited = nodes;
	nodes = NULL;
}

struct node *nodes_first(void)
{
	return nodes;
}

struct address node_address(struct node *node)
{
	struct address address = { .len = sizeof(address.in6) };

	if (node_is(node, CONNECTED) && !node->pep) {
		CHECK_OK(fi_passive_ep(node->fabric, node->info, &node->pep, NULL));
		node_own(node, &node->pep->fid);
		CHECK_OK(fi_pep_bind(node->pep, &node->eq->fid, 0));
		CHECK_OK(fi_listen(node->pep));
	}
	CHECK_OK(fi_getname(node->pep ? &node->pep->fid : &node->ep->fid, &address.any,
			    &address.len));
	return address;
}

fi_addr_t node_dial(struct node *node, const struct address *address)
{
	if (node->av) {
		CHECK_EQ(fi_av_insert(node->av, &address->any, 1, &node->peer, 0, NULL), 1);
		return node->peer;
	}
	if (!node->ep)
		node_open_ep(node, node->info);
	CHECK_OK(fi_connect(node->ep, &address->any, NULL, 0));
	return node->peer;
}

static void answer(struct node *node, struct node *listener)
{
	struct fi_info *info = expect_event(listener, FI_CONNREQ).info;

	node_open_ep(node, info);
	fi_freeinfo(info);
	CHECK_OK(fi_accept(node->ep, NULL, 0));
}

void node_accept(struct node *node, struct node *listener)
{
	answer(node, listener);
	expect_event(node, FI_CONNECTED);
}

void node_connect(struct node *a, struct node *b)
{
	struct address address = node_address(b);

	node_dial(a, &address);
	if (node_is(a, CONNECTED)) {
		answer(b, b);
		expect_event(a, FI_CONNECTED);
		expect_event(b, FI_CONNECTED);
	} else if (a != b) {
		address = node_address(a);
		node_dial(b, &address);
	}
}

struct pair pair_open(const struct setup *setup)
{
	struct pair pair;

	pair.a = node_open(setup);
	pair.b = node_open(setup);
	node_connect(pair.a, pair.b);
	return pair;
}

struct fi_weft_stats endpoint_stats(struct fid_ep *ep)
{
	struct fi_weft_stats_ops *ops;
	struct fi_weft_stats stats;

	CHECK_OK(fi_open_ops(&ep->fid, FI_WEFT_STATS_OPS, 0, (void **)&ops, NULL));
	CHECK_OK(ops->read(ep, &stats, sizeof(stats)));
	return stats;
}
