/* Allocates, binds and revokes memory windows, and keeps spare ones. */
#include "transport/verbs/window.h"
#include "transport/verbs/sendq.h"
#include <stdlib.h>

enum { SPARES_MAX = 1024 };

struct window {
	struct weft_window window;
	struct ibv_mw *mw; /* NULL once the queue pair has stopped */
	bool bound; /* or may be; it is then in the engine's `bound` */
	struct weft_hash_node node;
	struct weft_list link;
};

static struct window *own_of(struct weft_window *window)
{
	return weft_container(window, struct window, window);
}

static int allocate(struct weft_nic *nic, struct window **allocated)
{
	struct window *own = calloc(1, sizeof(*own));

	if (!own)
		return -FI_ENOMEM;
	own->mw = ibv_alloc_mw(nic->pd, IBV_MW_TYPE_2);
	if (!own->mw) {
		int err = weft_errno();

		free(own);
		return err;
	}
	own->window.key = own->mw->rkey;
	*allocated = own;
	return 0;
}

static void unlist(struct weft_windows *windows, struct window *own)
{
	if (own->bound)
		weft_hash_remove(&windows->bound, &own->node);
	own->bound = false;
}

static void deallocate(struct weft_windows *windows, struct window *own)
{
	if (own->mw)
		ibv_dealloc_mw(own->mw);
	own->mw = NULL;
	unlist(windows, own);
	weft_window_ended(&own->window);
}

int weft_window_get(struct weft_channel *channel, struct weft_window **window)
{
	struct weft_qp *qp = weft_qp_of(channel);
	struct weft_windows *windows = &qp->engine->windows;
	struct window *own;

	if (!channel->caps.windows)
		return -FI_EOPNOTSUPP;
	if (channel->error)
		return -FI_ENOTCONN;
	if (windows->spare_count) {
		own = weft_list_first(&windows->spares, struct window, link);
		weft_list_unlink(&own->link);
		windows->spare_count--;
	} else {
		int err = allocate(qp->engine->nic, &own);

		if (err)
			return err;
	}
	weft_list_append(&qp->windows, &own->link);
	*window = &own->window;
	return 0;
}

void weft_window_put(struct weft_channel *channel, struct weft_window *window, bool revoked)
{
	struct weft_windows *windows = &weft_qp_of(channel)->engine->windows;
	struct window *own = own_of(window);

	window->watcher = NULL;
	weft_list_unlink(&own->link);
	if (own->mw && (revoked || !own->bound) && windows->spare_count < SPARES_MAX) {
		unlist(windows, own);
		weft_window_ended(window);
		weft_list_append(&windows->spares, &own->link);
		windows->spare_count++;
		return;
	}
	deallocate(windows, own);
	free(own);
}

/*
 * When Soft-RoCE repeats a lost or refused request, it also repeats the binds behind it, which
 * fails the pair. So there a bind follows only other binds, or a revoke, which the device fences.
 */
static bool may_bind(struct weft_qp *qp)
{
	return !weft_nic_limits(qp->engine->nic)->soft_roce ||
	       qp->channel.posted == qp->windows_end || weft_sendq_quiesce(qp);
}

static int post(struct weft_qp *qp, struct ibv_send_wr *wr, weft_done *done, void *context,
		uint64_t flags)
{
	int err = weft_sendq_post(qp, wr, done, context, flags);

	if (!err)
		qp->windows_end = qp->channel.posted;
	return err;
}

int weft_window_bind(struct weft_channel *channel, struct weft_window *window,
		     const struct weft_loan *loan, weft_done *done, void *context, uint64_t flags)
{
	struct ibv_send_wr wr = { .opcode = IBV_WR_BIND_MW };
	struct ibv_mw_bind_info *info = &wr.bind_mw.bind_info;
	struct window *own = own_of(window);
	int err;

	if (!loan->region->bindable)
		return -FI_EACCES;
	if (channel->error)
		return -FI_ENOTCONN;
	if (!may_bind(weft_qp_of(channel)))
		return -FI_EAGAIN;
	/* Drivers name the window by this key, and leave it to us to follow a type-2 bind. */
	own->mw->rkey = window->key;
	wr.bind_mw.mw = own->mw;
	wr.bind_mw.rkey = ibv_inc_rkey(window->key);
	info->mr = loan->region->handle;
	info->addr = (uintptr_t)loan->buf;
	info->length = loan->len;
	if (loan->access & FI_REMOTE_READ)
		info->mw_access_flags |= IBV_ACCESS_REMOTE_READ;
	if (loan->access & FI_REMOTE_WRITE)
		info->mw_access_flags |= IBV_ACCESS_REMOTE_WRITE;
	err = post(weft_qp_of(channel), &wr, done, context, flags);
	if (err)
		return err;
	window->key = wr.bind_mw.rkey;
	window->revoked = false;
	own->bound = true;
	weft_hash_insert(&weft_qp_of(channel)->engine->windows.bound, &own->node, window->key);
	return 0;
}

int weft_window_revoke(struct weft_channel *channel, struct weft_window *window, weft_done *done,
		       void *context, uint64_t flags)
{
	struct ibv_send_wr wr = { .opcode = IBV_WR_LOCAL_INV, .invalidate_rkey = window->key };

	return post(weft_qp_of(channel), &wr, done, context, flags);
}

void weft_windows_note_revoked(struct weft_windows *windows, uint32_t key)
{
	struct weft_hash_node *node = weft_hash_find(&windows->bound, key);
	struct window *own = node ? weft_container(node, struct window, node) : NULL;

	if (own) {
		own->window.revoked = true;
		unlist(windows, own);
	}
}

static void free_list(struct weft_windows *windows, struct weft_list *list)
{
	weft_list_each (list, struct window, link, own) {
		deallocate(windows, own);
		free(own);
	}
	weft_list_init(list);
}

void weft_window_stop_all(struct weft_qp *qp)
{
	weft_list_each (&qp->windows, struct window, link, own)
		deallocate(&qp->engine->windows, own);
}

void weft_window_free_all(struct weft_qp *qp)
{
	free_list(&qp->engine->windows, &qp->windows);
}

void weft_windows_init(struct weft_windows *windows)
{
	weft_hash_init(&windows->bound);
	weft_list_init(&windows->spares);
	windows->spare_count = 0;
}

void weft_windows_destroy(struct weft_windows *windows)
{
	free_list(windows, &windows->spares);
	weft_hash_destroy(&windows->bound);
}
