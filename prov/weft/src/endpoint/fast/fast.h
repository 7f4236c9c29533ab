/* The fast paths of RDM and framed MSG endpoints, which are compiled once for each transport. */
#ifndef WEFT_ENDPOINT_FAST_FAST_H
#define WEFT_ENDPOINT_FAST_FAST_H

#include "api/ep/ep.h"

/* For struct weft_ep_class: chooses those of the transports that the endpoint may use. */
void weft_fast_tune(struct weft_handle *handle);

/* Its parts. */
void weft_fast_tune_verbs(struct weft_handle *handle);
void weft_fast_tune_mlx5(struct weft_handle *handle);
void weft_fast_tune_shm(struct weft_handle *handle);

#endif
