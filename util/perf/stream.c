/*
 * The bandwidth and rate tests: a window of operations kept in flight. A message counts once the
 * receiver has acknowledged its window, so no time is saved by leaving it in a buffer, and a
 * receive is always waiting for it.
 */
#include "clock.h"
#include "control.h"
#include "measure.h"
#include "progress.h"

enum { SLICES = 16, WINDOWS_PER_SLICE = 4 };
enum { TIME, BEST_COUNT, BEST_TIME, FIGURES };

struct stream {
	struct traffic *traffic;
	uint64_t window, chain;
	uint64_t outgoing, incoming; /* operations in this round */
	uint64_t acknowledged; /* incoming messages */
	uint64_t start;
	uint64_t slice, slice_start, slice_first; /* the peak is the fastest slice of the round */
	uint64_t figures[FIGURES];
};

static uint64_t smaller(uint64_t a, uint64_t b)
{
	return a < b ? a : b;
}

static uint64_t delivered(const struct stream *stream)
{
	const struct tally *tally = &stream->traffic->tally;

	if (op_is_message(stream->traffic->op))
		return smaller(tally->acks_received * stream->window, stream->outgoing);
	return tally->completed;
}

/* Each chain goes whole to one endpoint, and the endpoints take turns. */
static bool start_chain(struct stream *stream)
{
	struct traffic *traffic = stream->traffic;
	uint64_t started = traffic->tally.started;
	uint64_t length = smaller(stream->chain, stream->outgoing - started);
	size_t endpoint = started / stream->chain % traffic->link->ep_count;

	if (!length || started + length > delivered(stream) + 2 * stream->window ||
	    !traffic_has_room(traffic, length))
		return false;
	while (length--)
		traffic_start(traffic, endpoint, length ? FI_MORE : 0);
	return true;
}

static bool acknowledge(struct stream *stream)
{
	uint64_t due = smaller(stream->acknowledged + stream->window, stream->incoming);

	if (due == stream->acknowledged || stream->traffic->tally.received < due)
		return false;
	traffic_acknowledge(stream->traffic);
	stream->acknowledged = due;
	return true;
}

static double rate(uint64_t count, uint64_t time)
{
	return time ? (double)count * SECOND / (double)time : 0;
}

static void note_delivered(struct stream *stream, uint64_t count)
{
	uint64_t now = clock_now(), *figures = stream->figures;
	uint64_t in_slice = count - stream->slice_first, time = now - stream->slice_start;

	figures[TIME] = now - stream->start;
	progress_show(now, stream->traffic->size, count, stream->outgoing);
	if (in_slice < stream->slice)
		return;
	if (rate(in_slice, time) > rate(figures[BEST_COUNT], figures[BEST_TIME])) {
		figures[BEST_COUNT] = in_slice;
		figures[BEST_TIME] = time;
	}
	stream->slice_first = count;
	stream->slice_start = now;
}

static void run(struct stream *stream)
{
	uint64_t to_acknowledge = op_is_message(stream->traffic->op) ? stream->incoming : 0;
	uint64_t noted = 0;

	stream->start = stream->slice_start = clock_now();
	while (noted < stream->outgoing || stream->acknowledged < to_acknowledge) {
		uint64_t count = delivered(stream);

		if (count >= smaller(noted + stream->window, stream->outgoing) && count > noted) {
			note_delivered(stream, count);
			noted = count;
		} else if (!acknowledge(stream) && !start_chain(stream)) {
			traffic_wait(stream->traffic);
		}
	}
}

static void add_direction(struct result *result, const uint64_t *figures)
{
	double average = rate(result->iterations, figures[TIME]);
	double peak = rate(figures[BEST_COUNT], figures[BEST_TIME]);

	result->average_rate += average;
	result->peak_rate += peak > average ? peak : average;
}

void measure_stream(struct traffic *traffic, struct result *result)
{
	const struct link *link = traffic->link;
	bool both_ways = link->setting[SET_BOTH_WAYS];
	struct stream stream = {
		.traffic = traffic,
		.window = link->setting[SET_WINDOW],
		.chain = link->setting[SET_CHAIN],
		.outgoing = link->client || both_ways ? result->iterations : 0,
		.incoming = !link->client || both_ways ? result->iterations : 0,
		.slice = result->iterations / SLICES,
	};
	uint64_t theirs[FIGURES];
	struct usage usage;

	if (stream.slice < WINDOWS_PER_SLICE * stream.window)
		stream.slice = WINDOWS_PER_SLICE * stream.window;
	traffic_begin_round(traffic, result->size);
	usage = usage_start();
	run(&stream);
	traffic_end_round(traffic, stream.incoming);
	usage_finish(usage, link->client, result);

	control_swap(stream.figures, theirs, FIGURES);
	add_direction(result, stream.figures);
	add_direction(result, theirs);
}
