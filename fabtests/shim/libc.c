/* Counts and fails the provider's allocations, and its calls that make descriptors or threads. */
#include "internal.h"

#include <ifaddrs.h>
#include <pthread.h>
#include <rdma/fabric.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/timerfd.h>

#define ALLOCATOR(...) SHIM_CREATOR(SHIM_ALLOCATION, SHIM_MEMORY, __VA_ARGS__)

ALLOCATOR(size, void *, malloc, (size_t size), size)
ALLOCATOR((count * size), void *, calloc, (size_t count, size_t size), count, size)
ALLOCATOR(size, void *, aligned_alloc, (size_t alignment, size_t size), alignment, size)
ALLOCATOR(strlen(text) + 1, char *, strdup, (const char *text), text)
ALLOCATOR(size, char *, strndup, (const char *text, size_t size), text, size)
ALLOCATOR(sizeof(*info), struct fi_info *, fi_dupinfo, (const struct fi_info *info), info)

static int shim_posix_memalign(void **memory, size_t alignment, size_t size)
{
	int error = shim_inject(SHIM_ALLOCATION, "posix_memalign");

	if (!error)
		error = posix_memalign(memory, alignment, size);
	if (!error)
		shim_born(SHIM_MEMORY, *memory, size);
	return error;
}

static void *shim_realloc(void *old, size_t size)
{
	if (shim_inject(SHIM_ALLOCATION, "realloc"))
		return NULL;
	shim_gone(SHIM_MEMORY, old);
	return shim_born(SHIM_MEMORY, realloc(old, size), size);
}

static void *shim_reallocarray(void *old, size_t count, size_t size)
{
	size_t total;

	if (__builtin_mul_overflow(count, size, &total))
		return shim_refuse(ENOMEM);
	return shim_realloc(old, total);
}

static void shim_free(void *memory)
{
	if (memory)
		shim_gone(SHIM_MEMORY, memory);
	free(memory);
}

static void *shim_mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
	void *mapping;

	if (shim_inject(SHIM_ALLOCATION, "mmap"))
		return MAP_FAILED;
	mapping = mmap(address, size, protection, flags, fd, offset);
	return mapping == MAP_FAILED ? mapping : shim_born(SHIM_MAPPING, mapping, size);
}

static int shim_munmap(void *mapping, size_t size)
{
	shim_gone(SHIM_MAPPING, mapping);
	return munmap(mapping, size);
}

SHIM_FALLIBLE(eventfd, (unsigned int count, int flags), count, flags)
SHIM_FALLIBLE(epoll_create1, (int flags), flags)
SHIM_FALLIBLE(timerfd_create, (int clock, int flags), clock, flags)
SHIM_FALLIBLE(socket, (int domain, int type, int protocol), domain, type, protocol)
SHIM_FALLIBLE(getifaddrs, (struct ifaddrs * *list), list)

static int shim_epoll_ctl(int set, int operation, int fd, struct epoll_event *event)
{
	if (operation == EPOLL_CTL_ADD && shim_inject(SHIM_CALL, "epoll_ctl"))
		return -1;
	return epoll_ctl(set, operation, fd, event);
}

static int shim_pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
			       void *(*start)(void *), void *argument)
{
	if (shim_inject(SHIM_CALL, "pthread_create"))
		return EAGAIN;
	return pthread_create(thread, attributes, start, argument);
}

const struct shim_hook shim_libc_hooks[] = {
	SHIM_HOOK(malloc),	   SHIM_HOOK(calloc),
	SHIM_HOOK(aligned_alloc),  SHIM_HOOK(strdup),
	SHIM_HOOK(strndup),	   SHIM_HOOK(fi_dupinfo),
	SHIM_HOOK(posix_memalign), SHIM_HOOK(realloc),
	SHIM_HOOK(reallocarray),   SHIM_HOOK(free),
	SHIM_HOOK(mmap),	   SHIM_HOOK(munmap),
	SHIM_HOOK(eventfd),	   SHIM_HOOK(epoll_create1),
	SHIM_HOOK(timerfd_create), SHIM_HOOK(socket),
	SHIM_HOOK(getifaddrs),	   SHIM_HOOK(epoll_ctl),
	SHIM_HOOK(pthread_create), { 0 },
};

/* fi_freeinfo frees what the provider allocated for an fi_info. */
const struct shim_hook shim_libfabric_hooks[] = { SHIM_HOOK(free), { 0 } };
