/* The tests. Both ends run the same round at the same time, and get the same result. */
#ifndef PERF_MEASURE_H
#define PERF_MEASURE_H

#include "traffic.h"

struct result {
	size_t size;
	uint64_t iterations;
	double client_cpu, server_cpu; /* per cent of one core */
	/* The latency test, in microseconds. */
	double min, median, p99, max;
	/* The other tests, both ways together. */
	double peak_rate, average_rate; /* operations a second */
};

/* Each runs result->iterations operations of result->size, and fills in the rest. */
void measure_latency(struct traffic *traffic, struct result *result);
void measure_stream(struct traffic *traffic, struct result *result);

/* A stopwatch for the processor use of a round. */
struct usage {
	uint64_t wall, cpu;
};

struct usage usage_start(void);
/* Exchanges the figure with the other end. */
void usage_finish(struct usage start, bool client, struct result *result);

#endif
