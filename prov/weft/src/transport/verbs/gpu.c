/* Registers GPU memory, and copies it with sends on a queue pair that is connected to itself. */
#include "transport/verbs/gpu.h"
#include "base/log.h"
#include "mem/cache.h"
#include "transport/verbs/loopback.h"
#include "transport/verbs/mlx5/library.h"
#include "transport/verbs/status.h"
#include <stdlib.h>
#include <string.h>

enum { BOUNCE_BYTES = 64 << 10 };

/* Sends need no remote key, so no peer can reach the bounce buffer. */
struct weft_mover {
	struct ibv_cq *cq;
	struct ibv_qp *qp;
	struct weft_region bounce;
};

static struct weft_nic *nic_of(struct weft_pd *pd)
{
	return weft_container(pd, struct weft_nic, device.pd);
}

void weft_mover_close(struct weft_nic *nic)
{
	struct weft_mover *mover = nic->mover;

	if (!mover)
		return;
	if (mover->qp)
		ibv_destroy_qp(mover->qp);
	if (mover->cq)
		ibv_destroy_cq(mover->cq);
	weft_region_free(&mover->bounce);
	free(mover);
	nic->mover = NULL;
}

static int open_mover(struct weft_nic *nic)
{
	struct weft_mover *mover = nic->mover = calloc(1, sizeof(*mover));
	struct ibv_qp_init_attr attr = {
		.cap = { .max_send_wr = 2, .max_recv_wr = 2, .max_send_sge = 1, .max_recv_sge = 1 },
		.qp_type = IBV_QPT_RC,
	};
	int err = mover ? weft_region_alloc(&mover->bounce, &nic->device.pd, BOUNCE_BYTES) :
			  -FI_ENOMEM;

	if (err)
		return err;
	attr.send_cq = attr.recv_cq = mover->cq = ibv_create_cq(nic->context, 4, NULL, NULL, 0);
	if (!mover->cq)
		return weft_errno();
	/* libmlx5 would copy a short message out of its completion with the CPU. */
	mover->qp = weft_nic_limits(nic)->mlx5 ? weft_mlx5_create_qp(nic->pd, &attr, false, true) :
						 ibv_create_qp(nic->pd, &attr);
	return mover->qp ? weft_loopback_connect(mover->qp, &nic->device.port, 0) : weft_errno();
}

static int ensure_mover(struct weft_nic *nic)
{
	int err = nic->mover ? 0 : open_mover(nic);

	if (err == -FI_ENOMEM && weft_cache_trim()) {
		weft_mover_close(nic);
		err = open_mover(nic);
	}
	if (err)
		weft_mover_close(nic);
	return err;
}

/*
 * No relaxed ordering, on which a flush could pass a write. The kernel binds no window to a
 * dmabuf.
 */
static int pin(struct weft_pd *pd, struct weft_region *region, struct weft_dmabuf dmabuf)
{
	struct weft_nic *nic = nic_of(pd);
	int flags = (int)weft_nic_access(nic, region->access);
	bool bindable = dmabuf.fd < 0 && weft_nic_limits(nic)->windows;
	struct ibv_mr *mr;
	int err;

	/* Now, so that no message that has arrived later finds no memory for it. */
	pthread_mutex_lock(&nic->mover_lock);
	err = ensure_mover(nic);
	pthread_mutex_unlock(&nic->mover_lock);
	if (err)
		return err;
	if (dmabuf.fd >= 0)
		mr = ibv_reg_dmabuf_mr(nic->pd, dmabuf.offset, region->len, region->start,
				       dmabuf.fd, flags);
	else
		mr = (ibv_reg_mr)(nic->pd, (void *)region->start, region->len,
				  flags | (bindable ? IBV_ACCESS_MW_BIND : 0));
	if (!mr)
		return weft_errno();
	region->handle = mr;
	region->lkey = mr->lkey;
	region->rkey = mr->rkey;
	region->bindable = bindable;
	return 0;
}

static int unpin(struct weft_region *region)
{
	int err = weft_status_call(ibv_dereg_mr(region->handle));

	return err == -FI_EINVAL ? -FI_EBUSY : err;
}

static int carry(struct weft_mover *mover, struct ibv_sge to, struct ibv_sge from)
{
	struct ibv_recv_wr *bad_receive, receive = { .sg_list = &to, .num_sge = 1 };
	struct ibv_send_wr *bad_send, send = { .opcode = IBV_WR_SEND,
					       .sg_list = &from,
					       .num_sge = 1,
					       .send_flags = IBV_SEND_SIGNALED };
	int err = weft_status_call(ibv_post_recv(mover->qp, &receive, &bad_receive));

	if (!err)
		err = weft_status_call(ibv_post_send(mover->qp, &send, &bad_send));
	for (int left = 2; !err && left; left--)
		err = weft_loopback_await(mover->cq);
	return err;
}

static int move_piece(struct weft_mover *mover, struct ibv_sge gpu, void *host, bool to_gpu)
{
	struct ibv_sge bounce = { mover->bounce.start, gpu.length, mover->bounce.lkey };
	int err;

	if (to_gpu) {
		memcpy((void *)mover->bounce.start, host, gpu.length);
		return carry(mover, gpu, bounce);
	}
	err = carry(mover, bounce, gpu);
	if (!err)
		memcpy(host, (const void *)mover->bounce.start, gpu.length);
	return err;
}

static int try_move(const struct weft_region *region, uintptr_t at, void *host, size_t len,
		    bool to_gpu)
{
	struct weft_nic *nic = nic_of(region->pd);
	int err = ensure_mover(nic);

	for (size_t done = 0; !err && done < len; done += BOUNCE_BYTES) {
		struct ibv_sge gpu = { at + done, (uint32_t)weft_min(len - done, BOUNCE_BYTES),
				       region->lkey };

		err = move_piece(nic->mover, gpu, (char *)host + done, to_gpu);
	}
	/* That also ends whatever the card had not finished. */
	if (err)
		weft_mover_close(nic);
	return err;
}

static int move(const struct weft_region *region, uintptr_t at, void *host, size_t len, bool to_gpu)
{
	struct weft_nic *nic = nic_of(region->pd);
	int err;

	pthread_mutex_lock(&nic->mover_lock);
	err = try_move(region, at, host, len, to_gpu);
	/* The queue pair may have failed while it was idle. */
	if (err)
		err = try_move(region, at, host, len, to_gpu);
	pthread_mutex_unlock(&nic->mover_lock);
	if (!err)
		return 0;
	weft_warn("%s cannot move %zu bytes %s GPU memory: %s; check ulimit -l, and that the "
		  "memory is still allocated",
		  weft_nic_name(nic), len, to_gpu ? "to" : "from", fi_strerror(-err));
	return err == -FI_ENOMEM ? err : -FI_EIO;
}

const struct weft_gpu_card weft_nic_gpu_card = { .pin = pin, .unpin = unpin, .move = move };
