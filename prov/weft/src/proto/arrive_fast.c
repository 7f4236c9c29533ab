/*
 * The fast paths for arrivals, each of which takes a run of like packets: whole messages that fit
 * the one buffer of a posted receive that is due an entry, or whole messages that no receive
 * matches.
 */
#include "base/settings.h"
#include "proto/arrive.h"
#include "proto/atomic.h"
#include "proto/flow.h"
#include "proto/receive.h"
#include "proto/reply.h"

enum { PLAIN_FLAGS = WEFT_PACKET_TAGGED | WEFT_PACKET_HAS_DATA };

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
	bool is_long; /* a constant: they may cost several credits, and want replies */
	struct weft_conn *creditor; /* who is due credits, if anyone */
};

/* Returns false, having done nothing, if the packet is not such a message. */
WEFT_INLINE bool deliver(struct run *run, struct weft_conn *conn, const struct weft_arrival *at,
			 unsigned packet_flags)
{
	struct weft_receive *receive;
	struct weft_posted *posted;
	struct weft_packet packet;

	if (unlikely(!weft_packet_decode_whole(&packet, packet_flags, at->data, (uint32_t)at->len,
					       run->is_long ? weft_settings.eager_size :
							      WEFT_SHORT_MAX)))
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
	conn->owed += run->is_long ? weft_packet_cost(packet.body_len) : 1;
	if (packet_flags & WEFT_PACKET_WANTS_REPLY)
		weft_reply(conn, WEFT_OUTCOME_OK, NULL, 0);
	return true;
}

/* Compiled for each kind of short message. Returns the first arrival that it left. */
WEFT_INLINE const struct weft_arrival *deliver_run(struct run *run, struct weft_conn *conn,
						   const struct weft_arrival *at,
						   const struct weft_arrival *end,
						   unsigned packet_flags)
{
	run->match = &run->rx->match[packet_flags & WEFT_PACKET_TAGGED];
	run->shown = FI_RECV | (packet_flags & WEFT_PACKET_TAGGED ? FI_TAGGED : FI_MSG) |
		     (packet_flags & WEFT_PACKET_HAS_DATA ? FI_REMOTE_CQ_DATA : 0);
	while (likely(deliver(run, conn, at, packet_flags))) {
		at++;
		/* Repaying may end other operations, so it waits until the CQ has these entries. */
		if (weft_flow_due(conn)) {
			run->creditor = conn;
			break;
		}
		if (at == end)
			break;
		if (at->channel == conn->channel)
			continue;
		conn = weft_conn_of(at->channel);
		if (unlikely(conn->input || conn->ep != run->ep))
			break;
		run->source = conn->origin->source.index;
	}
	return at;
}

WEFT_INLINE const struct weft_arrival *deliver_any_run(struct run *run, struct weft_conn *conn,
						       const struct weft_arrival *at,
						       const struct weft_arrival *end)
{
	unsigned flags = weft_packet_flags(at->data);

	if (run->is_long)
		return deliver_run(run, conn, at, end,
				   flags & (PLAIN_FLAGS | WEFT_PACKET_WANTS_REPLY));
	switch (flags) {
	case 0:
		return deliver_run(run, conn, at, end, 0);
	case WEFT_PACKET_HAS_DATA:
		return deliver_run(run, conn, at, end, WEFT_PACKET_HAS_DATA);
	case WEFT_PACKET_TAGGED:
		return deliver_run(run, conn, at, end, WEFT_PACKET_TAGGED);
	case WEFT_PACKET_TAGGED | WEFT_PACKET_HAS_DATA:
		return deliver_run(run, conn, at, end, WEFT_PACKET_TAGGED | WEFT_PACKET_HAS_DATA);
	default:
		return at;
	}
}

/*
 * Takes a run from the first of `most` arrivals, and returns its length, which may be 0. One that
 * is `alone` is taken only if its entry can go straight into the CQ.
 */
WEFT_INLINE size_t take_run(const struct weft_arrival *first, size_t most, bool is_long, bool alone)
{
	struct weft_conn *conn = weft_conn_of(first->channel);
	struct fi_cq_tagged_entry entry;
	struct weft_ep *ep = conn->ep;
	struct run run;
	size_t count;
	bool direct;

	if (unlikely(conn->input || ep->closing))
		return 0;
	weft_origin_refresh(conn->rx);

	/* Entries go straight into the CQ if it allows; or else a run is one message. */
	direct = ep->rx_allowed && !(ep->counted & FI_RECV) && weft_cq_is_fast(ep->rx_cq, most);
	if (alone && unlikely(!direct))
		return 0;
	run = (struct run){
		.rx = conn->rx,
		.ep = ep,
		.is_long = is_long,
		.source = conn->origin->source.index,
		.wanted = ep->rx_always ? FI_RECV : FI_COMPLETION,
		.to = direct ? ep->rx_cq->write : (char *)&entry,
		.stride = direct ? ep->rx_cq->stride : sizeof(entry),
	};
	count = (size_t)(deliver_any_run(&run, conn, first, first + (direct ? most : 1)) - first);
	if (!count)
		return 0;

	if (likely(direct))
		weft_cq_wrote(ep->rx_cq, run.to, count);
	else
		weft_report_received_from(ep, entry, FI_RECV | FI_COMPLETION, &conn->origin->source,
					  &conn->origin->name);
	ep->stats.received.messages += count;
	ep->stats.received.bytes += run.bytes;
	if (unlikely(run.creditor))
		weft_flow_repay(run.creditor);
	return count;
}

/* Returns false, having done nothing, unless it is a whole message that no receive matches. */
WEFT_INLINE bool keep(struct weft_conn *conn, const struct weft_arrival *at, unsigned flags)
{
	struct weft_rx *rx = conn->rx;
	struct weft_match *match = &rx->match[flags & WEFT_PACKET_TAGGED];
	struct weft_unexpected *unexpected;
	struct weft_packet packet;
	uint64_t tag;

	if (conn->input || !weft_packet_decode_whole(&packet, flags, at->data, (uint32_t)at->len,
						     weft_settings.eager_size))
		return false;
	weft_origin_refresh(rx);
	tag = flags & WEFT_PACKET_TAGGED ? packet.word : 0;
	if (weft_match_find_posted(match, tag, conn->origin->source.index))
		return false;
	unexpected = weft_unexpected_alloc(rx, conn->origin, packet.body_len);
	if (unlikely(!unexpected))
		return false;
	unexpected->message = (struct weft_message){ conn->origin, tag, packet.data,
						     packet.body_len, .flags = (uint8_t)flags };
	weft_unexpected_queue(rx, unexpected);
	weft_copy_short(weft_unexpected_body(unexpected), packet.body, packet.body_len);
	weft_flow_charge_kept(conn, weft_packet_cost(packet.body_len));
	if (flags & WEFT_PACKET_WANTS_REPLY)
		weft_reply(conn, WEFT_OUTCOME_OK, NULL, 0);
	return true;
}

WEFT_INLINE size_t keep_alike(const struct weft_arrival *first, size_t most, unsigned flags)
{
	const struct weft_arrival *at = first, *end = first + most;

	while (keep(weft_conn_of(at->channel), at, flags) && ++at != end)
		;
	return (size_t)(at - first);
}

/* MPI libraries send the first two kinds. */
WEFT_NOINLINE static size_t keep_run(const struct weft_arrival *first, size_t most)
{
	unsigned flags = weft_packet_flags(first->data) & (PLAIN_FLAGS | WEFT_PACKET_WANTS_REPLY);

	if (flags == PLAIN_FLAGS)
		return keep_alike(first, most, PLAIN_FLAGS);
	if (flags == WEFT_PACKET_TAGGED)
		return keep_alike(first, most, WEFT_PACKET_TAGGED);
	return keep_alike(first, most, flags);
}

WEFT_NOINLINE static size_t take_long_run(const struct weft_arrival *first, size_t most)
{
	return take_run(first, most, true, false);
}

/* For what no run of short messages has taken. Returns at least 1. */
WEFT_NOINLINE static size_t take_others(const struct weft_arrival *first, size_t most)
{
	unsigned type = weft_packet_type(first->data);
	size_t taken = 0;

	if (type == WEFT_PACKET_ATOMIC) {
		taken = weft_atomic_on_run(first, most);
	} else if (type == WEFT_PACKET_EAGER) {
		if (first->len > WEFT_SHORT_MAX ||
		    (weft_packet_flags(first->data) & WEFT_PACKET_WANTS_REPLY))
			taken = take_long_run(first, most);
		if (!taken)
			taken = keep_run(first, most);
	}
	if (taken)
		return taken;
	weft_arrive_one(first);
	return 1;
}

WEFT_NOINLINE static void take_all(const struct weft_arrival *arrivals, size_t count)
{
	do {
		size_t taken = take_run(arrivals, count, false, false);

		if (unlikely(!taken))
			taken = take_others(arrivals, count);
		arrivals += taken;
		count -= taken;
	} while (count);
}

/* Latency is the time of a message that comes alone, so that gets a copy with no loops. */
WEFT_NOINLINE static void take_alone(const struct weft_arrival *arrival)
{
	if (unlikely(!take_run(arrival, 1, false, true)))
		take_all(arrival, 1);
}

void weft_arrive(const struct weft_arrival *arrivals, size_t count)
{
	if (count == 1)
		take_alone(arrivals);
	else
		take_all(arrivals, count);
}
