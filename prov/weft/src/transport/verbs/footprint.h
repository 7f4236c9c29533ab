/*
 * How much memory a device's queues pin, and how much more the process may pin. No driver reports
 * a queue's size, so these follow mlx5's layout, and for other cards are estimates. Any thread.
 */
#ifndef WEFT_TRANSPORT_VERBS_FOOTPRINT_H
#define WEFT_TRANSPORT_VERBS_FOOTPRINT_H

#include "transport/verbs/nic.h"

enum { WEFT_SLIM_ENTRY_BYTES = 256 }; /* of each request, in a pair that is `slim` */

/* Bytes, for what was asked of the driver. All are 0 on Soft-RoCE, which pins no queue. */
size_t weft_footprint_qp(const struct weft_nic *nic, const struct ibv_qp_init_attr *attr,
			 bool slim);
size_t weft_footprint_cq(const struct weft_nic *nic, size_t entries);
size_t weft_footprint_srq(const struct weft_nic *nic, size_t depth, size_t max_sge);

/* Count bytes in the domain's statistics, and against the process's limit. */
void weft_footprint_add(struct weft_nic *nic, size_t bytes);
void weft_footprint_remove(struct weft_nic *nic, size_t bytes);

/* The locked-memory limit, or SIZE_MAX if none applies. */
size_t weft_footprint_limit(void);

/* What all of weft's domains have pinned. */
size_t weft_footprint_total(void);

/* The least power of two that is at least `value`. */
static inline size_t weft_round_up_to_power(size_t value)
{
	return value <= 1 ? 1 : (size_t)2 << (63 - __builtin_clzll(value - 1));
}

#endif
