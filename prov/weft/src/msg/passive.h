/* What a passive endpoint hands to the active one that is opened from an info with its handle. */
#ifndef WEFT_MSG_PASSIVE_H
#define WEFT_MSG_PASSIVE_H

#include "core/info.h"
#include "nic/cm.h"
#include "wire/greeting.h"

/*
 * Moves into `cm`, on no channel, the identifier of a connection request (then *requested is true
 * and *terms are the peer's) or the bound address of a passive endpoint. Outside any gate.
 */
int weft_passive_hand_over(const struct fid *handle, enum weft_flavor flavor, const char *device,
			   struct weft_cm *cm, bool *requested, struct weft_terms *terms);

#endif
