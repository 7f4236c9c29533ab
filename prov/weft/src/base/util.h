/* Small macros and the clock, used everywhere. */
#ifndef WEFT_BASE_UTIL_H
#define WEFT_BASE_UTIL_H

#include <errno.h>
#include <rdma/fabric.h>
#include <rdma/fi_errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <time.h>

#define likely(x) __builtin_expect(!!(x), 1)
#define unlikely(x) __builtin_expect(!!(x), 0)

#define WEFT_INLINE static inline __attribute__((always_inline))
#define WEFT_COLD __attribute__((cold, noinline))
#define WEFT_NOINLINE __attribute__((noinline))

/* ThreadSanitizer builds refuse atomic_thread_fence. */
#define weft_full_fence() __sync_synchronize()

#define weft_container(pointer, type, member) \
	((type *)(void *)((char *)(pointer)-offsetof(type, member)))
#define weft_count(array) (sizeof(array) / sizeof((array)[0]))

enum { WEFT_IOV_LIMIT = 4 };

static inline size_t weft_min(size_t a, size_t b)
{
	return a < b ? a : b;
}

static inline size_t weft_max(size_t a, size_t b)
{
	return a > b ? a : b;
}

/* After a call that failed and set errno. Never 0, and never -FI_EAGAIN. */
static inline int weft_errno(void)
{
	/* To libfabric's callers EAGAIN means "drive progress and retry", which wouldn't help. */
	if (errno == EAGAIN)
		return -FI_ENOMEM;
	return errno > 0 ? -errno : -FI_EIO;
}

static inline int64_t weft_now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static inline int64_t weft_now_ms(void)
{
	return weft_now_ns() / 1000000;
}

#endif
