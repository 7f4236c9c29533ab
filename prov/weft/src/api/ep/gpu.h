/*
 * What an endpoint does differently in a domain with FI_HMEM. Its calls get two filters, which
 * other endpoints' don't pay for: one keeps GPU memory off the fast paths, and one checks it and
 * sets WEFT_GPU for the endpoint's class.
 */
#ifndef WEFT_API_EP_GPU_H
#define WEFT_API_EP_GPU_H

#include "api/ep/ep.h"

/* Puts the second filter before the class of an endpoint that is being set up. */
void weft_gpu_screen(struct weft_ep *ep);

/* In guards.c: puts the first before the fast paths that a handle's tables have just been given. */
void weft_gpu_guard(struct weft_handle *handle);

/* FI_OPT_FI_HMEM_P2P and FI_OPT_CUDA_API_PERMITTED. With no lock held. */
int weft_gpu_set_p2p(struct weft_ep *ep, int mode);
int weft_gpu_permit_cuda(struct weft_ep *ep, bool permitted);

/* For a call that can't work on GPU memory: logs that, and returns -FI_EOPNOTSUPP. */
WEFT_COLD int weft_gpu_refuse(const char *what);

#endif
