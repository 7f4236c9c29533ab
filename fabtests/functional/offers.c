/* Seeded random hints: each is met or refused, and whatever is offered opens. */
#include "support.h"

enum { ANSWERS = 12, TRIES_MAX = 100 * ANSWERS };

static uint64_t seed;

static bool one_in(unsigned odds)
{
	return random_next(&seed) % odds == 0;
}

/* Each of these bits, with that chance. */
static uint64_t some_of(uint64_t bits, unsigned odds)
{
	uint64_t chosen = 0;

	for (; bits; bits &= bits - 1)
		chosen |= one_in(odds) ? bits & -bits : 0;
	return chosen;
}

/* Mostly no hint; else a size at or near the usual one. */
static size_t size_near(size_t usual)
{
	const size_t sizes[] = { 1, usual / 2, usual, usual + 1, 4 * usual, 16382 };

	return one_in(8) ? sizes[random_next(&seed) % COUNT_OF(sizes)] : 0;
}

static size_t context_count(void)
{
	static const size_t counts[] = { 0, 0, 1, FI_SHARED_CONTEXT, 2, 65 };
	size_t choices = test_kind == RDM || one_in(8) ? COUNT_OF(counts) : 4;

	return counts[random_next(&seed) % choices];
}

/* Leaves out, most of the time, what this kind of endpoint is known to refuse. */
static void make_likely(struct fi_info *hints, const struct fi_info *usual)
{
	if (one_in(8))
		return;
	if (test_kind != RDM)
		hints->caps &= ~(FI_COLLECTIVE | FI_DIRECTED_RECV | FI_NAMED_RX_CTX);
	if (test_kind & CONNECTED)
		hints->caps &= ~(FI_SOURCE | FI_SOURCE_ERR | FI_AV_USER_ID | FI_SHARED_AV);
	if (!(test_kind & MATCHING))
		hints->caps &= ~(FI_TAGGED | FI_MULTI_RECV | FI_RMA_EVENT);
	if (!usual->tx_attr->msg_order) {
		hints->caps &= FI_MSG | FI_SEND | FI_RECV | FI_SOURCE | FI_TRIGGER | FI_AV_USER_ID;
		hints->tx_attr->msg_order = hints->rx_attr->msg_order = 0;
	}
}

static struct fi_info *random_hints(const struct fi_info *usual)
{
	struct fi_info *hints = setup_hints(&(struct setup){ 0 });
	struct fi_domain_attr *domain = hints->domain_attr;
	struct fi_tx_attr *tx = hints->tx_attr;
	struct fi_rx_attr *rx = hints->rx_attr;
	struct fi_ep_attr *ep = hints->ep_attr;

	hints->caps = some_of(FI_MSG | FI_RMA | FI_ATOMIC, 2) |
		      some_of(FI_TAGGED | FI_COLLECTIVE | ACCESS_ALL | FI_MULTI_RECV | FI_SOURCE |
				      FI_DIRECTED_RECV | FI_NAMED_RX_CTX | FI_RMA_EVENT | FI_FENCE |
				      FI_TRIGGER | FI_SHARED_AV | FI_SOURCE_ERR | FI_AV_USER_ID,
			      12);
	hints->mode = some_of(FI_RX_CQ_DATA | FI_CONTEXT, 2);
	tx->op_flags = some_of(FI_COMPLETION | FI_INJECT | FI_DELIVERY_COMPLETE, 8);
	rx->op_flags = some_of(FI_COMPLETION | FI_MULTI_RECV, 8);
	tx->msg_order = some_of(FI_ORDER_RAW | FI_ORDER_WAW | FI_ORDER_WAR | FI_ORDER_SAS, 8);
	rx->msg_order = some_of(FI_ORDER_RAR | FI_ORDER_ATOMIC_WAW | FI_ORDER_RMA_RAW, 8);
	tx->inject_size = size_near(usual->tx_attr->inject_size);
	tx->size = size_near(usual->tx_attr->size);
	tx->iov_limit = size_near(usual->tx_attr->iov_limit);
	tx->rma_iov_limit = size_near(usual->tx_attr->rma_iov_limit);
	tx->tclass = one_in(8) ? FI_TC_BULK_DATA : 0;
	rx->size = size_near(usual->rx_attr->size);
	rx->iov_limit = size_near(usual->rx_attr->iov_limit);
	ep->protocol = usual->ep_attr->protocol;
	ep->max_msg_size = size_near(usual->ep_attr->max_msg_size);
	ep->max_order_raw_size = size_near(usual->ep_attr->max_order_raw_size);
	ep->tx_ctx_cnt = context_count();
	ep->rx_ctx_cnt = context_count();
	domain->threading = random_next(&seed) % (FI_THREAD_ENDPOINT + 1);
	domain->control_progress = random_next(&seed) % (FI_PROGRESS_MANUAL + 1);
	domain->data_progress = random_next(&seed) % (FI_PROGRESS_MANUAL + 1);
	domain->resource_mgmt = random_next(&seed) % (FI_RM_ENABLED + 1);
	domain->av_type = random_next(&seed) % (FI_AV_TABLE + 1);
	domain->mr_mode &= (int)~some_of((uint64_t)domain->mr_mode, 12);
	domain->mr_key_size = size_near(8);
	domain->cq_data_size = size_near(usual->domain_attr->cq_data_size);
	make_likely(hints, usual);
	return hints;
}

#define CHECK_AT_LEAST(field) CHECK_GE(info->field, hints->field)
#define CHECK_INCLUDES(field) CHECK_HAS(info->field, hints->field)
#define CHECK_AS_ASKED(field) CHECK(!hints->field || info->field == hints->field)

static void check_met(const struct fi_info *info, const struct fi_info *hints)
{
	CHECK_INCLUDES(caps);
	CHECK_INCLUDES(tx_attr->op_flags);
	CHECK_INCLUDES(rx_attr->op_flags);
	CHECK_INCLUDES(tx_attr->msg_order);
	CHECK_INCLUDES(rx_attr->msg_order);
	CHECK_AT_LEAST(tx_attr->inject_size);
	CHECK_AT_LEAST(tx_attr->size);
	CHECK_AT_LEAST(tx_attr->iov_limit);
	CHECK_AT_LEAST(tx_attr->rma_iov_limit);
	CHECK_AT_LEAST(rx_attr->size);
	CHECK_AT_LEAST(rx_attr->iov_limit);
	CHECK_AT_LEAST(ep_attr->max_msg_size);
	CHECK_AT_LEAST(ep_attr->max_order_raw_size);
	CHECK_AT_LEAST(domain_attr->mr_key_size);
	CHECK_AT_LEAST(domain_attr->cq_data_size);
	CHECK_AS_ASKED(tx_attr->tclass);
	CHECK_AS_ASKED(ep_attr->tx_ctx_cnt);
	CHECK_AS_ASKED(ep_attr->rx_ctx_cnt);
	CHECK_AS_ASKED(domain_attr->threading);
	CHECK_AS_ASKED(domain_attr->control_progress);
	CHECK_AS_ASKED(domain_attr->data_progress);
	CHECK_AS_ASKED(domain_attr->resource_mgmt);
	CHECK_AS_ASKED(domain_attr->av_type);
	CHECK_HAS(hints->mode, info->mode);
	CHECK_HAS(hints->domain_attr->mr_mode, info->domain_attr->mr_mode);
}

static const struct fi_info *chosen_hints;

/* Trades the harness's hints for a copy of the chosen ones. */
static void use_chosen_hints(struct fi_info *hints)
{
	struct fi_info *copy = fi_dupinfo(chosen_hints), replaced = *hints;

	*hints = *copy;
	*copy = replaced;
	fi_freeinfo(copy);
}

static void open_last_contexts(struct node *node)
{
	const struct fi_ep_attr *attr = node->info->ep_attr;
	struct fid_ep *sep, *tx, *rx;

	CHECK_OK(fi_scalable_ep(node->domain, node->info, &sep, NULL));
	node_own(node, &sep->fid);
	CHECK_OK(fi_scalable_ep_bind(sep, &node->av->fid, 0));
	CHECK_OK(fi_tx_context(sep, (int)attr->tx_ctx_cnt - 1, node->info->tx_attr, &tx, NULL));
	node_own(node, &tx->fid);
	CHECK_OK(fi_rx_context(sep, (int)attr->rx_ctx_cnt - 1, node->info->rx_attr, &rx, NULL));
	node_own(node, &rx->fid);
	CHECK_OK(fi_ep_bind(tx, &node->tx_cq->fid, FI_TRANSMIT));
	CHECK_OK(fi_ep_bind(rx, &node->rx_cq->fid, FI_RECV));
	CHECK_OK(fi_enable(tx));
	CHECK_OK(fi_enable(rx));
}

static bool several(size_t contexts)
{
	return contexts > 1 && contexts != FI_SHARED_CONTEXT;
}

static void open_offer(const struct fi_info *hints)
{
	const struct fi_ep_attr *attr = hints->ep_attr;
	struct node *node;

	chosen_hints = hints;
	node = NODE(.adjust = use_chosen_hints, .no_endpoint = true,
		    .shared_tx = attr->tx_ctx_cnt == FI_SHARED_CONTEXT,
		    .shared_rx = attr->rx_ctx_cnt == FI_SHARED_CONTEXT);
	if (several(attr->tx_ctx_cnt) || several(attr->rx_ctx_cnt))
		open_last_contexts(node);
	else
		node_open_ep(node, node->info);
	node_close(node);
}

TEST(every_hint_is_met_or_refused_and_every_offer_opens, .kinds = EVERY_KIND,
     .env = "FI_WEFT_RX_BUFFERS=16")
{
	const struct fi_info *usual = NODE(.no_endpoint = true)->info;
	size_t answers = 0;

	seed = test_kind;
	for (size_t try = 0; answers < ANSWERS; try++) {
		struct fi_info *hints = random_hints(usual), *info;
		int err = fi_getinfo(test_api_version(), NULL, NULL, 0, hints, &info);

		test_note("try %zu", try);
		CHECK_LE(try, TRIES_MAX);
		if (err) {
			CHECK_ERR(err, FI_ENODATA);
		} else {
			check_met(info, hints);
			open_offer(hints);
			answers++;
			fi_freeinfo(info);
		}
		fi_freeinfo(hints);
	}
}

static bool device_has_atomics(void)
{
	struct fi_info *hints = setup_hints(&(struct setup){ .kind = PLAIN, .caps = FI_ATOMIC });
	struct fi_info *info = NULL;
	int err;

	hints->ep_attr->protocol = FI_PROTO_RDMA_CM_IB_RC;
	err = fi_getinfo(test_api_version(), NULL, NULL, 0, hints, &info);
	fi_freeinfo(info);
	fi_freeinfo(hints);
	return !err;
}

TEST(endpoint_may_not_ask_for_more_order_than_its_domain_keeps, .kinds = MATCHING)
{
	struct node *loose = NODE(.caps = FI_ATOMIC, .no_endpoint = true);
	struct node *ordered =
		NODE(.caps = FI_ATOMIC, .order = FI_ORDER_ATOMIC_WAW, .no_endpoint = true);
	struct fi_info *hints = setup_hints(&ordered->setup), *info;
	struct fid_ep *ep;

	node_open_ep(ordered, loose->info);
	hints->domain_attr->domain = loose->domain;
	if (test_transport == SHM || device_has_atomics()) {
		CHECK_ERR(fi_endpoint(loose->domain, ordered->info, &ep, NULL), FI_EINVAL);
		CHECK_ERR(fi_srx_context(loose->domain, ordered->info->rx_attr, &ep, NULL),
			  FI_EINVAL);
		CHECK_ERR(fi_getinfo(test_api_version(), NULL, NULL, 0, hints, &info), FI_ENODATA);
	} else {
		/* Every domain's CPU then does all atomics, in order. */
		node_open_ep(loose, ordered->info);
	}
	fi_freeinfo(hints);
}

TEST(plain_order_holds_among_atomics_of_every_width, .kinds = MATCHING)
{
	struct pair pair = PAIR(.caps = FI_ATOMIC, .order = FI_ORDER_RAW | FI_ORDER_WAW);
	struct buffer *target = buffer_exposed(pair.b, 8, ACCESS_ALL);
	uint64_t wide = 0, zero = 0;
	uint32_t narrow = UINT32_MAX;

	transfer(pair.a, pair.b, 8);
	/*
	 * If the device did the 64-bit one, it would pass the other while the target
	 * stands still.
	 */
	pair.b->paused = true;
	POST(fi_inject_atomic(pair.a->ep, &narrow, 1, pair.a->peer, target->addr, target->key,
			      FI_UINT32, FI_ATOMIC_WRITE));
	POST(fi_fetch_atomic(pair.a->ep, &zero, 1, NULL, &wide, NULL, pair.a->peer, target->addr,
			     target->key, FI_UINT64, FI_SUM, &wide));
	progress_for(0.05);
	pair.b->paused = false;
	expect_done(pair.a->tx_cq, &wide);
	CHECK(!memcmp(&wide, &narrow, sizeof(narrow)));
}
