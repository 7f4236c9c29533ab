/* The algorithms of the collective operations. */
#include "coll/schedule.h"
#include <stdlib.h>

static void exchange(struct weft_schedule *schedule, size_t to, const void *out, size_t from,
		     void *in, void *sum)
{
	schedule->steps[schedule->count++] = (struct weft_step){ to, from, out, in, sum };
}

static void send_to(struct weft_schedule *schedule, size_t to, const void *out)
{
	exchange(schedule, to, out, WEFT_NO_RANK, NULL, NULL);
}

static void receive_from(struct weft_schedule *schedule, size_t from, void *in, void *sum)
{
	exchange(schedule, WEFT_NO_RANK, NULL, from, in, sum);
}

static void seed(struct weft_schedule *schedule, void *to, const void *from)
{
	schedule->seed = from;
	schedule->seed_to = to;
}

static size_t ahead(const struct weft_collective *call, size_t distance)
{
	return (call->rank + distance) % call->size;
}

static size_t behind(const struct weft_collective *call, size_t distance)
{
	return (call->rank + call->size - distance) % call->size;
}

static char *part(const struct weft_collective *call, const void *whole, size_t rank)
{
	return call->len ? (char *)whole + rank * call->len : NULL;
}

/* Dissemination: after each round, a member has heard of twice as many. */
static void plan_barrier(struct weft_schedule *schedule, const struct weft_collective *call)
{
	for (size_t distance = 1; distance < call->size; distance *= 2)
		exchange(schedule, ahead(call, distance), NULL, behind(call, distance), NULL, NULL);
}

/*
 * In the binomial tree, a member's parent is this far behind it, and its children are ahead of it
 * by each lower power of two.
 */
static size_t parent_distance(const struct weft_collective *call)
{
	size_t place = behind(call, call->root), distance = 1;

	while (distance < call->size && !(place & distance))
		distance *= 2;
	return distance;
}

static bool has_child(const struct weft_collective *call, size_t distance)
{
	return behind(call, call->root) + distance < call->size;
}

static void plan_broadcast(struct weft_schedule *schedule, const struct weft_collective *call)
{
	size_t distance = parent_distance(call);

	if (call->rank != call->root)
		receive_from(schedule, behind(call, distance), call->result, NULL);
	while (distance /= 2)
		if (has_child(call, distance))
			send_to(schedule, ahead(call, distance), call->result);
}

static void plan_reduce(struct weft_schedule *schedule, const struct weft_collective *call)
{
	size_t parent = parent_distance(call);
	void *sum = call->rank == call->root ? call->result : schedule->scratch + call->len;

	seed(schedule, sum, call->input);
	for (size_t distance = 1; distance < parent && has_child(call, distance); distance *= 2)
		receive_from(schedule, ahead(call, distance), schedule->scratch, sum);
	if (call->rank != call->root)
		send_to(schedule, behind(call, parent), sum);
}

/* Recursive doubling among a power of two of the members; each of the rest goes through one. */
static void plan_allreduce(struct weft_schedule *schedule, const struct weft_collective *call)
{
	size_t core = 1, rank = call->rank;

	while (core * 2 <= call->size)
		core *= 2;
	if (rank >= core) {
		send_to(schedule, rank - core, call->input);
		receive_from(schedule, rank - core, call->result, NULL);
		return;
	}
	seed(schedule, call->result, call->input);
	if (rank + core < call->size)
		receive_from(schedule, rank + core, schedule->scratch, call->result);
	for (size_t bit = 1; bit < core; bit *= 2)
		exchange(schedule, rank ^ bit, call->result, rank ^ bit, schedule->scratch,
			 call->result);
	if (rank + core < call->size)
		send_to(schedule, rank + core, call->result);
}

/* A ring, so that each member needs only two connections. */
static void plan_allgather(struct weft_schedule *schedule, const struct weft_collective *call)
{
	seed(schedule, part(call, call->result, call->rank), call->input);
	for (size_t i = 1; i < call->size; i++)
		exchange(schedule, ahead(call, 1), part(call, call->result, behind(call, i - 1)),
			 behind(call, 1), part(call, call->result, behind(call, i)), NULL);
}

static void plan_scatter(struct weft_schedule *schedule, const struct weft_collective *call)
{
	if (call->rank != call->root) {
		receive_from(schedule, call->root, call->result, NULL);
		return;
	}
	seed(schedule, call->result, part(call, call->input, call->rank));
	for (size_t i = 1; i < call->size; i++)
		send_to(schedule, ahead(call, i), part(call, call->input, ahead(call, i)));
}

static void plan_gather(struct weft_schedule *schedule, const struct weft_collective *call)
{
	if (call->rank != call->root) {
		send_to(schedule, call->root, call->input);
		return;
	}
	seed(schedule, part(call, call->result, call->rank), call->input);
	for (size_t i = 1; i < call->size; i++)
		receive_from(schedule, ahead(call, i), part(call, call->result, ahead(call, i)),
			     NULL);
}

static const struct algorithm {
	void (*plan)(struct weft_schedule *schedule, const struct weft_collective *call);
	bool linear; /* else logarithmic in the number of members */
	size_t scratch; /* in units of `len` */
} algorithms[] = {
	[FI_BARRIER] = { plan_barrier, false, 0 },
	[FI_BROADCAST] = { plan_broadcast, false, 0 },
	[FI_ALLREDUCE] = { plan_allreduce, false, 1 },
	[FI_ALLGATHER] = { plan_allgather, true, 0 },
	[FI_REDUCE] = { plan_reduce, false, 2 },
	[FI_SCATTER] = { plan_scatter, true, 0 },
	[FI_GATHER] = { plan_gather, true, 0 },
};

int weft_schedule_plan(struct weft_schedule *schedule, const struct weft_collective *call)
{
	const struct algorithm *algorithm = &algorithms[call->kind];
	size_t most = algorithm->linear ? call->size : 66 - (size_t)__builtin_clzll(call->size);
	struct weft_step *steps = malloc(most * sizeof(*steps) + algorithm->scratch * call->len);

	if (!steps)
		return -FI_ENOMEM;
	*schedule = (struct weft_schedule){ .steps = steps, .scratch = (char *)(steps + most) };
	algorithm->plan(schedule, call);
	return 0;
}

void weft_schedule_free(struct weft_schedule *schedule)
{
	free(schedule->steps);
}
