/* The uncommon cases of matching, and the upkeep of its tables. */
#include "proto/match.h"
#include <stdlib.h>

enum {
	FIRST_BUCKETS = 64,
	KEPT_BUCKETS = 1024, /* a larger table of messages is freed when it empties */
	UNHASHED_BITS_MAX = 5,
	RESORT_MAX = 256, /* the most receives that we sort again to hash fewer bits */
};

/* Forgets every entry. */
static void buckets_clear(struct weft_buckets *buckets)
{
	for (size_t i = 0; i <= buckets->mask; i++)
		weft_list_init(&buckets->lists[i]);
}

static void buckets_use(struct weft_buckets *buckets, struct weft_list *lists, size_t count)
{
	buckets->lists = lists;
	buckets->mask = count - 1;
	buckets->shift = (unsigned)__builtin_clzll(buckets->mask);
}

static void buckets_init(struct weft_buckets *buckets)
{
	buckets_use(buckets, buckets->first_lists, weft_count(buckets->first_lists));
	buckets->limit = 0;
	buckets_clear(buckets);
}

static void buckets_free(struct weft_buckets *buckets)
{
	if (buckets->lists != buckets->first_lists)
		free(buckets->lists);
	buckets_init(buckets);
}

/* Doubles the table if there is memory, losing its entries: the caller puts them all back. */
static void buckets_grow(struct weft_buckets *buckets)
{
	size_t limit = weft_max(2 * buckets->limit, FIRST_BUCKETS / 2);
	struct weft_list *lists = calloc(2 * limit, sizeof(*lists));

	if (lists) {
		buckets_free(buckets);
		buckets_use(buckets, lists, 2 * limit);
	}
	buckets->limit = limit;
}

void weft_match_init(struct weft_match *match)
{
	*match = (struct weft_match){ .hashed_bits = UINT64_MAX };
	buckets_init(&match->hashed);
	buckets_init(&match->waiting);
	weft_list_init(&match->masked);
	weft_list_init(&match->arrivals);
}

void weft_match_destroy(struct weft_match *match)
{
	buckets_free(&match->hashed);
	buckets_free(&match->waiting);
}

static struct weft_wanted *wanted_of(struct weft_list *link)
{
	return weft_container(link, struct weft_wanted, link);
}

static void rehash_receives(struct weft_match *match, bool grow)
{
	struct weft_buckets *buckets = &match->hashed;
	struct weft_list all;

	weft_list_init(&all);
	for (size_t i = 0; i <= buckets->mask; i++) {
		weft_list_each (&buckets->lists[i], struct weft_wanted, link, wanted)
			weft_list_append(&all, &wanted->link);
	}
	if (grow)
		buckets_grow(buckets);
	buckets_clear(buckets);
	weft_list_each (&all, struct weft_wanted, link, wanted) {
		struct weft_list *list =
			weft_match_bucket(match, buckets, wanted->tag, wanted->source);
		struct weft_list *later = list;

		/* Growing only splits lists, so this loop runs only when fewer bits are hashed. */
		while (later->prev != list && wanted_of(later->prev)->order > wanted->order)
			later = later->prev;
		weft_list_append(later, &wanted->link);
	}
}

static struct weft_list *message_bucket(struct weft_match *match, uint64_t tag)
{
	return weft_match_bucket(match, &match->waiting, tag, FI_ADDR_UNSPEC);
}

static void rehash_messages(struct weft_match *match)
{
	buckets_clear(&match->waiting);
	weft_list_each (&match->arrivals, struct weft_waiting, arrival, waiting)
		weft_list_append(message_bucket(match, waiting->tag), &waiting->link);
}

/* Whether a receive that ignores these bits can use the hash, which may be changed to suit. */
static bool hashable(struct weft_match *match, uint64_t ignore)
{
	if (!(ignore & match->hashed_bits))
		return true;
	if (__builtin_popcountll(ignore | ~match->hashed_bits) > UNHASHED_BITS_MAX ||
	    match->undirected + match->directed > RESORT_MAX)
		return false;
	match->hashed_bits &= ~ignore;
	rehash_receives(match, false);
	rehash_messages(match);
	return true;
}

void weft_match_post_slow(struct weft_match *match, struct weft_wanted *wanted)
{
	if (hashable(match, wanted->ignore)) {
		if (!weft_match_fits(match, wanted, wanted->source))
			rehash_receives(match, true);
		weft_match_hash_in(match, wanted, wanted->source);
		return;
	}
	match->listed++;
	wanted->tally = &match->listed;
	wanted->order = match->order++;
	weft_list_append(&match->masked, &wanted->link);
}

static bool matches(uint64_t tag, uint64_t ignore, fi_addr_t source, uint64_t message_tag,
		    fi_addr_t message_source)
{
	return !((tag ^ message_tag) & ~ignore) &&
	       (source == FI_ADDR_UNSPEC || source == message_source);
}

static bool older(const struct weft_wanted *wanted, const struct weft_wanted *best)
{
	return !best || wanted->order < best->order;
}

struct weft_wanted *weft_match_find_wanted_slow(struct weft_match *match, uint64_t tag,
						fi_addr_t source)
{
	struct weft_wanted *best = NULL;

	if (match->undirected)
		best = weft_match_look_up(match, tag, FI_ADDR_UNSPEC);
	if (match->directed && source != FI_ADDR_NOTAVAIL) {
		struct weft_wanted *directed = weft_match_look_up(match, tag, source);

		if (directed && older(directed, best))
			best = directed;
	}
	weft_list_each (&match->masked, struct weft_wanted, link, wanted) {
		if (!older(wanted, best))
			return best;
		if (matches(wanted->tag, wanted->ignore, wanted->source, tag, source))
			return wanted;
	}
	return best;
}

struct weft_wanted *weft_match_search(struct weft_match *match,
				      bool (*test)(const struct weft_wanted *wanted, void *arg),
				      void *arg)
{
	struct weft_wanted *best = NULL;
	size_t lists = match->hashed.mask + 1;

	for (size_t i = 0; i <= lists; i++) {
		struct weft_list *list = i < lists ? &match->hashed.lists[i] : &match->masked;

		for (struct weft_list *at = list->next; at != list && older(wanted_of(at), best);
		     at = at->next) {
			if (test(wanted_of(at), arg))
				best = wanted_of(at);
		}
	}
	return best;
}

void weft_match_queue(struct weft_match *match, struct weft_waiting *waiting)
{
	if (unlikely(match->queued++ >= match->waiting.limit)) {
		buckets_grow(&match->waiting);
		rehash_messages(match);
	}
	weft_list_append(message_bucket(match, waiting->tag), &waiting->link);
	weft_list_append(&match->arrivals, &waiting->arrival);
}

void weft_match_unqueue(struct weft_match *match, struct weft_waiting *waiting)
{
	weft_list_unlink(&waiting->link);
	weft_list_unlink(&waiting->arrival);
	if (!--match->queued && unlikely(match->waiting.mask >= KEPT_BUCKETS))
		buckets_free(&match->waiting);
}

struct weft_waiting *weft_match_find_waiting_slow(struct weft_match *match, uint64_t tag,
						  uint64_t ignore, fi_addr_t source)
{
	if (hashable(match, ignore)) {
		struct weft_list *list = message_bucket(match, tag);

		weft_list_each (list, struct weft_waiting, link, waiting) {
			if (matches(tag, ignore, source, waiting->tag, *waiting->source))
				return waiting;
		}
		return NULL;
	}
	weft_list_each (&match->arrivals, struct weft_waiting, arrival, waiting) {
		if (matches(tag, ignore, source, waiting->tag, *waiting->source))
			return waiting;
	}
	return NULL;
}
