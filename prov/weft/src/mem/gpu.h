/*
 * GPU memory, which the CPU never touches: its regions, and the ways to move bytes in and out. Any
 * thread may use these. Whatever fails logs why.
 */
#ifndef WEFT_MEM_GPU_H
#define WEFT_MEM_GPU_H

#include "base/buffers.h"
#include "mem/region.h"
#include <rdma/fi_endpoint.h>

/* An access bit of our own, which every such region has. */
#define WEFT_ACCESS_GPU (1ULL << 61)

/* One GPU, as a protection domain knows it. */
struct weft_gpu {
	struct weft_list link;
	enum fi_hmem_iface iface;
	uint64_t device;
	struct weft_list reached; /* its regions that the card reaches */
	pthread_mutex_t cuda_lock;
	struct weft_cuda *_Atomic cuda; /* opened on first need */
};

struct weft_gpu_region {
	struct weft_region region; /* it has keys and a handle only if `reached` */
	struct weft_gpu *gpu;
	struct weft_list link;
	bool reached; /* by the card */
	struct weft_dmabuf dmabuf; /* kept if loans must be registered anew; else its fd is -1 */
};

/* What an endpoint allows, and the bytes that it has moved each way. Under its lock. */
struct weft_gpu_user {
	int p2p; /* FI_HMEM_P2P_* */
	bool forbids_cuda;
	uint64_t direct, moved, copied; /* as in struct fi_weft_stats */
};

struct weft_gpu_attr {
	enum fi_hmem_iface iface;
	uint64_t device;
	uintptr_t start;
	size_t len; /* not 0 */
	uint64_t access;
	struct weft_dmabuf dmabuf; /* the application's; its fd is -1 without one */
	bool needs_card; /* nothing would copy for it */
};

/* Whether to offer FI_HMEM on a port that `has_card`, or on shared memory alone. */
bool weft_gpu_is_offered(bool has_card);

/* Whether this domain's card may be used at all; and whether anything else could copy. */
bool weft_gpu_has_card(const struct weft_pd *pd);
bool weft_gpu_has_copier(const struct weft_pd *pd, enum fi_hmem_iface iface, bool forbids_cuda);

/* Registers with the card if that can be done. */
int weft_gpu_region_open(struct weft_gpu_region *region, struct weft_pd *pd,
			 const struct weft_gpu_attr *attr);
int weft_gpu_region_close(struct weft_gpu_region *region);

/* Puts it in the table of keys, which takes the low half of a key that the card has. */
void weft_gpu_expose(struct weft_gpu_region *region, uint64_t table_key);
void weft_gpu_hide(struct weft_gpu_region *region);

/* Under the pd's lock: the region of this key, if it grants all of `access` to these bytes. */
struct weft_gpu_region *weft_gpu_granted(struct weft_pd *pd, uint64_t key, uint64_t addr,
					 uint64_t len, uint64_t access);

/*
 * A region by whose rkey peers can read these bytes of one that the card reaches: that one if they
 * can already, else one for just these bytes, which weft_gpu_end_loan closes. Or NULL, silently.
 */
struct weft_region *weft_gpu_lend(struct weft_gpu_region *region, const void *buf, size_t len);
void weft_gpu_end_loan(struct weft_region *loan);

/* For gpu_copy.c. */
int weft_gpu_cuda(struct weft_gpu *gpu, struct weft_cuda **cuda);

/* For closing a protection domain. */
void weft_gpu_forget_all(struct weft_pd *pd);

/* The rest is in gpu_copy.c. This returns -FI_EOPNOTSUPP if the user has no way to the region. */
int weft_gpu_check(const struct weft_gpu_user *user, const struct weft_gpu_region *region);

/* These wait for the copy. What the card has put there, the GPU may not see until a flush. */
int weft_gpu_get(struct weft_gpu_user *user, const struct weft_gpu_region *region, void *to,
		 uintptr_t from, size_t len);
int weft_gpu_put(struct weft_gpu_user *user, const struct weft_gpu_region *region, uintptr_t to,
		 const void *from, size_t len);

/* Waits until the GPU can see all that the card has written to it. The card reads back a byte. */
int weft_gpu_flush(const struct weft_gpu_region *region, uintptr_t at);
int weft_gpu_flush_all(struct weft_pd *pd);

/* A put, and then a flush if it needs one. */
int weft_gpu_land(struct weft_gpu_user *user, const struct weft_gpu_region *region, uintptr_t to,
		  const void *from, size_t len);

/* As weft_buffers_gather and weft_buffers_scatter, for buffers of which any may be a GPU's. */
int weft_gpu_gather(struct weft_gpu_user *user, const struct weft_buffers *buffers, size_t offset,
		    void *to, size_t len);
int weft_gpu_scatter(struct weft_gpu_user *user, const struct weft_buffers *buffers, size_t offset,
		     const void *from, size_t len);

/* Flushes the first `len` bytes of those, as far as the user's card may have written them. */
int weft_gpu_flush_buffers(const struct weft_gpu_user *user, const struct weft_buffers *buffers,
			   size_t len);

/* The descriptor of GPU memory is odd, so that telling it from any other costs one test. */
WEFT_INLINE bool weft_desc_is_gpu(const void *desc)
{
	return (uintptr_t)desc & 1;
}

static inline void *weft_gpu_desc(struct weft_gpu_region *region)
{
	return (char *)region + 1;
}

/* The region of any descriptor. */
static inline struct weft_region *weft_desc_region(void *desc)
{
	return (struct weft_region *)((uintptr_t)desc & ~(uintptr_t)1);
}

/* NULL for host memory. */
static inline struct weft_gpu_region *weft_gpu_of(void *desc)
{
	return weft_desc_is_gpu(desc) ? (void *)((char *)desc - 1) : NULL;
}

/* Whether this user's transfers go straight between the card and the region. */
static inline bool weft_gpu_is_direct(const struct weft_gpu_user *user,
				      const struct weft_gpu_region *region)
{
	return region->reached && user->p2p != FI_HMEM_P2P_DISABLED;
}

#endif
