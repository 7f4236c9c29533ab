/*
 * Matches messages with receives by tag and source, each in the order that it came. Receives are
 * found through a hash, or through a list if they ignore many bits; numbers keep the order between
 * the two. It needs no device and is not locked.
 *
 * Every receive of an MPI library ignores a few protocol bits. So that these are hashed too, the
 * hash stops looking at the first few bits that receives are seen to ignore.
 */
#ifndef WEFT_PROTO_MATCH_H
#define WEFT_PROTO_MATCH_H

#include "base/hash.h"
#include "base/list.h"

/* A posted receive. The caller fills in tag, ignore and source, and leaves them while posted. */
struct weft_wanted {
	struct weft_list link;
	uint64_t tag, ignore;
	fi_addr_t source; /* FI_ADDR_UNSPEC: any */
	uint64_t order;
	size_t *tally; /* which of the counts in struct weft_match it is in */
};

/* A message that came before its receive. The caller fills in tag and source. */
struct weft_waiting {
	struct weft_list link, arrival;
	uint64_t tag;
	const fi_addr_t *source; /* may change from FI_ADDR_NOTAVAIL while it waits */
};

/* Lists of entries, each in the order of insertion. */
struct weft_buckets {
	struct weft_list *lists;
	size_t mask; /* one less than their number, which is 2 to the power of 64 - shift */
	unsigned shift;
	size_t limit; /* grows when it would hold more entries of one kind than this */
	struct weft_list first_lists[2];
};

struct weft_match {
	uint64_t hashed_bits; /* of a tag */
	uint64_t order;
	size_t undirected, directed; /* receives in `hashed` */
	size_t listed; /* receives in `masked` */
	size_t queued; /* messages */
	struct weft_buckets hashed; /* by tag and source */
	struct weft_list masked;
	struct weft_buckets waiting; /* by tag */
	struct weft_list arrivals;
};

/* Nothing here can fail: without memory to grow, searches get longer. Must not be moved. */
void weft_match_init(struct weft_match *match);
void weft_match_destroy(struct weft_match *match);

/* The oldest receive that `test` accepts, or NULL. */
struct weft_wanted *weft_match_search(struct weft_match *match,
				      bool (*test)(const struct weft_wanted *wanted, void *arg),
				      void *arg);

void weft_match_queue(struct weft_match *match, struct weft_waiting *waiting);
void weft_match_unqueue(struct weft_match *match, struct weft_waiting *waiting);

/* The uncommon cases of the inline functions below. */
void weft_match_post_slow(struct weft_match *match, struct weft_wanted *wanted);
struct weft_wanted *weft_match_find_wanted_slow(struct weft_match *match, uint64_t tag,
						fi_addr_t source);
struct weft_waiting *weft_match_find_waiting_slow(struct weft_match *match, uint64_t tag,
						  uint64_t ignore, fi_addr_t source);

WEFT_INLINE struct weft_list *weft_match_bucket(const struct weft_match *match,
						const struct weft_buckets *buckets, uint64_t tag,
						fi_addr_t source)
{
	uint64_t key = (tag & match->hashed_bits) + (source - FI_ADDR_UNSPEC) * 0x61c88647;

	/* Every bit of the key bears on the product's top bits. */
	return &buckets->lists[key * 0x9e3779b97f4a7c15ULL >> buckets->shift];
}

WEFT_INLINE size_t *weft_match_tally(struct weft_match *match, fi_addr_t source)
{
	return source == FI_ADDR_UNSPEC ? &match->undirected : &match->directed;
}

/* `source` is wanted->source, apart so that it can be a constant. */
WEFT_INLINE void weft_match_hash_in(struct weft_match *match, struct weft_wanted *wanted,
				    fi_addr_t source)
{
	struct weft_list *list = weft_match_bucket(match, &match->hashed, wanted->tag, source);
	size_t *tally = weft_match_tally(match, source);

	++*tally;
	wanted->tally = tally;
	wanted->order = match->order++;
	weft_list_append(list, &wanted->link);
}

/* The oldest hashed receive for this tag that was posted with exactly this source. */
WEFT_INLINE struct weft_wanted *weft_match_look_up(const struct weft_match *match, uint64_t tag,
						   fi_addr_t source)
{
	struct weft_list *list = weft_match_bucket(match, &match->hashed, tag, source);

	for (struct weft_list *at = list->next; at != list; at = at->next) {
		struct weft_wanted *wanted = weft_container(at, struct weft_wanted, link);

		if (likely(!((wanted->tag ^ tag) & ~wanted->ignore) && wanted->source == source))
			return wanted;
	}
	return NULL;
}

/* Whether the hash can take it as it is. */
WEFT_INLINE bool weft_match_fits(struct weft_match *match, const struct weft_wanted *wanted,
				 fi_addr_t source)
{
	return !(wanted->ignore & match->hashed_bits) &&
	       *weft_match_tally(match, source) < match->hashed.limit;
}

WEFT_INLINE void weft_match_post(struct weft_match *match, struct weft_wanted *wanted)
{
	if (likely(weft_match_fits(match, wanted, wanted->source)))
		weft_match_hash_in(match, wanted, wanted->source);
	else
		weft_match_post_slow(match, wanted);
}

WEFT_INLINE bool weft_match_try_post_from(struct weft_match *match, struct weft_wanted *wanted,
					  fi_addr_t source)
{
	if (unlikely(!weft_match_fits(match, wanted, source)))
		return false;
	if (unlikely(match->queued)) {
		const struct weft_list *list =
			weft_match_bucket(match, &match->waiting, wanted->tag, FI_ADDR_UNSPEC);

		for (struct weft_list *at = list->next; at != list; at = at->next) {
			uint64_t tag = weft_container(at, struct weft_waiting, link)->tag;

			if (!((tag ^ wanted->tag) & match->hashed_bits))
				return false;
		}
	}
	weft_match_hash_in(match, wanted, source);
	return true;
}

/* Posts it only if that is quick, and no waiting message has a tag like its own. */
WEFT_INLINE bool weft_match_try_post(struct weft_match *match, struct weft_wanted *wanted)
{
	if (wanted->source == FI_ADDR_UNSPEC)
		return weft_match_try_post_from(match, wanted, FI_ADDR_UNSPEC);
	return weft_match_try_post_from(match, wanted, wanted->source);
}

WEFT_INLINE void weft_match_unpost(struct weft_match *match, struct weft_wanted *wanted)
{
	weft_list_unlink(&wanted->link);
	--*wanted->tally;
}

/* The oldest receive that this message matches, still posted; or NULL. */
WEFT_INLINE struct weft_wanted *weft_match_find_wanted(struct weft_match *match, uint64_t tag,
						       fi_addr_t source)
{
	if (!(match->listed | match->directed))
		return weft_match_look_up(match, tag, FI_ADDR_UNSPEC);
	if (!(match->listed | match->undirected))
		return weft_match_look_up(match, tag, source);
	return weft_match_find_wanted_slow(match, tag, source);
}

/* The oldest message that this receive matches, still queued; or NULL. */
WEFT_INLINE struct weft_waiting *weft_match_find_waiting(struct weft_match *match, uint64_t tag,
							 uint64_t ignore, fi_addr_t source)
{
	if (likely(!match->queued))
		return NULL;
	return weft_match_find_waiting_slow(match, tag, ignore, source);
}

#endif
