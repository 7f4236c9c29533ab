/*
 * Triggered operations. Each waits on its counter's list, then on the process's list of those that
 * are due. Locks are taken in the order: firing_lock, a gate, lists_lock.
 */
#include "core/trigger.h"
#include "base/log.h"
#include "core/calls.h"
#include "core/report.h"
#include <rdma/fi_trigger.h>
#include <stdlib.h>

struct trigger {
	struct weft_list link, ep_link;
	struct weft_ep *ep;
	struct weft_cntr *cntr; /* NULL once it is due */
	uint64_t threshold;
	struct weft_xfer xfer;
	char injected[];
};

atomic_bool weft_triggers_due;

/* Held to start or remove operations, so that they start in order and none goes twice. */
static pthread_mutex_t firing_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t lists_lock = PTHREAD_MUTEX_INITIALIZER;
static struct weft_list due = { &due, &due };
static uint64_t pass;

static void forget_parent(void)
{
	pthread_mutex_init(&firing_lock, NULL);
	pthread_mutex_init(&lists_lock, NULL);
	weft_list_init(&due);
	weft_triggers_due = false;
}

__attribute__((constructor)) static void prepare_for_fork(void)
{
	pthread_atfork(NULL, NULL, forget_parent);
}

static void release(struct weft_cntr *cntr)
{
	uint64_t value = cntr->value;

	while (!weft_list_empty(&cntr->triggers)) {
		struct trigger *trigger = weft_list_first(&cntr->triggers, struct trigger, link);

		if (trigger->threshold > value)
			return;
		trigger->cntr = NULL;
		weft_list_unlink(&trigger->link);
		weft_list_append(&due, &trigger->link);
		weft_triggers_due = true;
	}
	cntr->has_triggers = false;
}

void weft_trigger_release(struct weft_cntr *cntr)
{
	pthread_mutex_lock(&lists_lock);
	release(cntr);
	pthread_mutex_unlock(&lists_lock);
}

static void lock_both(void)
{
	pthread_mutex_lock(&firing_lock);
	pthread_mutex_lock(&lists_lock);
}

static void unlock_both(void)
{
	pthread_mutex_unlock(&lists_lock);
	pthread_mutex_unlock(&firing_lock);
}

/* With both locks. `before` is the link before its own. */
static void unlink_trigger(struct weft_list *before, struct trigger *trigger)
{
	weft_list_unlink_next(before);
	weft_list_unlink(&trigger->ep_link);
	if (trigger->cntr)
		trigger->cntr->has_triggers = !weft_list_empty(&trigger->cntr->triggers);
	weft_triggers_due = !weft_list_empty(&due);
}

/* Returns false if there is no room for it yet. */
static bool start(struct trigger *trigger)
{
	struct weft_ep *ep = trigger->ep;
	const struct weft_xfer *xfer = &trigger->xfer;
	ssize_t err;

	weft_gate_enter(ep->gate);
	err = weft_calls_start(ep, xfer);
	if (err && err != -FI_EAGAIN)
		weft_report_failure(ep, xfer->context, xfer->flags, (int)err, NULL);
	weft_gate_leave(ep->gate);
	return err != -FI_EAGAIN;
}

bool weft_trigger_fire_in(struct weft_domain *domain)
{
	bool stalled = false;

	lock_both();
	pass++;
	/* While lists_lock is let go, the list can only grow at its end. */
	for (struct weft_list *kept = &due; kept->next != &due;) {
		struct trigger *trigger = weft_container(kept->next, struct trigger, link);
		struct weft_ep *ep = trigger->ep;
		bool started = false;

		if ((ep->domain == domain || !ep->domain->serial) && ep->stalled_pass != pass) {
			pthread_mutex_unlock(&lists_lock);
			started = start(trigger);
			pthread_mutex_lock(&lists_lock);
			if (!started) {
				ep->stalled_pass = pass;
				stalled |= ep->domain == domain;
			}
		}
		if (started) {
			unlink_trigger(kept, trigger);
			free(trigger);
		} else {
			kept = kept->next;
		}
	}
	unlock_both();
	return stalled;
}

void weft_trigger_fire(void)
{
	weft_trigger_poll(NULL);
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

int weft_trigger_add(struct weft_ep *ep, const struct weft_xfer *xfer)
{
	const struct fi_triggered_context *context = xfer->context;
	struct weft_cntr *cntr = counter_of(ep, context);
	struct trigger *trigger;
	struct weft_list *before;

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
	trigger->threshold = context->trigger.threshold.threshold;

	pthread_mutex_lock(&lists_lock);
	before = &cntr->triggers;
	while (before->prev != &cntr->triggers &&
	       weft_container(before->prev, struct trigger, link)->threshold > trigger->threshold)
		before = before->prev;
	weft_list_append(before, &trigger->link);
	weft_list_append(&ep->triggers, &trigger->ep_link);
	ep->has_triggers = true;
	cntr->has_triggers = true;
	release(cntr);
	pthread_mutex_unlock(&lists_lock);
	weft_trigger_poll(ep->domain);
	return 0;
}

static struct trigger *take(struct weft_ep *ep, void *context)
{
	weft_list_each (&ep->triggers, struct trigger, ep_link, trigger) {
		if (trigger->xfer.context == context) {
			unlink_trigger(trigger->link.prev, trigger);
			return trigger;
		}
	}
	return NULL;
}

bool weft_trigger_cancel(struct weft_ep *ep, void *context)
{
	struct trigger *trigger;

	if (!ep->has_triggers)
		return false;
	lock_both();
	trigger = take(ep, context);
	unlock_both();
	if (!trigger)
		return false;
	weft_gate_enter(ep->gate);
	weft_report_failure(ep, context, trigger->xfer.flags, -FI_ECANCELED, NULL);
	weft_gate_leave(ep->gate);
	free(trigger);
	return true;
}

void weft_trigger_drop(struct weft_ep *ep)
{
	if (!ep->has_triggers)
		return;
	lock_both();
	weft_list_each (&ep->triggers, struct trigger, ep_link, trigger) {
		unlink_trigger(trigger->link.prev, trigger);
		free(trigger);
	}
	unlock_both();
}
