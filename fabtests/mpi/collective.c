/* Collective operations, short and long, and the all-to-all that connects every pair of ranks. */
#include <string.h>

#include "suite.h"

static void broadcast_from_every_root(void)
{
	for (int root = 0; root < ranks; root++) {
		int size = root % 2 ? 10 : 300 * KIB;
		void *data = rank == root ? pattern(size, root) : zeroes(size);

		MPI_Bcast(data, size, MPI_BYTE, root, comm);
		CHECK(has_pattern(data, size, root));
		free(data);
	}
}

static void reductions_sum(void)
{
	int below = 0, one = 1;

	for (int count = 1; count <= 64 * KIB; count *= 256) {
		double *values = zeroes(sizeof(double) * count);
		int rank_sum = ranks * (ranks - 1) / 2;

		for (int i = 0; i < count; i++)
			values[i] = i + rank;
		MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_DOUBLE, MPI_SUM, comm);
		for (int i = 0; i < count; i++)
			CHECK(values[i] == i * ranks + rank_sum);
		free(values);
	}
	MPI_Scan(&one, &below, 1, MPI_INT, MPI_SUM, comm);
	CHECK(below == rank + 1);
}

static void gather_and_scatter_keep_each_part(void)
{
	for (size_t size = 5; size < 100 * KIB; size *= 128) {
		uint8_t *mine = pattern(size, rank), *all = zeroes(size * ranks);

		MPI_Allgather(mine, size, MPI_BYTE, all, size, MPI_BYTE, comm);
		for (int i = 0; i < ranks; i++)
			CHECK(has_pattern(all + i * size, size, i));
		memset(all, 0, size * ranks);
		MPI_Gather(mine, size, MPI_BYTE, all, size, MPI_BYTE, 1, comm);
		memset(mine, 0, size);
		MPI_Scatter(all, size, MPI_BYTE, mine, size, MPI_BYTE, 1, comm);
		CHECK(has_pattern(mine, size, rank));
		free(mine);
		free(all);
	}
}

static void nonblocking_collectives_overlap_on_split_communicators(void)
{
	int one = 1, in_half = 0, highest = -1;
	MPI_Request requests[3];
	MPI_Status statuses[3];
	MPI_Comm half;

	MPI_Comm_split(comm, rank % 2, rank, &half);
	MPI_Iallreduce(&one, &in_half, 1, MPI_INT, MPI_SUM, half, &requests[0]);
	MPI_Ibarrier(comm, &requests[1]);
	MPI_Iallreduce(&rank, &highest, 1, MPI_INT, MPI_MAX, comm, &requests[2]);
	MPI_Waitall(3, requests, statuses);
	CHECK(in_half == (ranks + 1 - rank % 2) / 2);
	CHECK(highest == ranks - 1);
	MPI_Comm_free(&half);
}

static void all_to_all_reaches_every_pair(void)
{
	for (size_t size = 5; size < 100 * KIB; size *= 128) {
		uint8_t *out = zeroes(size * ranks), *in = zeroes(size * ranks);

		for (int i = 0; i < ranks; i++) {
			void *part = pattern(size, rank * ranks + i);

			memcpy(out + i * size, part, size);
			free(part);
		}
		MPI_Alltoall(out, size, MPI_BYTE, in, size, MPI_BYTE, comm);
		for (int i = 0; i < ranks; i++)
			CHECK(has_pattern(in + i * size, size, i * ranks + rank));
		free(out);
		free(in);
	}
}

const struct test collective_tests[] = {
	TEST(broadcast_from_every_root),
	TEST(reductions_sum),
	TEST(gather_and_scatter_keep_each_part),
	TEST(nonblocking_collectives_overlap_on_split_communicators),
	TEST(all_to_all_reaches_every_pair),
	{ 0 },
};
