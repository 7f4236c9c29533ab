/* Plays every member's schedule against the others', with sends that wait for their receives. */
#include "coll/schedule.h"
#include "unit.h"
#include <string.h>

enum { MOST = 19 };

struct member {
	struct weft_schedule schedule;
	uint64_t input[MOST], result[MOST];
	size_t step;
	bool sent, received;
};

static struct member members[MOST];

static uint64_t value(size_t rank, size_t index)
{
	return (uint64_t)(index + 1) << 2 * rank;
}

static const struct weft_step *step_of(const struct member *member)
{
	return member->step < member->schedule.count ? &member->schedule.steps[member->step] : NULL;
}

static bool try_send(size_t rank, size_t len)
{
	const struct weft_step *step = step_of(&members[rank]), *other;

	if (!step || step->to == WEFT_NO_RANK || members[rank].sent)
		return false;
	other = step_of(&members[step->to]);
	if (!other || other->from != rank || members[step->to].received)
		return false;
	if (len)
		memcpy(other->in, step->out, len);
	members[rank].sent = members[step->to].received = true;
	return true;
}

static bool try_finish(struct member *member)
{
	const struct weft_step *step = step_of(member);

	if (!step || (step->to != WEFT_NO_RANK && !member->sent) ||
	    (step->from != WEFT_NO_RANK && !member->received))
		return false;
	if (step->sum)
		*(uint64_t *)step->sum += *(uint64_t *)step->in;
	member->sent = member->received = false;
	member->step++;
	return true;
}

static void plan(enum fi_collective_op kind, size_t size, size_t rank, size_t root, size_t len)
{
	struct member *member = &members[rank];
	struct weft_collective call = {
		kind, size, rank, root, member->input, member->result, len
	};

	*member = (struct member){ 0 };
	for (size_t i = 0; i < MOST; i++)
		member->input[i] = value(rank, i);
	if (kind == FI_BROADCAST)
		member->result[0] = value(rank, 0);
	assert_int_equal(weft_schedule_plan(&member->schedule, &call), 0);
	if (member->schedule.seed)
		memcpy(member->schedule.seed_to, member->schedule.seed, len);
}

/* Returns how many members get to the end, if the one at `absent` never starts. */
static size_t play(enum fi_collective_op kind, size_t size, size_t root, size_t absent)
{
	size_t len = kind == FI_BARRIER ? 0 : sizeof(uint64_t), finished = 0;

	for (size_t rank = 0; rank < size; rank++)
		plan(kind, size, rank, root, len);
	for (bool moved = true; moved;) {
		moved = false;
		for (size_t rank = 0; rank < size; rank++) {
			if (rank == absent)
				continue;
			moved |= try_send(rank, len);
			moved |= try_finish(&members[rank]);
		}
	}
	for (size_t rank = 0; rank < size; rank++) {
		finished += rank != absent && !step_of(&members[rank]);
		weft_schedule_free(&members[rank].schedule);
	}
	return finished;
}

static void check_result(enum fi_collective_op kind, size_t size, size_t rank, size_t root)
{
	const uint64_t *result = members[rank].result;
	uint64_t sum = 0;

	for (size_t i = 0; i < size; i++) {
		sum += value(i, 0);
		if (kind == FI_ALLGATHER || (kind == FI_GATHER && rank == root))
			assert_int_equal(result[i], value(i, 0));
	}
	if (kind == FI_ALLREDUCE || (kind == FI_REDUCE && rank == root))
		assert_int_equal(result[0], sum);
	else if (kind == FI_BROADCAST)
		assert_int_equal(result[0], value(root, 0));
	else if (kind == FI_SCATTER)
		assert_int_equal(result[0], value(root, rank));
	else if (kind != FI_ALLGATHER && rank != root)
		assert_int_equal(result[0], 0);
}

static void every_size_and_root_gives_the_right_results(void **state)
{
	static const enum fi_collective_op kinds[] = { FI_BARRIER,   FI_BROADCAST, FI_ALLREDUCE,
						       FI_ALLGATHER, FI_REDUCE,	   FI_SCATTER,
						       FI_GATHER };

	for (size_t k = 0; k < weft_count(kinds); k++) {
		for (size_t size = 1; size <= MOST; size++) {
			for (size_t root = 0; root < size; root++) {
				assert_int_equal(play(kinds[k], size, root, WEFT_NO_RANK), size);
				for (size_t rank = 0; rank < size; rank++)
					check_result(kinds[k], size, rank, root);
			}
		}
	}
}

static void nobody_leaves_a_barrier_while_one_is_absent(void **state)
{
	for (size_t size = 2; size <= MOST; size++)
		for (size_t absent = 0; absent < size; absent++)
			assert_int_equal(play(FI_BARRIER, size, 0, absent), 0);
}

UNIT_MAIN(cmocka_unit_test(every_size_and_root_gives_the_right_results),
	  cmocka_unit_test(nobody_leaves_a_barrier_while_one_is_absent))
