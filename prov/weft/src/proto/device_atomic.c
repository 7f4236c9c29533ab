/* Atomics that the target's device does, an element at a time: directly, or by compare-and-swap. */
#include "base/log.h"
#include "proto/atomic.h"
#include "proto/post.h"
#include "proto/rma.h"

enum { ELEMENT = sizeof(uint64_t) };

/* Posts for the element that the operation has come to. The old value goes to `result`. */
static int post(struct weft_op *op, unsigned device_op, uint64_t operand, uint64_t compare,
		void *result, uint64_t flags)
{
	const struct fi_rma_iov *remote = op->xfer.remote;
	struct weft_sge sge = { result, ELEMENT, NULL };
	struct weft_request request = { weft_opcode_of_atomic(device_op),
					&sge,
					.count = 1,
					.operand = operand,
					.compare = compare,
					.flags = flags };
	size_t offset = op->offset;
	ssize_t taken;

	while (offset >= remote->len)
		offset -= remote++->len;
	request.remote = remote->addr + offset;
	request.key = remote->key;
	taken = weft_post_access(op, &request);
	if (taken == -FI_ENOBUFS)
		return -FI_EAGAIN;
	return taken < 0 ? (int)taken : 0;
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
	if (!op->conn->channel->caps.atomics) {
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
