/* What a card does for GPU memory: registers it, and moves bytes between it and the host. */
#ifndef WEFT_TRANSPORT_VERBS_GPU_H
#define WEFT_TRANSPORT_VERBS_GPU_H

#include "transport/verbs/nic.h"

extern const struct weft_gpu_card weft_nic_gpu_card;

/* For closing the device. */
void weft_mover_close(struct weft_nic *nic);

#endif
