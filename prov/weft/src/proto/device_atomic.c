/* Atomics that the target's device does, an element at a time: directly, or by compare-and-swap. */
#include "base/log.h"
#include "endpoint/direct.h"
#include "proto/atomic.h"
#include "proto/post.h"
#include "proto/rma.h"

enum { ELEMENT = sizeof(uint64_t) };

static void cell_done(struct weft_slot *slot, const struct ibv_wc *wc, int err)
{
	struct weft_cell *cell = slot->context;
	struct weft_op *op = cell->context;

	if (cell->result && !err)
		memcpy(cell->result, &cell->value, ELEMENT);
	weft_staging_put_cell(&op->conn->rx->staging, cell);
	weft_post_ended(op, wc, err);
}

/* Posts for the element that the operation has come to. The old value goes to `result`. */
static int post(struct weft_op *op, unsigned device_op, uint64_t operand, uint64_t compare,
		void *result, uint64_t flags)
{
	struct weft_staging *staging = &op->conn->rx->staging;
	const struct fi_rma_iov *remote = op->xfer.remote;
	struct ibv_sge sge;
	struct ibv_send_wr wr = { .sg_list = &sge, .num_sge = 1 };
	size_t offset = op->offset;
	struct weft_cell *cell;
	int err;

	/* Slow peers may hold every cell, but each no more than its send queue takes. */
	if (!weft_sendq_room(&op->conn->qp.sendq) ||
	    (!staging->free_cells && !weft_staging_grow_cells(staging)))
		return -FI_EAGAIN;
	cell = staging->free_cells;
	sge = (struct ibv_sge){ (uintptr_t)&cell->value, ELEMENT, cell->lkey };
	while (offset >= remote->len)
		offset -= remote++->len;
	weft_direct_atomic(&wr, device_op, operand, compare, remote->addr + offset, remote->key);
	staging->free_cells = cell->next;
	cell->result = result;
	cell->context = op;
	err = weft_post_request(op, &wr, cell_done, cell, flags);
	if (err)
		weft_staging_put_cell(staging, cell);
	return err;
}

static void load(const struct weft_op *op, uint64_t *operand, uint64_t *compare)
{
	*operand = *compare = 0;
	if (op->xfer.op != FI_ATOMIC_READ)
		weft_buffers_gather(&op->xfer.local, op->offset, operand, ELEMENT);
	if (op->xfer.form == WEFT_ATOMIC_COMPARE)
		weft_buffers_gather(&op->xfer.compare, op->offset, compare, ELEMENT);
}

static void *result_of(const struct weft_op *op)
{
	size_t offset = op->offset, index;

	if (op->xfer.form == WEFT_ATOMIC_PLAIN)
		return NULL;
	index = weft_buffers_seek(&op->xfer.result, &offset);
	return (char *)op->xfer.result.iov[index].iov_base + offset;
}

static int step_direct(struct weft_op *op)
{
	for (; op->offset < op->xfer.len; op->offset += ELEMENT) {
		bool last = op->offset + ELEMENT == op->xfer.len && !weft_rma_needs_notice(op);
		uint64_t operand, compare;
		int err;

		load(op, &operand, &compare);
		err = post(op, op->xfer.op, operand, compare, result_of(op),
			   last ? op->xfer.flags & FI_MORE : FI_MORE);
		if (err)
			return err;
	}
	return weft_rma_step_notice(op);
}

/* It stays at the head of the backlog meanwhile, so that later operations see its effect. */
static int step_swap(struct weft_op *op)
{
	uint64_t operand, compare, value;
	int err;

	if (op->holds > 1)
		return -FI_EAGAIN;
	if (op->swap.tried && op->swap.found == op->swap.guess) {
		if (op->xfer.form != WEFT_ATOMIC_PLAIN)
			memcpy(result_of(op), &op->swap.found, ELEMENT);
		op->offset += ELEMENT;
	}
	op->swap.tried = false;
	if (op->offset == op->xfer.len)
		return weft_rma_step_notice(op);

	value = op->swap.guess = op->swap.found;
	load(op, &operand, &compare);
	weft_arith_apply(op->xfer.datatype, op->xfer.op, &value, &operand, &compare, NULL, 1);
	err = post(op, FI_CSWAP, value, op->swap.guess, &op->swap.found, 0);
	op->swap.tried = !err;
	return err ? err : -FI_EAGAIN;
}

static int check(const struct weft_op *op)
{
	if (!op->conn->rx->domain->device.limits.atomics) {
		weft_warn("%s leaves 64-bit atomics to devices, and ours has none; have it ask for "
			  "FI_ORDER_ATOMIC_WAW, which gives them to its CPU",
			  weft_addr_str(&op->conn->origin->name));
		return -FI_EOPNOTSUPP;
	}
	for (size_t i = 0; i < op->xfer.remote_count; i++) {
		if (op->xfer.remote[i].addr % ELEMENT) {
			weft_warn(
				"an atomic's target is at %#llx; align 64-bit integers to 8 bytes",
				(unsigned long long)op->xfer.remote[i].addr);
			return -FI_EINVAL;
		}
	}
	return 0;
}

int weft_atomic_step_device(struct weft_op *op)
{
	unsigned which = op->xfer.op;
	int err = check(op);

	if (err)
		return err;
	weft_traffic_add(&op->conn->ep->stats.device_atomic, op->xfer.len);
	op->swap.found = 0;
	op->swap.tried = false;
	op->step = which == FI_SUM || which == FI_ATOMIC_READ || which == FI_CSWAP ? step_direct :
										     step_swap;
	return op->step(op);
}
