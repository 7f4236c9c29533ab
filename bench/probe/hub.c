/* The cases in which one endpoint, the hub, talks to a crowd: time, memory and cost by peers. */
#include "../memory.h"
#include "crowd.h"

#include <time.h>

enum { ROUNDS = 64, WARM_ROUNDS = 16, POLLS = 1024, ECHO_WAIT_MS = 1000 };

static struct address hub_address;
static int peer_count, peers[MAX_NODES];

static double now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static void report_memory(const char *when)
{
	printf("pinned-kib/%s %ld\n", when, pinned_kib());
	printf("resident-kib/%s %ld\n", when, resident_kib());
}

/* Posts `count` receives, and sends a message to each of the `count` peers from `first` on. */
static void post_echoes(const struct node_ops *nodes, int first, int count)
{
	for (int tag = 0; tag < count; tag++)
		nodes->receive(0, &mem[RECEIVED][tag], 8, tag);
	for (int tag = 0; tag < count; tag++)
		while (!nodes->send(0, peers[(first + tag) % peer_count], &mem[SOURCE][tag], 8,
				    tag))
			MUST(nodes->poll(0));
}

static void await_receives(const struct node_ops *nodes, int count)
{
	while (count > 0)
		count -= nodes->poll(0);
}

/* Returns the milliseconds from learning the peer's address to its first answer. */
static double add_peer(const struct node_ops *nodes)
{
	struct address address;
	int peer = peer_count++;
	double start, time;

	crowd_add(&hub_address, &address);
	crowd_echo(peer, 1);
	start = now_ms();
	peers[peer] = nodes->connect(0, &address);
	post_echoes(nodes, peer, 1);
	await_receives(nodes, 1);
	time = now_ms() - start;
	crowd_wait(-1);
	return time;
}

static void echo_round(const struct node_ops *nodes, int first)
{
	static uint64_t stamp;
	bool echoed;

	mem[SOURCE][0] = ++stamp;
	CALLGRIND_TOGGLE_COLLECT;
	post_echoes(nodes, first, BURST);
	CALLGRIND_TOGGLE_COLLECT;
	crowd_echo(first, BURST);
	/* The crowd may be waiting for the hub's progress, so this wait has a limit. */
	echoed = crowd_wait(ECHO_WAIT_MS);
	usleep(DEVICE_WAIT_US / 2);
	CALLGRIND_TOGGLE_COLLECT;
	for (int left = BURST, got; left > 0; left -= got) {
		got = nodes->poll(0);
		if (!got)
			wait_for_device();
	}
	CALLGRIND_TOGGLE_COLLECT;
	if (!echoed)
		crowd_wait(-1);
	MUST(mem[RECEIVED][0] != stamp);
}

/* One operation is a send and a receive. The messages go round all the peers in turn. */
static void measure_cost(const struct node_ops *nodes)
{
	char name[32];

	CALLGRIND_START_INSTRUMENTATION;
	for (int round = 0; round < WARM_ROUNDS + ROUNDS; round++) {
		if (round == WARM_ROUNDS)
			meter_start();
		echo_round(nodes, round * BURST % peer_count);
	}
	snprintf(name, sizeof(name), "echo-%d-peers", peer_count);
	meter_stop(name, ROUNDS * BURST);

	usleep(DEVICE_WAIT_US);
	for (int i = 0; i < POLLS; i++)
		MUST(nodes->poll(0));
	meter_start();
	CALLGRIND_TOGGLE_COLLECT;
	for (int i = 0; i < POLLS; i++)
		MUST(nodes->poll(0));
	CALLGRIND_TOGGLE_COLLECT;
	snprintf(name, sizeof(name), "empty-poll-%d-peers", peer_count);
	meter_stop(name, POLLS);
}

static void open_hub(const struct node_ops *nodes)
{
	double start = now_ms();

	nodes->start(false);
	nodes->add(&hub_address);
	printf("start-up-ms %.1f\n", now_ms() - start);
	printf("first-message-ms %.1f\n", add_peer(nodes));
}

void hub_run_peers(const struct node_ops *nodes, int most_peers)
{
	static const int steps[] = { 1, 32, MAX_NODES };
	char when[32];

	open_hub(nodes);
	for (size_t i = 0; i < COUNT_OF(steps) && steps[i] <= most_peers; i++) {
		while (peer_count < steps[i])
			add_peer(nodes);
		measure_cost(nodes);
		snprintf(when, sizeof(when), "%d-peers", peer_count);
		report_memory(when);
	}
}

void hub_run_flood(const struct node_ops *nodes)
{
	static char payload[FLOOD_SIZE];

	open_hub(nodes);
	report_memory("before-flood");
	nodes->receive(0, NULL, 0, 1);
	crowd_flood();
	await_receives(nodes, 1);
	crowd_wait(-1);
	report_memory("flooded");
	for (int i = 0; i < FLOOD_MESSAGES; i++) {
		nodes->receive(0, payload, sizeof(payload), 0);
		await_receives(nodes, 1);
	}
	report_memory("drained");
}
