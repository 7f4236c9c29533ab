/* Wraps the making and destroying of queue pairs, completion queues and shared receive queues. */
#include "queues.h"

#include <dlfcn.h>
#include <infiniband/mlx5dv.h>
#include <stdlib.h>
#include <string.h>

enum { QP_BUCKETS = 256 };

static struct shim_cq *cqs;
static struct shim_qp *qps[QP_BUCKETS];

static void *allocate(size_t size)
{
	void *memory = calloc(1, size);

	if (!memory)
		shim_violation("out of memory");
	return memory;
}

static struct shim_cq **cq_link(const struct ibv_cq *cq)
{
	struct shim_cq **link = &cqs;

	while (*link && (*link)->cq != cq)
		link = &(*link)->next;
	if (!*link)
		shim_violation("use of a completion queue that does not exist");
	return link;
}

static struct shim_qp **qp_link(const struct ibv_context *context, uint32_t number)
{
	struct shim_qp **link = &qps[number % QP_BUCKETS];

	while (*link && ((*link)->number != number || (*link)->context != context))
		link = &(*link)->next;
	return link;
}

struct shim_cq *shim_cq_find(const struct ibv_cq *cq)
{
	return *cq_link(cq);
}

struct shim_qp *shim_qp_find(const struct ibv_context *context, uint32_t number)
{
	return *qp_link(context, number);
}

void shim_qp_dialled(uint32_t number)
{
	shim_lock();
	for (struct shim_qp *qp = qps[number % QP_BUCKETS]; qp; qp = qp->next)
		qp->may_send |= qp->number == number;
	shim_unlock();
}

static struct ibv_cq *shim_ibv_create_cq(struct ibv_context *context, int depth, void *user,
					 struct ibv_comp_channel *channel, int vector)
{
	struct shim_cq *record;
	struct ibv_cq *cq;

	if (shim_over((unsigned long)depth, shim_quirks.cq_depth))
		return shim_refuse(EINVAL);
	if (shim_inject(SHIM_CALL, "ibv_create_cq"))
		return NULL;
	cq = ibv_create_cq(context, depth, user, channel, vector);
	if (!cq)
		return NULL;
	record = allocate(sizeof(*record));
	record->cq = cq;
	shim_lock();
	record->next = cqs;
	cqs = record;
	shim_unlock();
	return shim_born(SHIM_CQ, cq, 0);
}

static int shim_ibv_resize_cq(struct ibv_cq *cq, int depth)
{
	int error = shim_inject(SHIM_CALL, "ibv_resize_cq");

	if (shim_over((unsigned long)depth, shim_quirks.cq_depth))
		return EINVAL;
	return error ? error : ibv_resize_cq(cq, depth);
}

static int shim_ibv_destroy_cq(struct ibv_cq *cq)
{
	struct shim_cq **link, *record;

	shim_lock();
	link = cq_link(cq);
	record = *link;
	*link = record->next;
	shim_unlock();
	free(record->backlog);
	free(record);
	shim_gone(SHIM_CQ, cq);
	return shim_destroyed("ibv_destroy_cq", ibv_destroy_cq(cq));
}

static struct ibv_srq *shim_ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *init)
{
	if (shim_quirks.no_srq)
		return shim_refuse(EOPNOTSUPP);
	if (shim_over(init->attr.max_wr, shim_quirks.queue_depth) ||
	    shim_over(init->attr.max_sge, shim_quirks.sge))
		return shim_refuse(EINVAL);
	if (shim_inject(SHIM_CALL, "ibv_create_srq"))
		return NULL;
	return shim_born(SHIM_SRQ, ibv_create_srq(pd, init), 0);
}

SHIM_DESTROYER(SHIM_SRQ, struct ibv_srq *, ibv_destroy_srq)

static bool within_limits(const struct ibv_qp_cap *cap)
{
	return !shim_over(cap->max_inline_data, shim_quirks.inline_size) &&
	       !shim_over(cap->max_send_wr, shim_quirks.queue_depth) &&
	       !shim_over(cap->max_recv_wr, shim_quirks.queue_depth) &&
	       !shim_over(cap->max_send_sge, shim_quirks.sge) &&
	       !shim_over(cap->max_recv_sge, shim_quirks.sge);
}

/* Soft-RoCE rounds sizes up. A device need not, so give back no more than was asked. */
static void trim_caps(struct ibv_qp_cap *given, const struct ibv_qp_cap *asked)
{
	if (shim_quirks.slots || shim_quirks.tail_first || shim_quirks.queue_depth)
		given->max_send_wr = asked->max_send_wr;
	if (shim_quirks.slots || shim_quirks.sge)
		given->max_send_sge = asked->max_send_sge;
	if (shim_over(given->max_inline_data, shim_quirks.inline_size))
		given->max_inline_data = (uint32_t)shim_quirks.inline_size;
}

static void record_qp(struct ibv_qp *qp, const struct ibv_qp_cap *cap)
{
	/* Without "slots", requests may outnumber the slots: Soft-RoCE frees them early. */
	size_t ring_size = cap->max_send_wr * (shim_quirks.slots ? 1 : 4) + 1;
	struct shim_qp *record = allocate(sizeof(*record) + ring_size * sizeof(*record->ring));

	record->qp = qp;
	record->context = qp->context;
	record->number = qp->qp_num;
	record->cap = *cap;
	record->shared_receives = qp->srq;
	record->ring_size = ring_size;
	shim_lock();
	record->send_cq = shim_cq_find(qp->send_cq);
	record->recv_cq = shim_cq_find(qp->recv_cq);
	record->next = qps[record->number % QP_BUCKETS];
	qps[record->number % QP_BUCKETS] = record;
	shim_unlock();
}

/* Sets errno if it refuses, and else changes *cap to what the real device is asked for. */
static bool admits_qp(enum ibv_qp_type type, struct ibv_qp_cap *cap)
{
	if (shim_quirks.no_ud && type == IBV_QPT_UD)
		return shim_refuse(EOPNOTSUPP);
	if (!within_limits(cap))
		return shim_refuse(EINVAL);
	if (shim_quirks.tail_first)
		cap->max_send_wr *= 2;
	return !shim_inject(SHIM_CALL, "ibv_create_qp");
}

static struct ibv_qp *adopt_qp(struct ibv_qp *qp, struct ibv_qp_cap *asked, struct ibv_qp_cap given)
{
	trim_caps(&given, asked);
	*asked = given;
	record_qp(qp, asked);
	return shim_born(SHIM_QP, qp, 0);
}

static struct ibv_qp *shim_ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *init)
{
	struct ibv_qp_init_attr real = *init;
	struct ibv_qp *qp;

	if (!admits_qp(init->qp_type, &real.cap))
		return NULL;
	qp = ibv_create_qp(pd, &real);
	return qp ? adopt_qp(qp, &init->cap, real.cap) : NULL;
}

static __typeof__(mlx5dv_create_qp) *_Atomic mlx5_create_qp;

static struct ibv_qp *shim_mlx5dv_create_qp(struct ibv_context *context,
					    struct ibv_qp_init_attr_ex *init,
					    struct mlx5dv_qp_init_attr *own)
{
	struct ibv_qp_init_attr_ex real = *init;
	struct ibv_qp *qp;

	if (!admits_qp(init->qp_type, &real.cap))
		return NULL;
	qp = mlx5_create_qp(context, &real, own);
	return qp ? adopt_qp(qp, &init->cap, real.cap) : NULL;
}

/* The provider doesn't link to libmlx5. */
static void *shim_dlvsym(void *library, const char *name, const char *version)
{
	void *found = dlvsym(library, name, version);

	if (!found || strcmp(name, "mlx5dv_create_qp") != 0)
		return found;
	mlx5_create_qp = found;
	return shim_mlx5dv_create_qp;
}

static _Atomic unsigned int last_ack_timeout, last_rnr_delay;

struct shim_timers shim_last_timers(void)
{
	return (struct shim_timers){ last_ack_timeout, last_rnr_delay };
}

static int shim_ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
	bool teardown = (mask & IBV_QP_STATE) && attr->qp_state == IBV_QPS_ERR;
	int error = teardown ? 0 : shim_inject(SHIM_CALL, "ibv_modify_qp");
	unsigned long depth = shim_read_depth(qp->context);

	if (((mask & IBV_QP_MAX_QP_RD_ATOMIC) && shim_over(attr->max_rd_atomic, depth)) ||
	    ((mask & IBV_QP_MAX_DEST_RD_ATOMIC) && shim_over(attr->max_dest_rd_atomic, depth)))
		shim_violation("a read depth above the device's %lu", depth);
	if (mask & IBV_QP_TIMEOUT)
		last_ack_timeout = attr->timeout;
	if (mask & IBV_QP_MIN_RNR_TIMER)
		last_rnr_delay = attr->min_rnr_timer;
	return error ? error : ibv_modify_qp(qp, attr, mask);
}

static int shim_ibv_destroy_qp(struct ibv_qp *qp)
{
	/* The provider makes a pair on such a domain only when it reads the CQ's ring itself. */
	bool direct = shim_is(SHIM_PARENT_DOMAIN, qp->pd);
	struct shim_qp *record;

	shim_lock();
	record = shim_qp_find(qp->context, qp->qp_num);
	if (!record)
		shim_violation("a queue pair is destroyed twice");
	record->dying = true;
	shim_unlock();
	shim_gone(SHIM_QP, qp);
	shim_destroyed("ibv_destroy_qp", ibv_destroy_qp(qp));

	/* Its completions need the record to be understood, so take them now. */
	shim_lock();
	if (!direct) {
		shim_cq_drain(record->send_cq, shim_quirks.erase ? record : NULL);
		shim_cq_drain(record->recv_cq, shim_quirks.erase ? record : NULL);
	}
	record->send_cq->owed -= record->posted - record->retired;
	record->recv_cq->owed -= record->receives;
	*qp_link(record->context, record->number) = record->next;
	shim_unlock();
	free(record);
	return 0;
}

/* On iWARP the kernel takes it there, so libibverbs must ask. */
static bool is_connected(struct ibv_qp *qp)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	if (qp->context->device->transport_type != IBV_TRANSPORT_IWARP)
		return qp->state == IBV_QPS_RTS;
	return !ibv_query_qp(qp, &attr, IBV_QP_STATE, &init) && attr.qp_state == IBV_QPS_RTS;
}

int shim_break_queue_pairs(void)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_ERR };
	int broken = 0;

	shim_lock();
	for (int i = 0; i < QP_BUCKETS; i++)
		for (struct shim_qp *record = qps[i]; record; record = record->next)
			if (!record->dying && record->qp->qp_type == IBV_QPT_RC &&
			    is_connected(record->qp))
				broken += !ibv_modify_qp(record->qp, &attr, IBV_QP_STATE);
	shim_unlock();
	return broken;
}

const struct shim_hook shim_queue_hooks[] = {
	SHIM_HOOK(ibv_create_cq),   SHIM_HOOK(ibv_resize_cq),
	SHIM_HOOK(ibv_destroy_cq),  SHIM_HOOK(ibv_create_srq),
	SHIM_HOOK(ibv_destroy_srq), SHIM_HOOK(ibv_create_qp),
	SHIM_HOOK(ibv_modify_qp),   SHIM_HOOK(ibv_destroy_qp),
	SHIM_HOOK(dlvsym),	    { 0 },
};
