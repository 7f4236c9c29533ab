/* Runs the groups or cases that the arguments name, on two ranks or more; rank 0 prints TAP. */
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "suite.h"

enum { CASE_SECONDS = 240, MOST_REPORTS = 5 };

static const struct group {
	const char *name;
	const struct test *tests;
} groups[] = {
	{ "pt2pt", pt2pt_tests },
	{ "matching", matching_tests },
	{ "collective", collective_tests },
	{ "onesided", onesided_tests },
	{ "threads", thread_tests },
	{ "large", large_tests },
	{ "host", host_tests },
};

MPI_Comm comm;
int rank, ranks, next, previous;
static atomic_int failures;
static char overdue[200];

void check(bool holds, const char *text, const char *file, int line)
{
	if (!holds && failures++ < MOST_REPORTS)
		printf("# rank %d: %s:%d: %s\n", rank, file, line, text);
}

void *zeroes(size_t size)
{
	void *data = calloc(size + 1, 1);

	if (!data)
		abort();
	return data;
}

/* Differs between seeds, and between any two nearby pages. */
static uint8_t pattern_at(size_t offset, int seed)
{
	return offset + (offset >> 8) * 7 + (offset >> 16) * 29 + (unsigned int)seed * 101 + 1;
}

void *pattern(size_t size, int seed)
{
	uint8_t *data = zeroes(size);

	for (size_t i = 0; i < size; i++)
		data[i] = pattern_at(i, seed);
	return data;
}

bool has_pattern(const void *data, size_t size, int seed)
{
	for (size_t i = 0; i < size; i++) {
		if (((const uint8_t *)data)[i] != pattern_at(i, seed))
			return false;
	}
	return true;
}

int bytes_in(const MPI_Status *status)
{
	int count;

	MPI_Get_count(status, MPI_BYTE, &count);
	return count;
}

static void give_up(int signal_number)
{
	_exit(write(STDOUT_FILENO, overdue, strlen(overdue)) < 0 ? 2 : 1);
}

static bool run_case(const struct group *group, const struct test *test, int number)
{
	int mine, all;

	snprintf(overdue, sizeof(overdue), "# rank %d: %s ran out of time\n", rank, test->name);
	alarm(CASE_SECONDS);
	failures = 0;
	MPI_Comm_dup(MPI_COMM_WORLD, &comm);
	test->run();
	MPI_Comm_free(&comm);
	mine = failures;
	MPI_Allreduce(&mine, &all, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
	if (!rank)
		printf("%s %d - %s/%s\n", all ? "not ok" : "ok", number, group->name, test->name);
	return !all;
}

static bool is_chosen(char **names, const struct group *group, const struct test *test)
{
	if (!*names)
		return true;
	for (; *names; names++) {
		if (!strcmp(*names, group->name) || !strcmp(*names, test->name))
			return true;
	}
	return false;
}

/* Count the chosen cases, or only those that need threads. */
static int count_chosen(char **names, bool only_threaded)
{
	int count = 0;

	for (const struct group *group = groups; group < groups + COUNT_OF(groups); group++) {
		if (only_threaded && group->tests != thread_tests)
			continue;
		for (const struct test *test = group->tests; test->name; test++)
			count += is_chosen(names, group, test);
	}
	return count;
}

int main(int argc, char **argv)
{
	/* The two levels ask the provider for different threading models. */
	int wanted = count_chosen(argv + 1, true) ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE;
	int provided, number = 0, planned = count_chosen(argv + 1, false);
	bool passed = true;

	MPI_Init_thread(&argc, &argv, wanted, &provided);
	setvbuf(stdout, NULL, _IOLBF, 0);
	signal(SIGALRM, give_up);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	next = (rank + 1) % ranks;
	previous = (rank + ranks - 1) % ranks;
	if (!planned || ranks < 2 || provided < wanted) {
		fprintf(stderr, "needs two ranks, thread level %d, and names of groups or cases\n",
			wanted);
		MPI_Abort(MPI_COMM_WORLD, 2);
	}

	if (!rank)
		printf("1..%d\n", planned);
	for (const struct group *group = groups; group < groups + COUNT_OF(groups); group++) {
		for (const struct test *test = group->tests; test->name; test++) {
			if (is_chosen(argv + 1, group, test))
				passed &= run_case(group, test, ++number);
		}
	}
	MPI_Finalize();
	return !passed;
}
