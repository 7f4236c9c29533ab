/* Checks hints against an offer, and narrows the offer to what they ask. */
#include "api/info/hints.h"
#include "base/compat.h"
#include "mem/gpu.h"
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define OPERATIONS (FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_COLLECTIVE)
#define REMOTE_MEMORY (FI_RMA | FI_ATOMIC | FI_RMA_EVENT | WEFT_MEMORY_MODIFIERS)
#define COSTLY_CAPS (FI_SOURCE | FI_RMA_EVENT)
#define TX_CAPS \
	(OPERATIONS | FI_SEND | FI_READ | FI_WRITE | FI_NAMED_RX_CTX | FI_TRIGGER | FI_FENCE | \
	 FI_HMEM)
#define RX_CAPS \
	(OPERATIONS | FI_RECV | FI_REMOTE_READ | FI_REMOTE_WRITE | FI_DIRECTED_RECV | \
	 FI_MULTI_RECV | FI_TRIGGER | COSTLY_CAPS | FI_SOURCE_ERR | FI_HMEM)
#define BOTH_KINDS (FI_RMA | FI_ATOMIC)
#define EVERY_TAG_BIT 0xaaaaaaaaaaaaaaaaULL /* as 64 fields of one bit */

/* A hint that may be missing, along with the struct that would hold it. */
#define HINT(hints, attr, field) ((hints) && (hints)->attr ? (hints)->attr->field : 0)

/* A field of one of the structs that an fi_info points to. */
struct field {
	const char *name;
	size_t attr, offset;
	enum fi_type type; /* of a set of bits */
};

#define PLACE(attr, field) \
#attr "->" #field, offsetof(struct fi_info, attr), offsetof(struct fi_##attr, field)
#define SIZE(attr, field) \
	{ \
		PLACE(attr, field), FI_TYPE_INFO \
	}

static const struct field bit_fields[] = {
	{ PLACE(tx_attr, caps), FI_TYPE_CAPS },
	{ PLACE(rx_attr, caps), FI_TYPE_CAPS },
	{ PLACE(domain_attr, caps), FI_TYPE_CAPS },
	{ PLACE(tx_attr, op_flags), FI_TYPE_OP_FLAGS },
	{ PLACE(rx_attr, op_flags), FI_TYPE_OP_FLAGS },
	{ PLACE(tx_attr, msg_order), FI_TYPE_MSG_ORDER },
	{ PLACE(rx_attr, msg_order), FI_TYPE_MSG_ORDER },
	{ PLACE(tx_attr, comp_order), FI_TYPE_MSG_ORDER },
	{ PLACE(rx_attr, comp_order), FI_TYPE_MSG_ORDER },
};

static const struct field size_fields[] = {
	SIZE(tx_attr, inject_size),
	SIZE(tx_attr, size),
	SIZE(tx_attr, iov_limit),
	SIZE(tx_attr, rma_iov_limit),
	SIZE(rx_attr, size),
	SIZE(rx_attr, iov_limit),
	SIZE(ep_attr, max_msg_size),
	SIZE(ep_attr, max_order_raw_size),
	SIZE(ep_attr, max_order_war_size),
	SIZE(ep_attr, max_order_waw_size),
	SIZE(ep_attr, auth_key_size),
	SIZE(domain_attr, mr_key_size),
	SIZE(domain_attr, cq_data_size),
	SIZE(domain_attr, cq_cnt),
	SIZE(domain_attr, ep_cnt),
	SIZE(domain_attr, tx_ctx_cnt),
	SIZE(domain_attr, rx_ctx_cnt),
	SIZE(domain_attr, max_ep_tx_ctx),
	SIZE(domain_attr, max_ep_rx_ctx),
	SIZE(domain_attr, max_ep_stx_ctx),
	SIZE(domain_attr, max_ep_srx_ctx),
	SIZE(domain_attr, cntr_cnt),
	SIZE(domain_attr, mr_iov_limit),
	SIZE(domain_attr, auth_key_size),
	SIZE(domain_attr, max_err_data),
	SIZE(domain_attr, mr_cnt),
};

/* Leaves *value alone if the struct is missing. */
static void read_field(const struct fi_info *info, const struct field *field, void *value,
		       size_t size)
{
	const char *attr;

	memcpy(&attr, (const char *)info + field->attr, sizeof(attr));
	if (attr)
		memcpy(value, attr + field->offset, size);
}

__attribute__((format(printf, 2, 3))) static bool refuse(struct weft_reason *reason,
							 const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(reason->text, sizeof(reason->text), format, arguments);
	va_end(arguments);
	return false;
}

static bool bits_within(const char *name, uint64_t asked, uint64_t offered, enum fi_type type,
			struct weft_reason *reason)
{
	uint64_t excess = asked & ~offered;
	char words[160];

	return !excess || refuse(reason, "%s asks for %s (%#" PRIx64 ")", name,
				 fi_tostr_r(words, sizeof(words), &excess, type), excess);
}

static bool size_within(const char *name, size_t asked, size_t limit, struct weft_reason *reason)
{
	return asked <= limit ||
	       refuse(reason, "%s is %zu, over the limit of %zu", name, asked, limit);
}

static bool fields_within(const struct fi_info *asked, const struct fi_info *offered,
			  struct weft_reason *reason)
{
	for (const struct field *at = bit_fields; at < bit_fields + weft_count(bit_fields); at++) {
		uint64_t bits = 0, most = 0;

		read_field(asked, at, &bits, sizeof(bits));
		read_field(offered, at, &most, sizeof(most));
		if (!bits_within(at->name, bits, most, at->type, reason))
			return false;
	}
	for (const struct field *at = size_fields; at < size_fields + weft_count(size_fields);
	     at++) {
		size_t size = 0, most = 0;

		read_field(asked, at, &size, sizeof(size));
		read_field(offered, at, &most, sizeof(most));
		if (!size_within(at->name, size, most, reason))
			return false;
	}
	return true;
}

void weft_hints_lower(struct fi_info *info, const struct weft_attrs *attrs)
{
	for (const struct field *at = size_fields; at < size_fields + weft_count(size_fields);
	     at++) {
		size_t size = 0, most = 0;
		char *attr;

		read_field(info, at, &size, sizeof(size));
		read_field(&attrs->info, at, &most, sizeof(most));
		memcpy(&attr, (char *)info + at->attr, sizeof(attr));
		if (size > most)
			memcpy(attr + at->offset, &most, sizeof(most));
	}
}

static bool contexts_within(const char *name, size_t asked, size_t most, bool may_share,
			    struct weft_reason *reason)
{
	if (asked == FI_SHARED_CONTEXT)
		return may_share || refuse(reason, "%s is FI_SHARED_CONTEXT, with no SRQs", name);
	return size_within(name, asked, most, reason);
}

static bool is_scalable(size_t contexts)
{
	return contexts > 1 && contexts != FI_SHARED_CONTEXT;
}

static bool endpoint_within(const struct fi_ep_attr *asked, const struct weft_attrs *attrs,
			    struct weft_reason *reason)
{
	if (asked->type && asked->type != attrs->ep.type)
		return refuse(reason, "ep_attr->type asks for another");
	if (asked->protocol && asked->protocol != attrs->ep.protocol)
		return refuse(reason, "ep_attr->protocol asks for %#x", asked->protocol);
	if ((is_scalable(asked->tx_ctx_cnt) && asked->rx_ctx_cnt == FI_SHARED_CONTEXT) ||
	    (is_scalable(asked->rx_ctx_cnt) && asked->tx_ctx_cnt == FI_SHARED_CONTEXT))
		return refuse(reason, "ep_attr asks for a scalable endpoint with a shared context");
	return size_within("ep_attr->protocol_version", asked->protocol_version,
			   attrs->ep.protocol_version, reason) &&
	       contexts_within("ep_attr->tx_ctx_cnt", asked->tx_ctx_cnt,
			       attrs->domain.max_ep_tx_ctx, attrs->domain.max_ep_stx_ctx, reason) &&
	       contexts_within("ep_attr->rx_ctx_cnt", asked->rx_ctx_cnt,
			       attrs->domain.max_ep_rx_ctx, attrs->domain.max_ep_srx_ctx, reason);
}

static bool domain_within(const struct fi_domain_attr *asked, const struct weft_attrs *attrs,
			  struct weft_reason *reason)
{
	if (asked->name && strcmp(asked->name, attrs->port->device) != 0)
		return refuse(reason, "domain_attr->name asks for %s", asked->name);
	return size_within("domain_attr->threading", asked->threading, FI_THREAD_ENDPOINT,
			   reason) &&
	       size_within("domain_attr->control_progress", asked->control_progress,
			   WEFT_PROGRESS_CONTROL_UNIFIED, reason) &&
	       size_within("domain_attr->data_progress", asked->data_progress,
			   WEFT_PROGRESS_CONTROL_UNIFIED, reason) &&
	       size_within("domain_attr->resource_mgmt", asked->resource_mgmt, FI_RM_ENABLED,
			   reason) &&
	       size_within("domain_attr->av_type", asked->av_type, FI_AV_TABLE, reason);
}

static uint64_t asked_caps(const struct fi_info *hints)
{
	return (hints ? hints->caps : 0) | HINT(hints, tx_attr, caps) | HINT(hints, rx_attr, caps) |
	       (HINT(hints, domain_attr, caps) & WEFT_OPT_IN_CAPS);
}

static uint64_t asked_order(const struct fi_info *hints)
{
	return HINT(hints, tx_attr, msg_order) | HINT(hints, rx_attr, msg_order);
}

static bool order_within(const struct fi_info *asked, const struct weft_attrs *attrs,
			 struct weft_reason *reason)
{
	return !(asked_order(asked) & attrs->one_kind_orders) ||
	       (asked_caps(asked) & BOTH_KINDS) != BOTH_KINDS ||
	       refuse(reason, "msg_order asks for order between RMA and atomics; ask for "
			      "FI_ORDER_RMA_* and FI_ORDER_ATOMIC_*, or for one of the two caps");
}

/* Looking for GPUs takes time, so it waits until they are asked for. */
static bool gpus_within(const struct fi_info *asked, const struct weft_attrs *attrs,
			struct weft_reason *reason)
{
	const struct weft_limits *limits = &attrs->port->limits;

	return !(asked_caps(asked) & FI_HMEM) ||
	       weft_gpu_is_offered(limits->queue_pairs && !limits->iwarp) ||
	       refuse(reason, "caps asks for FI_HMEM, and no way to GPU memory was found or "
			      "FI_WEFT_HMEM is no; to offer it, set that to yes");
}

bool weft_hints_within(const struct fi_info *asked, const struct weft_attrs *attrs,
		       struct weft_reason *reason)
{
	/* Not a capability, but applications put it there to ask for CQ data. */
	uint64_t caps = attrs->info.caps | (attrs->domain.cq_data_size ? FI_REMOTE_CQ_DATA : 0);

	if (asked->ep_attr && !endpoint_within(asked->ep_attr, attrs, reason))
		return false;
	if (attrs->lacks)
		return refuse(reason, "the device has no %s", attrs->lacks);
	return (!asked->domain_attr || domain_within(asked->domain_attr, attrs, reason)) &&
	       bits_within("caps", asked->caps, caps, FI_TYPE_CAPS, reason) &&
	       fields_within(asked, &attrs->info, reason) && order_within(asked, attrs, reason) &&
	       gpus_within(asked, attrs, reason);
}

static bool tclass_within(const char *name, uint32_t tclass, struct weft_reason *reason)
{
	return !tclass || weft_info_dscp(tclass) >= 0 ||
	       refuse(reason, "%s is %#x, which is neither a label nor a DSCP", name, tclass);
}

/* Hints come through the library, so they have all of its fields, even those newer than ours. */
static bool newer_fields_within(const struct fi_domain_attr *asked, struct weft_reason *reason)
{
	const struct weft_domain_attr_end *end = (const void *)&asked->mr_cnt;

	return (fi_version() < WEFT_API_AUTH_KEYS ||
		size_within("domain_attr->max_ep_auth_key", end->max_ep_auth_key, 0, reason)) &&
	       (fi_version() < WEFT_API_PEER_GROUPS ||
		size_within("domain_attr->max_group_id", end->max_group_id, 0, reason));
}

/* The members of a group must each have one receive queue, and that to themselves. */
static bool rules_out_collectives(const struct fi_info *hints)
{
	return is_scalable(HINT(hints, ep_attr, tx_ctx_cnt)) ||
	       HINT(hints, ep_attr, rx_ctx_cnt) > 1;
}

/* The checks that only hints get: opening an object ignores these fields, or lowers them. */
static bool wishes_within(const struct fi_info *hints, const struct weft_attrs *attrs,
			  struct weft_reason *reason)
{
	const char *fabric = HINT(hints, fabric_attr, name);

	if (fabric && strcmp(fabric, attrs->port->fabric) != 0)
		return refuse(reason, "fabric_attr->name asks for %s", fabric);
	if ((asked_caps(hints) & (FI_SOURCE_ERR | FI_SOURCE)) == FI_SOURCE_ERR)
		return refuse(reason, "caps asks for FI_SOURCE_ERR, which needs FI_SOURCE");
	if ((asked_caps(hints) & FI_COLLECTIVE) && rules_out_collectives(hints))
		return refuse(reason, "caps asks for FI_COLLECTIVE, which scalable endpoints and "
				      "shared receive contexts lack");
	return (HINT(hints, ep_attr, rx_ctx_cnt) != FI_SHARED_CONTEXT ||
		size_within("rx_attr->size", HINT(hints, rx_attr, size), attrs->shared_rx_size,
			    reason)) &&
	       tclass_within("tx_attr->tclass", HINT(hints, tx_attr, tclass), reason) &&
	       tclass_within("domain_attr->tclass", HINT(hints, domain_attr, tclass), reason) &&
	       (!hints->domain_attr || newer_fields_within(hints->domain_attr, reason));
}

/* What the hints and the offer agree on. */
struct params {
	uint64_t caps, mode;
	int mr_mode;
	size_t cq_data_size;
};

/* What may be given unasked: all that doesn't conflict with another hint. */
static uint64_t spare_caps(const struct fi_info *hints, const struct weft_attrs *attrs)
{
	uint64_t caps = attrs->info.caps & ~(WEFT_OPT_IN_CAPS | FI_HMEM);

	if (asked_order(hints) & attrs->one_kind_orders)
		caps &= asked_caps(hints) & FI_ATOMIC ? ~FI_RMA : ~FI_ATOMIC;
	return rules_out_collectives(hints) ? caps & ~FI_COLLECTIVE : caps;
}

static uint64_t choose_caps(const struct fi_info *hints, const struct weft_attrs *attrs)
{
	uint64_t caps = asked_caps(hints), offered = spare_caps(hints, attrs);

	if (!hints)
		return offered;
	if (!hints->caps)
		return caps | (offered & ~COSTLY_CAPS);
	if (!(caps & OPERATIONS))
		caps |= offered & OPERATIONS;
	if (caps & (FI_MSG | FI_TAGGED | FI_COLLECTIVE) && !(caps & WEFT_MESSAGE_MODIFIERS))
		caps |= WEFT_MESSAGE_MODIFIERS;
	if (caps & (FI_RMA | FI_ATOMIC) && !(caps & WEFT_MEMORY_MODIFIERS))
		caps |= WEFT_MEMORY_MODIFIERS;
	return caps | FI_LOCAL_COMM | FI_REMOTE_COMM;
}

/* Whether the application speaks of FI_MR_BASIC, FI_MR_SCALABLE and FI_LOCAL_MR, not of bits. */
static bool old_mr_mode(const struct fi_info *hints, uint32_t version)
{
	int mode = HINT(hints, domain_attr, mr_mode) & ~FI_MR_LOCAL;

	return version < WEFT_API_MR_MODE_BITS || mode == WEFT_MR_BASIC || mode == WEFT_MR_SCALABLE;
}

static int allowed_mr_mode(const struct fi_info *hints, uint32_t version)
{
	int mode = hints && hints->domain_attr ? hints->domain_attr->mr_mode : ~WEFT_MR_SCALABLE;

	if (!hints || !old_mr_mode(hints, version))
		return mode;
	return (mode & WEFT_MR_SCALABLE ? 0 : WEFT_MR_REMOTE) |
	       (hints->mode & WEFT_LOCAL_MR ? FI_MR_LOCAL : mode & FI_MR_LOCAL);
}

static bool agree_on_memory(struct params *params, const struct fi_info *hints, uint32_t version,
			    const struct weft_attrs *attrs, struct weft_reason *reason)
{
	int allowed = allowed_mr_mode(hints, version), missing;
	char words[160];

	if (~allowed & WEFT_MR_REMOTE && !(asked_caps(hints) & (FI_RMA | FI_ATOMIC)))
		params->caps &= ~REMOTE_MEMORY | asked_caps(hints);
	params->mr_mode = attrs->domain.mr_mode;
	if (params->caps & (FI_RMA | FI_ATOMIC))
		params->mr_mode |= WEFT_MR_REMOTE;
	if (params->caps & FI_HMEM)
		params->mr_mode |= FI_MR_HMEM;
	missing = params->mr_mode & ~allowed;
	if (missing)
		return refuse(reason, "domain_attr->mr_mode must allow %s",
			      fi_tostr_r(words, sizeof(words), &missing, FI_TYPE_MR_MODE));
	if (!old_mr_mode(hints, version))
		return true;
	if (params->mr_mode & FI_MR_LOCAL && (!hints || hints->mode & WEFT_LOCAL_MR)) {
		params->mr_mode &= ~FI_MR_LOCAL;
		params->mode |= WEFT_LOCAL_MR;
	}
	params->mr_mode &= FI_MR_LOCAL;
	params->mr_mode |= allowed & WEFT_MR_REMOTE ? WEFT_MR_BASIC : WEFT_MR_SCALABLE;
	return true;
}

/* On plain MSG, a write with CQ data uses up a receive; who can't allow that gets no CQ data. */
static bool agree_on_cq_data(struct params *params, const struct fi_info *hints,
			     struct weft_reason *reason)
{
	uint64_t allowed = HINT(hints, rx_attr, mode);

	if (!hints || !(params->mode & FI_RX_CQ_DATA & ~(allowed ? allowed : hints->mode)))
		return true;
	params->mode &= ~FI_RX_CQ_DATA;
	params->cq_data_size = 0;
	return !(HINT(hints, domain_attr, cq_data_size) || hints->caps & FI_REMOTE_CQ_DATA) ||
	       refuse(reason, "for CQ data, mode must allow FI_RX_CQ_DATA");
}

static uint64_t given_or(uint64_t given, uint64_t otherwise)
{
	return given ? given : otherwise;
}

static void fill_contexts(struct fi_info *info, const struct fi_info *hints,
			  const struct weft_attrs *attrs)
{
	uint64_t asked = asked_order(hints);
	struct fi_tx_attr *tx = info->tx_attr;
	struct fi_rx_attr *rx = info->rx_attr;

	*tx = attrs->tx;
	tx->caps = info->caps & TX_CAPS;
	tx->op_flags = HINT(hints, tx_attr, op_flags);
	if (!(asked & attrs->one_kind_orders))
		tx->msg_order &= ~attrs->one_kind_orders;
	if (hints && !(asked & attrs->costly_orders))
		tx->msg_order &= ~attrs->costly_orders;
	tx->comp_order = HINT(hints, tx_attr, comp_order);
	tx->size = given_or(HINT(hints, tx_attr, size), attrs->tx_default);
	tx->tclass = HINT(hints, tx_attr, tclass);

	*rx = attrs->rx;
	rx->caps = info->caps & RX_CAPS;
	rx->mode = info->mode & FI_RX_CQ_DATA;
	rx->op_flags = HINT(hints, rx_attr, op_flags);
	rx->msg_order = tx->msg_order;
	rx->size = given_or(HINT(hints, rx_attr, size), attrs->rx_default);
	if (HINT(hints, ep_attr, rx_ctx_cnt) == FI_SHARED_CONTEXT)
		rx->size = weft_min(rx->size, attrs->shared_rx_size);
}

static void fill_endpoint(struct fi_info *info, const struct fi_info *hints,
			  const struct weft_attrs *attrs)
{
	struct fi_ep_attr *ep = info->ep_attr;

	*ep = attrs->ep;
	if (info->caps & FI_TAGGED)
		ep->mem_tag_format = given_or(HINT(hints, ep_attr, mem_tag_format), EVERY_TAG_BIT);
	ep->tx_ctx_cnt = given_or(HINT(hints, ep_attr, tx_ctx_cnt), 1);
	ep->rx_ctx_cnt = given_or(HINT(hints, ep_attr, rx_ctx_cnt), 1);
}

static void fill_domain(struct fi_info *info, const struct fi_info *hints,
			const struct weft_attrs *attrs, const struct params *params)
{
	struct fi_domain_attr *domain = info->domain_attr;

	/* Only the fields that every libfabric has: the library in use may be older than ours. */
	memcpy(domain, &attrs->domain, offsetof(struct fi_domain_attr, tclass));
	domain->domain = HINT(hints, domain_attr, domain);
	domain->name = strdup(attrs->port->device);
	domain->threading = given_or(HINT(hints, domain_attr, threading), FI_THREAD_SAFE);
	domain->control_progress =
		given_or(HINT(hints, domain_attr, control_progress), FI_PROGRESS_AUTO);
	domain->data_progress =
		given_or(HINT(hints, domain_attr, data_progress), FI_PROGRESS_MANUAL);
	domain->resource_mgmt = given_or(HINT(hints, domain_attr, resource_mgmt), FI_RM_ENABLED);
	domain->av_type = HINT(hints, domain_attr, av_type); /* unspecified: either works */
	domain->caps &= params->caps | ~WEFT_OPT_IN_CAPS;
	domain->mr_mode = params->mr_mode;
	/* A key has 32 bits, and so fits any longer field too. */
	domain->mr_key_size = weft_max(HINT(hints, domain_attr, mr_key_size), sizeof(uint32_t));
	/* But for that of GPU memory, where weft's own packets may have to serve it. */
	if ((params->caps & FI_HMEM) && attrs->ep.protocol != FI_PROTO_RDMA_CM_IB_RC)
		domain->mr_key_size = sizeof(uint64_t);
	domain->cq_data_size = params->cq_data_size;
	domain->tclass = HINT(hints, domain_attr, tclass);
}

int weft_hints_answer(const struct fi_info *hints, uint32_t version, const struct weft_attrs *attrs,
		      struct fi_info **result, struct weft_reason *reason)
{
	struct params params = {
		.caps = choose_caps(hints, attrs),
		.mode = attrs->info.mode,
		.cq_data_size = attrs->domain.cq_data_size,
	};
	struct fi_info *info;

	if (!weft_hints_within(hints ? hints : &(struct fi_info){ 0 }, attrs, reason) ||
	    (hints && !wishes_within(hints, attrs, reason)))
		return -FI_ENODATA;
	if (!agree_on_memory(&params, hints, version, attrs, reason) ||
	    !agree_on_cq_data(&params, hints, reason))
		return -FI_ENODATA;
	info = fi_allocinfo();
	if (!info)
		return -FI_ENOMEM;
	info->caps = params.caps;
	info->mode = params.mode;
	info->handle = hints ? hints->handle : NULL;
	fill_contexts(info, hints, attrs);
	fill_endpoint(info, hints, attrs);
	fill_domain(info, hints, attrs, &params);
	info->fabric_attr->fabric = HINT(hints, fabric_attr, fabric);
	info->fabric_attr->name = strdup(attrs->port->fabric);
	if (!info->domain_attr->name || !info->fabric_attr->name) {
		fi_freeinfo(info);
		return -FI_ENOMEM;
	}
	*result = info;
	return 0;
}
