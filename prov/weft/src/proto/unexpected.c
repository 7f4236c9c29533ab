/* Keeps unexpected messages at their own size, and accounts for the memory. */
#include "proto/unexpected.h"
#include "proto/flow.h"
#include "proto/framed.h"

static size_t footprint(const struct weft_message *message)
{
	return sizeof(struct weft_unexpected) + weft_message_body_len(message);
}

struct weft_unexpected *weft_unexpected_open(struct weft_rx *rx, const struct weft_message *message)
{
	struct weft_unexpected *unexpected = weft_heap_alloc(&rx->messages, footprint(message));

	if (!unexpected)
		return NULL;
	unexpected->message = *message;
	unexpected->message.place = WEFT_LOOSE;
	weft_list_append(&message->origin->messages, &unexpected->sibling);
	rx->unexpected_messages++;
	rx->unexpected_bytes += footprint(message);
	rx->peak_messages = weft_max(rx->peak_messages, rx->unexpected_messages);
	rx->peak_bytes = weft_max(rx->peak_bytes, rx->unexpected_bytes);
	return unexpected;
}

void weft_unexpected_queue(struct weft_rx *rx, struct weft_unexpected *unexpected)
{
	unexpected->message.place = WEFT_QUEUED;
	unexpected->queued.tag = unexpected->message.tag;
	unexpected->queued.source = &unexpected->message.origin->source.index;
	weft_match_queue(weft_message_match(rx, &unexpected->message), &unexpected->queued);
}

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
	const struct weft_message *message = &unexpected->message;
	struct weft_origin *origin = message->origin;
	unsigned cost = message->offered ? 1 : weft_packet_cost(message->len);

	loosen(rx, unexpected);
	rx->unexpected_messages--;
	rx->unexpected_bytes -= footprint(message);
	weft_list_unlink(&unexpected->sibling);
	weft_heap_free(&rx->messages, unexpected);
	if (unlikely(!weft_list_empty(&rx->throttled)))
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
