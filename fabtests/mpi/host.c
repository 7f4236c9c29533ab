/* What the ranks of one host share. MPICH with MPIR_CVAR_NOLOCAL=1 rightly fails the first case. */
#include <string.h>

#include "suite.h"

static MPI_Comm split_by_host(void)
{
	MPI_Comm host;

	MPI_Comm_split_type(comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
	return host;
}

static void shared_type_groups_the_ranks_of_a_host(void)
{
	char(*names)[MPI_MAX_PROCESSOR_NAME] = zeroes(ranks * sizeof(*names));
	MPI_Comm host = split_by_host();
	int length, size, neighbours = 0;

	MPI_Get_processor_name(names[rank], &length);
	MPI_Allgather(MPI_IN_PLACE, 0, MPI_CHAR, names, sizeof(*names), MPI_CHAR, comm);
	for (int i = 0; i < ranks; i++)
		neighbours += !strcmp(names[i], names[rank]);
	MPI_Comm_size(host, &size);
	CHECK(size == neighbours);
	MPI_Comm_free(&host);
	free(names);
}

static void shared_window_shows_each_neighbours_store(void)
{
	MPI_Comm host = split_by_host();
	int place, size, unit, *word;
	MPI_Aint bytes;
	MPI_Win window;

	MPI_Comm_rank(host, &place);
	MPI_Comm_size(host, &size);
	MPI_Win_allocate_shared(sizeof(int), sizeof(int), MPI_INFO_NULL, host, &word, &window);
	MPI_Win_fence(0, window);
	*word = place + 100;
	MPI_Win_fence(0, window);
	for (int i = 0; i < size; i++) {
		MPI_Win_shared_query(window, i, &bytes, &unit, &word);
		CHECK(*word == i + 100);
	}
	MPI_Win_free(&window);
	MPI_Comm_free(&host);
}

const struct test host_tests[] = {
	TEST(shared_type_groups_the_ranks_of_a_host),
	TEST(shared_window_shows_each_neighbours_store),
	{ 0 },
};
