/* What the stand-in's files share. One lock guards all of it. */
#ifndef WEFT_GPU_INTERNAL_H
#define WEFT_GPU_INTERNAL_H

#include "driver.h"
#include "gpu.h"

#include <sys/queue.h>

enum { DEVICES_MAX = 8, FIRST_BUS = 0xa0 };

struct gpu_machine {
	unsigned long no_peer_memory, no_dmabuf, no_export, unordered, devices;
};

extern struct gpu_machine gpu_machine;
extern struct gpu_counts gpu_counted;

__attribute__((noreturn, format(printf, 1, 2))) void gpu_misuse(const char *format, ...);

/* Holds the lock until the end of the block. */
#define LOCKED __attribute__((cleanup(gpu_unlock), unused)) int locked = gpu_lock()
int gpu_lock(void);
void gpu_unlock(const int *unused);

enum gpu_need { NEEDS_NOTHING, NEEDS_INIT, NEEDS_CONTEXT };

/* Opens each call of the driver: locks, counts, and returns if what it needs is missing. */
#define DRIVER_CALL(need) \
	LOCKED; \
	CUresult refusal = gpu_enter(need); \
	if (refusal) \
	return refusal
CUresult gpu_enter(enum gpu_need need);

CUcontext gpu_context_of(int device);
int gpu_current_device(void);

struct gpu_allocation {
	LIST_ENTRY(gpu_allocation) link;
	uintptr_t start, pages; /* device addresses */
	size_t len, pages_len;
	char *view; /* of its pages */
	unsigned long long id;
	int device;
	bool sync_memops;
};

/* NULL if there is no memory. */
struct gpu_allocation *gpu_allocate(int device, size_t len);
/* Returns false unless an allocation starts there. */
bool gpu_release(uintptr_t start);
/* The allocation whose pages hold the whole range, or NULL. */
struct gpu_allocation *gpu_find(uintptr_t start, size_t len);

static inline char *gpu_view_in(const struct gpu_allocation *allocation, uintptr_t address)
{
	return allocation->view + (address - allocation->pages);
}

/* A dmabuf is a memfd that holds this. */
struct gpu_label {
	char magic[8];
	char *view;
	size_t len;
};

/* Takes whole pages of the allocation. Returns a descriptor, or -1. */
int gpu_export(const struct gpu_allocation *allocation, uintptr_t start, size_t len);
/* Returns false if the descriptor is not one of those. */
bool gpu_import(int fd, struct gpu_label *label);

/* Does every asynchronous copy that waits. */
void gpu_finish_copies(void);

#endif
