/*
 * A test's controls over the stand-in GPU. Any touch of its memory by the CPU faults.
 *
 * The stand-in is one library, named libcuda.so.1. It supplies part of the CUDA driver's API
 * (driver.h), and lets libibverbs register its memory. Link $(gpu_libs), or run a program under
 * with-gpu. Nothing here counts as a call to the driver or needs a context. A misuse prints
 * "weft-gpu: ..." and aborts.
 */
#ifndef WEFT_GPU_H
#define WEFT_GPU_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#pragma GCC visibility push(default)

/*
 * Change the imitated machine. WEFT_GPU is read in the same way at the start. Commas part these:
 *
 *   no-peer-memory  ibv_reg_mr of device memory fails with EFAULT
 *   no-dmabuf       ibv_reg_dmabuf_mr fails with EOPNOTSUPP, as on a card that lacks it
 *   no-export       the driver makes no dmabufs, as with NVIDIA's closed kernel module
 *   unordered       the GPU says that writes by a card need a flush
 *   devices=N       there are N GPUs, from 0 to 8, in place of 2
 *
 * Each name also takes =0, which undoes it. GPU N has the PCI address 0000:aN:00.0.
 */
void gpu_imitate(const char *text);

/* Zeroed. As with cuMemAlloc, a small buffer is aligned to 512 bytes, and not to a page. */
void *gpu_alloc(size_t len);
void *gpu_alloc_on(int device, size_t len);
/* The address may come back from a later allocation, with other pages behind it. */
void gpu_free(void *memory);

/* Whether this is a device address. */
bool gpu_owns(const void *address);

/*
 * The same bytes, at an address that the CPU may touch. To fill or check a buffer:
 * pattern_fill(gpu_view(buffer), len, seed) and CHECK_PATTERN(gpu_view(buffer), len, seed).
 * A host address is returned as it is.
 */
void *gpu_view(const void *address);

/* A new dmabuf for the pages that hold the range, and where the range starts in it. Close it. */
int gpu_dmabuf(const void *address, size_t len, uint64_t *offset);

/* For this process, since its start. */
struct gpu_counts {
	size_t calls; /* to the driver, of any kind */
	size_t copies, async_copies; /* the first includes the second */
	size_t bytes_to_device, bytes_to_host, bytes_within; /* by the driver's copies */
	size_t most_in_flight; /* asynchronous copies that waited at one time */
	size_t exports, flushes;
	size_t peer_registrations, dmabuf_registrations; /* that succeeded */
	/* These are what exists now. */
	size_t in_flight, allocations, regions, streams, events, context_holds, pinned_ranges;
};

struct gpu_counts gpu_counts(void);

/* Make the nth next copy by the driver (1 is the very next) fail when it is called. 0 disarms. */
void gpu_fail_copy(unsigned long nth);

#pragma GCC visibility pop

#endif
