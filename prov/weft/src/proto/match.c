/* The table of posted receives: its uncommon cases and its upkeep. */
#include "proto/match.h"
#include <stdlib.h>

enum { FIRST_BUCKETS = 64, UNHASHED = 1 << 0, SORT_BITS = 4 };

static void buckets_use(struct weft_buckets *buckets, struct weft_list *lists, size_t count)
{
	buckets->lists = lists;
	buckets->count = count;
	buckets->shift = (unsigned)__builtin_clzll(count - 1);
	for (size_t i = 0; i < count; i++)
		weft_list_init(&lists[i]);
}

void weft_buckets_init(struct weft_buckets *buckets)
{
	buckets_use(buckets, buckets->first_lists, weft_count(buckets->first_lists));
}

void weft_buckets_free(struct weft_buckets *buckets)
{
	if (buckets->lists != buckets->first_lists)
		free(buckets->lists);
	weft_buckets_init(buckets);
}

void weft_buckets_reset(struct weft_buckets *buckets, size_t count)
{
	size_t size = FIRST_BUCKETS;
	struct weft_list *lists;

	while (size < count)
		size *= 2;
	lists = size > buckets->count ? calloc(size, sizeof(*lists)) : NULL;
	if (lists) {
		weft_buckets_free(buckets);
		buckets_use(buckets, lists, size);
	} else {
		buckets_use(buckets, buckets->lists, buckets->count);
	}
}

void weft_match_init(struct weft_match *match)
{
	*match = (struct weft_match){ .main_index = match->indexes,
				      .live_indexes = 1,
				      .known_indexes = 1 };
	weft_buckets_init(&match->posted);
	weft_list_init(&match->unhashed);
	for (size_t i = 0; i < WEFT_MATCH_INDEXES; i++) {
		match->indexes[i] = (struct weft_index){ .ignore = UINT64_MAX, .number = i };
		weft_buckets_init(&match->indexes[i].buckets);
	}
	match->arrivals =
		weft_match_bucket(&match->indexes->buckets, 0, UINT64_MAX, FI_ADDR_UNSPEC);
}

void weft_match_destroy(struct weft_match *match)
{
	weft_buckets_free(&match->posted);
	for (size_t i = 0; i < WEFT_MATCH_INDEXES; i++)
		weft_buckets_free(&match->indexes[i].buckets);
}

static size_t posted_with(const struct weft_mask *mask)
{
	return mask->undirected + mask->directed;
}

static size_t hashed_count(const struct weft_match *match)
{
	size_t count = posted_with(match->masks);

	for (size_t bits = match->others & ~(size_t)UNHASHED; bits; bits &= bits - 1)
		count += posted_with(&match->masks[__builtin_ctzl(bits)]);
	return count;
}

void weft_match_divert(struct weft_match *match, bool diverted)
{
	match->diverted = diverted;
	match->post_limit = diverted ? 0 : match->posted.count / 2;
}

void weft_match_visit(struct weft_match *match,
		      void (*visit)(struct weft_posted *posted, void *arg), void *arg)
{
	for (size_t i = 0; i <= match->posted.count; i++) {
		struct weft_list *list =
			i < match->posted.count ? &match->posted.lists[i] : &match->unhashed;

		weft_list_each (list, struct weft_posted, link, posted)
			visit(posted, arg);
	}
}

/* Growing only splits lists, so each stays in order. */
static void grow(struct weft_match *match)
{
	struct weft_buckets *buckets = &match->posted;
	struct weft_list all;

	weft_list_init(&all);
	for (size_t i = 0; i < buckets->count; i++)
		weft_list_splice(&all, &buckets->lists[i]);
	weft_buckets_reset(buckets, 2 * buckets->count);
	weft_list_each (&all, struct weft_posted, link, posted)
		weft_list_append(
			weft_match_bucket(buckets, posted->tag, posted->ignore, posted->source),
			&posted->link);
	weft_match_divert(match, match->diverted);
}

static void exchange_tally(struct weft_posted *posted, void *pair)
{
	struct weft_mask **masks = pair;
	size_t *first = weft_mask_tally(masks[0], posted->source);
	size_t *second = weft_mask_tally(masks[1], posted->source);

	if (posted->tally == first)
		posted->tally = second;
	else if (posted->tally == second)
		posted->tally = first;
}

/* Makes this mask the first. */
static void promote(struct weft_match *match, struct weft_mask *mask)
{
	struct weft_mask *pair[] = { match->masks, mask }, first = match->masks[0];

	if (posted_with(&first) || posted_with(mask))
		weft_match_visit(match, exchange_tally, pair);
	match->masks[0] = *mask;
	*mask = first;
	if (!posted_with(mask))
		match->others &= ~(1UL << (mask - match->masks));
	match->misses = 0;
	weft_match_index_main(match);
}

/* Finds this mask's place among the others, or gives it one. NULL if all are taken. */
static struct weft_mask *place_of(struct weft_match *match, uint64_t ignore)
{
	size_t place;

	for (size_t bits = match->others & ~(size_t)UNHASHED; bits; bits &= bits - 1) {
		place = (size_t)__builtin_ctzl(bits);
		if (match->masks[place].ignore == ignore)
			return &match->masks[place];
		if (!posted_with(&match->masks[place]))
			match->others &= ~(1UL << place);
	}
	place = (size_t)__builtin_ctzl(~(match->others | UNHASHED));
	if (place == WEFT_MATCH_MASKS)
		return NULL;
	match->others |= 1UL << place;
	match->masks[place].ignore = ignore;
	return &match->masks[place];
}

static struct weft_mask *mask_for(struct weft_match *match, uint64_t ignore)
{
	struct weft_mask *mask;

	if (ignore == match->masks->ignore)
		return match->masks;
	mask = place_of(match, ignore);
	if (!mask)
		return NULL;
	/* Taking the first place from posted receives means a walk, which must be earned. */
	if ((posted_with(match->masks) || posted_with(mask)) &&
	    ++match->misses < match->posted.count)
		return mask;
	promote(match, mask);
	return match->masks;
}

void weft_match_post(struct weft_match *match, struct weft_posted *posted)
{
	struct weft_mask *mask = mask_for(match, posted->ignore);

	if (!mask) {
		match->others |= UNHASHED;
		match->unhashed_count++;
		posted->tally = &match->unhashed_count;
		posted->order = match->order++;
		weft_list_append(&match->unhashed, &posted->link);
		return;
	}
	if (unlikely(match->posted.count < FIRST_BUCKETS ||
		     hashed_count(match) >= match->posted.count / 2))
		grow(match);
	weft_match_hash_in(match, posted, posted->source, weft_mask_tally(mask, posted->source));
}

static struct weft_posted *older(struct weft_posted *one, struct weft_posted *other)
{
	return one && (!other || one->order < other->order) ? one : other;
}

struct weft_posted *weft_match_find_posted_slow(struct weft_match *match, uint64_t tag,
						fi_addr_t source)
{
	struct weft_posted *best = NULL;
	size_t others = match->unhashed_count ? UNHASHED : 0;

	for (size_t bits = match->others | 1; bits; bits &= bits - 1) {
		size_t place = (size_t)__builtin_ctzl(bits);
		const struct weft_mask *mask = &match->masks[place];

		if (mask->undirected)
			best = older(weft_match_look_up(match, tag, mask->ignore, FI_ADDR_UNSPEC),
				     best);
		if (mask->directed && source != FI_ADDR_NOTAVAIL)
			best = older(weft_match_look_up(match, tag, mask->ignore, source), best);
		if (place && posted_with(mask))
			others |= 1UL << place;
	}
	match->others = others;
	weft_list_each (&match->unhashed, struct weft_posted, link, posted) {
		if (older(posted, best) != posted)
			return best;
		if (weft_match_accepts(posted, tag, source))
			return posted;
	}
	return best;
}

/* A radix sort, which needs no memory. */
static void sort_by_order(struct weft_list *list, uint64_t highest)
{
	struct weft_list bins[1 << SORT_BITS];

	for (size_t i = 0; i < weft_count(bins); i++)
		weft_list_init(&bins[i]);
	for (unsigned shift = 0; shift < 64 && highest >> shift; shift += SORT_BITS) {
		weft_list_each (list, struct weft_posted, link, posted)
			weft_list_append(&bins[(posted->order >> shift) % weft_count(bins)],
					 &posted->link);
		weft_list_init(list);
		for (size_t i = 0; i < weft_count(bins); i++)
			weft_list_splice(list, &bins[i]);
	}
}

void weft_match_gather(struct weft_match *match, struct weft_list *list)
{
	weft_list_init(list);
	weft_list_splice(list, &match->unhashed);
	if (hashed_count(match))
		for (size_t i = 0; i < match->posted.count; i++)
			weft_list_splice(list, &match->posted.lists[i]);
	sort_by_order(list, match->order);
}
