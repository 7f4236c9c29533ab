/* Prints counts and complaints. */
#include "base/report.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/protocol.h"

enum { MISUSES_SHOWN = 20 };

struct counts counts;

size_t report_counts(char *text, size_t size, pid_t pid)
{
	const struct {
		const char *name;
		uint64_t value;
	} lines[] = {
		{ "requests", counts.requests },
		{ "rnr_naks", counts.rnr_naks },
		{ "commands", counts.commands },
		{ "registrations", counts.registrations },
		{ "queue_pairs", counts.queue_pairs },
		{ "ece_agreements", counts.ece_agreements },
		{ "path_queries", counts.path_queries },
		{ "connection_messages", counts.connection_messages },
		{ "lost_messages", counts.lost_messages },
		{ "misuses", counts.misuses },
		{ CARD_PINNED_COUNT, process_pinned_bytes(pid) },
	};
	size_t used = 0;

	for (size_t i = 0; i < COUNT_OF(lines) && used < size; i++)
		used += snprintf(text + used, size - used, "%s %" PRIu64 "\n", lines[i].name,
				 lines[i].value);
	return MIN(used, size);
}

void report_misuse(const struct process *process, const char *format, ...)
{
	char text[256];
	va_list rest;

	if (++counts.misuses > MISUSES_SHOWN)
		return;
	va_start(rest, format);
	vsnprintf(text, sizeof(text), format, rest);
	va_end(rest);
	warnx("process %d: %s", process->pid, text);
}
