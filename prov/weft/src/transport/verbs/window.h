/*
 * Type-2 memory windows, for struct weft_transport. Stopping a queue pair revokes all of its
 * windows, and closing it frees them. All under the lock.
 */
#ifndef WEFT_TRANSPORT_VERBS_WINDOW_H
#define WEFT_TRANSPORT_VERBS_WINDOW_H

#include "transport/verbs/qp.h"

int weft_window_get(struct weft_channel *channel, struct weft_window **window);
void weft_window_put(struct weft_channel *channel, struct weft_window *window, bool revoked);
int weft_window_bind(struct weft_channel *channel, struct weft_window *window,
		     const struct weft_loan *loan, weft_done *done, void *context, uint64_t flags);
int weft_window_revoke(struct weft_channel *channel, struct weft_window *window, weft_done *done,
		       void *context, uint64_t flags);

/* For stop.c. */
void weft_window_stop_all(struct weft_qp *qp);
void weft_window_free_all(struct weft_qp *qp);

#endif
