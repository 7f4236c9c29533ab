/* Measures what the process holds, to show that it stays flat. */
#include <stdio.h>

#include "support.h"

static size_t resident_bytes(void)
{
	FILE *file = fopen("/proc/self/statm", "r");
	char line[128];

	CHECK(file && fgets(line, sizeof(line), file));
	fclose(file);
	return strtoul(line + strcspn(line, " "), NULL, 10) * (size_t)sysconf(_SC_PAGESIZE);
}

struct usage usage_now(void)
{
	struct usage usage = { .descriptors = count_entries("/proc/self/fd"),
			       .threads = count_entries("/proc/self/task"),
			       .resident = resident_bytes() };

	shim_census(&usage.census);
	return usage;
}

void usage_check(const struct usage *before, size_t slack)
{
	struct usage now = usage_now();

	for (int kind = 0; kind < SHIM_KINDS; kind++) {
		size_t had = before->census.count[kind], has = now.census.count[kind];
		size_t had_bytes = before->census.bytes[kind], has_bytes = now.census.bytes[kind];
		bool by_bytes = slack && (kind == SHIM_MEMORY || kind == SHIM_MAPPING);

		if (by_bytes ? has_bytes > had_bytes + slack : has > had)
			FAIL("%s grew from %zu (%zu bytes) to %zu (%zu bytes)",
			     shim_kind_name(kind), had, had_bytes, has, has_bytes);
	}
	CHECK_LE(now.descriptors, before->descriptors);
	/* A joined thread stays listed for a moment. */
	WAIT_UNTIL(usage_now().threads <= before->threads);
}
