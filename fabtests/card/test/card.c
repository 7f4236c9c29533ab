/* Runs with-card for a case. */
#include <libgen.h>
#include <poll.h>
#include <stdio.h>
#include <sys/wait.h>

#include "support.h"

#define INSIDE "WEFT_CARD_TEST"

enum { STATUS_MISUSED = 70, OUTPUT_SIZE = 16384 };

/* Returns the exit status. */
static int run_with_card(const char *options, const char *name, char *output)
{
	char *self = realpath("/proc/self/exe", NULL), *folder = strdup(self), *command;
	FILE *pipe;
	int status;

	CHECK(asprintf(&command, "'%s/../with-card' %s %s%s%s%s 2>&1", dirname(folder), options,
		       name ? "'" : "", name ? self : "", name ? "' " : "", name ?: "") > 0);
	pipe = popen(command, "r");
	CHECK(pipe);
	output[fread(output, 1, OUTPUT_SIZE - 1, pipe)] = '\0';
	status = pclose(pipe);
	free(command);
	free(folder);
	free(self);
	return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

void on_card(const char *name, const char *options, const char *complaint)
{
	char output[OUTPUT_SIZE], *rest = output, *line;
	int status;

	if (getenv(INSIDE))
		return;
	setenv(INSIDE, "1", 1);
	status = run_with_card(options, name, output);
	if (!status && strstr(output, "# SKIP "))
		test_skip(strtok(strstr(output, "# SKIP ") + strlen("# SKIP "), "\n"));
	if (complaint ? status == STATUS_MISUSED && strstr(output, complaint) : !status)
		exit(0);
	while ((line = strsep(&rest, "\n")))
		printf("#   %s\n", line);
	FAIL("with-card ended with status %d", status);
}

void card_control(const char *options)
{
	char output[OUTPUT_SIZE];

	CHECK_EQ(run_with_card(options, NULL, output), 0);
}

uint64_t card_count(const char *name)
{
	char output[OUTPUT_SIZE];
	const char *line;

	CHECK_EQ(run_with_card("--counts", NULL, output), 0);
	line = strstr(output, name);
	CHECK(line);
	return strtoull(line + strlen(name), NULL, 10);
}

void settle(void)
{
	usleep(1);
}

bool is_readable(int fd)
{
	settle();
	return poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, 0) == 1;
}
