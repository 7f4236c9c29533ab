/* Measures what the process holds, to show that it stays flat. */
#include <limits.h>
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

static size_t mapped_shared(pid_t pid, bool (*counts)(const char *path))
{
	char line[PATH_MAX];
	size_t bytes = 0;
	FILE *maps;

	snprintf(line, sizeof(line), "/proc/%d/maps", pid);
	maps = fopen(line, "r");
	CHECK(maps);
	/* A line reads "7f00-7f10 rw-s 0000 00:01 1234   /memfd:name (deleted)". */
	while (fgets(line, sizeof(line), maps)) {
		char *rest, *path = strchr(line, '/');
		size_t start = strtoul(line, &rest, 16), end = strtoul(rest + 1, &rest, 16);

		if (!strncmp(rest, " rw-s", 5) && path && counts(path))
			bytes += end - start;
	}
	fclose(maps);
	return bytes;
}

static bool is_ring(const char *path)
{
	return strstr(path, "/memfd:weft-ring") == path;
}

static bool is_lasting(const char *path)
{
	return !strstr(path, "(deleted)") && !strstr(path, "/infiniband");
}

size_t rings_mapped(pid_t pid)
{
	return mapped_shared(pid, is_ring);
}

size_t files_mapped(pid_t pid)
{
	return mapped_shared(pid, is_lasting);
}
