/*
 * The fast path for arrivals: a run of short messages, alike but for their senders, tags and
 * lengths, each of which fits the one buffer of a posted receive that is due an entry.
 */
#include "proto/arrive.h"
#include "proto/flow.h"
#include "proto/receive.h"

/* What the messages of a run share, and what they add up to. */
struct run {
	struct weft_rx *rx;
	struct weft_ep *ep;
	struct weft_match *match;
	uint64_t shown; /* the entries' flags */
	uint64_t wanted; /* a receive gets an entry if it has any of these flags */
	char *to; /* where the next entry goes */
	size_t stride;
	size_t bytes;
	fi_addr_t source; /* of the message in hand */
	struct weft_conn *creditor; /* who is due credits, if anyone */
};

/* NULL unless that connection is between messages. */
WEFT_INLINE struct weft_conn *sender_of(const struct weft_rx *rx, const struct ibv_wc *wc)
{
	struct weft_qp *qp = weft_qp_find(rx->engine, wc->qp_num);

	return likely(qp && !weft_conn_of(qp)->input) ? weft_conn_of(qp) : NULL;
}

/* Returns false, having done nothing, if the packet is not such a message. */
WEFT_INLINE bool deliver(struct run *run, struct weft_conn *conn, const struct ibv_wc *wc,
			 unsigned packet_flags)
{
	struct weft_receive *receive;
	struct weft_posted *posted;
	struct weft_packet packet;

	if (unlikely(wc->opcode != IBV_WC_RECV ||
		     !weft_packet_decode_short(&packet, packet_flags, weft_slot_of(wc)->context,
					       wc->byte_len)))
		return false;
	posted = weft_match_find_posted(run->match, packet.word, run->source);
	if (unlikely(!posted))
		return false;
	receive = weft_receive_of(posted);
	if (unlikely((ssize_t)packet.body_len > receive->room || !(receive->flags & run->wanted)))
		return false;
	weft_match_unpost(run->match, posted);
	*(struct fi_cq_tagged_entry *)(void *)run->to = (struct fi_cq_tagged_entry){
		receive->context, run->shown, packet.body_len, NULL, packet.data, packet.word,
	};
	run->to += run->stride;
	run->bytes += packet.body_len;
	weft_pool_put(&run->rx->receives, receive);
	weft_copy_short(receive->buffers.iov[0].iov_base, packet.body, packet.body_len);
	conn->owed++;
	return true;
}

/* Compiled for each kind of short message. Returns the first completion that it left. */
WEFT_INLINE const struct ibv_wc *deliver_run(struct run *run, struct weft_conn *conn,
					     const struct ibv_wc *wc, const struct ibv_wc *end,
					     unsigned packet_flags)
{
	run->match = &run->rx->match[packet_flags & WEFT_PACKET_TAGGED];
	run->shown = FI_RECV | (packet_flags & WEFT_PACKET_TAGGED ? FI_TAGGED : FI_MSG) |
		     (packet_flags & WEFT_PACKET_HAS_DATA ? FI_REMOTE_CQ_DATA : 0);
	while (likely(deliver(run, conn, wc, packet_flags))) {
		wc++;
		/* Repaying may end other operations, so it waits until the CQ has these entries. */
		if (weft_flow_due(conn)) {
			run->creditor = conn;
			break;
		}
		if (!weft_reap_goes_on(wc, end, weft_arrive_reap))
			break;
		if (wc->qp_num == wc[-1].qp_num)
			continue;
		conn = sender_of(run->rx, wc);
		if (unlikely(!conn || conn->ep != run->ep))
			break;
		run->source = conn->origin->source.index;
	}
	return wc;
}

WEFT_INLINE const struct ibv_wc *deliver_any_run(struct run *run, struct weft_conn *conn,
						 const struct ibv_wc *wc, const struct ibv_wc *end)
{
	switch (weft_packet_flags(weft_slot_of(wc)->context)) {
	case 0:
		return deliver_run(run, conn, wc, end, 0);
	case WEFT_PACKET_HAS_DATA:
		return deliver_run(run, conn, wc, end, WEFT_PACKET_HAS_DATA);
	case WEFT_PACKET_TAGGED:
		return deliver_run(run, conn, wc, end, WEFT_PACKET_TAGGED);
	case WEFT_PACKET_TAGGED | WEFT_PACKET_HAS_DATA:
		return deliver_run(run, conn, wc, end, WEFT_PACKET_TAGGED | WEFT_PACKET_HAS_DATA);
	default:
		return wc;
	}
}

const struct ibv_wc *weft_arrive_reap(const struct ibv_wc *wc, const struct ibv_wc *end)
{
	struct weft_rx *rx = weft_slot_of(wc)->owner;
	struct weft_conn *conn = sender_of(rx, wc);
	struct fi_cq_tagged_entry entry;
	const struct ibv_wc *left;
	struct weft_ep *ep;
	struct run run;
	size_t count;
	bool direct;

	if (unlikely(!conn || conn->ep->closing))
		return weft_reap_one(wc, end);
	ep = conn->ep;
	weft_origin_refresh(rx);

	/* Entries go straight into the CQ if it allows; or else a run is one message. */
	direct = ep->rx_allowed && !(ep->counted & FI_RECV) &&
		 weft_cq_is_fast(ep->rx_cq, (size_t)(end - wc));
	run = (struct run){
		.rx = rx,
		.ep = ep,
		.source = conn->origin->source.index,
		.wanted = ep->rx_always ? FI_RECV : FI_COMPLETION,
		.to = direct ? ep->rx_cq->write : (char *)&entry,
		.stride = direct ? ep->rx_cq->stride : sizeof(entry),
	};
	left = deliver_any_run(&run, conn, wc, direct ? end : wc + 1);
	count = (size_t)(left - wc);
	if (!count)
		return weft_reap_one(wc, end);

	if (likely(direct))
		weft_cq_wrote(ep->rx_cq, run.to, count);
	else
		weft_report_received_from(ep, entry, FI_RECV | FI_COMPLETION, &conn->origin->source,
					  &conn->origin->name);
	ep->stats.received.messages += count;
	ep->stats.received.bytes += run.bytes;
	weft_recvq_recycle_run(&rx->recvq, wc, count);
	weft_rx_top_up(rx);
	if (unlikely(run.creditor))
		weft_flow_repay(run.creditor);
	return left;
}
