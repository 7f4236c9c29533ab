/* Keeps the record of disturbances, and checks the journal of messages against it. */
#include <math.h>
#include <stdio.h>

#include "soak.h"

/* How long a disturbance may echo, and how long a message may wait at its target to be taken. */
static const float grace = 2;

struct journal *journal;

float soak_clock(void)
{
	return (float)(seconds_now() - journal->epoch);
}

struct disturbance *disturbance_begin(int index)
{
	unsigned int number = journal->disturbance_count;
	struct disturbance *disturbance = &journal->disturbances[number];

	CHECK(number < MAX_DISTURBANCES);
	disturbance->worker = index;
	disturbance->begin = soak_clock();
	disturbance->end = INFINITY;
	journal->disturbance_count++;
	return disturbance;
}

void disturbance_end(struct disturbance *disturbance)
{
	disturbance->end = soak_clock() + grace;
}

bool disturbed(int index, float from, float to)
{
	for (unsigned int i = journal->disturbance_count; i--;) {
		const struct disturbance *disturbance = &journal->disturbances[i];

		if (disturbance->worker == index && disturbance->begin <= to &&
		    disturbance->end >= from)
			return true;
	}
	return false;
}

static bool loss_is_excused(const struct message *message)
{
	float until = message->ended + grace;

	/* Its sender was killed, since survivors wait for all their operations to end. */
	if (message->ending == PENDING)
		return disturbed(message->sender, message->posted, INFINITY);
	return message->ending == FAILED || disturbed(message->target, message->posted, until) ||
	       (message->injected && disturbed(message->sender, message->posted, until));
}

void audit_messages(void)
{
	unsigned long arrived = 0, reported = 0, excused = 0;

	for (unsigned int id = 1; id <= journal->message_count; id++) {
		const struct message *message = &journal->messages[id];

		if (!message->len)
			continue; /* never accepted */
		if (!message->arrivals && !loss_is_excused(message))
			FAIL("message %u (%u bytes from %d to %d at %.2f s) vanished unreported",
			     id, message->len, message->sender, message->target, message->posted);
		arrived += message->arrivals;
		reported += !message->arrivals && message->ending == FAILED;
		excused += !message->arrivals && message->ending != FAILED;
	}
	printf("# %lu messages arrived, %lu were reported lost, %lu went with a disturbed "
	       "process\n",
	       arrived, reported, excused);
	printf("# %lu RMA and atomic operations, %lu errors, %lu MiB checked, %u disturbances\n",
	       journal->memory_operations, journal->failures, journal->bytes_checked / MIB,
	       journal->disturbance_count);
	CHECK(arrived > reported + excused);
	CHECK(journal->memory_operations > 0);
}
