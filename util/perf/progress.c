/* On a terminal one line is rewritten each second; a log gets a line every five. */
#include "progress.h"

#include "clock.h"

#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <unistd.h>

static uint64_t next_time = UINT64_MAX, interval;
static bool terminal;

void progress_begin(void)
{
	terminal = isatty(STDERR_FILENO);
	interval = terminal ? SECOND : 5 * SECOND;
	next_time = clock_now() + interval;
}

void progress_end(void)
{
	if (terminal)
		fputs("\r\033[K", stderr);
	next_time = UINT64_MAX;
}

void progress_show(uint64_t now, size_t size, uint64_t done, uint64_t total)
{
	if (now < next_time)
		return;
	next_time = now + interval;
	fprintf(stderr, "%zu bytes: %" PRIu64 " of %" PRIu64 " done (%" PRIu64 "%%)%s", size, done,
		total, 100 * done / total, terminal ? "\033[K\r" : "\n");
}
