/* Several threads of each rank in MPI at once. */
#include <pthread.h>
#include <stdatomic.h>

#include "suite.h"

enum { THREADS = 3, ROUNDS = 12 };

static MPI_Comm own_comm[THREADS];
static atomic_int times_received[THREADS * ROUNDS];

/* Run the body in each thread, with a pointer to the thread's number. */
static void in_threads(void *(*body)(void *))
{
	pthread_t threads[THREADS];
	int numbers[THREADS];

	for (int i = 0; i < THREADS; i++) {
		numbers[i] = i;
		if (pthread_create(&threads[i], NULL, body, &numbers[i]))
			abort();
	}
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
}

static void *exchange_on_own_tag(void *number)
{
	int tag = *(int *)number;

	for (int round = 0; round < ROUNDS; round++) {
		int size = round % 4 == 3 ? 150 * KIB : 100 * round, seed = tag * ROUNDS + round;
		void *out = pattern(size, seed + rank), *in = zeroes(size);

		MPI_Sendrecv(out, size, MPI_BYTE, next, tag, in, size, MPI_BYTE, previous, tag,
			     comm, MPI_STATUS_IGNORE);
		CHECK(has_pattern(in, size, seed + previous));
		free(out);
		free(in);
	}
	return NULL;
}

static void threads_keep_their_own_streams(void)
{
	in_threads(exchange_on_own_tag);
}

static void *send_and_take_any(void *number)
{
	for (int round = 0; round < ROUNDS; round++) {
		int out = *(int *)number * ROUNDS + round, in = -1;
		MPI_Request request;
		MPI_Message message;
		MPI_Status status;

		MPI_Isend(&out, 1, MPI_INT, next, out, comm, &request);
		MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &message, &status);
		MPI_Mrecv(&in, 1, MPI_INT, &message, MPI_STATUS_IGNORE);
		CHECK(in == status.MPI_TAG);
		if (in >= 0 && in < THREADS * ROUNDS)
			times_received[in]++;
		MPI_Wait(&request, MPI_STATUS_IGNORE);
	}
	return NULL;
}

static void each_message_goes_to_one_probing_thread(void)
{
	in_threads(send_and_take_any);
	for (int i = 0; i < THREADS * ROUNDS; i++)
		CHECK(times_received[i] == 1);
}

static void *reduce_on_own_communicator(void *number)
{
	int thread = *(int *)number;

	for (int round = 0, sum; round < ROUNDS; round++) {
		int value = 100 * thread + round;

		MPI_Allreduce(&value, &sum, 1, MPI_INT, MPI_SUM, own_comm[thread]);
		CHECK(sum == value * ranks);
	}
	return NULL;
}

static void threads_run_collectives_side_by_side(void)
{
	for (int i = 0; i < THREADS; i++)
		MPI_Comm_dup(comm, &own_comm[i]);
	in_threads(reduce_on_own_communicator);
	for (int i = 0; i < THREADS; i++)
		MPI_Comm_free(&own_comm[i]);
}

const struct test thread_tests[] = {
	TEST(threads_keep_their_own_streams),
	TEST(each_message_goes_to_one_probing_thread),
	TEST(threads_run_collectives_side_by_side),
	{ 0 },
};
