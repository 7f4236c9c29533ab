/* Counts the pinned memory that could be given up, and waits for it. */
#include "mem/shortage.h"
#include <sys/resource.h>
#include <unistd.h>

enum { PAUSE_US = 10000, PAUSES = 300 };

static atomic_size_t offered, wanted;

void weft_shortage_offer(size_t before, size_t after)
{
	if (after != before)
		atomic_fetch_add(&offered, after - before);
}

size_t weft_shortage_wanted(void)
{
	return wanted;
}

static bool could_fit(struct weft_pd *pd, size_t len)
{
	size_t spare = offered;
	struct rlimit limit;

	return spare && !getrlimit(RLIMIT_MEMLOCK, &limit) && limit.rlim_cur != RLIM_INFINITY &&
	       len <= limit.rlim_cur && pd->pinned + len <= limit.rlim_cur + spare;
}

int weft_shortage_open(struct weft_region *region, struct weft_pd *pd, const void *buf, size_t len,
		       uint64_t access)
{
	int err = -FI_ENOMEM;

	for (int pauses = 0; err == -FI_ENOMEM && pauses < PAUSES && could_fit(pd, len); pauses++) {
		/* Each time, since another waiter may have cleared it. */
		wanted = len;
		usleep(PAUSE_US);
		err = weft_region_open(region, pd, buf, len, access);
	}
	wanted = 0;
	return err;
}
