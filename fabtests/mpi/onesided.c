/* One-sided operations, under each kind of synchronisation and on each kind of window. */
#include "suite.h"

/* A window over zeroed memory of the caller's. MPI_Win_allocate would share memory on one host. */
static void *window_open(size_t size, int unit, MPI_Win *window)
{
	void *base = zeroes(size);

	MPI_Win_create(base, (MPI_Aint)size, unit, MPI_INFO_NULL, comm, window);
	return base;
}

static void window_close(MPI_Win *window, void *base)
{
	MPI_Win_free(window);
	free(base);
}

static void put_and_get_between_fences(void)
{
	MPI_Win window;
	uint8_t *base = window_open(MIB + 1, 1, &window);

	for (int size = 1; size <= MIB; size *= 32) {
		void *out = pattern(size, rank + size), *in = zeroes(size);

		MPI_Win_fence(0, window);
		MPI_Put(out, size, MPI_BYTE, next, 1, size, MPI_BYTE, window);
		MPI_Win_fence(0, window);
		CHECK(base[0] == 0 && has_pattern(base + 1, size, previous + size));
		MPI_Get(in, size, MPI_BYTE, next, 1, size, MPI_BYTE, window);
		MPI_Win_fence(0, window);
		CHECK(has_pattern(in, size, rank + size));
		free(out);
		free(in);
	}
	window_close(&window, base);
}

static void strided_put_between_post_and_wait(void)
{
	enum { COUNT = 50 };
	MPI_Group all, origin, target;
	MPI_Datatype type;
	MPI_Win window;
	int *base = window_open(2 * sizeof(int) * COUNT, sizeof(int), &window), out[COUNT];

	for (int i = 0; i < COUNT; i++)
		out[i] = i + rank + 1;
	MPI_Type_vector(COUNT, 1, 2, MPI_INT, &type);
	MPI_Type_commit(&type);
	MPI_Comm_group(comm, &all);
	MPI_Group_incl(all, 1, &previous, &origin);
	MPI_Group_incl(all, 1, &next, &target);

	MPI_Win_post(origin, 0, window);
	MPI_Win_start(target, 0, window);
	MPI_Put(out, COUNT, MPI_INT, next, 0, 1, type, window);
	MPI_Win_complete(window);
	MPI_Win_wait(window);
	for (int i = 0; i < 2 * COUNT; i++)
		CHECK(base[i] == (i % 2 ? 0 : i / 2 + previous + 1));

	MPI_Group_free(&origin);
	MPI_Group_free(&target);
	MPI_Group_free(&all);
	MPI_Type_free(&type);
	window_close(&window, base);
}

static void exclusive_lock_guards_a_read_and_write(void)
{
	enum { ROUNDS = 5 };
	MPI_Win window;
	int *base = window_open(sizeof(int), sizeof(int), &window);

	for (int round = 0, value; round <= ROUNDS; round++) {
		if (round == ROUNDS)
			MPI_Barrier(comm);
		MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
		MPI_Get(&value, 1, MPI_INT, 0, 0, 1, MPI_INT, window);
		MPI_Win_flush(0, window);
		if (round == ROUNDS) {
			CHECK(value == ROUNDS * ranks);
		} else {
			value++;
			MPI_Put(&value, 1, MPI_INT, 0, 0, 1, MPI_INT, window);
		}
		MPI_Win_unlock(0, window);
	}
	window_close(&window, base);
}

static void accumulate_loses_no_update(void)
{
	enum { COUNT = 3000, ROUNDS = 4 };
	MPI_Win window;
	double *base = window_open(sizeof(double) * COUNT, sizeof(double), &window), out[COUNT];

	for (int i = 0; i < COUNT; i++)
		out[i] = i + 0.5;
	MPI_Win_fence(0, window);
	for (int round = 0; round < ROUNDS; round++) {
		int count = round % 2 ? COUNT : 1;

		MPI_Accumulate(out, count, MPI_DOUBLE, 0, 0, count, MPI_DOUBLE, MPI_SUM, window);
	}
	MPI_Win_fence(0, window);
	for (int i = 0; !rank && i < COUNT; i++)
		CHECK(base[i] == out[i] * ranks * (i ? ROUNDS / 2 : ROUNDS));
	window_close(&window, base);
}

/* MPI keeps one origin's accumulates in order, so each fetch shows all that came before it. */
static void accumulates_apply_in_order(void)
{
	const MPI_Op ops[] = { MPI_REPLACE, MPI_SUM,  MPI_PROD, MPI_MAX,  MPI_MIN,
			       MPI_BOR,	    MPI_BAND, MPI_BXOR, MPI_LAND, MPI_NO_OP };
	const int operands[] = { 5, 2, 3, 40, 12, 3, 6, 12, 1, 0 };
	const int before[] = { 0, 5, 7, 21, 40, 12, 15, 6, 10, 1 };
	int fetched[COUNT_OF(ops)];
	MPI_Win window;
	int *base = window_open(sizeof(int), sizeof(int), &window);

	MPI_Win_lock_all(0, window);
	for (int i = 0; i < COUNT_OF(ops); i++)
		MPI_Get_accumulate(&operands[i], 1, MPI_INT, &fetched[i], 1, MPI_INT, next, 0, 1,
				   MPI_INT, ops[i], window);
	MPI_Win_unlock_all(window);
	for (int i = 0; i < COUNT_OF(ops); i++)
		CHECK(fetched[i] == before[i]);
	window_close(&window, base);
}

static void fetch_and_add_gives_each_ticket_once(void)
{
	enum { EACH = 20 };
	const int64_t one = 1;
	int *drawn = zeroes(sizeof(int) * EACH * ranks);
	MPI_Win window;
	int64_t *base = window_open(sizeof(int64_t), sizeof(int64_t), &window), ticket;

	MPI_Win_lock_all(0, window);
	for (int i = 0; i < EACH; i++) {
		MPI_Fetch_and_op(&one, &ticket, MPI_INT64_T, 0, 0, MPI_SUM, window);
		MPI_Win_flush(0, window);
		if (ticket >= 0 && ticket < EACH * ranks)
			drawn[ticket]++;
	}
	MPI_Win_unlock_all(window);
	MPI_Allreduce(MPI_IN_PLACE, drawn, EACH * ranks, MPI_INT, MPI_SUM, comm);
	for (int i = 0; i < EACH * ranks; i++)
		CHECK(drawn[i] == 1);
	free(drawn);
	window_close(&window, base);
}

static void compare_and_swap_has_one_winner(void)
{
	const int64_t vacant = 0, mine = rank + 1;
	MPI_Win window;
	int64_t *base = window_open(sizeof(int64_t), sizeof(int64_t), &window), found;
	int winners;

	MPI_Win_lock_all(0, window);
	MPI_Compare_and_swap(&mine, &vacant, &found, MPI_INT64_T, 1, 0, window);
	MPI_Win_unlock_all(window);
	CHECK(found >= 0 && found <= ranks && found != mine);
	winners = found == vacant;
	MPI_Allreduce(MPI_IN_PLACE, &winners, 1, MPI_INT, MPI_SUM, comm);
	CHECK(winners == 1);
	window_close(&window, base);
}

/* Write to the next rank and read it back, with a request for each. */
static void put_and_get_back(MPI_Win window, MPI_Aint offset, int size)
{
	void *out = pattern(size, rank), *in = zeroes(size);
	MPI_Request request;

	MPI_Win_lock(MPI_LOCK_SHARED, next, 0, window);
	MPI_Rput(out, size, MPI_BYTE, next, offset, size, MPI_BYTE, window, &request);
	MPI_Wait(&request, MPI_STATUS_IGNORE);
	MPI_Win_flush(next, window);
	MPI_Rget(in, size, MPI_BYTE, next, offset, size, MPI_BYTE, window, &request);
	MPI_Wait(&request, MPI_STATUS_IGNORE);
	CHECK(has_pattern(in, size, rank));
	MPI_Win_unlock(next, window);
	MPI_Barrier(comm);
	free(out);
	free(in);
}

static void allocated_window_takes_requests(void)
{
	MPI_Win window;
	void *base;

	MPI_Win_allocate(100 * KIB, 1, MPI_INFO_NULL, comm, &base, &window);
	put_and_get_back(window, 0, 100 * KIB);
	CHECK(has_pattern(base, 100 * KIB, previous));
	MPI_Win_free(&window);
}

static void dynamic_window_reaches_attached_memory(void)
{
	void *base = zeroes(10 * KIB);
	MPI_Aint mine, theirs;
	MPI_Win window;

	MPI_Win_create_dynamic(MPI_INFO_NULL, comm, &window);
	MPI_Win_attach(window, base, 10 * KIB);
	MPI_Get_address(base, &mine);
	MPI_Sendrecv(&mine, 1, MPI_AINT, previous, 0, &theirs, 1, MPI_AINT, next, 0, comm,
		     MPI_STATUS_IGNORE);
	put_and_get_back(window, theirs, 10 * KIB);
	CHECK(has_pattern(base, 10 * KIB, previous));
	MPI_Win_detach(window, base);
	window_close(&window, base);
}

const struct test onesided_tests[] = {
	TEST(put_and_get_between_fences),
	TEST(strided_put_between_post_and_wait),
	TEST(exclusive_lock_guards_a_read_and_write),
	TEST(accumulate_loses_no_update),
	TEST(accumulates_apply_in_order),
	TEST(fetch_and_add_gives_each_ticket_once),
	TEST(compare_and_swap_has_one_winner),
	TEST(allocated_window_takes_requests),
	TEST(dynamic_window_reaches_attached_memory),
	{ 0 },
};
