/*
 * Long messages. The sender offers one, lending a key to each of its buffers; the receiver reads it
 * and says DONE, which ends the first key if the channel can; the sender revokes the rest. If the
 * sender can't pin, it offers no keys, and sends copied chunks when the receiver pulls. Under the
 * lock.
 */
#ifndef WEFT_PROTO_RENDEZVOUS_H
#define WEFT_PROTO_RENDEZVOUS_H

#include "proto/op.h"

/* The sender's first step. */
weft_step weft_rendezvous_step;

const char *weft_rendezvous_on_pull(struct weft_conn *conn, const struct weft_packet *packet);
const char *weft_rendezvous_on_done(struct weft_conn *conn, const struct weft_packet *packet);

/* Counts an offer that has arrived, until it is fetched or declined. */
static inline void weft_rendezvous_note(const struct weft_message *offer)
{
	offer->origin->offers++;
	offer->origin->keyed_offers += offer->segment_count != 0;
}

/*
 * Keys end with their channel. So once that has stopped by agreement, these make each open offer
 * one with no segments: the first ours, and the second the peer's.
 */
void weft_rendezvous_withdraw_keys(struct weft_conn *conn);
void weft_rendezvous_forget_keys(struct weft_conn *conn);

/* Fills and then finishes a receive that has been matched with an offer. */
void weft_rendezvous_fetch(struct weft_rx *rx, struct weft_receive *receive,
			   const struct weft_message *offer, const struct fi_rma_iov *segments);

/* Lets the sender of a discarded offer complete. */
void weft_rendezvous_decline(const struct weft_message *offer);

const char *weft_rendezvous_on_chunk(struct weft_conn *conn, const struct weft_packet *packet);

#endif
