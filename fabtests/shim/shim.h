/*
 * A test's controls over the shim, which sits between the provider and the real device.
 *
 * Preload libweft-shim.so, or link its objects into a test. It sees only the provider's own
 * calls. WEFT_SHIM, read when the provider loads, lists the quirks to imitate (see quirks.c).
 * Where the provider writes mlx5's rings itself, it sees no post and no completion.
 * A call that the imitated device would not survive prints "weft-shim: ..." and aborts.
 */
#ifndef WEFT_SHIM_H
#define WEFT_SHIM_H

#include <stdbool.h>
#include <stddef.h>

/* Add quirks, spelt as in WEFT_SHIM. Call it before the provider first looks at a device. */
void shim_imitate(const char *text);

enum shim_class {
	SHIM_ALLOCATION, /* malloc and its kin, mmap, fi_dupinfo */
	SHIM_CALL, /* verbs, rdma_cm, and system calls that make a descriptor or a thread */
	SHIM_SEND, /* one work request given to ibv_post_send */
	SHIM_RECEIVE, /* one work request given to ibv_post_recv or ibv_post_srq_recv */
	SHIM_CLASSES,
};

/* Fail the nth next event of the class (1 is the very next) with `error`, once. 0 disarms. */
void shim_fail(enum shim_class class, unsigned long nth, int error);

/* The name of the call that shim_fail() hit, or NULL if it has not come yet. */
const char *shim_failed(enum shim_class class);

enum shim_kind {
	SHIM_MEMORY,
	SHIM_MAPPING,
	SHIM_DEVICE_LIST,
	SHIM_CONTEXT,
	SHIM_PD,
	SHIM_TD,
	SHIM_PARENT_DOMAIN,
	SHIM_MR,
	SHIM_MW,
	SHIM_AH,
	SHIM_COMP_CHANNEL,
	SHIM_CQ,
	SHIM_SRQ,
	SHIM_QP,
	SHIM_CM_CHANNEL,
	SHIM_CM_ID,
	SHIM_CM_EVENT,
	SHIM_KINDS,
};

/* What the provider holds now. Bytes are counted for memory, mappings and regions. */
struct shim_census {
	size_t count[SHIM_KINDS];
	size_t bytes[SHIM_KINDS];
};

void shim_census(struct shim_census *census);
const char *shim_kind_name(enum shim_kind kind);

/* The bytes registered so far with relaxed ordering, including any since deregistered. */
size_t shim_relaxed_bytes(void);

/* The codes of the ACK timeout and the RNR delay that a queue pair was last given. */
struct shim_timers {
	unsigned int ack_timeout, rnr_delay;
};

struct shim_timers shim_last_timers(void);

/* While this is on, the send queues' completions wait, and those of receives pass them. */
void shim_hold_sends(bool hold);

/* Move every connected queue pair to the error state, as a device fault would. Returns how many. */
int shim_break_queue_pairs(void);

#endif
