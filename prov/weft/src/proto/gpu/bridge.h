/*
 * A bridge is a channel through the card beside a connection in shared memory. It carries only
 * reads and writes of GPU memory, and lasts as long as the connection's own channel. Under the
 * lock.
 */
#ifndef WEFT_PROTO_GPU_BRIDGE_H
#define WEFT_PROTO_GPU_BRIDGE_H

#include "proto/conn.h"
#include "wire/packet.h"

/* From a step: -FI_EAGAIN until the connection has a bridge that works, or is to do without. */
int weft_bridge_build(struct weft_conn *conn);

/* Its channel, or NULL. From now on, a failure of that fails the connection. */
struct weft_channel *weft_bridge_use(struct weft_conn *conn);

/* For weft_conn_stop: returns whether any bridge has stopped and gone. */
bool weft_bridge_stop(struct weft_conn *conn);

void weft_bridge_count(const struct weft_conn *conn, struct weft_post_counts *sum);

const char *weft_bridge_on_packet(struct weft_conn *conn, const struct weft_packet *packet);

#endif
