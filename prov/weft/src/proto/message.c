/* Keeps unexpected messages at their own size, and accounts for the memory. */
#include "proto/message.h"
#include "proto/flow.h"

static size_t footprint(const struct weft_message *message)
{
	return sizeof(*message) + weft_message_body_len(message);
}

struct weft_message *weft_message_keep(struct weft_inbox *inbox, const struct weft_message *message)
{
	struct weft_message *kept = weft_heap_alloc(&inbox->messages, footprint(message));

	if (!kept)
		return NULL;
	*kept = *message;
	kept->waiting.source = &kept->origin->addr;
	kept->origin->messages++;
	inbox->kept_messages++;
	inbox->kept_bytes += footprint(kept);
	inbox->peak_messages = weft_max(inbox->peak_messages, inbox->kept_messages);
	inbox->peak_bytes = weft_max(inbox->peak_bytes, inbox->kept_bytes);
	return kept;
}

void weft_message_free(struct weft_inbox *inbox, struct weft_message *kept)
{
	struct weft_origin *origin = kept->origin;
	unsigned cost = kept->offered ? 1 : weft_packet_cost(kept->len);

	inbox->kept_messages--;
	inbox->kept_bytes -= footprint(kept);
	origin->messages--;
	weft_heap_free(&inbox->messages, kept);
	if (unlikely(!weft_list_empty(&inbox->throttled)))
		weft_flow_ease(inbox, origin, cost);
	weft_origin_tidy(origin);
}

void weft_message_purge(struct weft_inbox *inbox, const struct weft_ep *ep)
{
	for (size_t i = 0; i < WEFT_SPACES; i++) {
		struct weft_match *match = &inbox->match[i];

		weft_list_each (&match->arrivals, struct weft_message, waiting.arrival, kept) {
			if (kept->origin->ep == ep) {
				weft_match_unqueue(match, &kept->waiting);
				weft_message_free(inbox, kept);
			}
		}
	}
	weft_list_each (&inbox->claimed, struct weft_message, waiting.link, kept) {
		if (kept->origin->ep == ep) {
			weft_list_unlink(&kept->waiting.link);
			weft_message_free(inbox, kept);
		}
	}
}
