/* What is different on iWARP: two rules of cards that Soft-iWARP doesn't enforce, and a limit. */
#include "queues.h"

#include <search.h>

static void *sinks; /* a tree of the keys of regions that peers may write */

static int compare(const void *a, const void *b)
{
	return (a > b) - (a < b);
}

static void *key_of(uint32_t lkey)
{
	return (void *)(uintptr_t)lkey;
}

static bool is_iwarp(const struct ibv_context *context)
{
	return context->device->transport_type == IBV_TRANSPORT_IWARP;
}

/*
 * Soft-iWARP overlooks what comes while it accepts, until a further read does. That read needs room
 * beside those that follow the READY and a first message.
 */
enum { LEAST_READ_DEPTH = 4 };

unsigned long shim_read_depth(const struct ibv_context *context)
{
	unsigned long depth = shim_quirks.read_depth;

	return depth && depth < LEAST_READ_DEPTH && is_iwarp(context) ? LEAST_READ_DEPTH : depth;
}

struct ibv_mr *shim_iwarp_registered(struct ibv_mr *mr, unsigned int access)
{
	if (!mr || !is_iwarp(mr->context) || !(access & IBV_ACCESS_REMOTE_WRITE))
		return mr;
	shim_lock();
	if (!tsearch(key_of(mr->lkey), &sinks, compare))
		shim_violation("out of memory");
	shim_unlock();
	return mr;
}

void shim_iwarp_forget(uint32_t lkey)
{
	shim_lock();
	tdelete(key_of(lkey), &sinks, compare);
	shim_unlock();
}

void shim_iwarp_check_send(const struct shim_qp *qp, const struct ibv_send_wr *wr)
{
	if (!is_iwarp(qp->context))
		return;
	if (!qp->may_send)
		shim_violation("the accepting end of an iWARP connection sends first");
	if (wr->opcode == IBV_WR_RDMA_READ &&
	    (wr->num_sge != 1 || !tfind(key_of(wr->sg_list->lkey), &sinks, compare)))
		shim_violation(
			"an iWARP read that is not into one buffer with remote write access");
}
