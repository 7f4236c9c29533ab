/* Keeps unexpected messages at their own size, and accounts for the memory. */
#include "proto/message.h"
#include "proto/flow.h"
#include "proto/framed.h"

static size_t footprint(const struct weft_message *message)
{
	return sizeof(struct weft_kept) + weft_message_body_len(message);
}

struct weft_kept *weft_message_keep(struct weft_inbox *inbox, const struct weft_message *message)
{
	struct weft_kept *kept = weft_heap_alloc(&inbox->messages, footprint(message));

	if (!kept)
		return NULL;
	kept->message = *message;
	kept->message.place = WEFT_LOOSE;
	weft_list_append(&message->origin->messages, &kept->sibling);
	inbox->kept_messages++;
	inbox->kept_bytes += footprint(message);
	inbox->peak_messages = weft_max(inbox->peak_messages, inbox->kept_messages);
	inbox->peak_bytes = weft_max(inbox->peak_bytes, inbox->kept_bytes);
	return kept;
}

void weft_kept_queue(struct weft_inbox *inbox, struct weft_kept *kept)
{
	kept->message.place = WEFT_QUEUED;
	kept->waiting.tag = kept->message.tag;
	kept->waiting.source = &kept->message.origin->source.index;
	weft_match_queue(weft_message_match(inbox, &kept->message), &kept->waiting);
}

static void loosen(struct weft_inbox *inbox, struct weft_kept *kept)
{
	if (kept->message.place == WEFT_QUEUED)
		weft_match_unqueue(weft_message_match(inbox, &kept->message), &kept->waiting);
	else if (kept->message.place == WEFT_CLAIMED)
		weft_multimap_remove(&inbox->claimed, &kept->claim);
}

void weft_kept_claim(struct weft_inbox *inbox, struct weft_kept *kept, const void *context)
{
	loosen(inbox, kept);
	kept->message.place = WEFT_CLAIMED;
	weft_multimap_insert(&inbox->claimed, &kept->claim, (uintptr_t)context);
}

struct weft_kept *weft_kept_claimed_by(struct weft_inbox *inbox, const void *context)
{
	struct weft_multimap_node *node = weft_multimap_first(&inbox->claimed, (uintptr_t)context);

	return node ? weft_container(node, struct weft_kept, claim) : NULL;
}

void weft_kept_free(struct weft_inbox *inbox, struct weft_kept *kept)
{
	const struct weft_message *message = &kept->message;
	struct weft_origin *origin = message->origin;
	unsigned cost = message->offered ? 1 : weft_packet_cost(message->len);

	loosen(inbox, kept);
	inbox->kept_messages--;
	inbox->kept_bytes -= footprint(message);
	weft_list_unlink(&kept->sibling);
	weft_heap_free(&inbox->messages, kept);
	if (unlikely(!weft_list_empty(&inbox->throttled)))
		weft_flow_ease(inbox, origin, cost);
	weft_origin_tidy(inbox, origin);
}

void weft_kept_purge(struct weft_inbox *inbox, struct weft_ep *ep)
{
	struct weft_list *origins = &weft_framed_of(ep)->origins;

	/* An origin goes with its last message. */
	while (!weft_list_empty(origins)) {
		struct weft_origin *origin = weft_list_first(origins, struct weft_origin, link);

		weft_kept_free(inbox,
			       weft_list_first(&origin->messages, struct weft_kept, sibling));
	}
}
