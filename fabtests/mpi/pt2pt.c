/* Point-to-point transfers: sizes, send modes, datatypes and kinds of memory. */
#include <string.h>
#include <sys/mman.h>

#include "suite.h"

/* Either side of the inject, buffer and eager limits, and long. */
static const int sizes[] = { 0,		  1,	   8,	     200,	   4 * KIB,
			     4 * KIB + 1, 8 * KIB, 64 * KIB, 64 * KIB + 1, MIB + 3,
			     4 * MIB };

/* Send to the next rank while receiving the same from the previous one. */
static void shift(const void *out, void *in, int size, int seed_in)
{
	MPI_Status status;

	MPI_Sendrecv(out, size, MPI_BYTE, next, 1, in, size, MPI_BYTE, previous, 1, comm, &status);
	CHECK(bytes_in(&status) == size);
	CHECK(has_pattern(in, size, seed_in));
}

static void every_size_goes_round_the_ring(void)
{
	for (int i = 0; i < COUNT_OF(sizes); i++) {
		uint8_t *out = pattern(sizes[i], rank + i), *in = zeroes(sizes[i] + 1);

		shift(out, in, sizes[i], previous + i);
		CHECK(in[sizes[i]] == 0);
		free(out);
		free(in);
	}
}

static void every_size_waits_for_a_late_receive(void)
{
	MPI_Request requests[COUNT_OF(sizes)];
	void *out[COUNT_OF(sizes)];

	for (int i = 0; i < COUNT_OF(sizes); i++) {
		out[i] = pattern(sizes[i], rank + i);
		MPI_Isend(out[i], sizes[i], MPI_BYTE, next, i, comm, &requests[i]);
	}
	MPI_Barrier(comm);
	for (int i = COUNT_OF(sizes) - 1; i >= 0; i--) {
		void *in = zeroes(sizes[i]);

		MPI_Recv(in, sizes[i], MPI_BYTE, previous, i, comm, MPI_STATUS_IGNORE);
		CHECK(has_pattern(in, sizes[i], previous + i));
		free(in);
	}
	for (int i = 0; i < COUNT_OF(sizes); i++) {
		MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
		free(out[i]);
	}
}

static void rank_sends_to_itself(void)
{
	for (int size = 1; size <= MIB; size *= 32) {
		void *out = pattern(size, rank), *in = zeroes(size);

		MPI_Sendrecv(out, size, MPI_BYTE, rank, 0, in, size, MPI_BYTE, rank, 0, comm,
			     MPI_STATUS_IGNORE);
		CHECK(has_pattern(in, size, rank));
		free(out);
		free(in);
	}
}

static void synchronous_send_waits_for_its_receive(void)
{
	MPI_Request request;
	int done, value = -1;

	MPI_Issend(&rank, 1, MPI_INT, next, 0, comm, &request);
	MPI_Barrier(comm);
	MPI_Test(&request, &done, MPI_STATUS_IGNORE);
	CHECK(!done);
	MPI_Barrier(comm);
	MPI_Recv(&value, 1, MPI_INT, previous, 0, comm, MPI_STATUS_IGNORE);
	MPI_Wait(&request, MPI_STATUS_IGNORE);
	CHECK(value == previous);
}

static void persistent_requests_start_again(void)
{
	MPI_Request requests[2];
	MPI_Status statuses[2];
	int out, in;

	MPI_Recv_init(&in, 1, MPI_INT, previous, 0, comm, &requests[0]);
	MPI_Send_init(&out, 1, MPI_INT, next, 0, comm, &requests[1]);
	for (int i = 0; i < 10; i++) {
		out = 100 * i + rank;
		MPI_Startall(2, requests);
		MPI_Waitall(2, requests, statuses);
		CHECK(in == 100 * i + previous);
	}
	MPI_Request_free(&requests[0]);
	MPI_Request_free(&requests[1]);
}

static void strided_datatype_leaves_the_gaps(void)
{
	for (int count = 3; count <= 30000; count *= 100) {
		int *out = zeroes(2 * sizeof(int) * count), *in = zeroes(2 * sizeof(int) * count);
		MPI_Datatype type;

		for (int i = 0; i < 2 * count; i++)
			out[i] = i + rank + 1;
		MPI_Type_vector(count, 1, 2, MPI_INT, &type);
		MPI_Type_commit(&type);
		MPI_Sendrecv(out, 1, type, next, 0, in, 1, type, previous, 0, comm,
			     MPI_STATUS_IGNORE);
		for (int i = 0; i < 2 * count; i++)
			CHECK(in[i] == (i % 2 ? 0 : i + previous + 1));
		MPI_Type_free(&type);
		free(out);
		free(in);
	}
}

static void short_buffer_is_an_error_and_traffic_goes_on(void)
{
	MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
	for (int size = 16; size <= MIB; size *= 16) {
		uint8_t *out = pattern(size, rank), *in = zeroes(size);
		MPI_Request request;
		MPI_Status status;
		int class;

		MPI_Isend(out, size, MPI_BYTE, next, 0, comm, &request);
		MPI_Error_class(MPI_Recv(in, size / 2, MPI_BYTE, previous, 0, comm, &status),
				&class);
		CHECK(class == MPI_ERR_TRUNCATE);
		CHECK(in[size / 2] == 0 && in[size - 1] == 0);
		CHECK(MPI_Wait(&request, MPI_STATUS_IGNORE) == MPI_SUCCESS);
		shift(out, in, size, previous);
		free(out);
		free(in);
	}
}

/* Put fresh pages at `address`, or anywhere. */
static void *map_at(void *address, size_t size)
{
	void *pages = mmap(address, size, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | (address ? MAP_FIXED : 0), -1, 0);

	if (pages == MAP_FAILED)
		abort();
	return pages;
}

static void replaced_and_read_only_pages_are_sent_as_they_are_now(void)
{
	const int size = 256 * KIB;
	void *out = NULL, *in = NULL;

	for (int round = 0; round < 4; round++) {
		void *data = pattern(size, rank + 10 * round);

		out = map_at(out, size);
		in = map_at(in, size);
		memcpy(out, data, size);
		if (round % 2)
			CHECK(!mprotect(out, size, PROT_READ));
		shift(out, in, size, previous + 10 * round);
		free(data);
	}
	munmap(out, size);
	munmap(in, size);
}

const struct test pt2pt_tests[] = {
	TEST(every_size_goes_round_the_ring),
	TEST(every_size_waits_for_a_late_receive),
	TEST(rank_sends_to_itself),
	TEST(synchronous_send_waits_for_its_receive),
	TEST(persistent_requests_start_again),
	TEST(strided_datatype_leaves_the_gaps),
	TEST(short_buffer_is_an_error_and_traffic_goes_on),
	TEST(replaced_and_read_only_pages_are_sent_as_they_are_now),
	{ 0 },
};
