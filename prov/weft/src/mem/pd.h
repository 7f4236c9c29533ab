/*
 * A protection domain: who registers memory, and which regions peers may reach by key. The table of
 * keys serves the accesses that our own CPU makes for peers. Any thread may use it.
 */
#ifndef WEFT_MEM_PD_H
#define WEFT_MEM_PD_H

#include "base/hash.h"
#include <pthread.h>
#include <stdatomic.h>

struct weft_region;

struct weft_pd {
	const char *name; /* of its device */
	/* Given a region's start, len and access, sets the rest. These two log nothing. */
	int (*pin)(struct weft_pd *pd, struct weft_region *region);
	int (*unpin)(struct weft_pd *pd, struct weft_region *region);
	bool exposes_sinks; /* a peer that answers a read can go on writing that read's region */
	atomic_size_t pinned; /* bytes of regions and queues; the transport keeps the count */
	pthread_mutex_t lock;
	struct weft_hash regions; /* the application's, by key */
};

/* Leaves `pin` and `unpin` to the caller. */
void weft_pd_init(struct weft_pd *pd, const char *name);
void weft_pd_destroy(struct weft_pd *pd);

/* Puts an open region in the table, or takes it out. They wait for any access in progress. */
void weft_pd_expose(struct weft_pd *pd, struct weft_region *region);
void weft_pd_hide(struct weft_pd *pd, struct weft_region *region);

/* Keeps every region in the table until the unlock. The next two need that. */
void weft_pd_lock(struct weft_pd *pd);
void weft_pd_unlock(struct weft_pd *pd);

struct weft_region *weft_pd_find(struct weft_pd *pd, uint64_t key);

/* Whether `key` grants all of `access` (FI_REMOTE_READ, FI_REMOTE_WRITE) to these bytes. */
bool weft_pd_grants(struct weft_pd *pd, uint64_t key, uint64_t addr, size_t len, uint64_t access);

#endif
