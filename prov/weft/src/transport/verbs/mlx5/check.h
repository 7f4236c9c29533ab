/* The self-check that a device must pass before weft writes its queues. */
#ifndef WEFT_TRANSPORT_VERBS_MLX5_CHECK_H
#define WEFT_TRANSPORT_VERBS_MLX5_CHECK_H

#include "transport/port.h"
#include <infiniband/verbs.h>

/*
 * Whether the direct path is wanted, and works on this port, whose other `limits` are known. For a
 * device of libmlx5's, it logs the answer.
 */
bool weft_mlx5_check(struct ibv_pd *pd, const struct weft_port *port,
		     const struct weft_limits *limits);

#endif
