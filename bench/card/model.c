/* Asks the card model what it has counted, and waits for it. */
#include "card.h"

#include <string.h>
#include <time.h>

static long count_in(const char *text, const char *name)
{
	char label[64];
	const char *line;

	snprintf(label, sizeof(label), "\n%s ", name);
	MUST(!(line = strstr(text, label)));
	return strtol(line + strlen(label), NULL, 10);
}

struct model_counts model_counts(void)
{
	FILE *output = popen(WITH_CARD " --counts", "re");
	char text[2048] = "\n";

	MUST(!output);
	MUST(!fread(text + 1, 1, sizeof(text) - 2, output));
	MUST(pclose(output));
	return (struct model_counts){
		.requests = count_in(text, "requests"),
		.commands = count_in(text, "commands"),
		.queue_pairs = count_in(text, "queue_pairs"),
		.path_queries = count_in(text, "path_queries"),
		.connection_messages = count_in(text, "connection_messages"),
		.lost_messages = count_in(text, "lost_messages"),
	};
}

void model_settle(void)
{
	usleep(1);
}

void nap(long microseconds)
{
	nanosleep(&(struct timespec){ microseconds / 1000000, microseconds % 1000000 * 1000 },
		  NULL);
}
