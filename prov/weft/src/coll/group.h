/* A collective group: runs its operations, one after another, as transfers of its endpoint. */
#ifndef WEFT_COLL_GROUP_H
#define WEFT_COLL_GROUP_H

#include "base/multimap.h"
#include "base/pool.h"
#include "coll/member_watch.h"
#include "coll/schedule.h"

/* What an endpoint's groups share. */
struct weft_groups {
	struct weft_list all;
	struct weft_hash open; /* by address */
	struct weft_hash history; /* how often each list of members has been joined */
	struct weft_pool history_pool;
	struct weft_multimap queued; /* operations that have not started, by context */
	struct weft_member_watch watch;
	size_t joining;
	struct weft_work tick; /* while some are joining */
};

struct weft_group_op {
	struct weft_list link;
	struct weft_multimap_node node; /* while it is queued */
	struct weft_group *group;
	struct weft_schedule schedule;
	size_t len;
	unsigned datatype, op; /* of a reduction */
	void *context;
	uint64_t flags;
	bool join; /* a barrier that ends in an event */
	bool queued;
	_Alignas(max_align_t) char injected[];
};

struct weft_member {
	fi_addr_t addr;
	size_t rank;
};

struct weft_group {
	struct fid_mc fid;
	struct weft_ep *ep;
	struct weft_list link;
	struct weft_hash_node node; /* until it is closed */
	fi_addr_t *members; /* by rank */
	struct weft_member *sorted; /* by address */
	size_t size, rank; /* the rank is WEFT_NO_RANK if we are not among them */
	uint64_t tag; /* of the first operation in `ops` */
	bool closed; /* it frees itself once it is idle */

	struct weft_list ops;
	size_t next_step;
	int err; /* the first that the operation met */
	bool advancing, sending, receiving;
	uint64_t word_out, word_in;
	struct weft_hook sent, received;
	struct weft_member_wait wait;
	struct weft_work advance;
};

/* All under the lock. For a zeroed group with its members set, on an endpoint with `groups`. */
void weft_group_init(struct weft_group *group);

/* Takes over an operation from malloc, with its schedule. */
void weft_group_add(struct weft_group *group, struct weft_group_op *op);

/* Ends with FI_ECANCELED an operation that has not started. Returns whether there was one. */
bool weft_group_cancel(struct weft_ep *ep, void *context);

/* The application is done with it. Its operations carry on. */
void weft_group_close(struct weft_group *group);

/* Frees it now: only once the endpoint can end no more transfers. */
void weft_group_free(struct weft_group *group);

#endif
