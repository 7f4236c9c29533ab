/* Adds what the card counts as pinned to the VmPin line of /proc/self/status. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/client.h"
#include "preload/next.h"

enum { STATUS_SIZE_MAX = 16384 };

static unsigned long pinned_kib(void)
{
	struct card_request request = { .call = CARD_COUNTS, .argument = getpid() };
	struct answer answer = { .length = 0 };
	const char *line;

	if (client_call(&request, 0, &answer))
		return 0;
	line = strstr((char *)answer.reply.data, CARD_PINNED_COUNT);
	return strtoul(line + strlen(CARD_PINNED_COUNT), NULL, 10) / 1024;
}

static FILE *rewrite(FILE *real)
{
	static const char label[] = "VmPin:";
	FILE *copy = fmemopen(NULL, STATUS_SIZE_MAX, "w+");
	char line[256];

	while (copy && fgets(line, sizeof(line), real)) {
		if (!strncmp(line, label, strlen(label)))
			snprintf(line, sizeof(line), "%s\t%8lu kB\n", label,
				 strtoul(line + strlen(label), NULL, 10) + pinned_kib());
		fputs(line, copy);
	}
	fclose(real);
	if (copy)
		rewind(copy);
	return copy;
}

static FILE *open_stream(const char *path, const char *mode)
{
	FILE *file = NEXT(fopen)(path, mode);

	return file && client_is_connected() && !strcmp(path, "/proc/self/status") ? rewrite(file) :
										     file;
}
REPLACE(fopen, open_stream);
REPLACE(fopen64, open_stream);
