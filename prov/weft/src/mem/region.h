/* Registered memory. A descriptor (fi_mr_desc) is a pointer to a struct weft_region. */
#ifndef WEFT_MEM_REGION_H
#define WEFT_MEM_REGION_H

#include "mem/pd.h"

/* An access bit of our own: it is the application's, so writes to it land in the promised order. */
#define WEFT_ACCESS_ORDERED (1ULL << 60)

struct weft_region {
	uint32_t lkey, rkey;
	uintptr_t start;
	size_t len;
	uint64_t access;
	bool bindable; /* windows can be bound to it */
	struct weft_pd *pd; /* NULL while it is closed, and for an empty region */
	void *handle, *sink; /* the transport's */
	atomic_uint loans; /* keys that the application has lent from it, which keep it open */
	struct weft_hash_node by_key; /* while it is exposed */
};

/*
 * `access` holds libfabric's bits: FI_RECV and FI_READ let the device write locally, for receives
 * and for reads; FI_REMOTE_READ and FI_REMOTE_WRITE let peers in, the latter for atomics too. Any
 * of the application's that the device may write serves for reads.
 * Logs nothing, since some callers have another way.
 */
int weft_region_open(struct weft_region *region, struct weft_pd *pd, const void *buf, size_t len,
		     uint64_t access);
int weft_region_close(struct weft_region *region);

/* Maps and registers zeroed memory of our own, for receives; or with any access. */
int weft_region_alloc(struct weft_region *region, struct weft_pd *pd, size_t len);
int weft_region_alloc_for(struct weft_region *region, struct weft_pd *pd, size_t len,
			  uint64_t access);
void weft_region_free(struct weft_region *region);

/* Logs why `len` bytes for `purpose` could not be pinned. `setting`, if any, would ask for less. */
void weft_region_explain(struct weft_pd *pd, int err, size_t len, const char *purpose,
			 const char *setting);

/* Whether our own device may write to it. */
static inline bool weft_region_is_writable(const struct weft_region *region)
{
	return region->access & (FI_RECV | FI_READ | FI_REMOTE_WRITE);
}

static inline bool weft_region_holds(const struct weft_region *region, uintptr_t start, size_t len)
{
	return start >= region->start && len <= region->len &&
	       start - region->start <= region->len - len;
}

#endif
