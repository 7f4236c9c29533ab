/* The latency test: half a round trip for messages, start to completion for the rest. */
#include "clock.h"
#include "control.h"
#include "fail.h"
#include "measure.h"
#include "progress.h"

#include <stdlib.h>

enum { MIN, MEDIAN, P99, MAX, FIGURES };

static void start_one(struct traffic *traffic)
{
	while (!traffic_has_room(traffic, 1))
		traffic_wait(traffic);
	traffic_start(traffic, 0, 0);
}

static void time_each(struct traffic *traffic, uint64_t *samples, uint64_t count)
{
	const uint64_t *done =
		op_is_message(traffic->op) ? &traffic->tally.received : &traffic->tally.completed;

	for (uint64_t i = 0; i < count; i++) {
		uint64_t start = clock_now(), end;

		start_one(traffic);
		while (*done <= i)
			traffic_wait(traffic);
		end = clock_now();
		samples[i] = end - start;
		progress_show(end, traffic->size, i + 1, count);
	}
}

static void answer_each(struct traffic *traffic, uint64_t count)
{
	for (uint64_t i = 0; i < count; i++) {
		while (traffic->tally.received <= i)
			traffic_wait(traffic);
		start_one(traffic);
	}
}

static int compare(const void *left, const void *right)
{
	uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;

	return (a > b) - (a < b);
}

/* By nearest rank. */
static uint64_t percentile(const uint64_t *sorted, uint64_t count, unsigned int percent)
{
	return sorted[(count * percent + 99) / 100 - 1];
}

void measure_latency(struct traffic *traffic, struct result *result)
{
	bool client = traffic->link->client, messages = op_is_message(traffic->op);
	uint64_t count = result->iterations, ours[FIGURES] = { 0 }, theirs[FIGURES];
	uint64_t *samples = client ? must_allocate(count, sizeof(*samples)) : NULL;
	const uint64_t *figures = client ? ours : theirs;
	double per_microsecond = messages ? 2000 : 1000;
	struct usage usage;

	traffic_begin_round(traffic, result->size);
	usage = usage_start();
	if (client)
		time_each(traffic, samples, count);
	else if (messages)
		answer_each(traffic, count);
	traffic_end_round(traffic, messages || !client ? count : 0);
	usage_finish(usage, client, result);

	if (client) {
		qsort(samples, count, sizeof(*samples), compare);
		ours[MIN] = samples[0];
		ours[MEDIAN] = percentile(samples, count, 50);
		ours[P99] = percentile(samples, count, 99);
		ours[MAX] = samples[count - 1];
		free(samples);
	}
	control_swap(ours, theirs, FIGURES);
	result->min = (double)figures[MIN] / per_microsecond;
	result->median = (double)figures[MEDIAN] / per_microsecond;
	result->p99 = (double)figures[P99] / per_microsecond;
	result->max = (double)figures[MAX] / per_microsecond;
}
