/* Hands out the rx contexts of transmit contexts. */
#include "endpoint/rdm/tx_pool.h"
#include "base/settings.h"
#include "proto/framed.h"
#include <stdlib.h>

enum { BUFFERS = 40 };

static int enable_holder(struct weft_ep *ep)
{
	return weft_framed_start(weft_framed_of(ep), weft_min(weft_settings.rx_buffers, BUFFERS));
}

static void close_holder(struct weft_ep *ep)
{
	weft_framed_stop(weft_framed_of(ep));
	weft_ep_destroy(ep);
	free(weft_framed_of(ep));
}

static const struct weft_ep_class holder_class = { .enable = enable_holder, .close = close_holder };

static int open_holder(struct weft_ep **holder, const struct weft_ep *ep)
{
	struct weft_framed *framed = calloc(1, sizeof(*framed));
	struct fid_ep *fid;
	int err;

	if (!framed)
		return -FI_ENOMEM;
	err = weft_srx_open(&framed->ep, &holder_class, ep->domain, ep->info->rx_attr, &fid, NULL);
	if (!err)
		*holder = &framed->ep;
	return err;
}

static struct weft_ep **free_place(struct weft_tx_pool *pool)
{
	for (size_t i = 0; i < WEFT_TX_POOL_SIZE; i++)
		if (!pool->holders[i])
			return &pool->holders[i];
	return NULL;
}

static struct weft_ep *least_used(const struct weft_tx_pool *pool)
{
	struct weft_ep *least = NULL;

	for (size_t i = 0; i < WEFT_TX_POOL_SIZE; i++) {
		struct weft_ep *holder = pool->holders[i];

		if (holder && (!least || holder->users < least->users))
			least = holder;
	}
	return least;
}

int weft_tx_pool_join(struct weft_tx_pool *pool, struct weft_ep *ep)
{
	struct weft_ep **place;
	int err = 0;

	pthread_mutex_lock(&pool->lock);
	place = pool->at_limit ? NULL : free_place(pool);
	if (place)
		err = open_holder(place, ep);
	ep->srx = least_used(pool);
	if (ep->srx) {
		ep->srx->users++;
		pool->at_limit |= err != 0;
	}
	pthread_mutex_unlock(&pool->lock);
	return ep->srx ? 0 : err;
}

void weft_tx_pool_trim(struct weft_tx_pool *pool)
{
	pthread_mutex_lock(&pool->lock);
	for (size_t i = 0; i < WEFT_TX_POOL_SIZE; i++) {
		if (pool->holders[i] && !pool->holders[i]->users) {
			close_holder(pool->holders[i]);
			pool->holders[i] = NULL;
			pool->at_limit = false;
		}
	}
	pthread_mutex_unlock(&pool->lock);
}

void weft_tx_pool_init(struct weft_tx_pool *pool)
{
	*pool = (struct weft_tx_pool){ .lock = PTHREAD_MUTEX_INITIALIZER };
}

void weft_tx_pool_destroy(struct weft_tx_pool *pool)
{
	pthread_mutex_destroy(&pool->lock);
}
