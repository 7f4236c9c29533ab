/* The capabilities, orders and limits of each kind of endpoint. */
#include "api/info/attrs.h"
#include "api/completion/cq.h"
#include "base/settings.h"
#include <limits.h>
#include <rdma/fi_ext_weft.h>

#define MESSAGES (FI_MSG | WEFT_MESSAGE_MODIFIERS | FI_TRIGGER | FI_LOCAL_COMM | FI_REMOTE_COMM)
#define ADDRESSED (FI_SOURCE | FI_SHARED_AV | WEFT_OPT_IN_CAPS)
#define ORDER_STRICT 0x1ffULL /* of completions */

enum { SOFTWARE_DEPTH = 65536, SOFTWARE_DEPTH_MAX = INT32_MAX, CONTEXTS_ADVISED = 1024 };

static void attrs_common(struct weft_attrs *attrs, const struct weft_limits *limits)
{
	attrs->tx.op_flags = FI_COMPLETION | FI_INJECT | FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE;
	attrs->rx.op_flags = FI_COMPLETION | WEFT_RX_IGNORED;
	attrs->ep.protocol_version = 1;
	attrs->domain = (struct fi_domain_attr){
		.mr_key_size = sizeof(uint64_t),
		.cq_cnt = limits->max_cq,
		.ep_cnt = limits->max_qp,
		.tx_ctx_cnt = weft_min(limits->max_qp, CONTEXTS_ADVISED),
		.rx_ctx_cnt = weft_min(limits->max_qp, CONTEXTS_ADVISED),
		.max_ep_tx_ctx = 1,
		.max_ep_rx_ctx = 1,
		.max_ep_stx_ctx = limits->max_qp,
		.max_ep_srx_ctx = limits->max_qp,
		.cntr_cnt = INT_MAX,
		.mr_iov_limit = 1,
		.max_err_data = WEFT_ERR_DATA_MAX,
		.mr_cnt = limits->max_mr,
	};
}

/* RDM and framed MSG: weft's own protocol, with queues in software. */
static void attrs_framed(struct weft_attrs *attrs, const struct weft_limits *limits)
{
	attrs->name = "framed MSG";
	attrs->info.caps = MESSAGES | FI_TAGGED | FI_RMA | FI_ATOMIC | WEFT_MEMORY_MODIFIERS |
			   FI_MULTI_RECV | FI_RMA_EVENT | FI_FENCE;
	attrs->costly_orders = WEFT_ATOMIC_ORDERS;
	/* The target's device does a read or a write at once, and so may pass its CPU's atomic. */
	attrs->one_kind_orders = WEFT_MIXED_ORDERS;
	attrs->tx.msg_order = FI_ORDER_SAS | FI_ORDER_SAW | FI_ORDER_RMA_RAR | FI_ORDER_RMA_RAW |
			      FI_ORDER_RMA_WAW | WEFT_ATOMIC_ORDERS | WEFT_MIXED_ORDERS;
	attrs->tx.op_flags |= FI_DELIVERY_COMPLETE | FI_FENCE;
	attrs->rx.op_flags |= FI_MULTI_RECV;
	attrs->tx.inject_size = WEFT_INJECT_SIZE;
	attrs->tx.size = attrs->rx.size = attrs->shared_rx_size = SOFTWARE_DEPTH_MAX;
	attrs->tx_default = attrs->rx_default = SOFTWARE_DEPTH;
	attrs->tx.iov_limit = attrs->tx.rma_iov_limit = WEFT_IOV_LIMIT;
	attrs->ep.type = FI_EP_MSG;
	attrs->ep.protocol = FI_PROTO_WEFT;
	attrs->ep.max_msg_size = (size_t)weft_min(WEFT_MESSAGE_MAX - 1, SIZE_MAX / 2) + 1;
	attrs->ep.max_order_raw_size = attrs->ep.max_order_waw_size = attrs->ep.max_msg_size;
	attrs->ep.max_order_war_size = WEFT_ATOMIC_BYTES;
	attrs->domain.cq_data_size = sizeof(uint64_t);
}

static void attrs_rdm(struct weft_attrs *attrs, const struct weft_limits *limits)
{
	attrs_framed(attrs, limits);
	attrs->name = "RDM";
	attrs->info.caps |= FI_COLLECTIVE | FI_DIRECTED_RECV | FI_NAMED_RX_CTX | ADDRESSED;
	attrs->ep.type = FI_EP_RDM;
	attrs->domain.max_ep_tx_ctx = WEFT_TX_CONTEXTS_MAX;
	attrs->domain.max_ep_rx_ctx = WEFT_RX_CONTEXTS_MAX;
}

/*
 * It meets the hints that plain MSG meets elsewhere, so that a program's two ends are of
 * one kind.
 */
static void attrs_emulated(struct weft_attrs *attrs, const struct weft_limits *limits)
{
	attrs_framed(attrs, limits);
	attrs->name = "plain MSG";
	if (limits->rnr_retry)
		attrs->lacks = "iWARP";
	attrs->info.caps &= ~(FI_TAGGED | FI_MULTI_RECV | FI_RMA_EVENT);
	attrs->tx.comp_order = ORDER_STRICT;
	attrs->rx.op_flags &= ~FI_MULTI_RECV;
	attrs->tx_default = weft_settings.tx_size;
	attrs->rx_default = weft_settings.rx_size;
	attrs->ep.protocol = FI_PROTO_IWARP;
	attrs->domain.mr_mode = FI_MR_LOCAL;
}

/* Plain MSG and DGRAM: the device's own queues, on the application's registered buffers. */
static void attrs_direct(struct weft_attrs *attrs, const struct weft_limits *limits)
{
	attrs->tx.inject_size = limits->max_inline;
	attrs->tx.size = limits->max_send_wr - 1;
	attrs->rx.size = limits->max_recv_wr;
	attrs->shared_rx_size = weft_min(limits->max_srq_wr, attrs->rx.size);
	attrs->tx_default = weft_min(weft_settings.tx_size, attrs->tx.size);
	attrs->rx_default = weft_min(weft_settings.rx_size, attrs->rx.size);
	attrs->domain.max_ep_srx_ctx = limits->max_srq_wr ? limits->max_qp : 0;
	attrs->domain.mr_mode = FI_MR_LOCAL;
	attrs->domain.cq_data_size = limits->send_immediate ? sizeof(uint32_t) : 0;
}

static void attrs_plain(struct weft_attrs *attrs, const struct weft_limits *limits)
{
	attrs_direct(attrs, limits);
	attrs->name = "plain MSG";
	if (!limits->rnr_retry)
		attrs->lacks = "RNR retry, which FI_PROTO_RDMA_CM_IB_RC needs";
	attrs->info.caps = MESSAGES | FI_RMA | WEFT_MEMORY_MODIFIERS | FI_FENCE |
			   (limits->atomics ? FI_ATOMIC : 0);
	attrs->info.mode = limits->send_immediate ? FI_RX_CQ_DATA : 0;
	attrs->tx.msg_order = FI_ORDER_RAR | FI_ORDER_RAW | FI_ORDER_RAS | FI_ORDER_WAW |
			      FI_ORDER_WAS | FI_ORDER_SAW | FI_ORDER_SAS | FI_ORDER_RMA_RAR |
			      FI_ORDER_RMA_RAW | FI_ORDER_RMA_WAW | FI_ORDER_ATOMIC_RAR |
			      FI_ORDER_ATOMIC_RAW | FI_ORDER_ATOMIC_WAW;
	attrs->tx.comp_order = ORDER_STRICT;
	attrs->tx.op_flags |= FI_DELIVERY_COMPLETE | FI_FENCE;
	attrs->tx.iov_limit =
		weft_min(WEFT_IOV_LIMIT, weft_min(limits->max_sge, limits->max_sge_rd));
	attrs->tx.rma_iov_limit = 1;
	attrs->ep.type = FI_EP_MSG;
	attrs->ep.protocol = FI_PROTO_RDMA_CM_IB_RC;
	attrs->ep.max_msg_size = limits->max_message;
	attrs->ep.max_order_raw_size = attrs->ep.max_order_waw_size = limits->max_message;
}

static void attrs_dgram(struct weft_attrs *attrs, const struct weft_limits *limits)
{
	attrs_direct(attrs, limits);
	attrs->name = "DGRAM";
	if (!limits->datagrams || limits->max_sge < 2)
		attrs->lacks = "unreliable datagrams";
	attrs->info.caps = MESSAGES | ADDRESSED;
	attrs->tx.inject_size = weft_min(attrs->tx.inject_size, attrs->port->mtu);
	/* One SGE of each receive takes the routing header. */
	attrs->tx.iov_limit = weft_min(WEFT_IOV_LIMIT, limits->max_sge - 1);
	attrs->ep.type = FI_EP_DGRAM;
	attrs->ep.protocol = FI_PROTO_IB_UD;
	attrs->ep.max_msg_size = attrs->port->mtu;
}

void weft_attrs_make(struct weft_attrs *attrs, enum weft_flavor flavor,
		     const struct weft_port *port)
{
	static void (*const fill[])(struct weft_attrs *, const struct weft_limits *) = {
		[WEFT_RDM] = attrs_rdm,
		[WEFT_MSG_PLAIN] = attrs_plain,
		[WEFT_MSG_FRAMED] = attrs_framed,
		[WEFT_DGRAM] = attrs_dgram,
		[WEFT_MSG_EMULATED] = attrs_emulated,
	};

	*attrs = (struct weft_attrs){
		.port = port,
		.info = { .tx_attr = &attrs->tx,
			  .rx_attr = &attrs->rx,
			  .ep_attr = &attrs->ep,
			  .domain_attr = &attrs->domain },
	};
	attrs_common(attrs, &port->limits);
	fill[flavor](attrs, &port->limits);
	if (flavor != WEFT_RDM && !port->limits.queue_pairs)
		attrs->lacks = "queue pairs";
	if (flavor != WEFT_DGRAM)
		attrs->info.caps |= FI_HMEM;
	attrs->tx.caps = attrs->rx.caps = attrs->info.caps;
	attrs->domain.caps = attrs->info.caps & WEFT_DOMAIN_CAPS;
	attrs->rx.msg_order = attrs->tx.msg_order;
	attrs->rx.iov_limit = attrs->tx.iov_limit;
}

bool weft_attrs_orders_atomics(const struct fi_info *info)
{
	uint64_t order = info->tx_attr->msg_order | info->rx_attr->msg_order;

	return (order & WEFT_ATOMIC_ORDERS) ||
	       ((order & WEFT_MIXED_ORDERS) && (info->caps & FI_ATOMIC));
}
