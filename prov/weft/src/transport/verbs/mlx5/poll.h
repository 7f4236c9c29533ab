/* The poller of an engine whose completion rings are ours. */
#ifndef WEFT_TRANSPORT_VERBS_MLX5_POLL_H
#define WEFT_TRANSPORT_VERBS_MLX5_POLL_H

#include "loop/loop.h"

/* With one hardware CQ, and with several. */
int weft_mlx5_poll(struct weft_poller *poller);
int weft_mlx5_poll_all(struct weft_poller *poller);

#endif
