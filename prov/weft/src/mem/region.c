/* Opens and closes regions, and explains why memory could not be pinned. */
#include "mem/region.h"
#include "base/log.h"
#include <sys/mman.h>
#include <sys/resource.h>

int weft_region_open(struct weft_region *region, struct weft_pd *pd, const void *buf, size_t len,
		     uint64_t access)
{
	int err;

	*region = (struct weft_region){ .start = (uintptr_t)buf, .len = len, .access = access };
	if (!len)
		return 0;
	err = pd->pin(pd, region);
	region->pd = err ? NULL : pd;
	return err;
}

int weft_region_close(struct weft_region *region)
{
	int err;

	if (!region->pd)
		return 0;
	err = region->loans ? -FI_EBUSY : region->pd->unpin(region->pd, region);
	if (!err)
		region->pd = NULL;
	return err;
}

int weft_region_alloc_for(struct weft_region *region, struct weft_pd *pd, size_t len,
			  uint64_t access)
{
	void *buf = mmap(NULL, len, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	int err;

	if (buf == MAP_FAILED)
		return -FI_ENOMEM;
	err = weft_region_open(region, pd, buf, len, access);
	if (err) {
		munmap(buf, len);
		return err;
	}
	/* A fork would otherwise copy these pages, or on old kernels take them from the device. */
	madvise(buf, len, MADV_DONTFORK);
	return 0;
}

int weft_region_alloc(struct weft_region *region, struct weft_pd *pd, size_t len)
{
	return weft_region_alloc_for(region, pd, len, FI_RECV);
}

void weft_region_free(struct weft_region *region)
{
	if (region->pd && !weft_region_close(region))
		munmap((void *)region->start, region->len);
}

void weft_region_explain(struct weft_pd *pd, int err, size_t len, const char *purpose,
			 const char *setting)
{
	size_t kib = (len + 1023) / 1024;
	struct rlimit limit;

	if ((err != -FI_ENOMEM && err != -FI_EPERM) || getrlimit(RLIMIT_MEMLOCK, &limit) ||
	    limit.rlim_cur == RLIM_INFINITY) {
		weft_warn("cannot pin %zu KiB for %s on %s: %s; the memory must be mapped with the "
			  "access asked for, and within the device's limits",
			  kib, purpose, pd->name, fi_strerror(-err));
		return;
	}
	weft_warn("cannot pin %zu KiB for %s: the locked-memory limit is %zu KiB and this domain "
		  "has %zu KiB pinned; raise it (ulimit -l)%s%s",
		  kib, purpose, (size_t)limit.rlim_cur / 1024, atomic_load(&pd->pinned) / 1024,
		  setting ? " or lower " : "", setting ? setting : "");
}
