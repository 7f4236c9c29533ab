/* Anonymous memory for the tests of the monitor and the cache. */
#ifndef WEFT_TEST_MEMORY_H
#define WEFT_TEST_MEMORY_H

#include "mem/monitor.h"
#include "process.h"
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static inline size_t pages(size_t count)
{
	return count * (size_t)sysconf(_SC_PAGESIZE);
}

/* Maps writable pages: anywhere if `at` is NULL, else in place of what is there. */
static inline char *map_pages(void *at, size_t count)
{
	char *memory = mmap(at, pages(count), PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | (at ? MAP_FIXED : 0), -1, 0);

	assert_ptr_not_equal(memory, MAP_FAILED);
	return memory;
}

/* A userfaultfd of the application's own. */
static inline int open_rival(void)
{
	int fd = (int)syscall(SYS_userfaultfd, O_CLOEXEC | UFFD_USER_MODE_ONLY);

	assert_int_equal(ioctl(fd, UFFDIO_API, &(struct uffdio_api){ .api = UFFD_API }), 0);
	return fd;
}

static inline bool rival_takes(int fd, const void *memory, size_t count)
{
	struct uffdio_register request = { .range = { (uintptr_t)memory, pages(count) },
					   .mode = UFFDIO_REGISTER_MODE_WP };

	return !ioctl(fd, UFFDIO_REGISTER, &request);
}

/* Newer kernels refuse if any of it is another's. */
static inline bool rival_releases(int fd, const void *memory, size_t count)
{
	struct uffdio_range range = { (uintptr_t)memory, pages(count) };

	return !ioctl(fd, UFFDIO_UNREGISTER, &range);
}

/* Ends the program as skipped where the kernel or a container forbids userfaultfd. */
static inline void require_monitor(void)
{
	struct weft_monitor_reader reader;

	if (weft_monitor_open(&reader)) {
		print_message("userfaultfd is not available\n");
		exit(77);
	}
	weft_monitor_close(&reader);
}

#endif
