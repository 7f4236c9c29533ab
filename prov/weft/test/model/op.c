/* The model's note of an operation, and the buffers that it lends to the provider. */
#include "model.h"
#include <rdma/fi_endpoint.h>
#include <stdlib.h>
#include <string.h>

enum { POISON = 0xee, PAYLOAD_STRIDE = 7 };

struct op *op_new(enum op_kind kind, int node, int peer, uint64_t flags)
{
	struct op *op = &world.ops[world.op_count];

	mock_require(world.op_count < OPS_MAX, "the test has made too many operations");
	*op = (struct op){
		.kind = kind, .id = world.op_count++, .node = node, .peer = peer, .flags = flags
	};
	weft_list_init(&op->link);
	return op;
}

static void register_buffers(struct op *op)
{
	mock.opening = true;
	for (size_t i = 0; i < op->count; i++) {
		if (!op->iov[i].iov_len)
			continue;
		mock_require(!fi_mr_reg(world.nodes[op->node].domain, op->iov[i].iov_base,
					op->iov[i].iov_len, FI_SEND | FI_RECV | FI_READ | FI_WRITE,
					0, 0, 0, &op->mrs[i], NULL),
			     "a buffer can't be registered");
		op->desc[i] = fi_mr_desc(op->mrs[i]);
	}
	mock.opening = false;
}

void op_give_buffers(struct op *op, size_t len, size_t count)
{
	op->len = len;
	op->count = count;
	for (size_t i = 0; i < count; i++) {
		size_t piece = i + 1 < count ? mock_random(len + 1) : len;

		op->iov[i] = (struct iovec){ malloc(weft_max(piece, 1)), piece };
		mock_require(op->iov[i].iov_base, "out of memory");
		memset(op->iov[i].iov_base, POISON, piece);
		len -= piece;
	}
	if (world.nodes[op->node].info->domain_attr->mr_mode & FI_MR_LOCAL && mock_chance(70) &&
	    !mock_chance(mock.odds.no_pin))
		register_buffers(op);
}

/* A late read then gives wrong bytes, and AddressSanitizer sees a late write too. */
void op_free_buffers(struct op *op)
{
	for (size_t i = 0; i < op->count && op->kind != OP_PART; i++) {
		mock_require(!op->mrs[i] || !fi_close(&op->mrs[i]->fid),
			     "operation %d has ended, but still holds its region", op->id);
		op->mrs[i] = op->desc[i] = NULL;
		mock_require_unused(op->iov[i].iov_base, op->iov[i].iov_len);
		explicit_bzero(op->iov[i].iov_base, op->iov[i].iov_len);
		free(op->iov[i].iov_base);
	}
	op->count = 0;
	free(op->expected);
	op->expected = NULL;
}

void op_end(struct op *op, int err)
{
	mock_require(!op->ended, "operation %d ended twice", op->id);
	op->ended = true;
	op->err = err;
	op_free_buffers(op);
	while (world.oldest < world.op_count && world.ops[world.oldest].ended)
		world.oldest++;
}

const uint8_t *op_payload(const struct op *op)
{
	static uint8_t noise[OPS_MAX * PAYLOAD_STRIDE + LONGEST];
	static uint64_t seed;

	if (!seed)
		for (size_t i = 0; i < sizeof(noise); i++)
			noise[i] = (uint8_t)unit_random(&seed, 256);
	return noise + (size_t)op->id * PAYLOAD_STRIDE;
}

void op_fill(struct op *op, const uint8_t *bytes)
{
	for (size_t i = 0; i < op->count; bytes += op->iov[i++].iov_len)
		memcpy(op->iov[i].iov_base, bytes, op->iov[i].iov_len);
}

/* And nothing after them has been written. */
bool op_holds(const struct op *op, const uint8_t *bytes, size_t len)
{
	for (size_t i = 0; i < op->count; i++) {
		const uint8_t *piece = op->iov[i].iov_base;
		size_t part = weft_min(len, op->iov[i].iov_len);

		if (memcmp(piece, bytes, part) != 0 ||
		    (part < op->iov[i].iov_len && piece[part] != POISON))
			return false;
		bytes += part;
		len -= part;
	}
	return !len;
}

struct op *op_transmitted(struct op *op, ssize_t result)
{
	struct path *path = &world.nodes[op->peer].from[op->node];

	mock_trace("%d: operation %d, kind %d, to %d, of %zu bytes, tag %#llx, flags %#llx%s: %s",
		   op->node, op->id, op->kind, op->peer, op->len, (unsigned long long)op->tag,
		   (unsigned long long)op->flags, op->silent ? ", injected" : "",
		   fi_strerror((int)-result));
	if (result) {
		/* A device that refuses a post may fail the call itself. */
		mock_require(result == -FI_EAGAIN || world.harmed[op->node][op->peer],
			     "a transmit was refused: %s", fi_strerror((int)-result));
		op_free_buffers(op);
		op->ended = op->discarded = true;
		op->fate = SKIPPED;
		world.op_count -= op->id + 1 == world.op_count;
		return NULL;
	}
	if (op->flags & FI_FENCE)
		path->fence = op;
	op->fence = path->fence;
	if (op->silent)
		op_end(op, 0);
	return op;
}

void op_cancel(struct op *op)
{
	mock_trace("%d: cancels %d", op->node, op->id);
	if (!op->cancelled)
		op->cancelled_at = world.op_count;
	if (op_transmits(op))
		op->cancelled = true;
	else
		matcher_cancel(op);
	mock_require(!fi_cancel(&world.nodes[op->node].ep->fid, op), "a cancel failed");
}
