/*
 * Triggered operations. Each waits among its counter's thresholds, then on its domain's list of
 * those that are due. One that finds no room then waits in a line, as do the later ones for the
 * same peer. An endpoint's receives have a line of their own.
 */
#include "api/completion/trigger.h"
#include "api/completion/report.h"
#include "api/ep/calls.h"
#include "base/log.h"
#include "base/multimap.h"
#include <rdma/fi_trigger.h>
#include <stdlib.h>

/* How many lines are tried again in one go. They take turns. */
enum { LINES_PER_POLL = 8, LINES_PER_SERVICE = 64 };

struct trigger {
	struct weft_threshold threshold;
	struct weft_list link; /* in `due`, or in `stalled` while it is first in its line */
	struct weft_list ep_link;
	struct weft_multimap_node by_context, in_line;
	struct weft_ep *ep;
	struct weft_cntr *cntr; /* NULL once it is due */
	bool lined_up;
	struct weft_xfer xfer;
	char injected[];
};

/* An endpoint's operations, under `firing`. */
struct weft_held {
	struct weft_ep *ep;
	struct weft_list all;
	struct weft_multimap by_context, lines;
	atomic_size_t count;
	struct weft_work tick; /* under the lock */
};

atomic_uint weft_triggers_pending;

void weft_triggers_init(struct weft_triggers *triggers)
{
	pthread_mutex_init(&triggers->firing, NULL);
	pthread_mutex_init(&triggers->due_lock, NULL);
	weft_list_init(&triggers->due);
	weft_list_init(&triggers->stalled);
}

void weft_triggers_destroy(struct weft_triggers *triggers)
{
	pthread_mutex_destroy(&triggers->firing);
	pthread_mutex_destroy(&triggers->due_lock);
}

/* With due_lock. */
static void set_pending(struct weft_triggers *triggers, bool pending)
{
	if (atomic_exchange(&triggers->pending, pending) == pending)
		return;
	if (pending)
		weft_triggers_pending++;
	else
		weft_triggers_pending--;
}

static void stop_firing(struct weft_triggers *triggers)
{
	pthread_mutex_lock(&triggers->due_lock);
	set_pending(triggers, triggers->stalled_count || !weft_list_empty(&triggers->due));
	pthread_mutex_unlock(&triggers->due_lock);
	pthread_mutex_unlock(&triggers->firing);
}

void weft_trigger_release(struct weft_cntr *cntr)
{
	struct weft_triggers *triggers = &cntr->domain->triggers;
	struct weft_threshold *first;

	pthread_mutex_lock(&triggers->due_lock);
	while ((first = weft_thresholds_first(&cntr->triggers)) && first->value <= cntr->value) {
		struct trigger *trigger = weft_container(first, struct trigger, threshold);

		weft_thresholds_remove(&cntr->triggers, first);
		trigger->cntr = NULL;
		weft_list_append(&triggers->due, &trigger->link);
		set_pending(triggers, true);
	}
	cntr->has_triggers = cntr->triggers.count;
	pthread_mutex_unlock(&triggers->due_lock);
}

static uint64_t line_of(const struct trigger *trigger)
{
	enum weft_flavor flavor = trigger->ep->flavor;

	if (trigger->xfer.flags & FI_RECV)
		return FI_ADDR_UNSPEC;
	return flavor == WEFT_RDM || flavor == WEFT_DGRAM ? trigger->xfer.addr : 0;
}

static struct trigger *first_in_line(const struct weft_held *held, uint64_t line)
{
	struct weft_multimap_node *node = weft_multimap_first(&held->lines, line);

	return node ? weft_container(node, struct trigger, in_line) : NULL;
}

static void line_up(struct weft_triggers *triggers, struct trigger *trigger)
{
	struct weft_held *held = trigger->ep->triggers;

	if (!first_in_line(held, line_of(trigger))) {
		weft_list_append(&triggers->stalled, &trigger->link);
		triggers->stalled_count++;
	}
	weft_multimap_insert(&held->lines, &trigger->in_line, line_of(trigger));
	trigger->lined_up = true;
}

/* If it was first, the next takes its turn. */
static void leave_line(struct weft_triggers *triggers, struct trigger *trigger)
{
	struct weft_held *held = trigger->ep->triggers;
	struct trigger *next;

	weft_multimap_remove(&held->lines, &trigger->in_line);
	if (weft_list_empty(&trigger->link))
		return;
	next = first_in_line(held, line_of(trigger));
	if (next)
		weft_list_append(&trigger->link, &next->link);
	else
		triggers->stalled_count--;
}

/* Takes it from wherever it waits, and frees it. With `firing`. */
static void discard(struct weft_triggers *triggers, struct trigger *trigger)
{
	struct weft_held *held = trigger->ep->triggers;

	if (trigger->lined_up)
		leave_line(triggers, trigger);
	pthread_mutex_lock(&triggers->due_lock);
	weft_list_unlink(&trigger->link);
	if (trigger->cntr) {
		weft_thresholds_remove(&trigger->cntr->triggers, &trigger->threshold);
		trigger->cntr->has_triggers = trigger->cntr->triggers.count;
	}
	pthread_mutex_unlock(&triggers->due_lock);
	weft_multimap_remove(&held->by_context, &trigger->by_context);
	weft_list_unlink(&trigger->ep_link);
	held->count--;
	free(trigger);
}

/* Under the lock. */
static void report_failure(struct weft_ep *ep, void *context, uint64_t flags, int err)
{
	weft_report_failure(ep->class->reporter ? ep->class->reporter(ep) : ep, context, flags, err,
			    NULL);
}

/* Returns false if there is no room for it yet. */
static bool start(const struct trigger *trigger, bool service_thread)
{
	struct weft_ep *ep = trigger->ep;
	const struct weft_xfer *xfer = &trigger->xfer;
	ssize_t err;

	if (service_thread)
		weft_lock_seize(ep->lock);
	else
		weft_lock_enter(ep->lock);
	err = weft_calls_start(ep, xfer);
	if (err && err != -FI_EAGAIN)
		report_failure(ep, xfer->context, xfer->flags, (int)err);
	if (service_thread)
		weft_lock_release(ep->lock);
	else
		weft_lock_leave(ep->lock);
	return err != -FI_EAGAIN;
}

/* Starts what it can of the line whose turn it is. What is left goes to the back. */
static void retry_line(struct weft_triggers *triggers, bool service_thread)
{
	struct trigger *trigger = weft_list_first(&triggers->stalled, struct trigger, link);
	struct weft_held *held = trigger->ep->triggers;
	uint64_t line = line_of(trigger);

	while (start(trigger, service_thread)) {
		discard(triggers, trigger);
		trigger = first_in_line(held, line);
		if (!trigger)
			return;
	}
	weft_list_unlink(&trigger->link);
	weft_list_append(&triggers->stalled, &trigger->link);
}

static struct trigger *take_due(struct weft_triggers *triggers)
{
	struct trigger *trigger = NULL;

	pthread_mutex_lock(&triggers->due_lock);
	if (!weft_list_empty(&triggers->due)) {
		trigger = weft_list_first(&triggers->due, struct trigger, link);
		weft_list_remove(&trigger->link);
	}
	pthread_mutex_unlock(&triggers->due_lock);
	return trigger;
}

static bool fire(struct weft_triggers *triggers, bool service_thread)
{
	size_t lines = service_thread ? LINES_PER_SERVICE : LINES_PER_POLL;
	struct trigger *trigger;
	bool stalled;

	if (!triggers->pending)
		return false;
	pthread_mutex_lock(&triggers->firing);
	for (lines = weft_min(lines, triggers->stalled_count); lines; lines--)
		retry_line(triggers, service_thread);
	while ((trigger = take_due(triggers))) {
		if (!first_in_line(trigger->ep->triggers, line_of(trigger)) &&
		    start(trigger, service_thread))
			discard(triggers, trigger);
		else
			line_up(triggers, trigger);
	}
	stalled = triggers->stalled_count;
	stop_firing(triggers);
	return stalled;
}

bool weft_trigger_fire(struct weft_domain *domain)
{
	return fire(&domain->triggers, false);
}

void weft_trigger_serve(void *domain)
{
	fire(&((struct weft_domain *)domain)->triggers, true);
}

/* The completions that reach a threshold may come when the application has stopped calling. */
static void on_tick(struct weft_work *work)
{
	struct weft_held *held = weft_container(work, struct weft_held, tick);

	if (held->count)
		weft_loop_poll(held->ep->loop);
	else
		weft_work_cancel(work);
}

static struct weft_held *held_of(struct weft_ep *ep)
{
	struct weft_held *held = ep->triggers;

	if (held || !(held = calloc(1, sizeof(*held))))
		return held;
	held->ep = ep;
	weft_list_init(&held->all);
	weft_multimap_init(&held->by_context);
	weft_multimap_init(&held->lines);
	weft_work_init(&held->tick, on_tick);
	ep->triggers = held;
	return held;
}

static char *keep_bytes(struct weft_buffers *buffers, char *to)
{
	size_t len = buffers->len;

	weft_buffers_gather(buffers, 0, to, len);
	weft_buffers_one(buffers, to, len, NULL);
	return to + len;
}

static struct trigger *copy_transfer(const struct weft_xfer *xfer)
{
	bool injects = xfer->flags & FI_INJECT;
	bool compares = injects && (xfer->flags & FI_ATOMIC) && xfer->form == WEFT_ATOMIC_COMPARE;
	size_t len = (injects ? xfer->local.len : 0) + (compares ? xfer->compare.len : 0);
	struct trigger *trigger = malloc(sizeof(*trigger) + len);
	char *to;

	if (!trigger)
		return NULL;
	trigger->xfer = *xfer;
	trigger->xfer.flags &= ~(FI_TRIGGER | FI_MORE);
	to = trigger->injected;
	if (injects)
		to = keep_bytes(&trigger->xfer.local, to);
	if (compares)
		keep_bytes(&trigger->xfer.compare, to);
	return trigger;
}

static struct weft_cntr *counter_of(struct weft_ep *ep, const struct fi_triggered_context *context)
{
	struct fid_cntr *fid;
	struct weft_cntr *cntr;

	if (!context || context->event_type != FI_TRIGGER_THRESHOLD)
		return NULL;
	fid = context->trigger.threshold.cntr;
	if (!fid || fid->fid.fclass != FI_CLASS_CNTR)
		return NULL;
	cntr = weft_container(fid, struct weft_cntr, fid);
	return cntr->domain == ep->domain ? cntr : NULL;
}

/* With `firing`. */
static int hold(struct weft_triggers *triggers, struct trigger *trigger, uint64_t threshold)
{
	struct weft_held *held = held_of(trigger->ep);
	struct weft_cntr *cntr = trigger->cntr;
	int err;

	if (!held)
		return -FI_ENOMEM;
	pthread_mutex_lock(&triggers->due_lock);
	err = weft_thresholds_add(&cntr->triggers, &trigger->threshold, threshold);
	cntr->has_triggers = cntr->triggers.count;
	pthread_mutex_unlock(&triggers->due_lock);
	if (err)
		return err;
	weft_multimap_insert(&held->by_context, &trigger->by_context,
			     (uintptr_t)trigger->xfer.context);
	weft_list_append(&held->all, &trigger->ep_link);
	held->count++;
	weft_lock_enter(held->ep->lock);
	weft_loop_tick(held->ep->loop, &held->tick);
	weft_lock_leave(held->ep->lock);
	return 0;
}

int weft_trigger_add(struct weft_ep *ep, const struct weft_xfer *xfer)
{
	const struct fi_triggered_context *context = xfer->context;
	struct weft_triggers *triggers = &ep->domain->triggers;
	struct weft_cntr *cntr = counter_of(ep, context);
	struct trigger *trigger;
	int err;

	if (!cntr) {
		weft_warn("FI_TRIGGER needs a struct fi_triggered_context with "
			  "FI_TRIGGER_THRESHOLD and a counter of the endpoint's domain");
		return -FI_EINVAL;
	}
	trigger = copy_transfer(xfer);
	if (!trigger)
		return -FI_ENOMEM;
	trigger->ep = ep;
	trigger->cntr = cntr;
	trigger->lined_up = false;
	weft_list_init(&trigger->link);

	pthread_mutex_lock(&triggers->firing);
	err = hold(triggers, trigger, context->trigger.threshold.threshold);
	pthread_mutex_unlock(&triggers->firing);
	if (err) {
		free(trigger);
		return err;
	}
	weft_trigger_release(cntr);
	weft_trigger_poll(ep->domain);
	return 0;
}

bool weft_trigger_cancel(struct weft_ep *ep, void *context)
{
	struct weft_triggers *triggers = &ep->domain->triggers;
	struct weft_held *held = ep->triggers;
	struct weft_multimap_node *node;

	if (!held)
		return false;
	pthread_mutex_lock(&triggers->firing);
	node = weft_multimap_first(&held->by_context, (uintptr_t)context);
	if (node) {
		struct trigger *trigger = weft_container(node, struct trigger, by_context);
		uint64_t flags = trigger->xfer.flags;

		discard(triggers, trigger);
		weft_lock_enter(ep->lock);
		report_failure(ep, context, flags, -FI_ECANCELED);
		weft_lock_leave(ep->lock);
	}
	stop_firing(triggers);
	return node;
}

void weft_trigger_drop(struct weft_ep *ep)
{
	struct weft_triggers *triggers = &ep->domain->triggers;
	struct weft_held *held = ep->triggers;

	if (!held)
		return;
	pthread_mutex_lock(&triggers->firing);
	weft_list_each (&held->all, struct trigger, ep_link, trigger)
		discard(triggers, trigger);
	stop_firing(triggers);
	weft_lock_enter(ep->lock);
	weft_work_cancel(&held->tick);
	weft_lock_leave(ep->lock);
	weft_multimap_destroy(&held->by_context);
	weft_multimap_destroy(&held->lines);
	free(held);
	ep->triggers = NULL;
}
