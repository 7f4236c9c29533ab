/*
 * Matches messages with receives by tag and source, each in the order that it came. It needs no
 * device and is not locked.
 *
 * Programs use only a few ignore masks: an MPI library has one for a given tag and one for any tag.
 * Receives are hashed by the bits that their own mask leaves, and a message looks once for each
 * mask in use. Messages are hashed once for each form of receive that has looked for them. So the
 * cost of a match doesn't depend on how much else is waiting, unless there are too many masks.
 */
#ifndef WEFT_PROTO_MATCH_H
#define WEFT_PROTO_MATCH_H

#include "base/list.h"

enum {
	WEFT_MATCH_MASKS =
		16, /* of posted receives; those with further masks are searched in turn */
	WEFT_MATCH_INDEXES = 6, /* of messages, the first being the order of arrival */
	WEFT_MATCH_SHORT = 8, /* a queue this long is searched in the order of arrival */
	WEFT_MATCH_LONG = 64, /* a longer one is indexed even while its oldest are taken in turn */
};

/* A posted receive. The caller fills in tag, ignore and source, and leaves them while posted. */
struct weft_posted {
	struct weft_list link;
	uint64_t tag, ignore;
	fi_addr_t source; /* FI_ADDR_UNSPEC: any */
	uint64_t order;
	size_t *tally; /* which of the counts in struct weft_match it is in */
};

/* A message that came before its receive. The caller fills in tag and source. */
struct weft_queued {
	struct weft_list links[WEFT_MATCH_INDEXES];
	uint64_t tag, order;
	const fi_addr_t *source; /* if that changes while it waits, call weft_match_resort */
};

/* Lists of entries, each in the order of insertion. */
struct weft_buckets {
	struct weft_list *lists;
	size_t count; /* 2 to the power of 64 - shift */
	unsigned shift;
	struct weft_list first_lists[2];
};

/* How many posted receives have this mask. */
struct weft_mask {
	uint64_t ignore;
	size_t undirected, directed;
};

/* The waiting messages, hashed for receives of one form. */
struct weft_index {
	struct weft_buckets buckets;
	uint64_t ignore;
	bool directed;
	size_t number; /* of the link that it uses in each message */
	uint64_t used_at;
};

struct weft_match {
	uint64_t order;
	/* Receives. The first mask is the commonest, which the inline functions serve. */
	struct weft_buckets posted;
	size_t post_limit; /* the inline post takes a receive while its tally is below this */
	size_t others; /* a bit for each further mask that may be in use; bit 0 for `unhashed` */
	struct weft_mask masks[WEFT_MATCH_MASKS];
	struct weft_list unhashed;
	size_t unhashed_count;
	size_t misses; /* posts with other masks since the first was chosen */
	bool diverted;
	/* Messages. A short queue has only its first index. */
	size_t queued;
	const struct weft_index *main_index; /* serves any receive with the first mask */
	struct weft_list *arrivals; /* the one list of the first index */
	bool indexed;
	size_t live_indexes, known_indexes;
	uint64_t searches;
	struct weft_index indexes[WEFT_MATCH_INDEXES];
};

/* Nothing here can fail: without memory to grow, searches get longer. Must not be moved. */
void weft_match_init(struct weft_match *match);
void weft_match_destroy(struct weft_match *match);

void weft_match_post(struct weft_match *match, struct weft_posted *posted);

/* While diverted, weft_match_try_post takes no receive. */
void weft_match_divert(struct weft_match *match, bool diverted);

/* Calls `visit`, which must not post or unpost, for each posted receive in no special order. */
void weft_match_visit(struct weft_match *match,
		      void (*visit)(struct weft_posted *posted, void *arg), void *arg);

/* Makes `list` hold every posted receive, oldest first. The caller must then unpost them all. */
void weft_match_gather(struct weft_match *match, struct weft_list *list);

/* The uncommon cases of weft_match_queue and weft_match_unqueue. */
void weft_match_queue_slow(struct weft_match *match, struct weft_queued *queued);
void weft_match_unqueue_slow(struct weft_match *match, struct weft_queued *queued);

/* Files a queued message under its new source. For several, it is quickest oldest first. */
void weft_match_resort(struct weft_match *match, struct weft_queued *queued);

/* The oldest message that this receive matches, still queued; or NULL. */
struct weft_queued *weft_match_find_queued(struct weft_match *match, uint64_t tag, uint64_t ignore,
					   fi_addr_t source);

/* The uncommon case of weft_match_find_posted. */
struct weft_posted *weft_match_find_posted_slow(struct weft_match *match, uint64_t tag,
						fi_addr_t source);

WEFT_INLINE struct weft_list *weft_match_bucket(const struct weft_buckets *buckets, uint64_t tag,
						uint64_t ignore, fi_addr_t source)
{
	uint64_t key = (tag | ignore) + (source - FI_ADDR_UNSPEC) * 0x61c88647;

	/* Every bit of the key bears on the product's top bits. */
	return &buckets->lists[key * 0x9e3779b97f4a7c15ULL >> buckets->shift];
}

WEFT_INLINE size_t *weft_mask_tally(struct weft_mask *mask, fi_addr_t source)
{
	return source == FI_ADDR_UNSPEC ? &mask->undirected : &mask->directed;
}

WEFT_INLINE struct weft_queued *weft_queued_of(struct weft_list *link,
					       const struct weft_index *index)
{
	return weft_container(link - index->number, struct weft_queued, links);
}

/* `source` is wanted->source, apart so that it can be a constant. */
WEFT_INLINE void weft_match_hash_in(struct weft_match *match, struct weft_posted *posted,
				    fi_addr_t source, size_t *tally)
{
	struct weft_list *list =
		weft_match_bucket(&match->posted, posted->tag, posted->ignore, source);

	++*tally;
	posted->tally = tally;
	posted->order = match->order++;
	weft_list_append(list, &posted->link);
}

/* A receive for this tag with exactly this source, at least as old as any that has this mask. */
WEFT_INLINE struct weft_posted *weft_match_look_up(const struct weft_match *match, uint64_t tag,
						   uint64_t ignore, fi_addr_t source)
{
	struct weft_list *list = weft_match_bucket(&match->posted, tag, ignore, source);

	for (struct weft_list *at = list->next; at != list; at = at->next) {
		struct weft_posted *posted = weft_container(at, struct weft_posted, link);

		if (likely(!((posted->tag ^ tag) & ~posted->ignore) && posted->source == source))
			return posted;
	}
	return NULL;
}

WEFT_INLINE bool weft_match_try_post_from(struct weft_match *match, struct weft_posted *posted,
					  fi_addr_t source)
{
	size_t *tally = weft_mask_tally(match->masks, source);

	if (unlikely(posted->ignore != match->masks->ignore || *tally >= match->post_limit))
		return false;
	if (unlikely(match->queued)) {
		const struct weft_index *index = match->main_index;
		const struct weft_list *list = weft_match_bucket(&index->buckets, posted->tag,
								 index->ignore, FI_ADDR_UNSPEC);

		if (!match->indexed && match->queued > WEFT_MATCH_SHORT)
			return false;
		for (struct weft_list *at = list->next; at != list; at = at->next)
			if (!((weft_queued_of(at, index)->tag ^ posted->tag) & ~posted->ignore))
				return false;
	}
	weft_match_hash_in(match, posted, source, tally);
	return true;
}

/* Posts it only if that is quick, and no waiting message has a tag like its own. */
WEFT_INLINE bool weft_match_try_post(struct weft_match *match, struct weft_posted *posted)
{
	if (posted->source == FI_ADDR_UNSPEC)
		return weft_match_try_post_from(match, posted, FI_ADDR_UNSPEC);
	return weft_match_try_post_from(match, posted, posted->source);
}

WEFT_INLINE void weft_match_unpost(struct weft_match *match, struct weft_posted *posted)
{
	weft_list_unlink(&posted->link);
	--*posted->tally;
}

/* The oldest receive that this message matches, still posted; or NULL. */
WEFT_INLINE struct weft_posted *weft_match_find_posted(struct weft_match *match, uint64_t tag,
						       fi_addr_t source)
{
	const struct weft_mask *mask = match->masks;

	if (!(match->others | mask->directed))
		return weft_match_look_up(match, tag, mask->ignore, FI_ADDR_UNSPEC);
	if (!(match->others | mask->undirected))
		return weft_match_look_up(match, tag, mask->ignore, source);
	return weft_match_find_posted_slow(match, tag, source);
}

WEFT_INLINE void weft_match_queue(struct weft_match *match, struct weft_queued *queued)
{
	if (unlikely(match->indexed || match->queued == WEFT_MATCH_LONG)) {
		weft_match_queue_slow(match, queued);
		return;
	}
	match->queued++;
	queued->order = match->order++;
	weft_list_append(match->arrivals, queued->links);
}

WEFT_INLINE void weft_match_unqueue(struct weft_match *match, struct weft_queued *queued)
{
	if (unlikely(match->indexed)) {
		weft_match_unqueue_slow(match, queued);
		return;
	}
	match->queued--;
	weft_list_unlink(queued->links);
}

/* The oldest of all the messages, of which there must be some, if this receive matches it. */
WEFT_INLINE struct weft_queued *weft_match_oldest(const struct weft_match *match, uint64_t tag,
						  uint64_t ignore, fi_addr_t source)
{
	struct weft_queued *queued = weft_list_first(match->arrivals, struct weft_queued, links);

	if ((queued->tag ^ tag) & ~ignore)
		return NULL;
	return source == FI_ADDR_UNSPEC || source == *queued->source ? queued : NULL;
}

/* The rest is shared by match.c and match_unexpected.c alone. */
void weft_buckets_init(struct weft_buckets *buckets);
void weft_buckets_free(struct weft_buckets *buckets);

/* Empties it, and gives it at least `count` lists if there is memory. */
void weft_buckets_reset(struct weft_buckets *buckets, size_t count);

/* Sets main_index, after the first mask has changed. */
void weft_match_index_main(struct weft_match *match);

static inline bool weft_match_accepts(const struct weft_posted *posted, uint64_t tag,
				      fi_addr_t source)
{
	return !((posted->tag ^ tag) & ~posted->ignore) &&
	       (posted->source == FI_ADDR_UNSPEC || posted->source == source);
}

#endif
