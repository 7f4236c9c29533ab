/* A collective group: runs its operations, one after another, as transfers of its endpoint. */
#ifndef WEFT_CORE_GROUP_H
#define WEFT_CORE_GROUP_H

#include "core/ep.h"
#include "core/schedule.h"

struct weft_group_op {
	struct weft_list link;
	struct weft_schedule schedule;
	size_t len;
	unsigned datatype, op; /* of a reduction */
	void *context;
	uint64_t flags;
	bool join; /* a barrier that ends in an event */
};

struct weft_group {
	struct fid_mc fid;
	struct weft_ep *ep;
	struct weft_list link;
	fi_addr_t *members;
	size_t size, rank; /* the rank is WEFT_NO_RANK if we are not among them */
	uint64_t tag; /* of the first operation in `ops` */
	bool closed; /* it frees itself once it is idle */

	struct weft_list ops;
	size_t next_step;
	int err; /* the first that the operation met */
	bool advancing, sending, receiving, probing;
	unsigned idle_ticks;
	fi_addr_t probed;
	int probe_err;
	uint64_t word_out, word_in;
	struct weft_hook sent, received, probe;
	struct weft_work advance, tick;
};

/* All inside the gate. For a zeroed group with its endpoint and members set. */
void weft_group_init(struct weft_group *group);

/* Takes over an operation from malloc, with its schedule. */
void weft_group_add(struct weft_group *group, struct weft_group_op *op);

/* The application is done with it. Its operations carry on. */
void weft_group_close(struct weft_group *group);

/* Frees it now: only once the endpoint can end no more transfers. */
void weft_group_free(struct weft_group *group);

#endif
