/* An endpoint's listeners on its further rails, and its stock of branches. */
#include "base/log.h"
#include "proto/rails/branch.h"
#include <stdlib.h>

static int listen_on(struct weft_rails *rails, size_t index)
{
	struct weft_rail *rail = rails->rx->further[index].rail;
	struct weft_listener *listener;
	int err;

	rails->names[index] = rail->device->port.addr;
	err = rail->transport->bind(&listener, &rails->names[index]);
	if (err)
		return err;
	listener->on_event = weft_branch_on_request;
	listener->user = rails;
	weft_lock_enter(rails->ep->lock);
	err = rail->transport->listen(listener, rail, weft_info_tclass(rails->ep->info));
	if (err)
		rail->transport->unbind(listener);
	else
		rails->listeners[rails->count++] = listener;
	weft_lock_leave(rails->ep->lock);
	return err;
}

static void destroy(struct weft_rails *rails)
{
	weft_hash_destroy(&rails->tickets);
	weft_pool_destroy(&rails->stripes);
	free(rails);
}

void weft_rails_open(struct weft_framed *framed, const struct weft_rails_budget *budget)
{
	struct weft_rx *rx = framed->rx;
	struct weft_rails *rails = rx->further_count ? calloc(1, sizeof(*rails)) : NULL;
	int err = 0;

	framed->ep.stats.rails = 1;
	if (!rails)
		return;
	rails->ep = &framed->ep;
	rails->rx = rx;
	rails->budget = budget;
	weft_hash_init(&rails->tickets);
	weft_list_init(&rails->kept);
	weft_pool_init(&rails->stripes, sizeof(struct weft_stripe));
	while (!err && rails->count < rx->further_count)
		err = listen_on(rails, rails->count);
	if (err)
		weft_warn("cannot listen on %s, so long messages won't use it: %s; check its "
			  "address, or lower FI_WEFT_RAILS",
			  rx->further[rails->count].rail->device->port.device, fi_strerror(-err));
	framed->ep.stats.rails += rails->count;
	if (rails->count)
		framed->rails = rails;
	else
		destroy(rails);
}

void weft_rails_close(struct weft_framed *framed)
{
	struct weft_rails *rails = framed->rails;

	if (!rails)
		return;
	weft_lock_enter(framed->ep.lock);
	weft_assert(!rails->tickets.count);
	for (size_t i = 0; i < rails->count; i++)
		rails->listeners[i]->transport->unbind(rails->listeners[i]);
	framed->rails = NULL;
	weft_lock_leave(framed->ep.lock);
	destroy(rails);
}

void weft_rails_keep(struct weft_rails *rails, size_t most)
{
	while (rails->kept_count > most)
		weft_branch_drop(weft_list_first(&rails->kept, struct weft_branch, kept_link));
}
