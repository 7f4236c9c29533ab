/*
 * Matches messages with receives by tag and source, each in the order that it came. Receives with
 * an exact tag are found through a hash and masked ones through a list; numbers keep the order
 * between the two. It needs no device and is not locked.
 */
#ifndef WEFT_PROTO_MATCH_H
#define WEFT_PROTO_MATCH_H

#include "base/hash.h"
#include "base/list.h"

/* A posted receive. The caller fills in tag, ignore and source. */
struct weft_wanted {
	struct weft_list link;
	uint64_t tag, ignore;
	fi_addr_t source; /* FI_ADDR_UNSPEC: any */
	uint64_t order;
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
	size_t mask;
	size_t count;
	struct weft_list first_list;
};

struct weft_match {
	struct weft_buckets exact; /* by tag and source */
	size_t directed; /* how many of those name a source */
	struct weft_list masked;
	uint64_t order;
	struct weft_buckets waiting; /* by tag */
	struct weft_list arrivals;
};

/* Nothing here can fail: without memory to grow, searches get longer. Must not be moved. */
void weft_match_init(struct weft_match *match);
void weft_match_destroy(struct weft_match *match);

void weft_match_post(struct weft_match *match, struct weft_wanted *wanted);
void weft_match_unpost(struct weft_match *match, struct weft_wanted *wanted);

/* The oldest receive that this message matches, still posted; or NULL. */
struct weft_wanted *weft_match_find_wanted(struct weft_match *match, uint64_t tag,
					   fi_addr_t source);

/* The oldest receive that `test` accepts, or NULL. */
struct weft_wanted *weft_match_search(struct weft_match *match,
				      bool (*test)(const struct weft_wanted *wanted, void *arg),
				      void *arg);

void weft_match_queue(struct weft_match *match, struct weft_waiting *waiting);
void weft_match_unqueue(struct weft_match *match, struct weft_waiting *waiting);

/* The oldest message that this receive matches, still queued; or NULL. */
struct weft_waiting *weft_match_find_waiting(struct weft_match *match, uint64_t tag,
					     uint64_t ignore, fi_addr_t source);

#endif
