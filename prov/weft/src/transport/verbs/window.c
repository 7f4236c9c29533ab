/* Allocates, binds and revokes memory windows, and keeps a few spare for each queue pair. */
#include "transport/verbs/window.h"
#include "transport/verbs/status.h"
#include <stdlib.h>

enum { SPARES_MAX = 64 };

static int allocate(struct weft_device *device, struct weft_window **allocated)
{
	struct weft_window *window = calloc(1, sizeof(*window));

	if (!window)
		return -FI_ENOMEM;
	window->mw = ibv_alloc_mw(device->pd, IBV_MW_TYPE_2);
	if (!window->mw) {
		int err = weft_status_errno();

		free(window);
		return err;
	}
	window->key = window->mw->rkey;
	*allocated = window;
	return 0;
}

static void deallocate(struct weft_window *window)
{
	if (window->mw)
		ibv_dealloc_mw(window->mw);
	window->mw = NULL;
	window->bound = false;
}

int weft_window_get(struct weft_qp *qp, struct weft_window **window)
{
	struct weft_device *device = qp->sendq.engine->device;

	if (!device->limits.windows)
		return -FI_EOPNOTSUPP;
	if (qp->error)
		return -FI_ENOTCONN;
	if (qp->spare_count) {
		*window = weft_list_first(&qp->spare_windows, struct weft_window, link);
		weft_list_unlink(&(*window)->link);
		qp->spare_count--;
	} else {
		int err = allocate(device, window);

		if (err)
			return err;
	}
	weft_list_append(&qp->windows, &(*window)->link);
	return 0;
}

void weft_window_put(struct weft_qp *qp, struct weft_window *window, bool revoked)
{
	weft_list_unlink(&window->link);
	if (window->mw && (revoked || !window->bound) && qp->spare_count < SPARES_MAX) {
		window->bound = false;
		weft_list_append(&qp->spare_windows, &window->link);
		qp->spare_count++;
		return;
	}
	deallocate(window);
	free(window);
}

/*
 * When Soft-RoCE repeats a lost or refused request, it also repeats the binds behind it, which
 * fails the pair. So there a bind follows only other binds, or a revoke, which the device fences.
 */
static bool may_bind(struct weft_qp *qp)
{
	return !qp->sendq.engine->device->limits.soft_roce || qp->error ||
	       qp->sendq.posted == qp->windows_end || weft_sendq_quiesce(&qp->sendq);
}

static int post(struct weft_qp *qp, struct ibv_send_wr *wr, weft_done *done, void *context,
		uint64_t flags)
{
	int err = weft_sendq_post(&qp->sendq, wr, done, context, flags);

	if (!err)
		qp->windows_end = qp->sendq.posted;
	return err;
}

int weft_window_bind(struct weft_qp *qp, struct weft_window *window,
		     const struct weft_region *region, const void *buf, size_t len, uint64_t access,
		     weft_done *done, void *context, uint64_t flags)
{
	struct ibv_send_wr wr = { .opcode = IBV_WR_BIND_MW };
	struct ibv_mw_bind_info *info = &wr.bind_mw.bind_info;
	int err;

	if (!region->bindable)
		return -FI_EACCES;
	if (!may_bind(qp))
		return -FI_EAGAIN;
	/* Drivers name the window by this key, and leave it to us to follow a type-2 bind. */
	window->mw->rkey = window->key;
	wr.bind_mw.mw = window->mw;
	wr.bind_mw.rkey = ibv_inc_rkey(window->key);
	info->mr = region->mr;
	info->addr = (uintptr_t)buf;
	info->length = len;
	if (access & FI_REMOTE_READ)
		info->mw_access_flags |= IBV_ACCESS_REMOTE_READ;
	if (access & FI_REMOTE_WRITE)
		info->mw_access_flags |= IBV_ACCESS_REMOTE_WRITE;
	err = post(qp, &wr, done, context, flags);
	if (err)
		return err;
	window->key = wr.bind_mw.rkey;
	window->bound = true;
	return 0;
}

int weft_window_revoke(struct weft_qp *qp, struct weft_window *window, weft_done *done,
		       void *context, uint64_t flags)
{
	struct ibv_send_wr wr = { .opcode = IBV_WR_LOCAL_INV, .invalidate_rkey = window->key };

	return post(qp, &wr, done, context, flags);
}

static void free_list(struct weft_list *list)
{
	weft_list_each (list, struct weft_window, link, window) {
		deallocate(window);
		free(window);
	}
	weft_list_init(list);
}

void weft_window_stop_all(struct weft_qp *qp)
{
	weft_list_each (&qp->windows, struct weft_window, link, window) {
		deallocate(window);
		if (window->watcher)
			*window->watcher = NULL;
		window->watcher = NULL;
	}
	free_list(&qp->spare_windows);
	qp->spare_count = 0;
}

void weft_window_free_all(struct weft_qp *qp)
{
	free_list(&qp->windows);
}
