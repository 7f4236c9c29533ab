/* Atomics that the target's CPU does: the request, and its execution. */
#include "proto/atomic.h"
#include "base/log.h"
#include "proto/fence.h"
#include "proto/flow.h"
#include "proto/post.h"
#include "proto/rma.h"

int weft_atomic_step(struct weft_op *op)
{
	const struct weft_xfer *xfer = &op->xfer;
	struct weft_conn *conn = op->conn;
	bool has_data = xfer->flags & FI_REMOTE_CQ_DATA;
	struct weft_packet packet = {
		.type = WEFT_PACKET_ATOMIC,
		.flags = has_data ? WEFT_PACKET_HAS_DATA : 0,
		.segment_count = (uint8_t)xfer->remote_count,
		.number = weft_packet_atomic(xfer->op, xfer->datatype, xfer->form),
		.data = has_data ? xfer->data : 0,
		.segments = xfer->remote,
	};
	size_t operands = xfer->op == FI_ATOMIC_READ ? 0 : xfer->len;
	size_t comparands = xfer->form == WEFT_ATOMIC_COMPARE ? xfer->len : 0;
	struct weft_tx tx;
	uint8_t *body;
	int err;

	if (weft_atomic_is_for_device(op))
		return weft_atomic_step_device(op);
	if (!conn->credits)
		return WEFT_AWAIT_PEER;
	err = weft_post_start(conn, &tx, &packet, operands + comparands, &body);
	if (err)
		return err;
	if (operands)
		weft_buffers_gather(&xfer->local, 0, body, operands);
	if (comparands)
		weft_buffers_gather(&xfer->compare, 0, body + operands, comparands);
	err = weft_post_finish(op, &tx, xfer->flags & FI_MORE);
	if (err)
		return err;
	weft_flow_spend_answered(conn, 1);
	weft_op_await(op, &conn->replies);
	weft_traffic_add(&conn->ep->stats.target_atomic, xfer->len);
	return 0;
}

struct request {
	unsigned op, datatype, form;
	const struct weft_packet *packet;
};

static const char *check(const struct request *request)
{
	const struct weft_packet *packet = request->packet;
	size_t copies = (request->op != FI_ATOMIC_READ) + (request->form == WEFT_ATOMIC_COMPARE);

	if (request->form > WEFT_ATOMIC_COMPARE ||
	    !weft_arith_valid(request->datatype, request->op, request->form))
		return "an atomic with an unknown operation or datatype";
	if (packet->total > WEFT_ATOMIC_BYTES || packet->body_len != copies * packet->total)
		return "an atomic of the wrong length";
	for (size_t i = 0; i < packet->segment_count; i++)
		if (packet->segments[i].len % weft_arith_size(request->datatype))
			return "an atomic on part of an element";
	return NULL;
}

static bool granted(struct weft_domain *domain, const struct request *request)
{
	uint64_t access = (request->op == FI_ATOMIC_READ ? 0 : FI_REMOTE_WRITE) |
			  (request->form == WEFT_ATOMIC_PLAIN ? 0 : FI_REMOTE_READ);

	for (size_t i = 0; i < request->packet->segment_count; i++) {
		const struct fi_rma_iov *segment = &request->packet->segments[i];

		if (segment->len && !weft_pd_grants(&domain->device->pd, segment->key,
						    segment->addr, segment->len, access))
			return false;
	}
	return true;
}

static void apply(const struct request *request, uint8_t *result)
{
	const struct weft_packet *packet = request->packet;
	size_t size = weft_arith_size(request->datatype), offset = 0;
	bool compares = request->form == WEFT_ATOMIC_COMPARE;

	for (size_t i = 0; i < packet->segment_count; i++) {
		const struct fi_rma_iov *segment = &packet->segments[i];
		const uint8_t *operand = packet->body_len ? packet->body + offset : NULL;

		weft_arith_apply(request->datatype, request->op, (void *)(uintptr_t)segment->addr,
				 operand, compares ? packet->body + packet->total + offset : NULL,
				 result ? result + offset : NULL, segment->len / size);
		offset += segment->len;
	}
}

static enum weft_outcome execute(struct weft_conn *conn, const struct request *request,
				 uint8_t *result)
{
	struct weft_domain *domain = conn->rx->domain;
	bool allowed;

	if (weft_fence_is_question(request->packet))
		return WEFT_OUTCOME_OK;
	if (domain->device_atomics && weft_atomic_suits_device(request->datatype))
		return WEFT_OUTCOME_UNSUPPORTED;
	weft_pd_lock(&domain->device->pd);
	allowed = granted(domain, request);
	if (allowed)
		apply(request, result);
	weft_pd_unlock(&domain->device->pd);
	if (!allowed) {
		weft_warn("refusing an atomic from %s; check its key, its address and the region's "
			  "access",
			  weft_addr_str(&conn->origin->name));
		return WEFT_OUTCOME_DENIED;
	}
	weft_rma_announce(
		conn, request->packet,
		FI_ATOMIC | (request->op == FI_ATOMIC_READ ? FI_REMOTE_READ : FI_REMOTE_WRITE),
		result != NULL);
	return WEFT_OUTCOME_OK;
}

const char *weft_atomic_on_request(struct weft_conn *conn, const struct weft_packet *packet)
{
	struct request request = { .op = packet->number & 0xff,
				   .datatype = packet->number >> 8 & 0xff,
				   .form = packet->number >> 16,
				   .packet = packet };
	bool fetches = request.form != WEFT_ATOMIC_PLAIN;
	const char *fault = check(&request);
	enum weft_outcome outcome;
	struct weft_op *reply;
	uint8_t *result;

	if (fault)
		return fault;
	reply = weft_op_control(conn, weft_post_step_control, WEFT_OWED);
	if (!reply)
		return NULL;
	result = fetches ? weft_op_space(reply, packet->total) : NULL;
	outcome = fetches && !result ? WEFT_OUTCOME_FAILED : execute(conn, &request, result);
	reply->control = (struct weft_packet){ .type = WEFT_PACKET_REPLY, .word = outcome };
	weft_buffers_one(&reply->xfer.local, result,
			 fetches && outcome == WEFT_OUTCOME_OK ? packet->total : 0, NULL);
	weft_op_urge(reply);
	weft_flow_charge(conn, 1);
	return NULL;
}
