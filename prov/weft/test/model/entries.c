/* Checks each CQ entry against what the model knows of its operation. */
#include "model.h"
#include <rdma/fi_eq.h>

enum { BATCH = 8 };

static bool has_arrived(const struct op *message)
{
	return message->fate > SKIPPED && !message->missing;
}

/* All before a fence has ended first, and an access passes no message from before it. */
static void check_fence(const struct op *op)
{
	bool accesses = op->kind != OP_SEND;

	if (!op->fence || world.tainted[op->node][op->peer])
		return;
	/* A fence that is cancelled still holds for those that were behind it by then. */
	if (op->fence->cancelled && op->id >= op->fence->cancelled_at)
		return;
	for (const struct op *earlier = world.ops; earlier < op->fence; earlier++) {
		if (!op_transmits(earlier) || earlier->node != op->node ||
		    earlier->peer != op->peer || earlier->cancelled || earlier->discarded)
			continue;
		mock_require(earlier->ended, "%d ended before %d, across a fence", op->id,
			     earlier->id);
		mock_require(!accesses || earlier->kind != OP_SEND || has_arrived(earlier),
			     "%d passed message %d, across a fence", op->id, earlier->id);
	}
}

static void check_sent(const struct op *op)
{
	mock_require(!(op->flags & FI_DELIVERY_COMPLETE) || has_arrived(op),
		     "send %d completed before it was delivered", op->id);
	mock_require(!(op->flags & FI_MATCH_COMPLETE || op->offered) || op->fate == TAKEN,
		     "send %d completed before it was matched", op->id);
}

static void check_transmit(struct op *op, const struct fi_cq_err_entry *entry)
{
	if (entry->err) {
		mock_require(world.harmed[op->node][op->peer] ||
				     (op->cancelled && entry->err == FI_ECANCELED),
			     "transmit %d failed for no reason: %s", op->id,
			     fi_strerror(entry->err));
		return;
	}
	mock_require(!op->doomed, "access %d succeeded with a wrong key", op->id);
	check_fence(op);
	if (op->kind == OP_SEND)
		check_sent(op);
	else if (op->expected && !world.tainted[op->node][op->peer])
		mock_require(op_holds(op, op->expected, op->len), "%d fetched the wrong bytes",
			     op->id);
}

static bool describes(const struct fi_cq_err_entry *entry, const struct op *message)
{
	uint64_t flags = FI_MSG | FI_TAGGED | FI_REMOTE_CQ_DATA;

	return (entry->flags & flags) == (message->flags & flags) && entry->tag == message->tag &&
	       (!(message->flags & FI_REMOTE_CQ_DATA) || entry->data == (uint64_t)message->id);
}

static void check_receive(struct op *op, const struct fi_cq_err_entry *entry, fi_addr_t source)
{
	const struct op *message = op->message;
	size_t len;

	if (!message) {
		mock_require(op->kind == OP_PEEK ? entry->err == FI_ENOMSG :
						   op->cancelled && entry->err == FI_ECANCELED,
			     "receive %d ended, though it has no message: %s", op->id,
			     fi_strerror(entry->err));
		return;
	}
	if (entry->err && entry->err != FI_ETRUNC) {
		mock_require(op->kind != OP_PEEK && world.harmed[op->node][message->node],
			     "receive %d of message %d failed for no reason: %s", op->id,
			     message->id, fi_strerror(entry->err));
		return;
	}
	len = op->kind == OP_PEEK ? message->len : weft_min(op->len, message->len);
	mock_require(describes(entry, message) && entry->len == len &&
			     entry->olen == message->len - len && !entry->err == !entry->olen,
		     "the entry of receive %d is not that of message %d", op->id, message->id);
	mock_require(entry->err || !(world.nodes[op->node].info->caps & FI_SOURCE) ||
			     source == (fi_addr_t)message->node,
		     "receive %d has the wrong source", op->id);
	mock_require(op->kind == OP_PEEK || op_holds(op, op_payload(message), len),
		     "receive %d doesn't hold message %d", op->id, message->id);
}

static struct op *part_of(struct op *whole, const struct fi_cq_err_entry *entry)
{
	for (struct op *part = whole; part < world.ops + world.op_count; part++)
		if (part->whole == whole && !part->ended && part->iov[0].iov_base == entry->buf &&
		    describes(entry, part->message) && (entry->err || entry->len == part->len))
			return part;
	mock_fail("an entry is for no part of multi-receive %d", whole->id);
}

static void check_multi(struct op *whole, const struct fi_cq_err_entry *entry, fi_addr_t source)
{
	mock_require(!whole->ended, "multi-receive %d has an entry after its release", whole->id);
	if (entry->buf) {
		struct op *part = part_of(whole, entry);

		check_receive(part, entry, source);
		op_end(part, entry->err);
		whole->parts--;
	} else {
		mock_require(entry->err == (whole->cancelled ? FI_ECANCELED : 0),
			     "multi-receive %d has an entry with no cause", whole->id);
	}
	if (!(entry->flags & FI_MULTI_RECV))
		return;
	mock_require(whole->retired && !whole->parts, "multi-receive %d was released in use",
		     whole->id);
	op_end(whole, 0);
}

static void check_notice(const struct node *node, const struct fi_cq_err_entry *entry)
{
	struct op *op = entry->data < (uint64_t)world.op_count ? &world.ops[entry->data] : NULL;

	mock_require(op && op->kind == OP_WRITE && op->flags & FI_REMOTE_CQ_DATA &&
			     op->peer == node->id && !op->noticed && entry->len == op->len,
		     "%d was told of a write that was not made, or told twice", node->id);
	op->noticed = true;
}

static void check_silent_error(struct node *node)
{
	size_t at_risk = 0;

	each_op (op)
		at_risk += op->silent && op->node == node->id && !op->discarded &&
			   world.harmed[node->id][op->peer];
	mock_require(++node->silent_errors <= at_risk,
		     "an inject of %d failed twice, or for no reason", node->id);
}

static void check(struct node *node, const struct fi_cq_err_entry *entry, fi_addr_t source)
{
	struct op *op = entry->op_context;

	mock_trace("%d: entry for %d, of %zu bytes, flags %#llx: %s", node->id, op ? op->id : -1,
		   entry->len, (unsigned long long)entry->flags, fi_strerror(entry->err));
	world.entries++;
	if (!op) {
		if (entry->err)
			check_silent_error(node);
		else
			check_notice(node, entry);
		return;
	}
	mock_require(op->node == node->id, "operation %d ended on another node", op->id);
	if (op->kind == OP_MULTI) {
		check_multi(op, entry, source);
		return;
	}
	mock_require(!op->ended, "operation %d ended twice", op->id);
	if (op_transmits(op))
		check_transmit(op, entry);
	else
		check_receive(op, entry, source);
	op_end(op, entry->err);
}

void node_poll(int id)
{
	struct node *node = &world.nodes[id];
	struct fi_cq_tagged_entry entries[BATCH];
	fi_addr_t sources[BATCH] = { 0 };
	size_t room = MOCK_PICK(1, BATCH, BATCH);
	ssize_t count = node->info->caps & FI_SOURCE ?
				fi_cq_readfrom(node->cq, entries, room, sources) :
				fi_cq_read(node->cq, entries, room);
	struct fi_cq_err_entry entry = { 0 };

	if (count == -FI_EAVAIL) {
		mock_require(fi_cq_readerr(node->cq, &entry, 0) == 1, "an error entry is missing");
		check(node, &entry, FI_ADDR_NOTAVAIL);
		return;
	}
	mock_require(count > 0 || count == -FI_EAGAIN, "a CQ can't be read");
	for (ssize_t i = 0; i < count; i++) {
		entry = (struct fi_cq_err_entry){ .op_context = entries[i].op_context,
						  .flags = entries[i].flags,
						  .len = entries[i].len,
						  .buf = entries[i].buf,
						  .data = entries[i].data,
						  .tag = entries[i].tag };
		check(node, &entry, sources[i]);
	}
}
