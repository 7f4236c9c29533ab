/* Registers memory, and keeps count of how much. */
#include "transport/verbs/region.h"
#include "base/log.h"
#include "transport/verbs/status.h"
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

static unsigned verbs_access(const struct weft_device *device, uint64_t access)
{
	unsigned flags = 0;

	if (access & (FI_RECV | FI_READ | FI_REMOTE_WRITE))
		flags |= IBV_ACCESS_LOCAL_WRITE;
	if (access & FI_REMOTE_READ)
		flags |= IBV_ACCESS_REMOTE_READ;
	if (access & FI_REMOTE_WRITE)
		flags |= IBV_ACCESS_REMOTE_WRITE;
	if ((access & FI_REMOTE_WRITE) && device->limits.atomics)
		flags |= IBV_ACCESS_REMOTE_ATOMIC;
	return flags;
}

static bool hides_needlessly;

static void learn_fork_mode(void)
{
	hides_needlessly = (getenv("RDMAV_FORK_SAFE") || getenv("IBV_FORK_SAFE")) &&
			   ibv_is_fork_initialized() == IBV_FORK_UNNEEDED;
}

/*
 * With RDMAV_FORK_SAFE, older libibverbs keeps registered pages from a child, and so splits their
 * mapping, even on a kernel that copies them safely.
 */
static void show_to_children(const void *buf, size_t len)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	size_t offset = (uintptr_t)buf & ((size_t)getpagesize() - 1);

	pthread_once(&once, learn_fork_mode);
	if (hides_needlessly)
		madvise((char *)buf - offset, offset + len, MADV_DOFORK);
}

/* The parentheses reach the plain function, not the macro that picks among newer ones. */
static struct ibv_mr *register_memory(struct weft_device *device, const void *buf, size_t len,
				      unsigned flags)
{
	return (ibv_reg_mr)(device->pd, (void *)buf, len, (int)flags);
}

int weft_region_open(struct weft_region *region, struct weft_device *device, const void *buf,
		     size_t len, uint64_t access)
{
	unsigned flags = verbs_access(device, access);
	bool bindable = device->limits.windows;
	struct ibv_mr *mr;

	*region = (struct weft_region){ .start = (uintptr_t)buf, .len = len, .access = access };
	if (!len)
		return 0;
	mr = register_memory(device, buf, len, flags | (bindable ? IBV_ACCESS_MW_BIND : 0));
	/* The kernel pins a bindable region for writing, which read-only pages refuse. */
	if (!mr && bindable && errno == EFAULT && !(flags & IBV_ACCESS_LOCAL_WRITE)) {
		bindable = false;
		mr = register_memory(device, buf, len, flags);
	}
	if (!mr)
		return weft_status_errno();
	show_to_children(buf, len);
	region->mr = mr;
	region->lkey = mr->lkey;
	region->rkey = mr->rkey;
	region->bindable = bindable;
	atomic_fetch_add(&device->pinned, len);
	return 0;
}

int weft_region_close(struct weft_region *region, struct weft_device *device)
{
	int err;

	if (!region->mr)
		return 0;
	err = weft_status_call(ibv_dereg_mr(region->mr));
	/* A window is still bound to it, which Soft-RoCE calls invalid and others busy. */
	if (err)
		return err == -FI_EINVAL ? -FI_EBUSY : err;
	region->mr = NULL;
	atomic_fetch_sub(&device->pinned, region->len);
	return 0;
}

int weft_region_alloc(struct weft_region *region, struct weft_device *device, size_t len)
{
	void *buf = mmap(NULL, len, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	int err;

	if (buf == MAP_FAILED)
		return -FI_ENOMEM;
	err = weft_region_open(region, device, buf, len, FI_RECV);
	if (err) {
		munmap(buf, len);
		return err;
	}
	/* A fork would otherwise copy these pages, or on old kernels take them from the device. */
	madvise(buf, len, MADV_DONTFORK);
	return 0;
}

void weft_region_free(struct weft_region *region, struct weft_device *device)
{
	if (region->mr && !weft_region_close(region, device))
		munmap((void *)region->start, region->len);
}

void weft_region_explain(struct weft_device *device, int err, size_t len, const char *purpose,
			 const char *setting)
{
	size_t kib = (len + 1023) / 1024;
	struct rlimit limit;

	if ((err != -FI_ENOMEM && err != -FI_EPERM) || getrlimit(RLIMIT_MEMLOCK, &limit) ||
	    limit.rlim_cur == RLIM_INFINITY) {
		weft_warn("cannot pin %zu KiB for %s on %s: %s; the memory must be mapped with the "
			  "access asked for, and within the device's limits",
			  kib, purpose, device->name, fi_strerror(-err));
		return;
	}
	weft_warn("cannot pin %zu KiB for %s: the locked-memory limit is %zu KiB and this domain "
		  "has %zu KiB pinned; raise it (ulimit -l)%s%s",
		  kib, purpose, (size_t)limit.rlim_cur / 1024, atomic_load(&device->pinned) / 1024,
		  setting ? " or lower " : "", setting ? setting : "");
}
