/* The soak's supervisor. WEFT_SOAK_SECONDS, _SEED, _WORKERS and _CALM_MS steer it. */
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "soak.h"

static struct peer *workers[MAX_WORKERS];

static unsigned long setting(const char *name, unsigned long fallback)
{
	const char *text = getenv(name);
	unsigned long value;
	char *end;

	if (!text)
		return fallback;
	value = strtoul(text, &end, 0);
	if (end == text || *end)
		FAIL("%s must be a number, not \"%s\"", name, text);
	return value;
}

static bool all_alive(void)
{
	siginfo_t ending = { 0 };

	CHECK_EQ(waitid(P_ALL, 0, &ending, WEXITED | WNOHANG | WNOWAIT), 0);
	if (ending.si_pid)
		FAIL("a worker ended with status %d at %.2f s", ending.si_status, soak_clock());
	return true;
}

static void rest(uint64_t milliseconds)
{
	float end = soak_clock() + (float)milliseconds / 1000;

	while (all_alive() && soak_clock() < end)
		usleep(50 * 1000);
}

static void start_worker(int index)
{
	workers[index] = peer_fork(worker_main, CONTEXT(index));
	WAIT_UNTIL(all_alive() && journal->posts[index].life % 2 == 0);
}

/* Such an access breaks its connection when it arrives, however long it has had to wait. */
static bool old_key_is_in_flight(int target)
{
	for (int i = 0; i < journal->workers; i++) {
		unsigned int life = journal->posts[i].key_lives[target];

		if (life && life != journal->posts[target].life)
			return true;
	}
	return false;
}

static void disturb(uint64_t *random)
{
	int index = (int)(random_next(random) % journal->workers);
	struct disturbance *disturbance = disturbance_begin(index);
	bool kills = random_next(random) % 3;

	printf("# at %.2f s, %s worker %d\n", soak_clock(),
	       kills ? "killing" : "breaking the pairs of", index);
	fflush(stdout);
	if (kills) {
		journal->posts[index].life++;
		peer_kill(workers[index]);
		for (int i = 0; i < journal->workers; i++)
			journal->posts[index].key_lives[i] = 0;
		rest(random_next(random) % 2 ? 0 : random_next(random) % 1500);
		start_worker(index);
		WAIT_UNTIL(all_alive() && (usleep(1000) || !old_key_is_in_flight(index)));
	} else {
		CHECK_EQ(kill(workers[index]->pid, SIGUSR1), 0);
		rest(200);
	}
	disturbance_end(disturbance);
}

TEST(every_operation_and_byte_is_accounted_for, .seconds = 7 * 24 * 3600)
{
	float duration = (float)setting("WEFT_SOAK_SECONDS", 60);
	uint64_t random = setting("WEFT_SOAK_SEED", 1), calm = setting("WEFT_SOAK_CALM_MS", 3000);

	journal = mmap(NULL, sizeof(*journal), PROT_READ | PROT_WRITE,
		       MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	CHECK(journal != MAP_FAILED);
	journal->epoch = seconds_now();
	journal->seed = random;
	journal->workers = (int)setting("WEFT_SOAK_WORKERS", 4);
	CHECK(journal->workers >= 2 && journal->workers <= MAX_WORKERS);
	/* With both transports, one worker keeps to the device, as if it were on another host. */
	test_carrier = test_transport;
	printf("# seed %ju, %.0f s\n", (uintmax_t)random, duration);
	for (int i = 0; i < journal->workers; i++)
		journal->posts[i].life = 1;
	for (int i = 0; i < journal->workers; i++)
		start_worker(i);
	for (float end = soak_clock() + duration; soak_clock() < end;) {
		rest(calm / 6 + random_next(&random) % (calm + 1));
		disturb(&random);
		rest(random_next(&random) % (calm + 1));
	}
	journal->stopping = true;
	peers_join_all();
	audit_messages();
	CHECK_EQ(journal->device_requests > 0, test_transport != SHM);
	CHECK_EQ(journal->shm_requests > 0, test_transport != VERBS);
	printf("# %lu connections were closed as idle\n", journal->idle_closes);
	if (test_transport == VERBS &&
	    setting("FI_WEFT_MAX_CONNECTIONS", MAX_WORKERS) + 1 < (unsigned long)journal->workers)
		CHECK(journal->idle_closes > 0);
}
