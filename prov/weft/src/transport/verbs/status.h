/* The one place where the results of verbs and rdma_cm become libfabric's error codes. */
#ifndef WEFT_TRANSPORT_VERBS_STATUS_H
#define WEFT_TRANSPORT_VERBS_STATUS_H

#include "transport/slot.h"
#include <infiniband/verbs.h>

/* The result of a call that returns 0, +errno, -errno, or -1 with errno. */
int weft_status_call(int result);

/* The same for a post, where a full queue is -FI_EAGAIN. */
int weft_status_post(int result);

/* The code for a failed work completion. */
int weft_status_completion(int status, bool receive);

/* Words for a completion status, which is what error entries carry as prov_errno. */
const char *weft_status_text(int status);

/* Words for the asynchronous event that a device's `notify` was given. */
const char *weft_status_event_text(int event);

static inline struct weft_status weft_status_of(const struct ibv_wc *wc)
{
	return (struct weft_status){ (int)wc->status, wc->vendor_err };
}

#endif
