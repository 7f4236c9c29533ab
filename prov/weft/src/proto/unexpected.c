/* Keeps unexpected messages at their own size, and accounts for the memory. */
#include "proto/unexpected.h"
#include "proto/flow.h"
#include "proto/framed.h"

static void loosen(struct weft_rx *rx, struct weft_unexpected *unexpected)
{
	if (unexpected->message.place == WEFT_QUEUED)
		weft_match_unqueue(weft_message_match(rx, &unexpected->message),
				   &unexpected->queued);
	else if (unexpected->message.place == WEFT_CLAIMED)
		weft_multimap_remove(&rx->claimed, &unexpected->claim);
}

void weft_unexpected_claim(struct weft_rx *rx, struct weft_unexpected *unexpected,
			   const void *context)
{
	loosen(rx, unexpected);
	unexpected->message.place = WEFT_CLAIMED;
	weft_multimap_insert(&rx->claimed, &unexpected->claim, (uintptr_t)context);
}

struct weft_unexpected *weft_unexpected_claimed_by(struct weft_rx *rx, const void *context)
{
	struct weft_multimap_node *node = weft_multimap_first(&rx->claimed, (uintptr_t)context);

	return node ? weft_container(node, struct weft_unexpected, claim) : NULL;
}

void weft_unexpected_free(struct weft_rx *rx, struct weft_unexpected *unexpected)
{
	loosen(rx, unexpected);
	weft_unexpected_free_loose(rx, unexpected);
}

void weft_unexpected_free_slowly(struct weft_rx *rx, struct weft_unexpected *unexpected)
{
	const struct weft_message *message = &unexpected->message;
	struct weft_origin *origin = message->origin;
	unsigned cost = message->offered ? 1 : weft_packet_cost(message->len);

	weft_heap_free(&rx->messages, unexpected);
	if (!weft_list_empty(&rx->throttled))
		weft_flow_ease(rx, origin, cost);
	weft_origin_tidy(rx, origin);
}

void weft_unexpected_purge(struct weft_rx *rx, struct weft_ep *ep)
{
	struct weft_list *origins = &weft_framed_of(ep)->origins;

	/* An origin goes with its last message. */
	while (!weft_list_empty(origins)) {
		struct weft_origin *origin = weft_list_first(origins, struct weft_origin, link);

		weft_unexpected_free(
			rx, weft_list_first(&origin->messages, struct weft_unexpected, sibling));
	}
}
