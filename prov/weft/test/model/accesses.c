/*
 * Reads, writes and atomics. Each takes effect on a shadow of the target's memory when it is
 * accepted, and has FI_FENCE wherever the orders that weft advertises would not make that true.
 */
#include "model.h"
#include <rdma/fi_atomic.h>
#include <rdma/fi_rma.h>
#include <stdlib.h>
#include <string.h>

static void *shadow_of(const struct op *op)
{
	const struct node *target = &world.nodes[op->peer];

	return (char *)target->shadow + (op->remote - (uintptr_t)target->memory);
}

static void expect_shadow(struct op *op)
{
	op->expected = malloc(weft_max(op->len, 1));
	mock_require(op->expected, "out of memory");
	memcpy(op->expected, shadow_of(op), op->len);
}

static void fence_behind(struct op *op, enum op_kind kind)
{
	each_recent_op (other)
		if (other != op && other->kind == kind && !other->ended &&
		    op->remote < other->remote + other->len && other->remote < op->remote + op->len)
			op->flags |= FI_FENCE;
}

static uint64_t key_of(const struct op *op)
{
	return fi_mr_key(world.nodes[op->peer].mr) + (op->doomed ? 1U << 30 : 0);
}

static ssize_t call_rma_msg(struct op *op)
{
	struct fid_ep *ep = world.nodes[op->node].ep;
	size_t first = op->len > 1 && mock_chance(30) ? 1 + mock_random(op->len - 1) : op->len;
	struct fi_rma_iov remote[] = { { op->remote, first, key_of(op) },
				       { op->remote + first, op->len - first, key_of(op) } };
	struct fi_msg_rma msg = { .msg_iov = op->iov,
				  .desc = op->desc,
				  .iov_count = op->count,
				  .addr = (fi_addr_t)op->peer,
				  .rma_iov = remote,
				  .rma_iov_count = first < op->len ? 2 : 1,
				  .context = op,
				  .data = (uint64_t)op->id };

	return op->kind == OP_READ ? fi_readmsg(ep, &msg, op->flags) :
				     fi_writemsg(ep, &msg, op->flags);
}

static ssize_t call_rma(struct op *op)
{
	struct fid_ep *ep = world.nodes[op->node].ep;
	void *buf = op->iov[0].iov_base;
	fi_addr_t to = (fi_addr_t)op->peer;

	if (op->flags & ~FI_REMOTE_CQ_DATA || op->count > 1 || mock_chance(20))
		return call_rma_msg(op);
	if (op->kind == OP_READ)
		return fi_read(ep, buf, op->len, op->desc[0], to, op->remote, key_of(op), op);
	op->silent = op->len <= EAGER_LEAST && !op->doomed && mock_chance(40);
	if (op->flags && op->silent)
		return fi_inject_writedata(ep, buf, op->len, op->id, to, op->remote, key_of(op));
	if (op->flags)
		return fi_writedata(ep, buf, op->len, op->desc[0], op->id, to, op->remote,
				    key_of(op), op);
	if (op->silent)
		return fi_inject_write(ep, buf, op->len, to, op->remote, key_of(op));
	return fi_write(ep, buf, op->len, op->desc[0], to, op->remote, key_of(op), op);
}

static struct op *plan_rma(int from, int to, uint64_t flags, size_t len)
{
	struct op *op = op_new(mock_chance(50) ? OP_READ : OP_WRITE, from, to, flags);

	/* Mostly near the start, so that they often meet. */
	op->remote = (uintptr_t)world.nodes[to].memory->shares[from].area +
		     mock_random(weft_min(AREA - len + 1, MOCK_PICK(16, AREA)));
	op_give_buffers(op, len, MOCK_PICK(1, 1, 1, 2, PIECES));
	return op;
}

void access_rma(int from, int to, uint64_t flags)
{
	struct op *op = plan_rma(from, to, flags, mock_random(MOCK_PICK(32, 32, 300, 5000, AREA)));

	if (op->kind == OP_READ) {
		expect_shadow(op);
	} else {
		op->flags |= MOCK_PICK(0, 0, FI_REMOTE_CQ_DATA);
		op_fill(op, op_payload(op));
		fence_behind(op, OP_READ);
	}
	if (op_transmitted(op, call_rma(op)) && op->kind == OP_WRITE)
		memcpy(shadow_of(op), op_payload(op), op->len);
}

void access_with_wrong_key(int from, int to)
{
	struct op *op = plan_rma(from, to, 0, 1 + mock_random(300));

	world_harm(from, to);
	op->doomed = true;
	op_transmitted(op, call_rma(op));
}

/* Elements of either width lie packed, as the calls want them. */
struct atomic {
	enum fi_op op;
	size_t size, count;
	union {
		uint64_t wide[CELLS];
		uint32_t narrow[CELLS];
	} operands, comparands;
};

static uint64_t element(const void *elements, size_t size, size_t i)
{
	return size == sizeof(uint64_t) ? ((const uint64_t *)elements)[i] :
					  ((const uint32_t *)elements)[i];
}

static void set_element(void *elements, size_t size, size_t i, uint64_t value)
{
	if (size == sizeof(uint64_t))
		((uint64_t *)elements)[i] = value;
	else
		((uint32_t *)elements)[i] = (uint32_t)value;
}

static uint64_t combine(enum fi_op op, uint64_t old, uint64_t operand, uint64_t comparand)
{
	switch (op) {
	case FI_SUM:
		return old + operand;
	case FI_BXOR:
		return old ^ operand;
	case FI_MIN:
		return old < operand ? old : operand;
	case FI_ATOMIC_WRITE:
		return operand;
	case FI_CSWAP:
		return old == comparand ? operand : old;
	default:
		return old;
	}
}

static ssize_t call_atomic(struct op *op, struct atomic *atomic)
{
	enum fi_datatype type = atomic->size == sizeof(uint64_t) ? FI_UINT64 : FI_UINT32;
	struct fid_ep *ep = world.nodes[op->node].ep;
	struct fi_ioc operands = { &atomic->operands, atomic->count };
	struct fi_ioc comparands = { &atomic->comparands, atomic->count };
	struct fi_ioc results = { op->iov[0].iov_base, atomic->count };
	struct fi_rma_ioc remote = { op->remote, atomic->count, key_of(op) };
	struct fi_msg_atomic msg = { &operands,	 NULL, 1, (fi_addr_t)op->peer, &remote, 1, type,
				     atomic->op, op,   0 };

	if (op->silent)
		return fi_inject_atomic(ep, &atomic->operands, atomic->count, msg.addr, op->remote,
					remote.key, type, atomic->op);
	if (atomic->op == FI_CSWAP)
		return fi_compare_atomicmsg(ep, &msg, &comparands, NULL, 1, &results, op->desc, 1,
					    op->flags | FI_INJECT);
	op->operand = atomic->operands.wide[0];
	if (op->expected && !op->flags && atomic->count == 1 && mock_chance(70))
		return fi_fetch_atomic(ep, &op->operand, 1, NULL, results.addr, op->desc[0],
				       msg.addr, op->remote, remote.key, type, atomic->op, op);
	if (op->expected)
		return fi_fetch_atomicmsg(ep, &msg, &results, op->desc, 1, op->flags | FI_INJECT);
	return fi_atomicmsg(ep, &msg, op->flags | FI_INJECT);
}

/* These commute, so they need no order, and the others' make a compare-and-swap loop go round. */
static void plan_shared(struct op *op, struct atomic *atomic)
{
	struct memory *memory = world.nodes[op->peer].memory;

	*atomic = (struct atomic){ .op = MOCK_PICK(FI_SUM, FI_BXOR),
				   .size = sizeof(uint64_t),
				   .count = 1 };
	op->remote = (uintptr_t)(atomic->op == FI_SUM ? &memory->sum : &memory->bits);
	op->len = sizeof(uint64_t);
	op->silent = !op->flags && mock_chance(50);
}

static void plan_own(struct op *op, struct atomic *atomic)
{
	const struct node *target = &world.nodes[op->peer];
	struct share *share = &target->memory->shares[op->node];
	size_t first = mock_random(CELLS);
	bool wide = mock_chance(70);

	atomic->op = MOCK_PICK(FI_SUM, FI_SUM, FI_BXOR, FI_MIN, FI_ATOMIC_WRITE, FI_ATOMIC_READ,
			       FI_CSWAP);
	atomic->size = wide ? sizeof(uint64_t) : sizeof(uint32_t);
	atomic->count = mock_chance(60) ? 1 : 1 + mock_random(CELLS - first);
	op->remote = wide ? (uintptr_t)&share->wide[first] : (uintptr_t)&share->narrow[first];
	op_give_buffers(op, atomic->count * atomic->size, 1);
	if (atomic->op == FI_ATOMIC_READ || atomic->op == FI_CSWAP || mock_chance(50))
		expect_shadow(op);
	if (!(target->info->rx_attr->msg_order & FI_ORDER_ATOMIC_WAW))
		fence_behind(op, OP_ATOMIC);
}

void access_atomic(int from, int to, uint64_t flags)
{
	struct op *op = op_new(OP_ATOMIC, from, to, flags);
	struct atomic atomic = { 0 };
	void *shadow;

	(mock_chance(40) ? plan_shared : plan_own)(op, &atomic);
	shadow = shadow_of(op);
	for (size_t i = 0; i < atomic.count; i++) {
		set_element(&atomic.operands, atomic.size, i, mock_random(1U << 30));
		set_element(&atomic.comparands, atomic.size, i,
			    element(shadow, atomic.size, i) + mock_random(2));
	}
	if (!op_transmitted(op, call_atomic(op, &atomic)))
		return;
	for (size_t i = 0; i < atomic.count; i++)
		set_element(shadow, atomic.size, i,
			    combine(atomic.op, element(shadow, atomic.size, i),
				    element(&atomic.operands, atomic.size, i),
				    element(&atomic.comparands, atomic.size, i)));
}

void access_check_memory(void)
{
	each_node (node) {
		const struct memory *memory = node->memory, *shadow = node->shadow;
		bool known = true;

		for (int from = 0; from < world.count; from++) {
			known &= !world.tainted[from][node->id];
			mock_require(world.tainted[from][node->id] ||
					     !memcmp(&memory->shares[from], &shadow->shares[from],
						     sizeof(struct share)),
				     "the memory of %d is not as %d left it", node->id, from);
		}
		mock_require(memory->sum <= shadow->sum, "an atomic on %d was done twice",
			     node->id);
		mock_require(!known || (memory->sum == shadow->sum && memory->bits == shadow->bits),
			     "an atomic on %d was lost", node->id);
	}
}
