/* What the MPI cases share. Every rank runs every case; a case passes if no rank's check fails. */
#ifndef SUITE_H
#define SUITE_H

#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#define KIB 1024
#define MIB (1024 * KIB)
#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

/* A table of cases ends with an empty entry. */
struct test {
	const char *name;
	void (*run)(void);
};

#define TEST(function) \
	{ \
#function, function \
	}

extern const struct test pt2pt_tests[], matching_tests[], collective_tests[], onesided_tests[],
	thread_tests[], large_tests[], host_tests[];

/* The case's own communicator, this rank, their number, and its neighbours in a ring. */
extern MPI_Comm comm;
extern int rank, ranks, next, previous;

/* Note a failure and go on, so that the other ranks aren't left waiting. Any thread may call it. */
#define CHECK(condition) check(condition, #condition, __FILE__, __LINE__)
void check(bool holds, const char *text, const char *file, int line);

/* Zeroed memory, or memory holding the pattern of a seed; free() it. Never NULL. */
void *zeroes(size_t size);
void *pattern(size_t size, int seed);
bool has_pattern(const void *data, size_t size, int seed);

int bytes_in(const MPI_Status *status);

#endif
