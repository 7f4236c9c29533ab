/* Sends and takes the first packet of an iWARP connection. */
#include "transport/verbs/cm/ready.h"
#include "base/log.h"
#include "transport/verbs/request.h"
#include "wire/packet.h"

static int go_live(struct weft_cm *cm)
{
	struct weft_qp *qp = cm->qp;

	qp->iwarp.beacon = cm->beacon;
	qp->channel.live = true;
	if (qp->channel.error || !qp->own_recvq)
		return qp->channel.error;
	return weft_own_recvq_fill(qp->own_recvq, &qp->channel);
}

static void sent(struct weft_slot *slot, const struct weft_status *status, int err)
{
}

int weft_ready_send(struct weft_cm *cm)
{
	struct weft_channel *channel = &cm->qp->channel;
	struct weft_tx tx = { .size = WEFT_HEADER_BYTES };
	int err = go_live(cm);

	if (err || !cm->qp->own_recvq)
		return err;
	weft_channel_hold(channel, WEFT_HOLD_DOWN, false);
	err = weft_verbs_reserve(channel, &tx, tx.size);
	if (!err) {
		weft_packet_encode(&(struct weft_packet){ .type = WEFT_PACKET_READY }, tx.start);
		err = weft_verbs_commit(channel, &tx, sent, NULL, WEFT_SILENT);
	}
	if (err)
		weft_channel_hold(channel, WEFT_HOLD_DOWN, true);
	return err == -FI_EAGAIN ? -FI_ENOMEM : err;
}

int weft_ready_await(struct weft_cm *cm)
{
	cm->qp->iwarp.accepted = cm->qp->own_recvq ? cm : NULL;
	return go_live(cm);
}

void weft_ready_take(struct weft_qp *qp, const struct weft_arrival *arrival)
{
	struct weft_cm *cm = qp->iwarp.accepted;
	union weft_addr peer;

	qp->iwarp.accepted = NULL;
	if (arrival->len == WEFT_HEADER_BYTES && arrival->data[0] == WEFT_PACKET_READY) {
		weft_cm_establish(cm);
		return;
	}
	weft_cm_peer(cm, &peer);
	weft_warn("dropping the connection to %s, whose first packet was no READY; check that it "
		  "runs a sound weft",
		  weft_addr_str(&peer));
	weft_channel_fail(&qp->channel, -FI_EIO);
}
