/* Keeps each origin's source in step with the address vector. */
#include "proto/origin.h"
#include "proto/framed.h"
#include <stdlib.h>

static void resolve(struct weft_rx *rx, struct weft_origin *origin)
{
	fi_addr_t before = origin->source.index;

	if (origin->ep->av)
		origin->source = weft_av_source(origin->ep->av, &origin->name);
	if (origin->source.index == before)
		return;
	weft_list_each (&origin->messages, struct weft_unexpected, sibling, unexpected)
		if (unexpected->message.place == WEFT_QUEUED)
			weft_match_resort(weft_message_match(rx, &unexpected->message),
					  &unexpected->queued);
}

static void resolve_all(struct weft_rx *rx)
{
	for (size_t i = 0; i <= rx->origins.mask; i++) {
		weft_list_each (&rx->origins.buckets[i], struct weft_origin, by_name.link, origin)
			resolve(rx, origin);
	}
}

/* Follows the changes one by one, unless there are more of them than origins. */
void weft_origin_catch_up(struct weft_rx *rx)
{
	unsigned seen = rx->av_generation, now = atomic_load(&weft_av_generation);
	uint32_t key;

	rx->av_generation = now;
	for (; seen != now && now - seen <= rx->origins.count && weft_av_change(seen, &key);
	     seen++) {
		weft_multimap_each (&rx->origins, key, struct weft_origin, by_name, origin)
			resolve(rx, origin);
	}
	if (seen != now)
		resolve_all(rx);
}

struct weft_origin *weft_origin_open(struct weft_rx *rx, struct weft_ep *ep, struct weft_conn *conn,
				     const union weft_addr *name)
{
	struct weft_origin *origin = malloc(sizeof(*origin));

	if (!origin)
		return NULL;
	*origin = (struct weft_origin){ WEFT_NO_SOURCE, .ep = ep, .conn = conn, .name = *name };
	weft_list_init(&origin->messages);
	resolve(rx, origin);
	weft_multimap_insert(&rx->origins, &origin->by_name, weft_av_key(name));
	weft_list_append(&weft_framed_of(ep)->origins, &origin->link);
	return origin;
}

void weft_origin_tidy(struct weft_rx *rx, struct weft_origin *origin)
{
	if (origin->conn || !weft_list_empty(&origin->messages))
		return;
	weft_multimap_remove(&rx->origins, &origin->by_name);
	weft_list_unlink(&origin->link);
	free(origin);
}
