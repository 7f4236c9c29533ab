/* Posts datagram receives, and reports each to the endpoint that it arrived at. */
#include "endpoint/dgram/endpoint.h"
#include "endpoint/direct/direct.h"
#include <endian.h>

enum { HEADER_STRIDE = 64 };

static struct weft_dgram *addressee(const struct weft_dgram_rx *rx, const struct ibv_wc *wc)
{
	struct weft_qp *qp;

	if (!rx->queue.srq)
		return weft_dgram_of(rx->owner);
	qp = weft_qp_find(rx->queue.engine, wc->qp_num);
	return qp ? weft_container(qp, struct weft_dgram, qp) : NULL;
}

static const struct weft_sender *sender_of(struct weft_dgram *dgram, const struct weft_recv *recv,
					   const struct ibv_wc *wc)
{
	struct weft_ud_origin origin;

	if (!(dgram->ep.caps & FI_SOURCE))
		return NULL;
	weft_ud_origin_of_datagram(&origin, wc, (const uint8_t *)(uintptr_t)recv->sge[0].addr,
				   dgram->name.any.sa_family, dgram->lid);
	return weft_senders_find(&dgram->senders, &origin);
}

/* How many of a datagram's `len` bytes went to scratch memory. */
static size_t overflow_of(const struct weft_dgram_rx *rx, const struct weft_recv *recv, size_t len)
{
	int last = recv->wr.num_sge - 1;

	if (recv->sge[last].addr != rx->scratch.start)
		return 0;
	for (int i = 1; i < last; i++)
		len -= weft_min(len, recv->sge[i].length);
	return len;
}

/* With no endpoint to report it, the datagram is lost and the shared buffer stays posted. */
WEFT_COLD static void repost(struct weft_dgram_rx *rx, struct weft_recv *recv)
{
	weft_recvq_recycle(&rx->queue, recv);
	weft_loop_retry(rx->owner->loop, &rx->queue.flush);
}

struct weft_ep *weft_dgram_rx_reporter(const struct weft_dgram_rx *rx)
{
	if (weft_list_empty(&rx->members))
		return rx->owner;
	return &weft_list_first(&rx->members, struct weft_dgram, membership)->ep;
}

static void on_receive(struct weft_recv *recv, const struct ibv_wc *wc, int err)
{
	struct weft_slot *slot = &recv->slot;
	struct weft_dgram_rx *rx = slot->owner;
	struct weft_dgram *dgram = addressee(rx, wc);
	struct fi_cq_tagged_entry entry = { .op_context = slot->context,
					    .flags = FI_RECV | FI_MSG };
	const struct weft_sender *sender;
	size_t overflow;

	if (unlikely(rx->queue.srq && (dgram ? dgram->ep.closing : !err))) {
		repost(rx, recv);
		return;
	}
	weft_recvq_release(&rx->queue, slot);
	if (unlikely(err)) {
		weft_direct_report_failure(dgram ? &dgram->ep : weft_dgram_rx_reporter(rx), slot,
					   wc, err);
		return;
	}
	entry.len = wc->byte_len - WEFT_GRH_BYTES;
	if (wc->wc_flags & IBV_WC_WITH_IMM) {
		entry.flags |= FI_REMOTE_CQ_DATA;
		entry.data = be32toh(wc->imm_data);
	}
	weft_traffic_add(&dgram->ep.stats.received, entry.len);
	overflow = overflow_of(rx, recv, entry.len);
	if (unlikely(overflow)) {
		struct weft_cq_error error = { entry, overflow, .err = -FI_ETRUNC };

		error.entry.len -= overflow;
		error.entry.flags |= slot->flags & ~FI_REMOTE_CQ_DATA;
		weft_report_error(&dgram->ep, &error);
		return;
	}
	sender = sender_of(dgram, recv, wc);
	if (sender)
		weft_report_received_from(&dgram->ep, entry, slot->flags, &sender->source,
					  &sender->name);
	else
		weft_report_received(&dgram->ep, entry, slot->flags, FI_ADDR_NOTAVAIL);
}

int weft_dgram_rx_open(struct weft_dgram_rx *rx, struct weft_ep *owner, bool shared)
{
	struct weft_domain *domain = owner->domain;
	size_t depth = owner->info->rx_attr->size, mtu = domain->port.mtu;
	size_t max_sge = weft_min(WEFT_IOV_LIMIT + 1, domain->port.limits.max_sge);
	size_t scratch_len = mtu + depth * HEADER_STRIDE;
	int err;

	*rx = (struct weft_dgram_rx){ .owner = owner, .mtu = mtu };
	weft_list_init(&rx->members);
	err = weft_domain_alloc_region(domain, &rx->scratch, scratch_len, "datagram headers",
				       "FI_WEFT_RX_SIZE");
	if (err)
		return err;
	err = weft_recvq_open(&rx->queue, weft_engine_on(owner->loop), depth, max_sge, shared,
			      on_receive, rx);
	if (err) {
		weft_dgram_rx_close(rx);
		return err;
	}
	for (size_t i = 0; i < depth; i++)
		rx->queue.entries[i]->sge[0] =
			(struct ibv_sge){ rx->scratch.start + mtu + i * HEADER_STRIDE,
					  WEFT_GRH_BYTES, rx->scratch.lkey };
	return 0;
}

void weft_dgram_rx_close(struct weft_dgram_rx *rx)
{
	if (!rx->owner)
		return;
	weft_recvq_close(&rx->queue);
	weft_region_free(&rx->scratch);
}

int weft_dgram_rx_post(struct weft_dgram_rx *rx, struct weft_ep *ep, const struct weft_xfer *xfer)
{
	size_t count = xfer->local.count;
	struct weft_xfer padded;

	if (xfer->local.len >= rx->mtu || count + 2 > rx->queue.max_sge)
		return weft_direct_receive(ep, &rx->queue, xfer, 1);
	padded.flags = xfer->flags;
	padded.context = xfer->context;
	padded.local = xfer->local;
	padded.local.iov[count] =
		(struct iovec){ (void *)rx->scratch.start, rx->mtu - xfer->local.len };
	padded.local.desc[count] = &rx->scratch;
	padded.local.count++;
	return weft_direct_receive(ep, &rx->queue, &padded, 1);
}
