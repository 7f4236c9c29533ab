/*
 * Cancels receives. Hashing each by its context would slow every message, for a call that few
 * programs make. So a cancel hashes those that are posted, and those that follow are tracked until
 * that walk has been paid for.
 */
#include "proto/receive.h"

static void track(struct weft_posted *posted, void *arg)
{
	struct weft_receive *receive = weft_receive_of(posted);
	struct weft_rx *rx = arg;

	/* With no room it is matched the general path, which forgets it here too. */
	receive->room = -1;
	receive->flags |= WEFT_TRACKED;
	weft_multimap_insert(&rx->tracked, &receive->by_context, (uintptr_t)receive->context);
}

static void untrack(struct weft_posted *posted, void *unused)
{
	struct weft_receive *receive = weft_receive_of(posted);

	receive->flags &= ~WEFT_TRACKED;
	receive->room = weft_receive_room(receive);
}

static void set_tracking(struct weft_rx *rx, bool on)
{
	weft_multimap_destroy(&rx->tracked);
	for (size_t i = 0; i < WEFT_SPACES; i++) {
		weft_match_divert(&rx->match[i], on);
		weft_match_visit(&rx->match[i], on ? track : untrack, rx);
	}
}

void weft_receive_track(struct weft_rx *rx, struct weft_receive *receive)
{
	if (--rx->tracking)
		track(&receive->posted, rx);
	else
		set_tracking(rx, false);
}

static void cancel(struct weft_rx *rx, struct weft_ep *ep, struct weft_receive *receive)
{
	/* While parts of a buffer are being filled, it is the last of them that releases it. */
	bool in_use = (receive->flags & FI_MULTI_RECV) && receive->parts;
	struct weft_cq_error error = {
		.entry = { .op_context = receive->context,
			   .flags = receive->flags & ~(in_use ? FI_MULTI_RECV : 0),
			   .tag = receive->posted.tag },
		.err = -FI_ECANCELED,
	};

	weft_receive_unpost(rx, receive);
	if (!in_use)
		weft_pool_put(&rx->receives, receive);
	weft_report_error(ep, &error);
}

void weft_receive_cancel(struct weft_rx *rx, struct weft_ep *ep, void *context)
{
	struct weft_multimap_node *node;

	if (!rx->tracking)
		set_tracking(rx, true);
	rx->tracking = 0;
	for (size_t i = 0; i < WEFT_SPACES; i++)
		rx->tracking += rx->match[i].posted.count / 2;
	node = weft_multimap_first(&rx->tracked, (uintptr_t)context);
	if (node)
		cancel(rx, ep, weft_container(node, struct weft_receive, by_context));
}

void weft_receive_cancel_space(struct weft_rx *rx, struct weft_ep *ep, unsigned space)
{
	struct weft_list all;

	weft_match_gather(&rx->match[space], &all);
	while (!weft_list_empty(&all))
		cancel(rx, ep, weft_list_first(&all, struct weft_receive, posted.link));
}

void weft_receive_cancel_all(struct weft_rx *rx, struct weft_ep *ep)
{
	for (unsigned space = 0; space < WEFT_SPACES; space++)
		weft_receive_cancel_space(rx, ep, space);
}
