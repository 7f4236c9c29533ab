/* Checks what a watch costs, and what it leaves to the application, on new kernels and on old. */
#include "memory.h"
#include <signal.h>
#include <stdio.h>

enum { ARENA = 256 };

static struct weft_monitor_reader reader;
static bool old_kernel;
static size_t lines_read;

int __real_ioctl(int fd, unsigned long request, void *argument);
ssize_t __real___getdelim(char **line, size_t *size, int delimiter, FILE *file);

/* Before Linux 6.11, the maps take no questions. */
int __wrap_ioctl(int fd, unsigned long request, void *argument)
{
	if (!old_kernel || _IOC_TYPE(request) != 'f')
		return __real_ioctl(fd, request, argument);
	errno = ENOTTY;
	return -1;
}

/* An optimised build calls this in place of getline. */
ssize_t __wrap___getdelim(char **line, size_t *size, int delimiter, FILE *file)
{
	lines_read++;
	return __real___getdelim(line, size, delimiter, file);
}

ssize_t __wrap_getline(char **line, size_t *size, FILE *file)
{
	return __wrap___getdelim(line, size, '\n', file);
}

static int set_up(void **state)
{
	require_monitor();
	old_kernel = *state;
	return weft_monitor_open(&reader);
}

static int tear_down(void **state)
{
	weft_monitor_close(&reader);
	return 0;
}

static bool watch(const void *memory, size_t count)
{
	uintptr_t start = (uintptr_t)memory;

	return weft_monitor_watch(&reader, (struct weft_span){ start, start + pages(count) });
}

static char *map_as(void *at, size_t count, int access, int flags)
{
	char *memory = mmap(at, pages(count), access, flags | MAP_ANONYMOUS, -1, 0);

	assert_ptr_not_equal(memory, MAP_FAILED);
	return memory;
}

static void only_writable_private_anonymous_memory_is_watched(void **state)
{
	char name[200], *memory = map_pages(NULL, 1);
	int file;

	snprintf(name, sizeof(name), "%0199d", 0);
	file = memfd_create(name, 0);
	assert_true(watch(memory, 1));
	assert_false(watch(map_as(memory, 1, PROT_READ, MAP_PRIVATE | MAP_FIXED), 1));
	assert_false(watch(map_as(memory, 1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED), 1));
	assert_ptr_equal(mmap(memory, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED, file, 0),
			 memory);
	assert_false(watch(memory, 1));
	munmap(memory, 1);
	assert_false(watch(memory, 1));
	close(file);
}

static void many_mappings_add_little_to_the_cost_of_a_refusal(void **state)
{
	enum { MAPPINGS = 20000, CALLS = 2000 };
	char *below = map_as(NULL, MAPPINGS + 2, PROT_NONE, MAP_PRIVATE);
	char *shared =
		map_as(below + pages(MAPPINGS), 1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED);
	char *private = map_pages(shared + pages(1), 1);
	int tries = 0;

	for (size_t i = 0; i < MAPPINGS; i += 2)
		assert_int_equal(mprotect(below + pages(i), pages(1), PROT_READ), 0);
	lines_read = 0;
	for (int i = 0; i < CALLS; i++)
		assert_false(watch(shared, 1));
	assert_in_range(lines_read, old_kernel ? MAPPINGS : 0, 50 * CALLS);
	while (!watch(private, 1))
		assert_true(++tries < CALLS);
	munmap(below, pages(MAPPINGS + 2));
}

static void a_range_committed_in_steps_can_be_remapped(void **state)
{
	char *memory = map_as(NULL, 12, PROT_NONE, MAP_PRIVATE);

	for (size_t i = 0; i < 12; i += 4) {
		assert_int_equal(mprotect(memory + pages(i), pages(4), PROT_READ | PROT_WRITE), 0);
		memory[pages(i)] = 1;
		assert_true(watch(memory + pages(i), 1));
	}
	memory = mremap(memory, pages(12), pages(4096), MREMAP_MAYMOVE);
	assert_ptr_not_equal(memory, MAP_FAILED);
	munmap(memory, pages(4096));
}

static void an_application_with_a_userfaultfd_keeps_the_rest_of_the_mapping(void **state)
{
	char *memory = map_as(NULL, 2 * ARENA, PROT_NONE, MAP_PRIVATE);
	int rival = open_rival();

	map_pages(memory, ARENA);
	assert_true(watch(memory + pages(1), 1));
	assert_true(rival_takes(rival, memory, 1));
	assert_true(rival_takes(rival, memory + pages(2), 2 * ARENA - 2));
	assert_false(watch(memory, 1));

	weft_monitor_close(&reader);
	assert_int_equal(weft_monitor_open(&reader), 0);
	assert_false(watch(memory, 1));
	assert_false(watch(memory + pages(ARENA - 1), 1));
	close(rival);
	munmap(memory, pages(2 * ARENA));
}

static void the_rest_of_the_heap_is_not_watched(void **state)
{
	char *old = sbrk((intptr_t)pages(ARENA));
	char *page = old + pages(1) - (uintptr_t)old % pages(1);
	int rival;

	assert_true(watch(page, 1));
	rival = open_rival();
	assert_true(rival_takes(rival, page + pages(1), ARENA - 2));
	close(rival);
}

static void memory_can_be_released_after_closing_while_a_raw_clone_lives(void **state)
{
	char *memory = map_as(NULL, 8, PROT_NONE, MAP_PRIVATE), *moved = map_pages(NULL, 1);
	pid_t child;

	assert_true(watch(map_pages(memory, 4), 4));
	assert_true(watch(moved, 1));
	assert_int_equal(mprotect(memory, pages(1), PROT_READ), 0);
	assert_ptr_equal(mremap(moved, 1, 1, MREMAP_MAYMOVE | MREMAP_FIXED, memory + pages(7)),
			 memory + pages(7));
	child = (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
	if (!child) {
		syscall(SYS_nanosleep, &(struct timespec){ .tv_sec = 30 }, NULL);
		syscall(SYS_exit, 0);
	}
	weft_monitor_close(&reader);
	assert_int_equal(munmap(memory, pages(8)), 0);
	assert_int_equal(waitpid(child, NULL, WNOHANG), 0);
	kill(child, SIGKILL);
	waitpid(child, NULL, 0);
}

#define CASE(name) \
	unit_with_fixture(name), \
	{ \
#name "_on_an_old_kernel", name, set_up, tear_down, &old_kernel \
	}

UNIT_MAIN(CASE(only_writable_private_anonymous_memory_is_watched),
	  CASE(many_mappings_add_little_to_the_cost_of_a_refusal),
	  CASE(a_range_committed_in_steps_can_be_remapped),
	  CASE(an_application_with_a_userfaultfd_keeps_the_rest_of_the_mapping),
	  CASE(the_rest_of_the_heap_is_not_watched),
	  CASE(memory_can_be_released_after_closing_while_a_raw_clone_lives))
