/* Keeps a rail's table of lent keys. */
#include "transport/shm/window.h"
#include "transport/shm/post.h"
#include <stdlib.h>

struct window {
	struct weft_window window;
	const struct weft_shm_channel *shm;
	struct weft_list link;
	struct weft_hash_node by_key; /* while it is bound */
	bool bound;
	struct weft_region lent; /* only its bounds and its access */
};

static struct window *own_of(struct weft_window *window)
{
	return weft_container(window, struct window, window);
}

static void unbind(struct window *own)
{
	if (own->bound)
		weft_hash_remove(&own->shm->rail->windows, &own->by_key);
	own->bound = false;
}

int weft_shm_window_get(struct weft_channel *channel, struct weft_window **window)
{
	struct weft_shm_channel *shm = weft_shm_channel_of(channel);
	struct window *own;

	if (channel->error)
		return -FI_ENOTCONN;
	own = malloc(sizeof(*own));
	if (!own)
		return -FI_ENOMEM;
	*own = (struct window){ .shm = shm };
	weft_list_append(&shm->windows, &own->link);
	*window = &own->window;
	return 0;
}

void weft_shm_window_put(struct weft_channel *channel, struct weft_window *window, bool revoked)
{
	struct window *own = own_of(window);

	unbind(own);
	window->watcher = NULL;
	weft_window_ended(window);
	weft_list_unlink(&own->link);
	free(own);
}

static uint32_t fresh_key(struct weft_shm_rail *rail)
{
	struct weft_pd *pd = &rail->rail.device->pd;
	uint32_t key;

	weft_pd_lock(pd);
	do
		key = ++rail->last_key | WEFT_SHM_WINDOW_BIT;
	while (weft_hash_find(&rail->windows, key) || weft_pd_find(pd, key));
	weft_pd_unlock(pd);
	return key;
}

int weft_shm_window_bind(struct weft_channel *channel, struct weft_window *window,
			 const struct weft_loan *loan, weft_done *done, void *context,
			 uint64_t flags)
{
	struct weft_shm_rail *rail = weft_shm_channel_of(channel)->rail;
	struct window *own = own_of(window);
	int err = weft_shm_post_nothing(channel, done, context, flags);

	if (err)
		return err;
	unbind(own);
	own->lent = (struct weft_region){ .start = (uintptr_t)loan->buf,
					  .len = loan->len,
					  .access = loan->access };
	window->key = fresh_key(rail);
	weft_hash_insert(&rail->windows, &own->by_key, window->key);
	own->bound = true;
	return 0;
}

int weft_shm_window_revoke(struct weft_channel *channel, struct weft_window *window,
			   weft_done *done, void *context, uint64_t flags)
{
	int err = weft_shm_post_nothing(channel, done, context, flags);

	if (!err)
		unbind(own_of(window));
	return err;
}

bool weft_shm_window_grants(const struct weft_shm_channel *shm,
			    const struct weft_record_target *target, uint64_t access)
{
	struct weft_hash_node *node = weft_hash_find(&shm->rail->windows, target->key);
	const struct window *own = node ? weft_container(node, struct window, by_key) : NULL;

	return own && own->shm == shm && !(access & ~own->lent.access) &&
	       target->addr == (uintptr_t)target->addr &&
	       weft_region_holds(&own->lent, (uintptr_t)target->addr, (size_t)target->len);
}

void weft_shm_window_stop_all(struct weft_shm_channel *shm)
{
	weft_list_each (&shm->windows, struct window, link, own) {
		unbind(own);
		weft_window_ended(&own->window);
	}
}

void weft_shm_window_free_all(struct weft_shm_channel *shm)
{
	weft_list_each (&shm->windows, struct window, link, own)
		free(own);
	weft_list_init(&shm->windows);
}
