/* The capabilities, orders and limits of each kind of endpoint. */
#include "core/offer.h"
#include "base/settings.h"
#include "core/cq.h"
#include <limits.h>
#include <rdma/fi_ext_weft.h>

#define MESSAGES (FI_MSG | WEFT_MESSAGE_MODIFIERS | FI_TRIGGER | FI_LOCAL_COMM | FI_REMOTE_COMM)
#define ADDRESSED (FI_SOURCE | FI_SHARED_AV | WEFT_OPT_IN_CAPS)
#define ORDER_STRICT 0x1ffULL /* of completions */

enum { SOFTWARE_DEPTH = 65536, SOFTWARE_DEPTH_MAX = INT32_MAX, CONTEXTS_ADVISED = 1024 };

static void offer_common(struct weft_offer *offer, const struct weft_limits *limits)
{
	offer->tx.op_flags = FI_COMPLETION | FI_INJECT | FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE;
	offer->rx.op_flags = FI_COMPLETION | WEFT_RX_IGNORED;
	offer->ep.protocol_version = 1;
	offer->domain = (struct fi_domain_attr){
		.mr_key_size = sizeof(uint64_t),
		.cq_cnt = limits->max_cq,
		.ep_cnt = limits->max_qp,
		.tx_ctx_cnt = weft_min(limits->max_qp, CONTEXTS_ADVISED),
		.rx_ctx_cnt = weft_min(limits->max_qp, CONTEXTS_ADVISED),
		.max_ep_tx_ctx = 1,
		.max_ep_rx_ctx = 1,
		.max_ep_stx_ctx = limits->max_qp,
		.max_ep_srx_ctx = limits->max_srq_wr ? limits->max_qp : 0,
		.cntr_cnt = INT_MAX,
		.mr_iov_limit = 1,
		.max_err_data = WEFT_ERR_DATA_MAX,
		.mr_cnt = limits->max_mr,
	};
}

/* RDM and framed MSG: weft's own protocol, with queues in software. */
static void offer_framed(struct weft_offer *offer, const struct weft_limits *limits)
{
	offer->name = "framed MSG";
	if (!limits->max_srq_wr)
		offer->lacks = "shared receive queues";
	offer->info.caps = MESSAGES | FI_TAGGED | FI_RMA | FI_ATOMIC | WEFT_MEMORY_MODIFIERS |
			   FI_MULTI_RECV | FI_RMA_EVENT | FI_FENCE;
	offer->costly_orders = WEFT_ATOMIC_ORDERS;
	/* The target's device does a read or a write at once, and so may pass its CPU's atomic. */
	offer->one_kind_orders = WEFT_MIXED_ORDERS;
	offer->tx.msg_order = FI_ORDER_SAS | FI_ORDER_SAW | FI_ORDER_RMA_RAR | FI_ORDER_RMA_RAW |
			      FI_ORDER_RMA_WAW | WEFT_ATOMIC_ORDERS | WEFT_MIXED_ORDERS;
	offer->tx.op_flags |= FI_DELIVERY_COMPLETE | FI_FENCE;
	offer->rx.op_flags |= FI_MULTI_RECV;
	offer->tx.inject_size = WEFT_INJECT_SIZE;
	offer->tx.size = offer->rx.size = offer->shared_rx_size = SOFTWARE_DEPTH_MAX;
	offer->tx_default = offer->rx_default = SOFTWARE_DEPTH;
	offer->tx.iov_limit = offer->tx.rma_iov_limit = WEFT_IOV_LIMIT;
	offer->ep.type = FI_EP_MSG;
	offer->ep.protocol = FI_PROTO_WEFT;
	offer->ep.max_msg_size = (size_t)weft_min(WEFT_MESSAGE_MAX - 1, SIZE_MAX / 2) + 1;
	offer->ep.max_order_raw_size = offer->ep.max_order_waw_size = offer->ep.max_msg_size;
	offer->ep.max_order_war_size = WEFT_ATOMIC_BYTES;
	offer->domain.cq_data_size = sizeof(uint64_t);
}

static void offer_rdm(struct weft_offer *offer, const struct weft_limits *limits)
{
	offer_framed(offer, limits);
	offer->name = "RDM";
	offer->info.caps |= FI_COLLECTIVE | FI_DIRECTED_RECV | FI_NAMED_RX_CTX | ADDRESSED;
	offer->ep.type = FI_EP_RDM;
	offer->domain.max_ep_tx_ctx = WEFT_TX_CONTEXTS_MAX;
	offer->domain.max_ep_rx_ctx = WEFT_LANES_MAX;
}

/* Plain MSG and DGRAM: the device's own queues, on the application's registered buffers. */
static void offer_direct(struct weft_offer *offer, const struct weft_limits *limits)
{
	offer->tx.inject_size = limits->max_inline;
	offer->tx.size = limits->max_send_wr - 1;
	offer->rx.size = limits->max_recv_wr;
	offer->shared_rx_size = weft_min(limits->max_srq_wr, offer->rx.size);
	offer->tx_default = weft_min(weft_settings.tx_size, offer->tx.size);
	offer->rx_default = weft_min(weft_settings.rx_size, offer->rx.size);
	offer->domain.mr_mode = FI_MR_LOCAL;
	offer->domain.cq_data_size = limits->send_immediate ? sizeof(uint32_t) : 0;
}

static void offer_plain(struct weft_offer *offer, const struct weft_limits *limits)
{
	offer_direct(offer, limits);
	offer->name = "plain MSG";
	offer->info.caps = MESSAGES | FI_RMA | WEFT_MEMORY_MODIFIERS | FI_FENCE |
			   (limits->atomics ? FI_ATOMIC : 0);
	offer->info.mode = limits->send_immediate ? FI_RX_CQ_DATA : 0;
	offer->tx.msg_order = FI_ORDER_RAR | FI_ORDER_RAW | FI_ORDER_RAS | FI_ORDER_WAW |
			      FI_ORDER_WAS | FI_ORDER_SAW | FI_ORDER_SAS | FI_ORDER_RMA_RAR |
			      FI_ORDER_RMA_RAW | FI_ORDER_RMA_WAW | FI_ORDER_ATOMIC_RAR |
			      FI_ORDER_ATOMIC_RAW | FI_ORDER_ATOMIC_WAW;
	offer->tx.comp_order = ORDER_STRICT;
	offer->tx.op_flags |= FI_DELIVERY_COMPLETE | FI_FENCE;
	offer->tx.iov_limit =
		weft_min(WEFT_IOV_LIMIT, weft_min(limits->max_sge, limits->max_sge_rd));
	offer->tx.rma_iov_limit = 1;
	offer->ep.type = FI_EP_MSG;
	offer->ep.protocol = FI_PROTO_RDMA_CM_IB_RC;
	offer->ep.max_msg_size = limits->max_message;
	offer->ep.max_order_raw_size = offer->ep.max_order_waw_size = limits->max_message;
}

static void offer_dgram(struct weft_offer *offer, const struct weft_limits *limits)
{
	offer_direct(offer, limits);
	offer->name = "DGRAM";
	if (!limits->datagrams || limits->max_sge < 2)
		offer->lacks = "unreliable datagrams";
	offer->info.caps = MESSAGES | ADDRESSED;
	offer->tx.inject_size = weft_min(offer->tx.inject_size, offer->port->mtu);
	/* One SGE of each receive takes the routing header. */
	offer->tx.iov_limit = weft_min(WEFT_IOV_LIMIT, limits->max_sge - 1);
	offer->ep.type = FI_EP_DGRAM;
	offer->ep.protocol = FI_PROTO_IB_UD;
	offer->ep.max_msg_size = offer->port->mtu;
}

void weft_offer_make(struct weft_offer *offer, enum weft_flavor flavor,
		     const struct weft_port *port)
{
	static void (*const fill[])(struct weft_offer *, const struct weft_limits *) = {
		[WEFT_RDM] = offer_rdm,
		[WEFT_MSG_PLAIN] = offer_plain,
		[WEFT_MSG_FRAMED] = offer_framed,
		[WEFT_DGRAM] = offer_dgram,
	};

	*offer = (struct weft_offer){
		.port = port,
		.info = { .tx_attr = &offer->tx,
			  .rx_attr = &offer->rx,
			  .ep_attr = &offer->ep,
			  .domain_attr = &offer->domain },
	};
	offer_common(offer, &port->limits);
	fill[flavor](offer, &port->limits);
	offer->tx.caps = offer->rx.caps = offer->info.caps;
	offer->domain.caps = offer->info.caps & WEFT_DOMAIN_CAPS;
	offer->rx.msg_order = offer->tx.msg_order;
	offer->rx.iov_limit = offer->tx.iov_limit;
}

bool weft_offer_orders_atomics(const struct fi_info *info)
{
	uint64_t order = info->tx_attr->msg_order | info->rx_attr->msg_order;

	return (order & WEFT_ATOMIC_ORDERS) ||
	       ((order & WEFT_MIXED_ORDERS) && (info->caps & FI_ATOMIC));
}
