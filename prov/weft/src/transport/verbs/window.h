/*
 * Type-2 memory windows: a key to part of a region, good on one queue pair until it is revoked.
 * Stopping the pair revokes all of its windows, and closing it frees them. All under the lock.
 */
#ifndef WEFT_TRANSPORT_VERBS_WINDOW_H
#define WEFT_TRANSPORT_VERBS_WINDOW_H

#include "transport/verbs/qp.h"
#include "transport/verbs/region.h"

struct weft_window {
	struct ibv_mw *mw; /* NULL once the queue pair has stopped */
	uint32_t key;
	bool bound; /* or may be */
	struct weft_list link;
	struct weft_window **watcher; /* if set, a pointer that is cleared when the pair stops */
};

/* Returns -FI_EOPNOTSUPP if the device has no such windows. */
int weft_window_get(struct weft_qp *qp, struct weft_window **window);

/* Gives it back, revoking it by force unless `revoked` says that a revoke has completed. */
void weft_window_put(struct weft_qp *qp, struct weft_window *window, bool revoked);

/*
 * Post as weft_sendq_post does. Binding sets window->key, and may give -FI_EAGAIN until earlier
 * requests have ended. `access` is FI_REMOTE_READ and so on.
 */
int weft_window_bind(struct weft_qp *qp, struct weft_window *window,
		     const struct weft_region *region, const void *buf, size_t len, uint64_t access,
		     weft_done *done, void *context, uint64_t flags);
int weft_window_revoke(struct weft_qp *qp, struct weft_window *window, weft_done *done,
		       void *context, uint64_t flags);

/* For transport/verbs/qp.c. */
void weft_window_stop_all(struct weft_qp *qp);
void weft_window_free_all(struct weft_qp *qp);

/* The longest window that every device binds. */
#define WEFT_WINDOW_MAX (1ULL << 31)

#endif
