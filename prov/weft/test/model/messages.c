/* Sends, receives and peeks, each through any of the calls that can express it. */
#include "model.h"
#include <rdma/fi_endpoint.h>
#include <rdma/fi_tagged.h>

#define PLAIN_FLAGS (FI_MSG | FI_TAGGED | FI_REMOTE_CQ_DATA)

static struct fid_ep *ep_of(const struct op *op)
{
	return world.nodes[op->node].ep;
}

static fi_addr_t addr_of(const struct op *op)
{
	return op->peer == ANY_NODE ? FI_ADDR_UNSPEC : (fi_addr_t)op->peer;
}

static ssize_t call_msg(struct op *op, uint64_t flags)
{
	struct fi_msg msg = { op->iov, op->desc, op->count, addr_of(op), op, op->id };
	struct fi_msg_tagged tagged = { op->iov, op->desc,   op->count, addr_of(op),
					op->tag, op->ignore, op,	op->id };

	flags &= ~(FI_MSG | FI_TAGGED);
	if (op->kind == OP_SEND)
		return op->flags & FI_TAGGED ? fi_tsendmsg(ep_of(op), &tagged, flags) :
					       fi_sendmsg(ep_of(op), &msg, flags);
	return op->flags & FI_TAGGED ? fi_trecvmsg(ep_of(op), &tagged, flags) :
				       fi_recvmsg(ep_of(op), &msg, flags);
}

static ssize_t call_send(struct op *op)
{
	bool tagged = op->flags & FI_TAGGED, data = op->flags & FI_REMOTE_CQ_DATA;
	struct fid_ep *ep = ep_of(op);
	void *buf = op->iov[0].iov_base;
	fi_addr_t to = addr_of(op);

	if (op->silent && data)
		return tagged ? fi_tinjectdata(ep, buf, op->len, op->id, to, op->tag) :
				fi_injectdata(ep, buf, op->len, op->id, to);
	if (op->silent)
		return tagged ? fi_tinject(ep, buf, op->len, to, op->tag) :
				fi_inject(ep, buf, op->len, to);
	if (op->flags & ~PLAIN_FLAGS || (data && op->count > 1) || mock_chance(20))
		return call_msg(op, op->flags);
	if (op->count > 1)
		return tagged ? fi_tsendv(ep, op->iov, op->desc, op->count, to, op->tag, op) :
				fi_sendv(ep, op->iov, op->desc, op->count, to, op);
	if (data)
		return tagged ? fi_tsenddata(ep, buf, op->len, op->desc[0], op->id, to, op->tag,
					     op) :
				fi_senddata(ep, buf, op->len, op->desc[0], op->id, to, op);
	return tagged ? fi_tsend(ep, buf, op->len, op->desc[0], to, op->tag, op) :
			fi_send(ep, buf, op->len, op->desc[0], to, op);
}

static struct op *send_as(struct op *op, size_t len, uint64_t tag, size_t pieces)
{
	op->tag = op->flags & FI_TAGGED ? tag : 0;
	op_give_buffers(op, len, pieces);
	op_fill(op, op_payload(op));
	if (!op_transmitted(op, call_send(op)))
		return NULL;
	if (op->flags & FI_INJECT)
		op_free_buffers(op);
	return op;
}

struct op *message_send(int from, int to, size_t len, uint64_t tag, uint64_t flags)
{
	return send_as(op_new(OP_SEND, from, to, flags), len, tag, MOCK_PICK(1, 1, 1, 2, PIECES));
}

struct op *message_inject(int from, int to, size_t len, uint64_t tag, uint64_t flags)
{
	struct op *op = op_new(OP_SEND, from, to, flags);

	op->silent = true;
	return send_as(op, len, tag, 1);
}

static ssize_t call_receive(struct op *op)
{
	bool tagged = op->flags & FI_TAGGED;
	struct fid_ep *ep = ep_of(op);
	void *buf = op->iov[0].iov_base;
	fi_addr_t from = addr_of(op);

	if (op->kind == OP_MULTI || mock_chance(20))
		return call_msg(op, op->flags);
	if (op->count > 1)
		return tagged ? fi_trecvv(ep, op->iov, op->desc, op->count, from, op->tag,
					  op->ignore, op) :
				fi_recvv(ep, op->iov, op->desc, op->count, from, op);
	return tagged ? fi_trecv(ep, buf, op->len, op->desc[0], from, op->tag, op->ignore, op) :
			fi_recv(ep, buf, op->len, op->desc[0], from, op);
}

static void aim(struct op *op, uint64_t tag, uint64_t ignore)
{
	if (op->flags & FI_TAGGED) {
		op->tag = tag;
		op->ignore = ignore;
	}
	mock_trace("%d: operation %d, kind %d, from %d, tag %#llx, ignore %#llx, flags %#llx",
		   op->node, op->id, op->kind, op->peer, (unsigned long long)op->tag,
		   (unsigned long long)op->ignore, (unsigned long long)op->flags);
}

struct op *message_receive(int node, int from, size_t len, uint64_t tag, uint64_t ignore,
			   uint64_t flags)
{
	struct op *op = op_new(flags & FI_MULTI_RECV ? OP_MULTI : OP_RECV, node, from, flags);

	aim(op, tag, ignore);
	op_give_buffers(op, len, op->kind == OP_MULTI ? 1 : MOCK_PICK(1, 1, 1, 2, PIECES));
	matcher_post(op);
	mock_require(!call_receive(op), "receive %d was refused", op->id);
	return op;
}

struct op *message_peek(int node, int from, uint64_t tag, uint64_t ignore, uint64_t flags)
{
	struct op *op = op_new(OP_PEEK, node, from, flags | FI_TAGGED | FI_PEEK);

	aim(op, tag, ignore);
	mock_require(!call_msg(op, op->flags), "peek %d was refused", op->id);
	/* Afterwards, because a peek polls before it looks. */
	matcher_peek(op);
	return op;
}

/* The peek's context must be used again, so the same note now stands for the receive. */
void message_take_claimed(struct op *peek, size_t len, bool discard)
{
	mock_trace("%d: %s what %d claimed", peek->node, discard ? "discards" : "takes", peek->id);
	peek->kind = discard ? OP_PEEK : OP_RECV;
	peek->flags = FI_TAGGED | FI_CLAIM | (discard ? FI_DISCARD : 0);
	peek->ended = false;
	peek->message->fate = TAKEN;
	world.oldest = (int)weft_min(world.oldest, peek->id);
	if (!discard)
		op_give_buffers(peek, len, 1);
	mock_require(!call_msg(peek, peek->flags), "the claim of %d was refused", peek->id);
}
