/* Plans one member's part in a collective operation, as steps to be taken one after another. */
#ifndef WEFT_COLL_SCHEDULE_H
#define WEFT_COLL_SCHEDULE_H

#include "base/util.h"
#include <rdma/fi_domain.h>

#define WEFT_NO_RANK SIZE_MAX

struct weft_collective {
	enum fi_collective_op kind;
	size_t size, rank, root; /* of the group, of this member, and of the root if there is one */
	const void *input;
	void *result; /* a broadcast's one buffer */
	size_t len; /* bytes for each member */
};

/* A send and a receive of `len` bytes, at the same time. Either rank may be WEFT_NO_RANK. */
struct weft_step {
	size_t to, from;
	const void *out;
	void *in;
	void *sum; /* unless NULL, what came in is then combined into this */
};

struct weft_schedule {
	const void *seed; /* unless NULL, `len` bytes go from here to seed_to before any step */
	void *seed_to;
	struct weft_step *steps;
	size_t count;
	char *scratch;
};

/* For every kind but FI_ALLTOALL and FI_REDUCE_SCATTER. Touches none of the buffers. */
int weft_schedule_plan(struct weft_schedule *schedule, const struct weft_collective *call);
void weft_schedule_free(struct weft_schedule *schedule);

#endif
