/*
 * A request to connect over iWARP, from its making until its outcome. The kernel sleeps in
 * rdma_connect, on Soft-iWARP for as long as TCP tries, so a thread of its own makes that call. Nor
 * can a request be withdrawn: destroying its identifier or its pair sleeps until the outcome. So
 * the engine keeps those two of an abandoned request until then. Under the lock.
 */
#ifndef WEFT_TRANSPORT_VERBS_CM_DIAL_H
#define WEFT_TRANSPORT_VERBS_CM_DIAL_H

#include "transport/verbs/cm/cm.h"

struct weft_dial;
struct weft_engine;

/* In place of rdma_connect. One event will follow, and the pair can make no other request. */
int weft_dial_start(struct weft_cm *cm, const struct rdma_conn_param *param);

/* That event has come. Harmless on any other identifier. */
void weft_dial_end(struct weft_cm *cm);

/* Takes the device's pair from a stopping one, in place of its destruction, and closes its `cm`. */
void weft_dial_abandon(struct weft_dial *dial);

/* At the engine's alarm: reports the calls that have failed. */
void weft_dials_attend(struct weft_engine *engine);

/*
 * With no lock held, once the engine's pairs are closed. Waits for the outcomes of the abandoned
 * requests that have reached their hosts.
 */
void weft_dials_close(struct weft_engine *engine);

#endif
