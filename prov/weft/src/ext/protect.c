/* Posts a protected transfer as one chain whose lists alternate between blocks and tuples. */
#include "config.h"

#include "base/log.h"
#include "ext/extension.h"
#include "ext/protect.h"
#include "wire/tuple.h"
#include <stdlib.h>

enum {
	MAX_BLOCKS = 256,
	SLAB_TRANSFERS = 64,
	MAX_REQUESTS = 32, /* in one transfer: half of an RDM peer's send queue */
};

_Static_assert(MAX_REQUESTS <= (int)WEFT_CHAIN_REQUESTS, "a transfer fits one chain");

struct transfer {
	struct fi_weft_protected_msg msg;
	struct weft_tuple *tuples; /* registered, with room for MAX_BLOCKS */
	uint32_t tuples_lkey;
	uint64_t flags;
	size_t pending; /* requests that have not ended */
	int err; /* of the first request that failed; the rest were only swept away */
	struct ibv_wc failure;
	struct transfer *next_free;
};

struct slab {
	struct slab *next;
	struct weft_region tuples;
	struct transfer transfers[SLAB_TRANSFERS];
};

/* It grows as far as the send queues let it, so that slow peers can't take every transfer. */
struct weft_protector {
	struct slab *slabs;
	struct transfer *free;
};

void weft_protect_close(struct weft_ep *ep)
{
	if (!ep->protector)
		return;
	for (struct slab *slab = ep->protector->slabs, *next; slab; slab = next) {
		next = slab->next;
		weft_region_free(&slab->tuples, &ep->domain->device);
		free(slab);
	}
	free(ep->protector);
	ep->protector = NULL;
}

#ifndef HAVE_ISAL

int weft_protect_open(struct weft_ep *ep, void **ops)
{
	weft_warn("protected transfers were left out: build weft with ISA-L (libisal-dev)");
	return -FI_ENOSYS;
}

#else

static int add_slab(struct weft_ep *ep)
{
	size_t len = sizeof(struct weft_tuple) * MAX_BLOCKS * SLAB_TRANSFERS;
	struct weft_protector *protector = ep->protector;
	struct slab *slab = calloc(1, sizeof(*slab));
	struct weft_tuple *tuples;
	int ret;

	if (!slab)
		return -FI_ENOMEM;
	/* Only the first is needed, and so worth a log line. */
	if (protector->slabs)
		ret = weft_region_alloc(&slab->tuples, &ep->domain->device, len);
	else
		ret = weft_domain_alloc_region(ep->domain, &slab->tuples, len, "protection tuples",
					       NULL);
	if (ret) {
		free(slab);
		return ret;
	}
	tuples = (struct weft_tuple *)slab->tuples.start;
	for (size_t i = 0; i < SLAB_TRANSFERS; i++) {
		slab->transfers[i] = (struct transfer){ .tuples = tuples + i * MAX_BLOCKS,
							.tuples_lkey = slab->tuples.lkey,
							.next_free = protector->free };
		protector->free = &slab->transfers[i];
	}
	slab->next = protector->slabs;
	protector->slabs = slab;
	return 0;
}

/* Returns -FI_EAGAIN if no more can be pinned, but some are in flight. */
static int transfer_take(struct weft_ep *ep, struct transfer **transfer)
{
	int ret;

	if (!ep->protector && !(ep->protector = calloc(1, sizeof(*ep->protector))))
		return -FI_ENOMEM;
	if (!ep->protector->free && (ret = add_slab(ep))) {
		if (!ep->protector->slabs)
			return ret;
		ep->stats.again_send_queue++;
		return -FI_EAGAIN;
	}
	*transfer = ep->protector->free;
	ep->protector->free = (*transfer)->next_free;
	return 0;
}

static void transfer_report(struct weft_ep *ep, const struct transfer *transfer)
{
	struct fi_weft_protect_error mismatch = { 0 };
	void *context = transfer->msg.context;

	if (transfer->err)
		weft_report_failure(ep, context, transfer->flags, transfer->err,
				    &transfer->failure);
	else if (!(transfer->flags & FI_READ) || ep->closing ||
		 weft_tuples_check(&transfer->msg, transfer->tuples, &mismatch))
		weft_report_sent(ep, context, transfer->flags);
	else
		weft_report_error(
			ep, &(struct weft_cq_error){
				    .entry = { .op_context = context, .flags = transfer->flags },
				    .err = -FI_ECRC,
				    .detail = &mismatch,
				    .detail_len = sizeof(mismatch),
			    });
}

static void transfer_release(struct weft_ep *ep, struct transfer *transfer)
{
	if (--transfer->pending)
		return;
	transfer_report(ep, transfer);
	transfer->next_free = ep->protector->free;
	ep->protector->free = transfer;
}

static void request_done(struct weft_slot *slot, const struct ibv_wc *wc, int err)
{
	struct transfer *transfer = slot->context;

	if (err && !transfer->err) {
		transfer->err = err;
		transfer->failure.status = wc->status;
		transfer->failure.vendor_err = wc->vendor_err;
	}
	transfer_release(slot->owner, transfer);
}

/* The remote bytes in order are pieces 0, 1, 2...: a block, its tuple, the next block. */
static struct ibv_sge piece(const struct transfer *transfer, size_t index)
{
	const struct fi_weft_protected_msg *msg = &transfer->msg;
	const struct weft_region *data = msg->desc;
	size_t block = index / 2;

	if (index % 2)
		return (struct ibv_sge){ (uintptr_t)&transfer->tuples[block], FI_WEFT_TUPLE_SIZE,
					 transfer->tuples_lkey };
	return (struct ibv_sge){ (uintptr_t)msg->buf + block * msg->block_size, msg->block_size,
				 data->lkey };
}

/* The caller has seen to room. A post that fails all the same ends the transfer in an error. */
static void transfer_post(struct transfer *transfer, struct weft_sendq *queue, size_t pieces,
			  size_t width)
{
	uint64_t remote = transfer->msg.remote_addr, fence = transfer->flags & FI_FENCE;
	struct ibv_sge sge[WEFT_SEND_SGES];
	size_t next = 0;
	int ret;

	do {
		struct ibv_send_wr wr = {
			.opcode = transfer->flags & FI_READ ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE,
			.sg_list = sge,
			.wr.rdma = { remote, (uint32_t)transfer->msg.key },
		};

		while (next < pieces && (size_t)wr.num_sge < width) {
			sge[wr.num_sge] = piece(transfer, next++);
			remote += sge[wr.num_sge++].length;
		}
		transfer->pending++;
		ret = weft_sendq_post(
			queue, &wr, request_done, transfer,
			fence | (next < pieces ? FI_MORE : transfer->flags & FI_MORE));
		fence = 0;
	} while (!ret && next < pieces);
	if (ret) {
		transfer->pending--;
		if (!transfer->err)
			transfer->err = ret == -FI_EAGAIN ? -FI_EIO : ret;
	}
}

static size_t width_of(const struct weft_ep *ep, bool read)
{
	const struct weft_limits *limits = &ep->domain->device.limits;
	size_t width = weft_min(WEFT_SEND_SGES, limits->max_sge);

	return read ? weft_min(width, limits->max_sge_rd) : width;
}

static size_t protect_max_blocks(struct fid_ep *fid)
{
	const struct weft_ep *ep = weft_ep_of(&fid->fid);
	size_t requests = weft_min(MAX_REQUESTS, ep->info->tx_attr->size);

	return weft_min(MAX_BLOCKS, requests * width_of(ep, true) / 2);
}

static int check_msg(struct weft_ep *ep, const struct fi_weft_protected_msg *msg, bool read)
{
	if (!(ep->caps & FI_RMA))
		return -FI_EOPNOTSUPP;
	if (!msg || msg->key > UINT32_MAX)
		return -FI_EINVAL;
	if ((msg->block_size != 512 && msg->block_size != 4096) || msg->len % msg->block_size) {
		weft_warn(
			"protected transfer: %zu bytes in blocks of %u; use whole blocks of 512 or "
			"4096",
			msg->len, msg->block_size);
		return -FI_EINVAL;
	}
	if (msg->check & ~(FI_WEFT_GUARD | FI_WEFT_APP_TAG | FI_WEFT_REF_TAG)) {
		weft_warn("protected transfer: check mask %#x has bits that name no field",
			  msg->check);
		return -FI_EINVAL;
	}
	if (msg->len / msg->block_size > protect_max_blocks(&ep->handle.fid))
		return -FI_EMSGSIZE;
	if (!msg->len)
		return 0;
	return weft_extension_check_region(ep, "protected transfer", msg->desc, msg->buf, msg->len,
					   read);
}

static int start(struct weft_ep *ep, const struct fi_weft_protected_msg *msg, uint64_t flags)
{
	size_t pieces, width;
	struct transfer *transfer;
	bool read = flags & FI_READ;
	struct weft_qp *qp;
	int ret;

	if ((ret = check_msg(ep, msg, read)) || (ret = ep->class->route(ep, msg->addr, &qp)))
		return ret;
	if (ep->class->admits && !ep->class->admits(qp, flags))
		return -FI_EAGAIN;
	pieces = 2 * (msg->len / msg->block_size);
	width = weft_min(width_of(ep, read), qp->sendq.max_sge);
	ret = weft_extension_reserve(ep, &qp->sendq, weft_max(1, (pieces + width - 1) / width));
	if (ret || (ret = transfer_take(ep, &transfer)))
		return ret;

	/* One reference is ours: a refused chain ends its requests before the post returns. */
	*transfer = (struct transfer){ *msg, transfer->tuples, transfer->tuples_lkey, flags,
				       .pending = 1 };
	if (!read)
		weft_tuples_make(msg, transfer->tuples);
	weft_traffic_add(read ? &ep->stats.read : &ep->stats.write, msg->len);
	transfer_post(transfer, &qp->sendq, pieces, width);
	transfer_release(ep, transfer);
	return 0;
}

static ssize_t protect(struct fid_ep *fid, const struct fi_weft_protected_msg *msg, uint64_t flags,
		       uint64_t direction)
{
	struct weft_ep *ep = weft_ep_of(&fid->fid);
	int ret = weft_extension_enter(ep, flags, FI_COMPLETION | FI_MORE | FI_FENCE);

	if (ret)
		return ret;
	return weft_extension_leave(ep, start(ep, msg, flags | ep->tx_always | FI_RMA | direction));
}

static ssize_t protect_write(struct fid_ep *fid, const struct fi_weft_protected_msg *msg,
			     uint64_t flags)
{
	return protect(fid, msg, flags, FI_WRITE);
}

static ssize_t protect_read(struct fid_ep *fid, const struct fi_weft_protected_msg *msg,
			    uint64_t flags)
{
	return protect(fid, msg, flags, FI_READ);
}

int weft_protect_open(struct weft_ep *ep, void **ops)
{
	static struct fi_weft_protect_ops table = {
		.size = sizeof(table),
		.write = protect_write,
		.read = protect_read,
		.max_blocks = protect_max_blocks,
	};

	if (!ep->class->route)
		return -FI_ENOSYS;
	*ops = &table;
	return 0;
}

#endif
