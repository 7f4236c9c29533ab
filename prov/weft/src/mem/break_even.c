/* A registration has a fixed cost and one for each page, and a copy only the second. */
#include "mem/break_even.h"
#include "base/log.h"
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>

enum { TRIES = 3, HALF = WEFT_BREAK_EVEN_SAMPLE / 2 };

size_t weft_break_even_of(const struct weft_costs *costs)
{
	int64_t pinning = costs->register_sample - costs->register_page;
	int64_t saved = 2 * costs->copy_sample - (pinning > 0 ? pinning : 0);

	if (!costs->register_page)
		return 0;
	if (saved <= 0)
		return WEFT_BREAK_EVEN_MAX;
	return (size_t)weft_min(costs->register_page * WEFT_BREAK_EVEN_SAMPLE / saved,
				WEFT_BREAK_EVEN_MAX);
}

static void keep_least(int64_t *least, int64_t start)
{
	int64_t took = weft_now_ns() - start;

	*least = weft_min(*least, took);
}

static int time_registering(struct weft_pd *pd, void *buf, size_t len, int64_t *least)
{
	int64_t start = weft_now_ns();
	struct weft_region region;
	int err = weft_region_open(&region, pd, buf, len, FI_REMOTE_READ);

	if (!err)
		err = weft_region_close(&region);
	keep_least(least, start);
	return err;
}

static void time_copying(char *sample, int64_t *least)
{
	int64_t start = weft_now_ns();

	memcpy(sample, sample + HALF, HALF);
	/* Or the compiler could see that the second copy changes nothing. */
	__asm__ volatile("" : : "r"(sample) : "memory");
	memcpy(sample + HALF, sample, HALF);
	keep_least(least, start);
}

size_t weft_break_even_measure(struct weft_pd *pd)
{
	struct weft_costs costs = { INT64_MAX, INT64_MAX, INT64_MAX };
	char *sample = mmap(NULL, WEFT_BREAK_EVEN_SAMPLE, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
	size_t size;
	int err = 0;

	if (sample == MAP_FAILED)
		return 0;
	for (int i = 0; i < TRIES && !err; i++) {
		time_copying(sample, &costs.copy_sample);
		err = time_registering(pd, sample, 1, &costs.register_page);
		if (!err)
			err = time_registering(pd, sample, WEFT_BREAK_EVEN_SAMPLE,
					       &costs.register_sample);
	}
	munmap(sample, WEFT_BREAK_EVEN_SAMPLE);
	if (err)
		return 0;
	size = weft_break_even_of(&costs);
	weft_info("%s has no memory windows, so buffers of up to %zu bytes are copied: registering "
		  "takes %" PRId64 " ns for a page and %" PRId64 " ns for 1 MiB, and copying that "
		  "takes %" PRId64 " ns",
		  pd->name, size, costs.register_page, costs.register_sample, costs.copy_sample);
	return size;
}
