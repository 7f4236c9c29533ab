/* Collects what the provider logs, so that tests can check that a failure is explained. */
#include <rdma/fi_ext.h>
#include <stdio.h>

#include "support.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char lines[256 * 1024];
static size_t used;

static int enabled(const struct fi_provider *provider, enum fi_log_level level,
		   enum fi_log_subsys subsystem, uint64_t flags)
{
	return level <= FI_LOG_INFO && !strcmp(provider->name, "weft");
}

static int ready(const struct fi_provider *provider, enum fi_log_level level,
		 enum fi_log_subsys subsystem, uint64_t flags, uint64_t *next_time)
{
	return enabled(provider, level, subsystem, flags);
}

static void keep(const struct fi_provider *provider, enum fi_log_level level,
		 enum fi_log_subsys subsystem, const char *function, int line, const char *message)
{
	size_t len = strlen(message);

	if (getenv("FI_LOG_LEVEL"))
		fprintf(stderr, "# weft: %s", message);
	pthread_mutex_lock(&lock);
	if (used + len < sizeof(lines)) {
		memcpy(lines + used, message, len + 1);
		used += len;
	}
	pthread_mutex_unlock(&lock);
}

void log_capture(void)
{
	static struct fi_ops_log ops = { .enabled = enabled, .ready = ready, .log = keep };
	static struct fid_logging logging = { .ops = &ops };

	CHECK_OK(fi_import_log(test_api_version(), 0, &logging));
}

bool log_holds(const char *text)
{
	bool found;

	pthread_mutex_lock(&lock);
	found = strcasestr(lines, text);
	pthread_mutex_unlock(&lock);
	return found;
}

void log_forget(void)
{
	pthread_mutex_lock(&lock);
	lines[0] = 0;
	used = 0;
	pthread_mutex_unlock(&lock);
}

void log_check(const char *text)
{
	if (!log_holds(text))
		FAIL("the log does not say \"%s\"; it holds:\n%.2000s", text, lines);
}
