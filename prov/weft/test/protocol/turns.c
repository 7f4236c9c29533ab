/* More active peers than there is room for: each gets its turn, however busy the others are. */
#include "../model/model.h"
#include "base/settings.h"
#include <rdma/fi_rma.h>

/* A round trip takes far less than the shortest backoff, as on a real network. */
enum { STEPS_PER_MS = 12, TURN_MS = 3000, HUB = 0 };

struct stream {
	int from, to;
};

/* These writes are too many for the model to note, and change nothing. */
static void feed(const struct stream *stream)
{
	const struct node *target = &world.nodes[stream->to];
	ssize_t result = fi_inject_write(world.nodes[stream->from].ep, "", 1, (fi_addr_t)stream->to,
					 (uintptr_t)&target->memory->sum, fi_mr_key(target->mr));

	assert_true(!result || result == -FI_EAGAIN);
}

static const struct stream *find_starved(const struct stream *streams, const uint64_t *written,
					 size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (node_stats(streams[i].from).write.bytes == written[i])
			return &streams[i];
	return NULL;
}

/* Feeds them all until each has moved. */
static void take_turns(const struct stream *streams, size_t count)
{
	const struct stream *starved;
	uint64_t written[MOCK_NODES];

	for (size_t i = 0; i < count; i++)
		written[i] = node_stats(streams[i].from).write.bytes;
	for (int ms = 0; (starved = find_starved(streams, written, count)); ms++) {
		mock_require(ms < TURN_MS, "%d never gets its turn with %d", starved->from,
			     starved->to);
		for (int step = 0; step < STEPS_PER_MS; step++) {
			for (size_t i = 0; i < count; i++) {
				feed(&streams[i]);
				mock_step();
			}
			each_node (node)
				node_poll(node->id);
		}
		mock_advance(1);
	}
}

static void run(const struct stream *streams, size_t count, size_t pairs)
{
	mock.odds = (struct mock_odds){ 0 };
	mock.most_pairs[HUB] = pairs;
	world_open(MOCK_NODES);
	mock.on_packet = NULL;
	for (size_t joined = 1; joined <= count; joined++)
		take_turns(streams, joined);
	for (int round = 0; round < 3; round++)
		take_turns(streams, count);
	world_rest();
	assert_int_equal(mock.warnings, 0);
	world_close();
}

SEEDED(senders_that_come_straight_back_starve_none_that_was_refused, 150)
{
	static const struct stream streams[] = { { 1, HUB }, { 2, HUB }, { 3, HUB } };

	run(streams, weft_count(streams), MOCK_PICK(1, 2));
}

SEEDED(senders_that_come_straight_back_starve_no_request_of_our_own, 10)
{
	static const struct stream streams[] = { { 1, HUB }, { 2, HUB }, { HUB, 3 } };

	run(streams, weft_count(streams), 2);
}

UNIT_MAIN(seeded_test(senders_that_come_straight_back_starve_none_that_was_refused),
	  seeded_test(senders_that_come_straight_back_starve_no_request_of_our_own))
