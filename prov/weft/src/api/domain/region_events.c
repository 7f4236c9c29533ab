/* Has the counters of regions drive the endpoints that have FI_RMA_EVENT. */
#include "api/domain/region_events.h"
#include "api/completion/progress.h"

void weft_region_events_init(struct weft_region_events *events)
{
	pthread_mutex_init(&events->lock, NULL);
	weft_list_init(&events->counters);
	weft_list_init(&events->loops);
}

void weft_region_events_destroy(struct weft_region_events *events)
{
	pthread_mutex_destroy(&events->lock);
}

static struct weft_list *side(struct weft_region_events *events, bool counters)
{
	return counters ? &events->counters : &events->loops;
}

static struct weft_region_party pair(const struct weft_region_party *a,
				     const struct weft_region_party *b)
{
	return (struct weft_region_party){ .counter = a->counter ? a->counter : b->counter,
					   .loop = a->loop ? a->loop : b->loop };
}

/* Parts it from those of the other side that come before `end`, or from all. */
static void part(struct weft_region_events *events, const struct weft_region_party *party,
		 const struct weft_region_party *end)
{
	weft_list_each (side(events, !party->counter), struct weft_region_party, link, other) {
		if (other == end)
			return;
		weft_progress_remove(pair(party, other).counter, pair(party, other).loop);
	}
}

static int meet(struct weft_region_events *events, struct weft_region_party *party)
{
	weft_list_each (side(events, !party->counter), struct weft_region_party, link, other) {
		int err = weft_progress_add(pair(party, other).counter, pair(party, other).loop);

		if (err) {
			part(events, party, other);
			return err;
		}
	}
	weft_list_append(side(events, party->counter), &party->link);
	return 0;
}

int weft_region_events_join(struct weft_region_events *events, struct weft_region_party *party)
{
	int err;

	pthread_mutex_lock(&events->lock);
	err = meet(events, party);
	pthread_mutex_unlock(&events->lock);
	if (err)
		*party = (struct weft_region_party){ 0 };
	return err;
}

void weft_region_events_leave(struct weft_region_events *events, struct weft_region_party *party)
{
	if (!party->counter && !party->loop)
		return;
	pthread_mutex_lock(&events->lock);
	weft_list_unlink(&party->link);
	part(events, party, NULL);
	pthread_mutex_unlock(&events->lock);
	*party = (struct weft_region_party){ 0 };
}
