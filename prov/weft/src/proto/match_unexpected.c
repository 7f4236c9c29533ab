/* The queue of unexpected messages, and the indexes over it. */
#include "proto/match.h"

enum { KEPT_BUCKETS = 1024 }; /* a larger table is freed when the queue empties */

static struct weft_list *bucket_of(const struct weft_index *index, uint64_t tag, fi_addr_t source)
{
	return weft_match_bucket(&index->buckets, tag, index->ignore,
				 index->directed ? source : FI_ADDR_UNSPEC);
}

/* No directed receive can match a message of unknown source, so that stays out of their indexes. */
static struct weft_list *home_of(const struct weft_index *index, struct weft_queued *queued)
{
	if (!index->directed || *queued->source != FI_ADDR_NOTAVAIL)
		return bucket_of(index, queued->tag, *queued->source);
	weft_list_init(&queued->links[index->number]);
	return NULL;
}

static void add(const struct weft_index *index, struct weft_queued *queued)
{
	struct weft_list *list = home_of(index, queued);

	if (list)
		weft_list_append(list, &queued->links[index->number]);
}

static void build(struct weft_match *match, struct weft_index *index)
{
	weft_buckets_reset(&index->buckets, match->queued + 1);
	weft_list_each (match->arrivals, struct weft_queued, links[0], queued)
		add(index, queued);
}

/* Finds the index for this form of receive, or makes one in place of the least recently used. */
static const struct weft_index *index_for(struct weft_match *match, uint64_t ignore, bool directed)
{
	struct weft_index *index, *end = match->indexes + match->known_indexes, *stalest = NULL;

	for (index = match->indexes; index != end; index++) {
		if (index->ignore == ignore && index->directed == directed) {
			index->used_at = ++match->searches;
			return index;
		}
		if (index->number && index != match->main_index &&
		    (!stalest || index->used_at < stalest->used_at))
			stalest = index;
	}
	if (stalest && match->known_indexes == WEFT_MATCH_INDEXES)
		index = stalest;
	else
		match->live_indexes = ++match->known_indexes;
	index->ignore = ignore;
	index->directed = directed;
	index->used_at = ++match->searches;
	build(match, index);
	return index;
}

void weft_match_index_main(struct weft_match *match)
{
	if (match->indexed)
		match->main_index = index_for(match, match->masks->ignore, false);
}

/* The forms that were used on the last long queue are likely to come again. */
static void start_indexing(struct weft_match *match)
{
	match->indexed = true;
	for (; match->live_indexes < match->known_indexes; match->live_indexes++)
		build(match, &match->indexes[match->live_indexes]);
	weft_match_index_main(match);
}

static void stop_indexing(struct weft_match *match)
{
	for (size_t i = 1; i < match->live_indexes; i++)
		if (match->indexes[i].buckets.count > KEPT_BUCKETS)
			weft_buckets_free(&match->indexes[i].buckets);
	match->indexed = false;
	match->live_indexes = 1;
	match->main_index = match->indexes;
}

void weft_match_queue_slow(struct weft_match *match, struct weft_queued *queued)
{
	/* Tables grow only at powers of two, so one that can't is not rebuilt for each message. */
	size_t count = ++match->queued;
	bool doubled = !(count & (count - 1));

	queued->order = match->order++;
	add(match->indexes, queued);
	for (size_t i = 1; i < match->live_indexes; i++) {
		struct weft_index *index = &match->indexes[i];

		if (doubled && count >= index->buckets.count)
			build(match, index);
		else
			add(index, queued);
	}
	if (count > WEFT_MATCH_LONG && !match->indexed)
		start_indexing(match);
}

void weft_match_unqueue_slow(struct weft_match *match, struct weft_queued *queued)
{
	for (size_t i = 0; i < match->live_indexes; i++)
		weft_list_unlink(&queued->links[i]);
	if (!--match->queued && match->indexed)
		stop_indexing(match);
}

void weft_match_resort(struct weft_match *match, struct weft_queued *queued)
{
	for (size_t i = 1; i < match->live_indexes; i++) {
		const struct weft_index *index = &match->indexes[i];
		struct weft_list *list, *later;

		if (!index->directed)
			continue;
		weft_list_unlink(&queued->links[i]);
		later = list = home_of(index, queued);
		if (!list)
			continue;
		while (later->prev != list &&
		       weft_queued_of(later->prev, index)->order > queued->order)
			later = later->prev;
		weft_list_append(later, &queued->links[i]);
	}
}

struct weft_queued *weft_match_find_queued(struct weft_match *match, uint64_t tag, uint64_t ignore,
					   fi_addr_t source)
{
	const struct weft_posted posted = { .tag = tag, .ignore = ignore, .source = source };
	const struct weft_index *index = match->indexes;
	struct weft_list *list;

	if (!match->indexed && match->queued > WEFT_MATCH_SHORT &&
	    !weft_match_oldest(match, tag, ignore, source))
		start_indexing(match);
	if (match->indexed)
		index = index_for(match, ignore, source != FI_ADDR_UNSPEC);
	list = bucket_of(index, tag, source);
	for (struct weft_list *at = list->next; at != list; at = at->next) {
		struct weft_queued *queued = weft_queued_of(at, index);

		if (weft_match_accepts(&posted, queued->tag, *queued->source))
			return queued;
	}
	return NULL;
}
