/* Opens queue pairs that carry no packets. Under the lock. */
#ifndef WEFT_TRANSPORT_VERBS_BARE_QP_H
#define WEFT_TRANSPORT_VERBS_BARE_QP_H

#include "transport/verbs/qp.h"

/*
 * For an engine that is not started. The pair has no buffers to receive in, and takes only accesses
 * with one registered buffer, and the requests of windows. It logs nothing for -FI_ENOMEM.
 */
int weft_qp_open_bare(struct weft_qp *qp, struct weft_engine *engine,
		      const struct weft_channel_attr *attr);

#endif
