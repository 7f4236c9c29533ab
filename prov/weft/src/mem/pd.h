/*
 * A protection domain: who registers memory, and which regions peers may reach by key. The table of
 * keys serves the accesses that our own CPU makes for peers. Any thread may use it.
 */
#ifndef WEFT_MEM_PD_H
#define WEFT_MEM_PD_H

#include "base/hash.h"
#include "base/list.h"
#include <pthread.h>
#include <rdma/fi_domain.h>
#include <stdatomic.h>

struct weft_region;

struct weft_pd;

struct weft_dmabuf {
	int fd;
	uint64_t offset; /* of a region's start */
};

/* What a card that can reach GPUs does for them. Any thread may call these, under any lock. */
struct weft_gpu_card {
	/* As a pd's own, by the dmabuf if there is one, and else as peer memory. */
	int (*pin)(struct weft_pd *pd, struct weft_region *region, struct weft_dmabuf dmabuf);
	int (*unpin)(struct weft_region *region);
	/* Copies between such a region and any host memory, and waits for that. Logs a failure. */
	int (*move)(const struct weft_region *region, uintptr_t at, void *host, size_t len,
		    bool to_gpu);
};

/* See mem/gpu.h. Its regions are kept apart, so that no access by the CPU can find one. */
struct weft_pd_gpus {
	const struct weft_gpu_card *card; /* may be NULL */
	struct fi_hmem_override_ops overrides; /* the application's; `size` is 0 without them */
	struct weft_hash regions;
	struct weft_list all;
	atomic_size_t reached; /* how many of the regions the card reaches */
	atomic_uint last_serial; /* of the keys of the others */
	atomic_bool cuda_forbidden; /* by any endpoint */
	atomic_bool has_warned; /* of a region that the card can't reach */
};

struct weft_pd {
	const char *name; /* of its device */
	/* Given a region's start, len and access, sets the rest. These two log nothing. */
	int (*pin)(struct weft_pd *pd, struct weft_region *region);
	int (*unpin)(struct weft_pd *pd, struct weft_region *region);
	bool exposes_sinks; /* a peer that answers a read can go on writing that read's region */
	atomic_size_t pinned; /* bytes of regions and queues; the transport keeps the count */
	pthread_mutex_t lock;
	struct weft_hash regions; /* the application's, by key */
	struct weft_pd_gpus gpu;
};

/* Leaves `pin` and `unpin` to the caller. */
void weft_pd_init(struct weft_pd *pd, const char *name);
void weft_pd_destroy(struct weft_pd *pd);

/* Puts an open region in the table, or takes it out. They wait for any access in progress. */
void weft_pd_expose(struct weft_pd *pd, struct weft_region *region);
void weft_pd_hide(struct weft_pd *pd, struct weft_region *region);

/* Keeps every region in the table until the unlock. The rest need that. */
void weft_pd_lock(struct weft_pd *pd);
void weft_pd_unlock(struct weft_pd *pd);

/* The first finds any region, and the second only a GPU's. */
struct weft_region *weft_pd_find(struct weft_pd *pd, uint64_t key);
struct weft_region *weft_pd_find_gpu(struct weft_pd *pd, uint64_t key);

/* Whether `key` grants all of `access` (FI_REMOTE_READ, FI_REMOTE_WRITE) to these host bytes. */
bool weft_pd_grants(struct weft_pd *pd, uint64_t key, uint64_t addr, size_t len, uint64_t access);

#endif
