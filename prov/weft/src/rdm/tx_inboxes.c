/* Hands out the inboxes of transmit contexts. */
#include "rdm/tx_inboxes.h"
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

static struct weft_ep **free_place(struct weft_tx_inboxes *inboxes)
{
	for (size_t i = 0; i < WEFT_TX_INBOXES; i++)
		if (!inboxes->holders[i])
			return &inboxes->holders[i];
	return NULL;
}

static struct weft_ep *least_used(const struct weft_tx_inboxes *inboxes)
{
	struct weft_ep *least = NULL;

	for (size_t i = 0; i < WEFT_TX_INBOXES; i++) {
		struct weft_ep *holder = inboxes->holders[i];

		if (holder && (!least || holder->users < least->users))
			least = holder;
	}
	return least;
}

int weft_tx_inboxes_join(struct weft_tx_inboxes *inboxes, struct weft_ep *ep)
{
	struct weft_ep **place;
	int err = 0;

	pthread_mutex_lock(&inboxes->lock);
	place = inboxes->at_limit ? NULL : free_place(inboxes);
	if (place)
		err = open_holder(place, ep);
	ep->srx = least_used(inboxes);
	if (ep->srx) {
		ep->srx->users++;
		inboxes->at_limit |= err != 0;
	}
	pthread_mutex_unlock(&inboxes->lock);
	return ep->srx ? 0 : err;
}

void weft_tx_inboxes_trim(struct weft_tx_inboxes *inboxes)
{
	pthread_mutex_lock(&inboxes->lock);
	for (size_t i = 0; i < WEFT_TX_INBOXES; i++) {
		if (inboxes->holders[i] && !inboxes->holders[i]->users) {
			close_holder(inboxes->holders[i]);
			inboxes->holders[i] = NULL;
			inboxes->at_limit = false;
		}
	}
	pthread_mutex_unlock(&inboxes->lock);
}

void weft_tx_inboxes_init(struct weft_tx_inboxes *inboxes)
{
	*inboxes = (struct weft_tx_inboxes){ .lock = PTHREAD_MUTEX_INITIALIZER };
}

void weft_tx_inboxes_destroy(struct weft_tx_inboxes *inboxes)
{
	pthread_mutex_destroy(&inboxes->lock);
}
