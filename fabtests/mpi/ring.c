/* A first MPI job: passes a token round the ranks, then sums their numbers. */
#include <mpi.h>
#include <stdio.h>

enum { LAPS = 10 };

int main(int argc, char **argv)
{
	char host[MPI_MAX_PROCESSOR_NAME];
	int rank, size, length, sum, token = 0;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &size);
	MPI_Get_processor_name(host, &length);
	printf("rank %d of %d on %s\n", rank, size, host);
	fflush(stdout);

	for (int lap = 0; lap < LAPS; lap++) {
		int next = (rank + 1) % size, previous = (rank + size - 1) % size, passed;
		MPI_Request request;

		if (rank)
			MPI_Recv(&token, 1, MPI_INT, previous, 0, MPI_COMM_WORLD,
				 MPI_STATUS_IGNORE);
		passed = token + 1;
		MPI_Isend(&passed, 1, MPI_INT, next, 0, MPI_COMM_WORLD, &request);
		if (!rank)
			MPI_Recv(&token, 1, MPI_INT, previous, 0, MPI_COMM_WORLD,
				 MPI_STATUS_IGNORE);
		MPI_Wait(&request, MPI_STATUS_IGNORE);
	}
	MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);

	if (!rank)
		printf("ring: the token made %d hops; allreduce: the ranks sum to %d\n", token,
		       sum);
	MPI_Finalize();
	return sum != size * (size - 1) / 2 || (!rank && token != LAPS * size);
}
