/* Atomics that the target's CPU does: the request, and its execution. */
#include "proto/atomic.h"
#include "base/log.h"
#include "mem/gpu.h"
#include "proto/fence.h"
#include "proto/flow.h"
#include "proto/post.h"
#include "proto/reply.h"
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

WEFT_INLINE const char *check(const struct request *request)
{
	const struct weft_packet *packet = request->packet;
	size_t copies = (request->op != FI_ATOMIC_READ) + (request->form == WEFT_ATOMIC_COMPARE);

	if (request->form > WEFT_ATOMIC_COMPARE ||
	    !weft_arith_valid(request->datatype, request->op, request->form))
		return "an atomic with an unknown operation or datatype";
	if (packet->total > WEFT_ATOMIC_BYTES || packet->body_len != copies * packet->total)
		return "an atomic of the wrong length";
	for (size_t i = 0; i < packet->segment_count; i++)
		if ((uint32_t)packet->segments[i].len % weft_datatypes[request->datatype].size)
			return "an atomic on part of an element";
	return NULL;
}

WEFT_INLINE uint64_t access_of(const struct request *request)
{
	return (request->op == FI_ATOMIC_READ ? 0 : FI_REMOTE_WRITE) |
	       (request->form == WEFT_ATOMIC_PLAIN ? 0 : FI_REMOTE_READ);
}

WEFT_INLINE bool granted(struct weft_domain *domain, const struct request *request)
{
	uint64_t access = access_of(request);

	for (size_t i = 0; i < request->packet->segment_count; i++) {
		const struct fi_rma_iov *segment = &request->packet->segments[i];

		if (segment->len && !weft_pd_grants(&domain->device->pd, segment->key,
						    segment->addr, segment->len, access))
			return false;
	}
	return true;
}

/* For the `len` bytes at `target`, which come `offset` bytes into the operands and the result. */
WEFT_INLINE void apply_part(const struct request *request, void *target, size_t len, size_t offset,
			    uint8_t *result)
{
	const struct weft_packet *packet = request->packet;
	bool compares = request->form == WEFT_ATOMIC_COMPARE;

	weft_arith_apply(request->datatype, request->op, target,
			 packet->body_len ? packet->body + offset : NULL,
			 compares ? packet->body + packet->total + offset : NULL,
			 result ? result + offset : NULL,
			 len / weft_datatypes[request->datatype].size);
}

WEFT_INLINE void apply(const struct request *request, uint8_t *result)
{
	const struct weft_packet *packet = request->packet;
	size_t offset = 0;

	for (size_t i = 0; i < packet->segment_count; i++) {
		const struct fi_rma_iov *segment = &packet->segments[i];

		apply_part(request, (void *)(uintptr_t)segment->addr, segment->len, offset, result);
		offset += segment->len;
	}
}

WEFT_COLD static enum weft_outcome deny(const struct weft_conn *conn)
{
	weft_warn("refusing an atomic from %s; check its key, its address and the region's access",
		  weft_addr_str(&conn->origin->name));
	return WEFT_OUTCOME_DENIED;
}

static int apply_staged(struct weft_conn *conn, const struct request *request,
			const struct weft_gpu_region *own, size_t index, size_t offset,
			uint8_t *result)
{
	const struct fi_rma_iov *segment = &request->packet->segments[index];
	_Alignas(max_align_t) uint8_t copy[WEFT_ATOMIC_BYTES];
	int err = own ? weft_gpu_get(&conn->ep->gpu, own, copy, segment->addr, segment->len) : 0;

	if (err)
		return err;
	apply_part(request, own ? copy : (void *)(uintptr_t)segment->addr, segment->len, offset,
		   result);
	if (!own || request->op == FI_ATOMIC_READ)
		return 0;
	return weft_gpu_land(&conn->ep->gpu, own, segment->addr, copy, segment->len);
}

/* For one that is not all in host memory. The table's lock makes a GPU's copies one atomic step. */
WEFT_COLD static enum weft_outcome execute_staged(struct weft_conn *conn,
						  const struct request *request, uint8_t *result)
{
	const struct weft_gpu_region *gpus[WEFT_SEGMENTS_MAX];
	const struct weft_packet *packet = request->packet;
	struct weft_pd *pd = &conn->rx->domain->device->pd;
	uint64_t access = access_of(request);
	int err = 0;

	for (size_t i = 0; i < packet->segment_count; i++) {
		const struct fi_rma_iov *segment = &packet->segments[i];

		gpus[i] = weft_gpu_granted(pd, segment->key, segment->addr, segment->len, access);
		if (!gpus[i] &&
		    !weft_pd_grants(pd, segment->key, segment->addr, segment->len, access))
			return deny(conn);
	}
	for (size_t i = 0, offset = 0; !err && i < packet->segment_count;
	     offset += packet->segments[i++].len)
		err = apply_staged(conn, request, gpus[i], i, offset, result);
	return weft_post_error_outcome(err);
}

/* With the table of regions locked. WEFT_OUTCOME_DENIED leaves it to execute_staged. */
WEFT_INLINE enum weft_outcome execute(struct weft_conn *conn, const struct request *request,
				      uint8_t *result)
{
	struct weft_domain *domain = conn->rx->domain;

	if (weft_fence_is_question(request->packet))
		return WEFT_OUTCOME_OK;
	if (domain->device_atomics && weft_atomic_suits_device(request->datatype))
		return WEFT_OUTCOME_UNSUPPORTED;
	if (unlikely(!granted(domain, request)))
		return WEFT_OUTCOME_DENIED;
	apply(request, result);
	return WEFT_OUTCOME_OK;
}

/* From a run, in place of a fault: it has been left for weft_atomic_on_request. */
static const char unserved[] = "";

/* `in_run` is a constant: the caller has locked the table, and nobody is to hear of the atomic. */
WEFT_INLINE const char *serve(struct weft_conn *conn, const struct weft_packet *packet, bool in_run)
{
	struct request request = { .op = packet->number & 0xff,
				   .datatype = packet->number >> 8 & 0xff,
				   .form = packet->number >> 16,
				   .packet = packet };
	uint64_t kind =
		FI_ATOMIC | (request.op == FI_ATOMIC_READ ? FI_REMOTE_READ : FI_REMOTE_WRITE);
	struct weft_pd *pd = &conn->rx->domain->device->pd;
	bool fetches = request.form != WEFT_ATOMIC_PLAIN;
	const char *fault = check(&request);
	uint8_t old[WEFT_ATOMIC_BYTES];
	enum weft_outcome outcome;

	if (unlikely(fault))
		return fault;
	if (!in_run)
		weft_pd_lock(pd);
	outcome = execute(conn, &request, fetches ? old : NULL);
	if (unlikely(outcome == WEFT_OUTCOME_DENIED)) {
		if (in_run)
			return unserved;
		outcome = execute_staged(conn, &request, fetches ? old : NULL);
	}
	if (!in_run)
		weft_pd_unlock(pd);
	if (!in_run && outcome == WEFT_OUTCOME_OK && !weft_fence_is_question(packet))
		weft_rma_announce(conn, packet, kind, fetches);
	weft_reply(conn, outcome, old, fetches && outcome == WEFT_OUTCOME_OK ? packet->total : 0);
	weft_flow_charge(conn, 1);
	return NULL;
}

const char *weft_atomic_on_request(struct weft_conn *conn, const struct weft_packet *packet)
{
	return serve(conn, packet, false);
}

size_t weft_atomic_on_run(const struct weft_arrival *first, size_t most)
{
	struct weft_conn *conn = weft_conn_of(first->channel);
	struct weft_pd *pd = &conn->rx->domain->device->pd;
	const struct weft_arrival *at = first;
	struct fi_rma_iov segment;
	struct weft_packet packet;

	if (weft_rma_is_watched(conn->ep))
		return 0;
	weft_pd_lock(pd);
	while (!conn->input && weft_packet_decode_atomic(&packet, &segment, at->data, at->len)) {
		const char *fault = serve(conn, &packet, true);

		if (unlikely(fault == unserved))
			break;
		if (unlikely(fault))
			weft_conn_reject(conn, fault);
		if (++at == first + most || at->channel != first->channel)
			break;
	}
	weft_pd_unlock(pd);
	return (size_t)(at - first);
}
