/*
 * Finds out what a device can do. Drivers don't report their inline limit, and some report features
 * that they then refuse, so each is tried once.
 */
#include "transport/verbs/caps.h"
#include "base/log.h"
#include "base/settings.h"
#include "transport/verbs/iwarp.h"
#include "transport/verbs/loopback.h"
#include "transport/verbs/mlx5/check.h"
#include "transport/verbs/mlx5/library.h"
#include "transport/verbs/status.h"

enum {
	VENDOR_MELLANOX = 0x02c9,
	VENDOR_BROADCOM = 0x14e4,
	VENDOR_SOFT_ROCE = 0xffffff,
	VENDOR_SOFT_IWARP = 0x626d74,
	READS_MAX = 254, /* rdma_cm takes 255 to mean "the device's own" */
};

struct trial {
	const struct weft_port *port;
	struct weft_limits limits;
	struct ibv_device_attr device_attr;
	struct ibv_port_attr port_attr;
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_cq *cq;
};

/* A refusal is an answer. Any other failure may pass, so it must not be remembered as one. */
static int unless_refusal(int err)
{
	return err == -FI_EINVAL || err == -FI_EOPNOTSUPP || err == -FI_ENOSYS ||
			       err == -EPROTONOSUPPORT ?
		       0 :
		       err;
}

static size_t positive(int value)
{
	return value > 0 ? (size_t)value : 0;
}

/* mlx5's limit on depth is in 64-byte blocks, of which a request takes several. */
static size_t blocks_per_request(const struct ibv_device_attr *attr)
{
	if (attr->vendor_id != VENDOR_MELLANOX)
		return 1;
	return weft_settings.inline_size <= 256 ? 8 : 16;
}

static void take_reported(struct trial *trial)
{
	const struct ibv_device_attr *attr = &trial->device_attr;
	size_t half_cq = weft_max(positive(attr->max_cqe) / 2, 4) - 2;
	size_t blocks = blocks_per_request(attr);
	bool iwarp = trial->context->device->transport_type == IBV_TRANSPORT_IWARP;
	/* Without RNR retry a sender must know of a buffer, and an SRQ's may go to any sender. */
	bool srqs = attr->max_srq > 0 && !iwarp;

	trial->limits = (struct weft_limits){
		.max_qp = positive(attr->max_qp),
		.max_cq = positive(attr->max_cq),
		.max_mr = positive(attr->max_mr),
		.max_cqe = positive(attr->max_cqe),
		.max_send_wr = weft_min(positive(attr->max_qp_wr) / blocks, half_cq),
		.max_recv_wr = weft_min(positive(attr->max_qp_wr), half_cq),
		.max_srq_wr = srqs ? weft_min(positive(attr->max_srq_wr), half_cq) : 0,
		.max_sge = positive(attr->max_sge),
		.max_sge_rd = weft_max(positive(attr->max_sge_rd), 1),
		.max_message = trial->port_attr.max_msg_sz,
		.max_reads_out = weft_min(positive(attr->max_qp_init_rd_atom), READS_MAX),
		.max_reads_in = weft_min(positive(attr->max_qp_rd_atom), READS_MAX),
		.queue_pairs = true,
		/* bnxt_re waits for a resize in steps of 100 ms, and frees the ring if it fails. */
		.resizes_cqs = attr->vendor_id != VENDOR_BROADCOM,
		.rnr_retry = !iwarp,
		.iwarp = iwarp,
		.soft_roce = attr->vendor_id == VENDOR_SOFT_ROCE,
		.pins_queues =
			attr->vendor_id != VENDOR_SOFT_ROCE && attr->vendor_id != VENDOR_SOFT_IWARP,
		.mlx5 = weft_mlx5_drives(trial->context->device),
	};
	if (iwarp) {
		trial->limits.max_send_wr /= WEFT_IWARP_REQUESTS_PER_SLOT;
		trial->limits.max_message = weft_min(trial->limits.max_message, WEFT_IWARP_PIECE);
	}
}

static int try_srq(struct trial *trial)
{
	struct ibv_srq_init_attr attr = { .attr = { .max_wr = 2, .max_sge = 1 } };
	struct weft_limits *limits = &trial->limits;
	struct ibv_srq *srq;

	if (!limits->max_srq_wr)
		return 0;
	errno = EOPNOTSUPP; /* not every driver sets it when it refuses */
	srq = ibv_create_srq(trial->pd, &attr);
	if (!srq) {
		limits->max_srq_wr = 0;
		return unless_refusal(weft_errno());
	}
	ibv_destroy_srq(srq);
	limits->max_sge = weft_min(limits->max_sge, positive(trial->device_attr.max_srq_sge));
	return 0;
}

/* A bind completes before anything that could acknowledge it, so iWARP goes without. */
static int try_windows(struct trial *trial)
{
	struct ibv_mw *window;

	if (trial->limits.iwarp ||
	    !(trial->device_attr.device_cap_flags &
	      (IBV_DEVICE_MEM_WINDOW_TYPE_2A | IBV_DEVICE_MEM_WINDOW_TYPE_2B)))
		return 0;
	errno = EOPNOTSUPP;
	window = ibv_alloc_mw(trial->pd, IBV_MW_TYPE_2);
	if (!window)
		return unless_refusal(weft_errno());
	ibv_dealloc_mw(window);
	trial->limits.windows = true;
	return 0;
}

/* Lowers *inline_size if the driver grants less. */
static struct ibv_qp *create_qp(struct trial *trial, enum ibv_qp_type type, size_t *inline_size)
{
	struct ibv_qp_init_attr attr = {
		.send_cq = trial->cq,
		.recv_cq = trial->cq,
		.cap = { .max_send_wr = 2,
			 .max_recv_wr = 2,
			 .max_send_sge = weft_min(trial->limits.max_sge, WEFT_SEND_SGES),
			 .max_recv_sge = 1,
			 .max_inline_data = *inline_size },
		.qp_type = type,
		.sq_sig_all = 1,
	};
	struct ibv_qp *qp;

	errno = EOPNOTSUPP;
	qp = ibv_create_qp(trial->pd, &attr);
	if (qp)
		*inline_size = weft_min(*inline_size, attr.cap.max_inline_data);
	return qp;
}

static int try_inline(struct trial *trial, enum ibv_qp_type type, size_t *size)
{
	struct ibv_qp *qp = create_qp(trial, type, size);

	if (!qp)
		return weft_errno();
	ibv_destroy_qp(qp);
	return 0;
}

/* Lowers max_inline to what this type of queue pair takes. Fails if none can be made at all. */
static int fit_inline(struct trial *trial, enum ibv_qp_type type)
{
	size_t good = 0, bad = trial->limits.max_inline;
	int err;

	if (!try_inline(trial, type, &trial->limits.max_inline))
		return 0;
	err = try_inline(trial, type, &good);
	if (err)
		return err;
	while (bad - good > 1) {
		size_t asked = (good + bad) / 2, granted = asked;

		if (try_inline(trial, type, &granted) || granted < asked)
			bad = asked;
		else
			good = asked;
	}
	trial->limits.max_inline = good;
	return 0;
}

static int try_queue_pairs(struct trial *trial)
{
	int err;

	trial->limits.max_inline = weft_settings.inline_size;
	err = fit_inline(trial, IBV_QPT_RC);
	if (err || trial->limits.iwarp)
		return err;
	err = fit_inline(trial, IBV_QPT_UD);
	trial->limits.datagrams = !err;
	return unless_refusal(err);
}

/* Some devices count, or answer, in network order. Those are as good as having no atomics. */
static int try_atomics(struct trial *trial, struct ibv_qp *qp, struct ibv_mr *mr)
{
	static const uint64_t before = 0x01020304050607ffULL;
	volatile uint64_t *words = mr->addr;
	struct ibv_sge sge = { (uintptr_t)&words[1], sizeof(*words), mr->lkey };
	struct ibv_send_wr *bad, wr = {
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = IBV_WR_ATOMIC_FETCH_AND_ADD,
		.wr.atomic = { .remote_addr = (uintptr_t)words,
			       .compare_add = 1,
			       .rkey = mr->rkey },
	};
	int err;

	words[0] = before;
	words[1] = 0;
	err = weft_status_call(ibv_post_send(qp, &wr, &bad));
	if (err)
		return unless_refusal(err);
	trial->limits.atomics =
		!weft_loopback_await(trial->cq) && words[1] == before && words[0] == before + 1;
	if (!trial->limits.atomics)
		weft_info(
			"%s: a trial atomic gave no result in host order; the CPU will do atomics",
			trial->port->device);
	return 0;
}

/* A driver that lacks the opcode refuses the post, so the completion needn't be awaited. */
static int try_immediate(struct trial *trial, struct ibv_qp *qp)
{
	struct ibv_send_wr *bad, send = { .opcode = IBV_WR_SEND_WITH_IMM };
	struct ibv_recv_wr *bad_recv, recv = { 0 };
	int err = weft_status_call(ibv_post_recv(qp, &recv, &bad_recv));

	if (err)
		return err;
	err = weft_status_call(ibv_post_send(qp, &send, &bad));
	trial->limits.send_immediate = !err;
	return unless_refusal(err);
}

static int try_transfers(struct trial *trial)
{
	_Alignas(16) uint64_t words[2] = { 0 };
	struct ibv_mr *mr = NULL;
	size_t inline_size = 0;
	struct ibv_qp *qp = create_qp(trial, IBV_QPT_RC, &inline_size);
	unsigned atomics =
		trial->device_attr.atomic_cap != IBV_ATOMIC_NONE ? IBV_ACCESS_REMOTE_ATOMIC : 0;
	int err = qp ? weft_loopback_connect(qp, trial->port, IBV_ACCESS_REMOTE_WRITE | atomics) :
		       weft_errno();

	if (qp && err && err != -FI_ENOMEM) {
		/* Without loopback, believe only what InfiniBand and RoCE make mandatory. */
		weft_info("%s: no loopback (%s); the CPU will do atomics", trial->port->device,
			  fi_strerror(-err));
		trial->limits.send_immediate = true;
		ibv_destroy_qp(qp);
		return 0;
	}
	if (!err && atomics) {
		mr = ibv_reg_mr(trial->pd, words, sizeof(words),
				IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_ATOMIC);
		err = mr ? try_atomics(trial, qp, mr) : unless_refusal(weft_errno());
	}
	if (!err)
		err = try_immediate(trial, qp);
	if (qp)
		ibv_destroy_qp(qp);
	if (mr)
		ibv_dereg_mr(mr);
	return err;
}

static int try_all(struct trial *trial)
{
	static int (*const trials[])(struct trial *) = { try_srq, try_windows, try_queue_pairs };
	int err = weft_status_call(ibv_query_device(trial->context, &trial->device_attr));

	if (!err)
		err = weft_status_call(
			ibv_query_port(trial->context, trial->port->number, &trial->port_attr));
	if (err)
		return err;
	take_reported(trial);
	trial->pd = ibv_alloc_pd(trial->context);
	if (!trial->pd)
		return weft_errno();
	trial->cq = ibv_create_cq(trial->context, 8, NULL, NULL, 0);
	if (!trial->cq)
		err = weft_errno();
	for (size_t i = 0; !err && i < weft_count(trials); i++)
		err = trials[i](trial);
	/* An iWARP pair can't be connected to itself, and has no immediate data. */
	if (!err && !trial->limits.iwarp)
		err = try_transfers(trial);
	if (!err)
		trial->limits.direct_queues =
			weft_mlx5_check(trial->pd, trial->port, &trial->limits);
	if (trial->cq)
		ibv_destroy_cq(trial->cq);
	ibv_dealloc_pd(trial->pd);
	return err;
}

int weft_caps_find(struct weft_port *port, struct ibv_device *device, struct ibv_device_attr *attr)
{
	/* A context of its own: after a fork, rdma_cm's is still the parent's. */
	struct trial trial = { .port = port, .context = ibv_open_device(device) };
	int err;

	if (!trial.context)
		return weft_errno();
	err = try_all(&trial);
	ibv_close_device(trial.context);
	if (err)
		return err;
	port->limits = trial.limits;
	*attr = trial.device_attr;
	return 0;
}
