/* One data transfer call of any form, checked and copied so that it can outlive the call. */
#ifndef WEFT_API_EP_XFER_H
#define WEFT_API_EP_XFER_H

#include "base/arith.h"
#include "base/buffers.h"
#include <rdma/fi_rma.h>

/*
 * `flags` holds the kind of operation as its completion will show it (FI_SEND | FI_TAGGED,
 * FI_RMA | FI_READ, FI_ATOMIC | FI_WRITE; FI_ATOMIC | FI_READ if it fetches) and how to do it.
 * On a transmit, FI_COMPLETION is set exactly when a CQ entry is due. The fi_inject family sets
 * FI_INJECT | WEFT_OWED. FI_COLLECTIVE, in place of FI_MSG or FI_TAGGED, matches by tag apart from
 * the application's messages. Fields that the kind has no use for are not set.
 */
struct weft_xfer {
	uint64_t flags;
	void *context;
	fi_addr_t addr;
	uint64_t data; /* with FI_REMOTE_CQ_DATA */
	uint64_t tag, ignore; /* 0 with FI_MSG */
	struct weft_buffers local; /* an atomic's operands: none for FI_ATOMIC_READ */
	size_t remote_count; /* RMA and atomics: 1 or more, their lengths adding up to `len` */
	struct fi_rma_iov remote[WEFT_IOV_LIMIT];
	size_t len; /* RMA and atomics: bytes at the target */
	unsigned datatype, op;
	enum weft_atomic_form form;
	struct weft_buffers compare, result; /* each of `len` bytes, if the form has them */
};

/* The bits of `flags` that a completion shows. */
#define WEFT_KIND_FLAGS \
	(FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_COLLECTIVE | FI_SEND | FI_RECV | FI_READ | \
	 FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)

/*
 * With WEFT_HOOKED (and no FI_COMPLETION) the context is one of these, and the operation is the
 * provider's own: `done` is called in place of any entry or count, under the lock, and must leave
 * further transfers to weft_loop_defer.
 */
struct weft_hook {
	void (*done)(struct weft_hook *hook, int err);
};

#endif
