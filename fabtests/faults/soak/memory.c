/* A soak worker's RMA and atomics, one at a time on its own lane at each target. */
#include "soak.h"

/* A lane starts with a counter that the device can add to, and one that the target's CPU must. */
enum { WIDE, NARROW, DATA_OFFSET = 16 };

static struct lane *lane_of(struct operation *operation)
{
	return &worker.lanes[operation->target];
}

/* Returns whether the result can be checked: the operation worked, and on the expected memory. */
static bool settle(struct operation *operation, const struct entry *entry)
{
	journal->memory_operations++;
	journal->posts[worker.index].key_lives[operation->target] = 0;
	if (entry->err)
		worker_excuse(operation->target, operation->posted, entry->err);
	return !entry->err && lane_of(operation)->life == journal->posts[operation->target].life;
}

static bool posted(struct operation *operation, ssize_t result)
{
	if (!worker_posted(operation, result))
		return false;
	journal->posts[worker.index].key_lives[operation->target] = lane_of(operation)->life;
	return true;
}

static void finish_read(struct operation *operation, const struct entry *entry)
{
	if (settle(operation, entry)) {
		test_note("reading back from %d at %d", operation->target, worker.index);
		CHECK_PATTERN(operation->data, operation->len, operation->number);
		journal->bytes_checked += operation->len;
	}
	free(operation->data);
}

static void finish_write(struct operation *operation, const struct entry *entry)
{
	struct window window = lane_of(operation)->window;

	if (settle(operation, entry)) {
		memset(operation->data, 0, operation->len);
		operation->finish = finish_read;
		operation->posted = soak_clock();
		if (posted(operation, fi_read(worker.node->ep, operation->data, operation->len,
					      NULL, operation->target, window.addr + DATA_OFFSET,
					      window.key, operation)))
			return;
	}
	free(operation->data);
}

static void start_write(struct lane *lane)
{
	struct operation *operation = &lane->operation;

	operation->finish = finish_write;
	operation->len = worker_random_size(LANE_SIZE - DATA_OFFSET);
	operation->number = worker_random(UINT64_MAX);
	operation->data = malloc(operation->len);
	CHECK(operation->data);
	pattern_fill(operation->data, operation->len, operation->number);
	if (!posted(operation, fi_write(worker.node->ep, operation->data, operation->len, NULL,
					operation->target, lane->window.addr + DATA_OFFSET,
					lane->window.key, operation)))
		free(operation->data);
}

/* An addition that succeeded was done once; one that failed, at most once. */
static void finish_add(struct operation *operation, const struct entry *entry)
{
	struct lane *lane = lane_of(operation);
	size_t which = operation->number;
	uint64_t found = lane->result;

	if (!settle(operation, entry)) {
		lane->high[which]++;
		return;
	}
	if (which == NARROW) {
		uint32_t narrow;

		memcpy(&narrow, &lane->result, sizeof(narrow));
		found = narrow;
	}
	test_note("counter %zu of %d at %d", which, worker.index, operation->target);
	if (lane->counted[which]) {
		CHECK_GE(found, lane->low[which]);
		CHECK_LE(found, lane->high[which]);
	}
	lane->counted[which] = true;
	lane->low[which] = lane->high[which] = found + 1;
}

static void start_add(struct lane *lane, size_t which)
{
	static const uint64_t wide_one = 1;
	static const uint32_t narrow_one = 1;
	struct operation *operation = &lane->operation;

	operation->finish = finish_add;
	operation->number = which;
	posted(operation,
	       fi_fetch_atomic(
		       worker.node->ep, which == WIDE ? (const void *)&wide_one : &narrow_one, 1,
		       NULL, &lane->result, NULL, operation->target, lane->window.addr + 8 * which,
		       lane->window.key, which == WIDE ? FI_UINT64 : FI_UINT32, FI_SUM, operation));
}

void memory_start_one(int target)
{
	struct post *post = &journal->posts[target];
	struct lane *lane = &worker.lanes[target];
	unsigned int life = post->life;
	struct window window = post->window;

	if (lane->operation.busy)
		return;
	/* While the target is away, its old key is used on purpose. */
	if (life != lane->life && life % 2 == 0 && life == post->life) {
		window.addr += (uint64_t)worker.index * LANE_SIZE;
		*lane = (struct lane){ .life = life, .window = window };
	}
	if (!lane->life)
		return;
	lane->operation.target = target;
	lane->operation.posted = soak_clock();
	if (worker_random(2))
		start_write(lane);
	else
		start_add(lane, worker_random(2));
}
