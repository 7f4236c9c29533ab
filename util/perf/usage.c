/* Measures how much of a core each end used during a round. */
#include "clock.h"
#include "control.h"
#include "measure.h"

struct usage usage_start(void)
{
	return (struct usage){ clock_now(), clock_cpu() };
}

void usage_finish(struct usage start, bool client, struct result *result)
{
	uint64_t ours[2], theirs[2];
	const uint64_t *at_client = client ? ours : theirs, *at_server = client ? theirs : ours;

	ours[0] = clock_cpu() - start.cpu;
	ours[1] = clock_now() - start.wall;
	control_swap(ours, theirs, 2);
	result->client_cpu = 100.0 * (double)at_client[0] / (double)at_client[1];
	result->server_cpu = 100.0 * (double)at_server[0] / (double)at_server[1];
}
