/* Posts a protected transfer as one chain whose lists alternate between blocks and tuples. */
#include "api/ep/gpu.h"
#include "config.h"

#include "base/log.h"
#include "ext/extension.h"
#include "ext/protect.h"
#include "wire/keys.h"
#include "wire/tuple.h"
#include <stdlib.h>

enum {
	MAX_BLOCKS = 256,
	SLAB_TRANSFERS = 64,
	MAX_REQUESTS = 32, /* in one transfer, with as many SGEs as the device takes */
};

struct transfer {
	struct fi_weft_protected_msg msg;
	struct weft_tuple *tuples; /* registered, with room for MAX_BLOCKS */
	const struct weft_region *region; /* of those */
	uint64_t flags;
	size_t pending; /* requests that have not ended */
	size_t posted, width; /* pieces so far, and in each request */
	struct weft_errand errand;
	int err; /* of the first request that failed; the rest were only swept away */
	struct weft_status failure;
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
		weft_region_free(&slab->tuples);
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
		ret = weft_region_alloc_for(&slab->tuples, &ep->domain->device->pd, len, FI_READ);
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
							.region = &slab->tuples,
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

static void request_done(struct weft_slot *slot, const struct weft_status *status, int err)
{
	struct transfer *transfer = slot->context;

	if (err && !transfer->err) {
		transfer->err = err;
		transfer->failure = status ? *status : (struct weft_status){ 0 };
	}
	transfer_release(slot->owner, transfer);
}

/* The remote bytes in order are pieces 0, 1, 2...: a block, its tuple, the next block. */
static struct weft_sge piece(const struct transfer *transfer, size_t index)
{
	const struct fi_weft_protected_msg *msg = &transfer->msg;
	size_t block = index / 2;

	if (index % 2)
		return (struct weft_sge){ &transfer->tuples[block], FI_WEFT_TUPLE_SIZE,
					  transfer->region };
	return (struct weft_sge){ (char *)msg->buf + block * msg->block_size, msg->block_size,
				  msg->desc };
}

static size_t pieces_of(const struct fi_weft_protected_msg *msg)
{
	return 2 * (msg->len / msg->block_size);
}

/* Posts the next request. One that fails ends the transfer in an error. */
static void post_request(struct transfer *transfer, struct weft_channel *channel)
{
	const struct fi_weft_protected_msg *msg = &transfer->msg;
	size_t next = transfer->posted, pieces = pieces_of(msg);
	struct weft_sge sge[WEFT_SEND_SGES];
	struct weft_request request = {
		.opcode = transfer->flags & FI_READ ? WEFT_READ : WEFT_WRITE,
		.sges = sge,
		.remote = msg->remote_addr + next / 2 * (msg->block_size + FI_WEFT_TUPLE_SIZE) +
			  next % 2 * msg->block_size,
		.key = msg->key,
		.done = request_done,
		.context = transfer,
		.flags = transfer->flags & (next ? FI_READ : FI_READ | FI_FENCE),
	};
	ssize_t ret;

	while (next < pieces && request.count < transfer->width)
		sge[request.count++] = piece(transfer, next++);
	request.flags |= next < pieces ? FI_MORE : transfer->flags & FI_MORE;
	transfer->posted = next;
	transfer->pending++;
	ret = channel->transport->access(channel, &request);
	if (ret < 0) {
		transfer->pending--;
		if (!transfer->err)
			transfer->err = ret == -FI_EAGAIN ? -FI_EIO : (int)ret;
	}
}

static bool has_more(const struct transfer *transfer)
{
	return !transfer->err && transfer->posted < pieces_of(&transfer->msg);
}

static int errand_step(struct weft_errand *errand, struct weft_channel *channel)
{
	struct transfer *transfer = weft_container(errand, struct transfer, errand);

	while (has_more(transfer) && weft_channel_room(channel))
		post_request(transfer, channel);
	return has_more(transfer) ? -FI_EAGAIN : 0;
}

static void errand_end(struct weft_errand *errand, struct weft_ep *ep, int err)
{
	struct transfer *transfer = weft_container(errand, struct transfer, errand);

	if (!transfer->err)
		transfer->err = err;
	transfer_release(ep, transfer);
}

static size_t width_of(const struct weft_ep *ep, bool read)
{
	const struct weft_limits *limits = &ep->domain->port.limits;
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
	if (msg && ep->domain->hmem && weft_key_is_gpus(msg->key))
		return weft_gpu_refuse("protected transfer");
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
	size_t width, requests;
	struct transfer *transfer;
	bool read = flags & FI_READ, fits;
	struct weft_channel *channel;
	int ret;

	if ((ret = check_msg(ep, msg, read)) || (ret = ep->class->route(ep, msg->addr, &channel)))
		return ret;
	if (!ep->class->admits(channel, flags))
		return -FI_EAGAIN;
	width = weft_min(width_of(ep, read), read ? channel->caps.read_sges : channel->caps.sges);
	requests = weft_max(1, (pieces_of(msg) + width - 1) / width);
	fits = requests <= channel->depth || !ep->class->run_errand;
	ret = weft_extension_reserve(ep, channel, fits ? requests : 1);
	if (ret || (ret = transfer_take(ep, &transfer)))
		return ret;

	/* One reference is ours: a refused chain ends its requests before the post returns. */
	*transfer = (struct transfer){ *msg,
				       transfer->tuples,
				       transfer->region,
				       flags,
				       .pending = 1,
				       .width = width,
				       .errand = { errand_step, errand_end } };
	if (!read)
		weft_tuples_make(msg, transfer->tuples);
	weft_traffic_add(read ? &ep->stats.read : &ep->stats.write, msg->len);
	if (fits) {
		do
			post_request(transfer, channel);
		while (has_more(transfer));
	} else if (!(ret = ep->class->run_errand(channel, &transfer->errand))) {
		return 0;
	}
	errand_end(&transfer->errand, ep, ret);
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
