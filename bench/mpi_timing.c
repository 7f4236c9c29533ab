/* Median times of an MPI ping-pong and allreduce between two ranks, as "NAME VALUE" lines. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { WARM_UP = 20, ITERATIONS = 200, LARGE = 256 * 1024 };

static char message[LARGE];
static int rank;

static void ping_pong(int size)
{
	if (rank == 0)
		MPI_Send(message, size, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
	MPI_Recv(message, size, MPI_BYTE, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
	if (rank == 1)
		MPI_Send(message, size, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
}

static void allreduce(int size)
{
	long mine = rank + 1, sum = 0;

	MPI_Allreduce(&mine, &sum, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
	if (sum != 3)
		MPI_Abort(MPI_COMM_WORLD, 1);
}

static int compare(const void *left, const void *right)
{
	double a = *(const double *)left, b = *(const double *)right;

	return (a > b) - (a < b);
}

static void measure(const char *name, void (*step)(int), int size)
{
	double samples[ITERATIONS];

	for (int i = 0; i < WARM_UP; i++)
		step(size);
	for (int i = 0; i < ITERATIONS; i++) {
		double start = MPI_Wtime();

		step(size);
		samples[i] = MPI_Wtime() - start;
	}
	qsort(samples, ITERATIONS, sizeof(*samples), compare);
	if (rank == 0)
		printf("%s/%d %.3f\n", name, size, samples[ITERATIONS / 2] * 1e6);
}

int main(int argc, char **argv)
{
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	measure("mpi-round-trip-us", ping_pong, 8);
	measure("mpi-round-trip-us", ping_pong, LARGE);
	measure("mpi-allreduce-us", allreduce, sizeof(long));
	return MPI_Finalize();
}
