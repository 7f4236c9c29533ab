/* What we remember about a request from its post until its end. */
#ifndef WEFT_TRANSPORT_SLOT_H
#define WEFT_TRANSPORT_SLOT_H

#include "base/util.h"

/* What a device said of a failure. Both are 0 if it had no part in it. */
struct weft_status {
	int code; /* the prov_errno of an error entry */
	uint32_t vendor_err;
};

struct weft_slot;

/*
 * Called once for each request, under the lock, with err 0 or a negative FI_E* code. `status` may
 * be NULL. The slot is free again on entry: read it before posting. With an error, don't post.
 */
typedef void weft_done(struct weft_slot *slot, const struct weft_status *status, int err);

struct weft_slot {
	struct weft_channel *channel;
	weft_done *done;
	void *owner; /* the channel's, as given when it opened */
	void *context; /* the poster's own, like flags */
	uint64_t flags;
	struct weft_slot *next;
	void *held; /* the transport's own, like the rest */
	unsigned signal;
	uint16_t index;
};

/* Flags of our own, in bits that libfabric leaves to providers. */
#define WEFT_SILENT (1ULL << 60) /* `done` may be skipped on success */
#define WEFT_OWED (1ULL << 61) /* nobody waits for it, so closing must: an inject, or a reply */
#define WEFT_HOOKED (1ULL << 62) /* see struct weft_hook */
#define WEFT_URGENT (1ULL << 63) /* a packet that the peer must handle even if it isn't polling */

/* And in one that it doesn't use: GPU memory is involved, so no buffer may go inline. */
#define WEFT_GPU 1ULL

#endif
