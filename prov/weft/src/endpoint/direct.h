/*
 * Transfers that are one work request on the application's own registered buffers, as on plain MSG
 * and DGRAM endpoints. Under the lock.
 */
#ifndef WEFT_ENDPOINT_DIRECT_H
#define WEFT_ENDPOINT_DIRECT_H

#include "api/completion/report.h"

/*
 * Fills in wr's SGEs from `sge`, which has room for WEFT_IOV_LIMIT, inline if `may_inline` and they
 * fit. Returns -FI_EINVAL, with a log line, if a descriptor is needed and missing.
 */
int weft_direct_gather(struct ibv_send_wr *wr, struct ibv_sge *sge,
		       const struct weft_buffers *buffers, const struct weft_sendq *queue,
		       bool may_inline);

/* Posts a receive. The first `skip` SGEs of each entry are the queue owner's, and are kept. */
int weft_direct_receive(struct weft_ep *ep, struct weft_recvq *queue, const struct weft_xfer *xfer,
			size_t skip);

/* Posts `wr` for `xfer`, to end through weft_report_slot. Polls once if the queue is full. */
int weft_direct_post(struct weft_ep *ep, struct weft_sendq *queue, struct ibv_send_wr *wr,
		     const struct weft_xfer *xfer);

/*
 * Fills in the opcode and operands of FI_SUM, FI_ATOMIC_READ or FI_CSWAP on an aligned 64-bit
 * integer. A device reads one of those whole, and its atomics would need write access.
 */
static inline void weft_direct_atomic(struct ibv_send_wr *wr, unsigned op, uint64_t operand,
				      uint64_t compare, uint64_t addr, uint64_t key)
{
	if (op == FI_ATOMIC_READ) {
		wr->opcode = IBV_WR_RDMA_READ;
		wr->wr.rdma.remote_addr = addr;
		wr->wr.rdma.rkey = (uint32_t)key;
		return;
	}
	wr->opcode = op == FI_CSWAP ? IBV_WR_ATOMIC_CMP_AND_SWP : IBV_WR_ATOMIC_FETCH_AND_ADD;
	wr->wr.atomic.remote_addr = addr;
	wr->wr.atomic.rkey = (uint32_t)key;
	wr->wr.atomic.compare_add = op == FI_CSWAP ? compare : operand;
	wr->wr.atomic.swap = operand;
}

/* fi_cancel: the device never gives a receive back, so -FI_EBUSY if it has it, else 0. */
int weft_direct_cancel(struct weft_recvq *queue, void *context);

#endif
