/* The one place where the results of verbs and rdma_cm become libfabric's error codes. */
#ifndef WEFT_TRANSPORT_VERBS_STATUS_H
#define WEFT_TRANSPORT_VERBS_STATUS_H

#include "base/util.h"

/* After a call that failed and set errno. Never 0, and never -FI_EAGAIN. */
int weft_status_errno(void);

/* The result of a call that returns 0, +errno, -errno, or -1 with errno. */
int weft_status_call(int result);

/* The same for a post, where a full queue is -FI_EAGAIN. */
int weft_status_post(int result);

/* The code for a failed work completion. */
int weft_status_completion(int status, bool receive);

/* Words for a completion status, which is what error entries carry as prov_errno. */
const char *weft_status_text(int status);

#endif
