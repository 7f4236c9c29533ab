/*
 * Type-2 memory windows, for struct weft_transport. Stopping a queue pair revokes all of its
 * windows, and closing it frees them. All under the lock.
 */
#ifndef WEFT_TRANSPORT_VERBS_WINDOW_H
#define WEFT_TRANSPORT_VERBS_WINDOW_H

#include "base/hash.h"
#include "transport/transport.h"

struct weft_qp;

/* An engine's. Making a window is a firmware command, so its pairs share the spare ones. */
struct weft_windows {
	struct weft_hash bound; /* by key */
	struct weft_list spares;
	size_t spare_count;
};

void weft_windows_init(struct weft_windows *windows);
void weft_windows_destroy(struct weft_windows *windows);

/* The device says that a peer's send has ended this key. */
void weft_windows_note_revoked(struct weft_windows *windows, uint32_t key);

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
