/* Diverts standard error to memory and picks weft's lines out of it. */
#include "log.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static FILE *caught;
static int saved_stderr = -1;

void log_catch(void)
{
	setenv("FI_LOG_LEVEL", "warn", 1);
	unsetenv("FI_LOG_PROV");
	unsetenv("FI_LOG_SUBSYS");
	if (caught)
		fclose(caught);
	caught = fdopen(memfd_create("log", MFD_CLOEXEC), "r");
	saved_stderr = caught ? dup(STDERR_FILENO) : -1;
	if (saved_stderr >= 0)
		dup2(fileno(caught), STDERR_FILENO);
}

void log_release(void)
{
	if (saved_stderr < 0)
		return;
	dup2(saved_stderr, STDERR_FILENO);
	close(saved_stderr);
	saved_stderr = -1;
	rewind(caught);
}

const char *log_next(void)
{
	static const char level[] = "<warn> ";
	static char line[1024];

	while (caught && fgets(line, sizeof(line), caught)) {
		char *text = strstr(line, level);

		line[strcspn(line, "\n")] = '\0';
		if (text && strstr(line, ":weft:"))
			return text + strlen(level);
	}
	return NULL;
}
