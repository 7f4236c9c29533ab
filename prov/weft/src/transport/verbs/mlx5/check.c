/*
 * Sends each kind of entry from a queue pair to itself, and checks the completions and the bytes.
 * It does so with a receive queue of the pair's own, and again with a shared one. The receive and
 * completion rings are so small that they wrap.
 */
#include "transport/verbs/mlx5/check.h"
#include "base/log.h"
#include "base/settings.h"
#include "base/stopwatch.h"
#include "transport/verbs/loopback.h"
#include "transport/verbs/mlx5/cq.h"
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

enum {
	SEND_DEPTH = 4,
	RECEIVE_DEPTH = 3,
	CQ_DEPTH = 7,
	INLINE_SIZE = 60, /* takes two blocks */
	SHORT = 24, /* comes in the completion entry */
	LONG = 200,
	MARK = 0x01020304,
	SPINS = 256,
	SLEEP_US = 20,
	WAIT_MS = 5000,
};

struct memory {
	uint64_t counter, fetched[2];
	uint8_t source[LONG], received[RECEIVE_DEPTH][LONG], written[LONG], read[SHORT];
};

struct trial {
	struct memory memory;
	const struct weft_port *port;
	const struct weft_limits *limits;
	struct ibv_pd *pd;
	struct ibv_mr *mr;
	struct ibv_mw *window;
	struct ibv_comp_channel *events;
	struct weft_mlx5_doorbell doorbell;

	struct ibv_cq *verbs_cq;
	struct ibv_srq *srq;
	struct ibv_qp *qp;
	struct weft_mlx5_cq cq;
	struct weft_mlx5_sq sq;
	struct weft_mlx5_rq rq;
	struct ibv_recv_wr receives[RECEIVE_DEPTH];
	struct ibv_sge buffers[RECEIVE_DEPTH];
	struct ibv_wc arrived[RECEIVE_DEPTH];
	size_t arrivals;
	bool recycles; /* receives are posted again as they end, as those for packets are */
	const uint8_t *recycled;
	uint16_t last_index;
};

static struct ibv_sge sge_of(const struct trial *trial, void *at, size_t len)
{
	return (struct ibv_sge){ (uintptr_t)at, (uint32_t)len, trial->mr->lkey };
}

/* Signals and rings for the last of them, with BlueFlame if it is the only one. */
static void post(struct trial *trial, const struct ibv_send_wr *requests, size_t count)
{
	struct weft_mlx5_control *entry = NULL;
	size_t size = 0;

	for (size_t i = 0; i < count; i++) {
		unsigned flags = requests[i].send_flags | (i == count - 1 ? IBV_SEND_SIGNALED : 0);

		entry = weft_mlx5_sq_entry(&trial->sq);
		trial->last_index = trial->sq.index;
		size = weft_mlx5_sq_build(&trial->sq, &requests[i], weft_mlx5_mode_of(flags));
	}
	if (entry)
		weft_mlx5_sq_ring(&trial->sq, entry, count == 1 ? size : 0);
}

static bool await_entry(const struct trial *trial)
{
	struct weft_stopwatch clock;

	weft_stopwatch_start(&clock);
	for (int spins = 0; !weft_mlx5_cq_ready(&trial->cq); spins++) {
		if (spins < SPINS)
			continue;
		if (weft_stopwatch_read(&clock) >= WAIT_MS)
			return false;
		usleep(SLEEP_US);
	}
	return weft_mlx5_cqe_pair(trial->cq.next) == htobe32(trial->qp->qp_num);
}

/* Whether the last request ends with this status, and so many receives succeed. */
static bool completes(struct trial *trial, enum ibv_wc_status status, size_t receives)
{
	bool sent = false;

	for (trial->arrivals = 0; !sent || trial->arrivals < receives;) {
		const struct mlx5_cqe64 *cqe = trial->cq.next;
		struct ibv_wc wc = { 0 };
		unsigned opcode;

		if (!await_entry(trial))
			return false;
		opcode = weft_mlx5_cqe_opcode(cqe);
		if (opcode == MLX5_CQE_REQ || opcode == MLX5_CQE_REQ_ERR) {
			if (opcode == MLX5_CQE_REQ_ERR)
				weft_mlx5_read_failure(cqe, &wc);
			if (sent || wc.status != status ||
			    be16toh(cqe->wqe_counter) != trial->last_index)
				return false;
			sent = true;
		} else {
			if (opcode > MLX5_CQE_RESP_SEND_IMM || trial->arrivals == receives ||
			    !trial->rq.posted[be16toh(cqe->wqe_counter) & trial->rq.mask])
				return false;
			if (trial->recycles)
				trial->recycled =
					weft_mlx5_rq_recycle(&trial->rq, cqe->wqe_counter);
			else
				weft_mlx5_read_receive(cqe, &trial->rq,
						       &trial->arrived[trial->arrivals]);
			trial->arrivals++;
		}
		weft_mlx5_cq_consume(&trial->cq, 1);
	}
	return true;
}

static void post_receives(struct trial *trial, size_t count)
{
	memset(trial->memory.received, 0, sizeof(trial->memory.received));
	for (size_t i = 0; i < count; i++) {
		trial->buffers[i] = sge_of(trial, trial->memory.received[i], LONG);
		trial->receives[i] = (struct ibv_recv_wr){
			.wr_id = i,
			.next = i + 1 < count ? &trial->receives[i + 1] : NULL,
			.sg_list = &trial->buffers[i],
			.num_sge = 1,
		};
	}
	weft_mlx5_rq_post(&trial->rq, trial->receives);
}

/* Whether receive `i` has ended in its turn, with the first `len` bytes of the source at `data`. */
static bool has_arrived(const struct trial *trial, size_t i, const uint8_t *data, size_t len)
{
	const struct ibv_wc *wc = &trial->arrived[i];

	return !wc->status && wc->wr_id == i && wc->byte_len == len &&
	       !memcmp(data, trial->memory.source, len);
}

static bool has_mark(const struct ibv_wc *wc)
{
	return wc->wc_flags & IBV_WC_WITH_IMM && wc->imm_data == htobe32(MARK);
}

static bool take_event(struct trial *trial)
{
	struct pollfd ready = { .fd = trial->events->fd, .events = POLLIN };
	struct ibv_cq *cq;
	void *context;
	int count;

	while ((count = poll(&ready, 1, WAIT_MS)) < 0 && errno == EINTR)
		;
	if (count != 1 || ibv_get_cq_event(trial->events, &cq, &context))
		return false;
	ibv_ack_cq_events(cq, 1);
	trial->cq.events++;
	return true;
}

static bool sends_inline(struct trial *trial, size_t len)
{
	struct ibv_sge sge = sge_of(trial, trial->memory.source, len);
	struct ibv_send_wr wr = {
		.sg_list = &sge, .num_sge = 1, .opcode = IBV_WR_SEND, .send_flags = IBV_SEND_INLINE
	};

	post_receives(trial, 1);
	weft_mlx5_cq_arm(&trial->cq, false);
	post(trial, &wr, 1);
	return completes(trial, IBV_WC_SUCCESS, 1) &&
	       has_arrived(trial, 0, trial->memory.received[0], len) && take_event(trial);
}

static bool sends_short(struct trial *trial)
{
	return sends_inline(trial, SHORT);
}

static bool sends_two_blocks(struct trial *trial)
{
	return sends_inline(trial, INLINE_SIZE);
}

static bool chains(struct trial *trial)
{
	struct memory *memory = &trial->memory;
	struct ibv_sge halves[] = { sge_of(trial, memory->source, SHORT),
				    sge_of(trial, memory->source + SHORT, LONG - SHORT) };
	struct ibv_sge sink = sge_of(trial, memory->read, SHORT);
	struct ibv_send_wr requests[SEND_DEPTH] = {
		{ .sg_list = halves, .num_sge = 2, .opcode = IBV_WR_SEND },
		{ .opcode = IBV_WR_SEND_WITH_IMM, .imm_data = htobe32(MARK) },
		{ .sg_list = halves,
		  .num_sge = 2,
		  .opcode = IBV_WR_RDMA_WRITE_WITH_IMM,
		  .imm_data = htobe32(MARK),
		  .wr.rdma = { (uintptr_t)memory->written, trial->mr->rkey } },
		{ .sg_list = &sink,
		  .num_sge = 1,
		  .opcode = IBV_WR_RDMA_READ,
		  .wr.rdma = { (uintptr_t)memory->source, trial->mr->rkey } },
	};

	post_receives(trial, RECEIVE_DEPTH);
	post(trial, requests, SEND_DEPTH);
	return completes(trial, IBV_WC_SUCCESS, RECEIVE_DEPTH) &&
	       has_arrived(trial, 0, memory->received[0], LONG) &&
	       has_arrived(trial, 1, memory->received[1], 0) && has_mark(&trial->arrived[1]) &&
	       has_arrived(trial, 2, memory->written, LONG) && has_mark(&trial->arrived[2]) &&
	       !memcmp(memory->read, memory->source, SHORT);
}

static bool does_atomics(struct trial *trial)
{
	struct memory *memory = &trial->memory;
	struct ibv_sge results[] = { sge_of(trial, &memory->fetched[0], sizeof(uint64_t)),
				     sge_of(trial, &memory->fetched[1], sizeof(uint64_t)) };
	uintptr_t counter = (uintptr_t)&memory->counter;
	struct ibv_send_wr requests[] = {
		{ .sg_list = &results[0],
		  .num_sge = 1,
		  .opcode = IBV_WR_ATOMIC_FETCH_AND_ADD,
		  .wr.atomic = { counter, .compare_add = 1, .rkey = trial->mr->rkey } },
		{ .sg_list = &results[1],
		  .num_sge = 1,
		  .opcode = IBV_WR_ATOMIC_CMP_AND_SWP,
		  .send_flags = IBV_SEND_FENCE,
		  .wr.atomic = { counter, MARK + 1, .swap = LONG, .rkey = trial->mr->rkey } },
	};

	if (!trial->limits->atomics)
		return true;
	memory->counter = MARK;
	post(trial, requests, weft_count(requests));
	return completes(trial, IBV_WC_SUCCESS, 0) && memory->fetched[0] == MARK &&
	       memory->fetched[1] == MARK + 1 && memory->counter == LONG;
}

static bool writes_through_a_window(struct trial *trial)
{
	struct memory *memory = &trial->memory;
	struct ibv_sge sge = sge_of(trial, memory->source, INLINE_SIZE);
	uint32_t key = trial->window ? ibv_inc_rkey(trial->window->rkey) : 0;
	struct ibv_send_wr requests[] = {
		{ .opcode = IBV_WR_BIND_MW,
		  .bind_mw = { trial->window,
			       key,
			       { trial->mr, (uintptr_t)memory->written, INLINE_SIZE,
				 IBV_ACCESS_REMOTE_WRITE } } },
		{ .sg_list = &sge,
		  .num_sge = 1,
		  .opcode = IBV_WR_RDMA_WRITE,
		  .send_flags = IBV_SEND_INLINE,
		  .wr.rdma = { (uintptr_t)memory->written, key } },
	};

	if (!trial->window)
		return true;
	memset(memory->written, 0, sizeof(memory->written));
	post(trial, requests, weft_count(requests));
	if (!completes(trial, IBV_WC_SUCCESS, 0) ||
	    memcmp(memory->written, memory->source, INLINE_SIZE) != 0)
		return false;
	trial->window->rkey = key;
	post(trial, &(struct ibv_send_wr){ .opcode = IBV_WR_LOCAL_INV, .invalidate_rkey = key }, 1);
	return completes(trial, IBV_WC_SUCCESS, 0);
}

static bool recycles(struct trial *trial)
{
	struct memory *memory = &trial->memory;
	struct ibv_sge sge = sge_of(trial, memory->source, LONG);
	struct ibv_send_wr wr = { .sg_list = &sge, .num_sge = 1, .opcode = IBV_WR_SEND };

	if (!trial->srq)
		return true;
	if (trial->rq.stride != sizeof(struct mlx5_mprq_wqe))
		return false;
	trial->recycles = true;
	post_receives(trial, 1);
	for (int round = 0; round < 2; round++) {
		post(trial, &wr, 1);
		if (!completes(trial, IBV_WC_SUCCESS, 1) ||
		    trial->recycled != memory->received[0] ||
		    memcmp(memory->received[0], memory->source, LONG) != 0)
			return false;
		memset(memory->received[0], 0, LONG);
		weft_mlx5_rq_recycled(&trial->rq, 1);
	}
	return true;
}

static bool flushes(struct trial *trial)
{
	if (ibv_modify_qp(trial->qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR },
			  IBV_QP_STATE))
		return false;
	post(trial, &(struct ibv_send_wr){ .opcode = IBV_WR_RDMA_WRITE }, 1);
	return completes(trial, IBV_WC_WR_FLUSH_ERR, 0);
}

/* From here on, functions return NULL or what has failed. */
static const char *open_pair(struct trial *trial, bool shared)
{
	struct ibv_srq_init_attr srq_attr = { .attr = { .max_wr = RECEIVE_DEPTH, .max_sge = 1 } };
	struct ibv_qp_init_attr attr = {
		.cap = { SEND_DEPTH, shared ? 0 : RECEIVE_DEPTH, 2, !shared, INLINE_SIZE },
		.qp_type = IBV_QPT_RC,
	};
	unsigned access = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE |
			  (trial->limits->atomics ? IBV_ACCESS_REMOTE_ATOMIC : 0);

	attr.send_cq = attr.recv_cq = trial->verbs_cq =
		ibv_create_cq(trial->pd->context, CQ_DEPTH, NULL, trial->events, 0);
	if (!trial->verbs_cq)
		return "cannot make a CQ";
	if (weft_mlx5_cq_open(&trial->cq, trial->verbs_cq))
		return "its completion entries are not of 64 bytes";
	attr.srq = trial->srq = shared ? ibv_create_srq(trial->pd, &srq_attr) : NULL;
	trial->qp = trial->srq || !shared ? ibv_create_qp(trial->doorbell.pd, &attr) : NULL;
	if (!trial->qp)
		return "cannot make a queue pair";
	if (weft_mlx5_sq_open(&trial->sq, trial->qp, &trial->doorbell) ||
	    (shared ? weft_mlx5_rq_open_shared(&trial->rq, trial->srq) :
		      weft_mlx5_rq_open(&trial->rq, trial->qp)))
		return "cannot take over its rings";
	return weft_loopback_connect(trial->qp, trial->port, access) ? "it has no loopback" : NULL;
}

/* A bound window holds on to its pair. */
static void close_pair(struct trial *trial)
{
	if (trial->window)
		ibv_dealloc_mw(trial->window);
	if (trial->qp)
		ibv_destroy_qp(trial->qp);
	if (trial->srq)
		ibv_destroy_srq(trial->srq);
	if (trial->verbs_cq)
		ibv_destroy_cq(trial->verbs_cq);
	weft_mlx5_rq_close(&trial->rq);
	trial->window = NULL;
	trial->qp = NULL;
	trial->srq = NULL;
	trial->verbs_cq = NULL;
}

static const char *try_pair(struct trial *trial, bool shared)
{
	static const struct {
		bool (*passes)(struct trial *trial);
		const char *failure;
	} steps[] = {
		{ sends_short, "a short send or its event went wrong" },
		{ chains, "a chain of sends, a write and a read went wrong" },
		{ does_atomics, "an atomic went wrong" },
		{ writes_through_a_window, "a write through a window went wrong" },
		{ sends_two_blocks, "a longer send or its event went wrong" },
		{ recycles, "a receive that was posted again went wrong" },
		{ flushes, "a flushed request went wrong" },
	};
	const char *failure = open_pair(trial, shared);

	memset(&trial->memory, 0, sizeof(trial->memory));
	for (size_t i = 0; i < LONG; i++)
		trial->memory.source[i] = (uint8_t)(i + 1);
	if (!failure && trial->limits->windows) {
		trial->window = ibv_alloc_mw(trial->pd, IBV_MW_TYPE_2);
		failure = trial->window ? NULL : "cannot make a window";
	}
	for (size_t i = 0; !failure && i < weft_count(steps); i++)
		failure = steps[i].passes(trial) ? NULL : steps[i].failure;
	close_pair(trial);
	return failure;
}

static const char *try_pairs(struct trial *trial)
{
	unsigned access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ |
			  IBV_ACCESS_REMOTE_WRITE |
			  (trial->limits->atomics ? IBV_ACCESS_REMOTE_ATOMIC : 0) |
			  (trial->limits->windows ? IBV_ACCESS_MW_BIND : 0);
	const char *failure;

	if (weft_mlx5_doorbell_open(&trial->doorbell, trial->pd))
		return "it has no doorbell register to spare";
	trial->events = ibv_create_comp_channel(trial->pd->context);
	if (!trial->events)
		return "cannot make a completion channel";
	trial->mr = ibv_reg_mr(trial->pd, &trial->memory, sizeof(trial->memory), access);
	if (!trial->mr)
		return "cannot register memory";
	failure = try_pair(trial, false);
	return failure || !trial->limits->max_srq_wr ? failure : try_pair(trial, true);
}

static const char *try_device(struct ibv_pd *pd, const struct weft_port *port,
			      const struct weft_limits *limits)
{
	struct trial *trial;
	const char *failure;

	if (!WEFT_MLX5_HAS_BARRIERS)
		return "weft lacks the barriers for this processor";
	if (getenv("MLX5_QP_SIGNATURE") || getenv("MLX5_SRQ_SIGNATURE"))
		return "MLX5_QP_SIGNATURE or MLX5_SRQ_SIGNATURE asks for signed entries";
	trial = calloc(1, sizeof(*trial));
	if (!trial)
		return "out of memory";
	trial->pd = pd;
	trial->port = port;
	trial->limits = limits;
	failure = try_pairs(trial);
	if (trial->mr)
		ibv_dereg_mr(trial->mr);
	if (trial->events)
		ibv_destroy_comp_channel(trial->events);
	weft_mlx5_doorbell_close(&trial->doorbell);
	free(trial);
	return failure;
}

bool weft_mlx5_check(struct ibv_pd *pd, const struct weft_port *port,
		     const struct weft_limits *limits)
{
	const char *failure;

	if (!limits->mlx5)
		return false;
	if (!weft_settings.mlx5) {
		weft_info("%s: FI_WEFT_MLX5 is off, so libmlx5 writes the queues", port->device);
		return false;
	}
	failure = try_device(pd, port, limits);
	if (failure)
		weft_warn("%s failed the self-check of direct queues: %s; libmlx5 writes the "
			  "queues instead, and FI_WEFT_MLX5=no skips the check",
			  port->device, failure);
	else
		weft_info("%s passed the self-check, so weft writes the queues", port->device);
	return !failure;
}
