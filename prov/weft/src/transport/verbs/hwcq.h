/*
 * An engine's hardware CQs, which are sized so that none can overrun. All that its SRQ receives
 * ends on the first, so arrivals from any number of pairs come in one run. Under the lock.
 */
#ifndef WEFT_TRANSPORT_VERBS_HWCQ_H
#define WEFT_TRANSPORT_VERBS_HWCQ_H

#include "transport/verbs/mlx5/cq.h"

struct weft_engine;

struct weft_hwcq {
	struct ibv_cq *cq;
	struct weft_mlx5_cq ring; /* on a direct engine */
	size_t size, reserved;
	struct weft_hwcq *next;
};

/*
 * Makes the engine's first CQ, with room for its SRQ and for at least `entries` more. One that is
 * there must have no queue pair yet; it is replaced, or on error stays. Logs nothing.
 */
int weft_hwcq_open(struct weft_engine *engine, size_t entries);

/* Logs why a CQ for so many entries could not be made. */
void weft_hwcq_explain(struct weft_engine *engine, size_t entries, int err);

void weft_hwcq_close_all(struct weft_engine *engine);

/* Finds a CQ with room for `entries` more. It logs any error but -FI_ENOMEM. */
int weft_hwcq_reserve(struct weft_engine *engine, size_t entries, struct weft_hwcq **hwcq);

/* Destroys the further CQs that no queue pair uses any more. Not during a poll. */
void weft_hwcq_trim(struct weft_engine *engine);

#endif
