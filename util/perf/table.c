/* Prints the results for people. */
#include "table.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

void table_print_head(const struct link *link)
{
	const struct settings *shared = &link->options->shared;
	const uint64_t *setting = link->setting;
	const char *transport = link_transport(link);

	printf("%s %s over %s (%s, %s), %s", options_word(shared, SET_OP),
	       options_word(shared, SET_TEST), link->info->fabric_attr->prov_name,
	       link->info->domain_attr->name, options_word(shared, SET_ENDPOINT),
	       setting[SET_WAIT] == WAIT_SLEEP ? "sleeping" : "polling");
	if (transport)
		printf(", through %s", strcmp(transport, "shm") ? "the device" : "shared memory");
	if (link_is_on_gpu(link))
		printf(", this end's buffers on cuda:%d", link->memory.gpu);
	if (setting[SET_TEST] == TEST_LATENCY)
		printf(", %s", op_is_message(setting[SET_OP]) ? "half a round trip" : "round trip");
	else
		printf(", %s, window %" PRIu64, setting[SET_BOTH_WAYS] ? "both ways" : "one way",
		       setting[SET_WINDOW]);
	if (setting[SET_CHAIN] > 1)
		printf(", chains of %" PRIu64, setting[SET_CHAIN]);
	if (setting[SET_PEERS] > 1)
		printf(", %" PRIu64 " peers", setting[SET_PEERS]);
	puts(setting[SET_VERIFY] || op_is_atomic(setting[SET_OP]) ? ", verified" : "");

	printf("%10s %10s ", "bytes", "iterations");
	if (setting[SET_TEST] == TEST_LATENCY)
		printf("%10s %10s %10s %10s", "min us", "median us", "99% us", "max us");
	else
		printf("%12s %12s %12s", "peak MB/s", "average MB/s", "messages/s");
	printf(" %10s %10s\n", "client CPU", "server CPU");
	fflush(stdout);
}

void table_print_row(const struct link *link, const struct result *result)
{
	double megabytes = (double)result->size / 1e6;

	printf("%10zu %10" PRIu64 " ", result->size, result->iterations);
	if (link->setting[SET_TEST] == TEST_LATENCY)
		printf("%10.2f %10.2f %10.2f %10.2f", result->min, result->median, result->p99,
		       result->max);
	else
		printf("%12.3f %12.3f %12.0f", result->peak_rate * megabytes,
		       result->average_rate * megabytes, result->average_rate);
	printf(" %9.0f%% %9.0f%%\n", result->client_cpu, result->server_cpu);
	fflush(stdout);
}
