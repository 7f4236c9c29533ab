/* An MPI job of two ranks that times ping-pongs when the host probe tells it to. */
#include "host.h"

#include <mpi.h>
#include <signal.h>
#include <sys/prctl.h>

static void send_message(struct stack *stack, void *buf, size_t len, int tag)
{
	MPI_Send(buf, (int)len, MPI_BYTE, !rank, tag, MPI_COMM_WORLD);
}

static void receive_message(struct stack *stack, void *buf, size_t len, int tag)
{
	MPI_Recv(buf, (int)len, MPI_BYTE, !rank, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

/* The barrier sends on whatever the MPI still holds, before this rank sleeps. */
static double time_rounds(struct stack *stack, const struct test_case *test, int rounds)
{
	double ns = rounds_time(stack, test, rounds);

	MPI_Barrier(MPI_COMM_WORLD);
	return ns;
}

int main(int argc, char **argv)
{
	/* The calls block, so nothing is ever outstanding, and nothing polls. */
	struct stack stack = { .send = send_message,
			       .receive = receive_message,
			       .time = time_rounds };
	int own_rank, size;

	/* A rank would spin on after its launcher was killed. */
	MUST(prctl(PR_SET_PDEATHSIG, SIGKILL));
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &own_rank);
	MPI_Comm_size(MPI_COMM_WORLD, &size);
	if (argc != 2 || size != 2) {
		fprintf(stderr, "usage: mpirun --bind-to none -n 2 %s FOLDER\n", argv[0]);
		MPI_Finalize();
		return 2;
	}
	rounds_prepare(own_rank);
	relay_serve(argv[1], &stack);
	return MPI_Finalize();
}
