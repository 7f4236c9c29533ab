/* Anonymous memory for the tests of the monitor and the cache. */
#ifndef WEFT_TEST_MEMORY_H
#define WEFT_TEST_MEMORY_H

#include "nic/monitor.h"
#include "unit.h"
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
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

static inline void expect_clean_exit(pid_t child)
{
	int status;

	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);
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
