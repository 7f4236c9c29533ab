/* What a probe's process has pinned and resident. */
#ifndef MEMORY_H
#define MEMORY_H

#include "must.h"

#include <string.h>

static inline long status_kib(const char *field)
{
	FILE *status = fopen("/proc/self/status", "r");
	char line[256];
	long kib = -1;

	MUST(!status);
	while (fgets(line, sizeof(line), status))
		if (!strncmp(line, field, strlen(field)))
			kib = strtol(line + strlen(field), NULL, 10);
	fclose(status);
	MUST(kib < 0);
	return kib;
}

static inline long pinned_kib(void)
{
	return status_kib("VmPin:");
}

/* It leaves out the pages of program files, which processes share. */
static inline long resident_kib(void)
{
	return status_kib("RssAnon:") + status_kib("RssShmem:");
}

#endif
