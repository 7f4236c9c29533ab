/* What a passive endpoint hands to the active one that is opened from an info with its handle. */
#ifndef WEFT_ENDPOINT_MSG_PASSIVE_H
#define WEFT_ENDPOINT_MSG_PASSIVE_H

#include "endpoint/msg/endpoint.h"

/*
 * Gives a new endpoint the connection request that `handle` stands for, or the bound address of a
 * passive endpoint, in an identifier on no channel. Sets its names. With no lock held.
 */
int weft_passive_hand_over(const struct fid *handle, struct weft_msg *msg);

#endif
