/* What the card tells its user: counts, and broken rules. */
#ifndef CARD_REPORT_H
#define CARD_REPORT_H

#include "base/process.h"

struct counts {
	uint64_t requests, rnr_naks, commands, registrations, queue_pairs, ece_agreements;
	uint64_t path_queries, connection_messages, lost_messages, misuses;
};

extern struct counts counts;

/* Writes a "NAME VALUE" line for each count, and for the memory that `pid` has pinned. */
size_t report_counts(char *text, size_t size, pid_t pid);

/* The process did what a real card may not survive. The run will fail. */
void report_misuse(const struct process *process, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

#endif
