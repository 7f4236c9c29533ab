/* One process of the soak: starts random operations, and accounts for the end of each. */
#include <signal.h>
#include <stdio.h>

#include "soak.h"

static const float stuck_seconds = 60;

struct worker worker;
static volatile sig_atomic_t break_asked;

uint64_t worker_random(uint64_t below)
{
	return random_next(&worker.random) % below;
}

size_t worker_random_size(size_t longest)
{
	static const size_t bounds[] = { 16, 16, 64, 600, 600, 4200, 9000, 70000 };

	if (!worker_random(48))
		return 1 + worker_random(longest);
	return 1 + worker_random(bounds[worker_random(COUNT_OF(bounds))]);
}

void worker_excuse(int target, float posted, int err)
{
	float now = soak_clock();

	journal->failures++;
	if (!disturbed(target, posted, now) && !disturbed(worker.index, posted, now))
		FAIL("an operation from %d to %d, posted at %.2f s, failed at %.2f s for no "
		     "reason: %s",
		     worker.index, target, posted, now, fi_strerror(err));
}

bool worker_posted(struct operation *operation, ssize_t result)
{
	/* An RDM endpoint reports the faults of peers in error entries. */
	if (result != -FI_EAGAIN)
		CHECK_OK(result);
	operation->busy = !result;
	return operation->busy;
}

static size_t take_entries(struct fid_cq *cq)
{
	struct entry entry;
	size_t count = 0;

	for (; count < 64 && cq_take(cq, &entry); count++) {
		struct operation *operation = entry.context;

		if (!operation) { /* an inject that may have been lost */
			CHECK(entry.err);
			continue;
		}
		if (!operation->busy)
			FAIL("an operation ended twice: \"%s\"", fi_strerror(entry.err));
		operation->busy = false;
		operation->finish(operation, &entry);
	}
	return count;
}

static bool in_flight(const struct operation *operation)
{
	if (operation->busy && soak_clock() > operation->posted + stuck_seconds)
		FAIL("an operation of %zu bytes from %d to %d, posted at %.2f s, has not ended",
		     operation->len, worker.index, operation->target, operation->posted);
	return operation->busy;
}

static size_t count_in_flight(void)
{
	size_t count = 0;

	for (int i = 0; i < SENDS; i++)
		count += in_flight(&worker.sends[i]);
	for (int i = 0; i < journal->workers; i++)
		count += in_flight(&worker.lanes[i].operation);
	return count;
}

static void step(void)
{
	if (break_asked) {
		break_asked = false;
		shim_break_queue_pairs();
	}
	if (!take_entries(worker.node->tx_cq))
		usleep(200);
	messages_check_arrivals();
}

static void ask_for_break(int signal_number)
{
	break_asked = true;
}

static void open_for_business(void)
{
	struct post *post = &journal->posts[worker.index];
	struct service service = service_of(&post->address);
	struct buffer *region;

	if (worker.index % 2)
		shim_imitate("hardware");
	worker.node =
		NODE(.caps = WORKOUT_CAPS, .one_cq = true, .order = FI_ORDER_SAS,
		     .tx_flags = FI_DELIVERY_COMPLETE,
		     .device_only = test_transport == BOTH && worker.index == journal->workers - 1,
		     .service = post->address.len ? service.text : NULL);
	region = buffer_exposed(worker.node, (size_t)journal->workers * LANE_SIZE, ACCESS_ALL);
	if (!post->address.len)
		post->address = node_address(worker.node);
	post->window = (struct window){ region->addr, region->key };
	messages_start();
	post->life++;
	for (int i = 0; i < journal->workers; i++) {
		WAIT_UNTIL(journal->posts[i].life > 1);
		CHECK_EQ(node_dial(worker.node, &journal->posts[i].address), i);
	}
}

void worker_main(struct peer *supervisor, void *index)
{
	worker.index = (int)CONTEXT_NUMBER(index);
	worker.random = journal->seed + ((uint64_t)worker.index << 32) +
			((uint64_t)journal->posts[worker.index].life << 40);
	signal(SIGUSR1, ask_for_break);
	open_for_business();
	while (!journal->stopping) {
		for (uint64_t burst = worker_random(4); burst--;) {
			int target = (int)worker_random(journal->workers);

			if (worker_random(3))
				messages_send_one(target);
			else
				memory_start_one(target);
		}
		step();
		count_in_flight();
	}
	while (count_in_flight())
		step();
	journal->drained++;
	while ((int)journal->drained < journal->workers)
		step();
	/* Injects, and messages that wait for a receive, are still to be taken. */
	for (float end = soak_clock() + 3; soak_clock() < end;)
		step();
	journal->device_requests += node_stats(worker.node).requests;
	journal->idle_closes += node_stats(worker.node).idle_closes;
	journal->shm_requests += node_stats(worker.node).shm_requests;
	printf("# worker %d ends with %zu KiB resident\n", worker.index,
	       usage_now().resident / KIB);
}
