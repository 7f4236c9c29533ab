/*
 * Cancels receives. Hashing each by its context would slow every message, for a call that few
 * programs make. So a cancel hashes those that are posted, and those that follow are tracked until
 * that walk has been paid for.
 */
#include "proto/receive.h"

static void track(struct weft_wanted *wanted, void *arg)
{
	struct weft_receive *receive = weft_receive_of(wanted);
	struct weft_inbox *inbox = arg;

	/* With no room it is matched the general way, which forgets it here too. */
	receive->room = -1;
	receive->flags |= WEFT_TRACKED;
	weft_multimap_insert(&inbox->tracked, &receive->by_context, (uintptr_t)receive->context);
}

static void untrack(struct weft_wanted *wanted, void *unused)
{
	struct weft_receive *receive = weft_receive_of(wanted);

	receive->flags &= ~WEFT_TRACKED;
	receive->room = weft_receive_room(receive);
}

static void set_tracking(struct weft_inbox *inbox, bool on)
{
	weft_multimap_destroy(&inbox->tracked);
	for (size_t i = 0; i < WEFT_SPACES; i++) {
		weft_match_divert(&inbox->match[i], on);
		weft_match_visit(&inbox->match[i], on ? track : untrack, inbox);
	}
}

void weft_receive_track(struct weft_inbox *inbox, struct weft_receive *receive)
{
	if (--inbox->tracking)
		track(&receive->wanted, inbox);
	else
		set_tracking(inbox, false);
}

static void cancel(struct weft_inbox *inbox, struct weft_ep *ep, struct weft_receive *receive)
{
	/* While parts of a buffer are being filled, it is the last of them that releases it. */
	bool in_use = (receive->flags & FI_MULTI_RECV) && receive->parts;
	struct weft_cq_error error = {
		.entry = { .op_context = receive->context,
			   .flags = receive->flags & ~(in_use ? FI_MULTI_RECV : 0),
			   .tag = receive->wanted.tag },
		.err = -FI_ECANCELED,
	};

	weft_receive_unpost(inbox, receive);
	if (!in_use)
		weft_pool_put(&inbox->receives, receive);
	weft_report_error(ep, &error);
}

void weft_receive_cancel(struct weft_inbox *inbox, struct weft_ep *ep, void *context)
{
	struct weft_multimap_node *node;

	if (!inbox->tracking)
		set_tracking(inbox, true);
	inbox->tracking = 0;
	for (size_t i = 0; i < WEFT_SPACES; i++)
		inbox->tracking += inbox->match[i].posted.count / 2;
	node = weft_multimap_first(&inbox->tracked, (uintptr_t)context);
	if (node)
		cancel(inbox, ep, weft_container(node, struct weft_receive, by_context));
}

void weft_receive_cancel_space(struct weft_inbox *inbox, struct weft_ep *ep, unsigned space)
{
	struct weft_list all;

	weft_match_gather(&inbox->match[space], &all);
	while (!weft_list_empty(&all))
		cancel(inbox, ep, weft_list_first(&all, struct weft_receive, wanted.link));
}

void weft_receive_cancel_all(struct weft_inbox *inbox, struct weft_ep *ep)
{
	for (unsigned space = 0; space < WEFT_SPACES; space++)
		weft_receive_cancel_space(inbox, ep, space);
}
