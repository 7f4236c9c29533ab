/*
 * Runs a test once for each seed, and says which one failed. WEFT_TEST_SEED=N runs only that seed,
 * with a trace; WEFT_TEST_RUNS=N runs the first N in place of the test's own count.
 */
#include "base/log.h"
#include "parts.h"
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static uint64_t state;
static bool tracing;
static char advice[80];

void mock_seed(unsigned long seed)
{
	snprintf(advice, sizeof(advice), "to repeat this run, set WEFT_TEST_SEED=%lu\n", seed);
	state = seed * 0x9e3779b97f4a7c15ULL;
}

uint64_t mock_random(uint64_t bound)
{
	return unit_random(&state, bound);
}

static void name_seed(int signal)
{
	if (write(STDERR_FILENO, advice, strlen(advice)) < 0 || signal)
		_exit(1);
}

int mock_name_seed(void **unused)
{
	name_seed(0);
	return 0;
}

/* AddressSanitizer calls this before its report. */
/* NOLINTNEXTLINE(bugprone-reserved-identifier) */
void __asan_on_error(void)
{
	name_seed(0);
}

void mock_fail(const char *format, ...)
{
	char text[256];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	fail_msg("%s", text);
	abort();
}

void mock_trace(const char *format, ...)
{
	va_list arguments;

	if (!tracing)
		return;
	va_start(arguments, format);
	vfprintf(stderr, format, arguments);
	va_end(arguments);
	fputc('\n', stderr);
}

int fi_log_enabled(const struct fi_provider *prov, enum fi_log_level level,
		   enum fi_log_subsys subsys)
{
	return prov == &weft_provider && (level == FI_LOG_WARN || (tracing && !mock.opening));
}

void fi_log(const struct fi_provider *prov, enum fi_log_level level, enum fi_log_subsys subsys,
	    const char *func, int line, const char *fmt, ...)
{
	char text[512];
	va_list arguments;

	va_start(arguments, fmt);
	vsnprintf(text, sizeof(text), fmt, arguments);
	va_end(arguments);
	text[strcspn(text, "\n")] = '\0';
	mock.warnings += level == FI_LOG_WARN;
	mock_trace("log: %s", text);
	if (!strstr(text, ", which sent "))
		return;
	mock_require(mock_network.forgeries, "one weft found fault with another: %s", text);
	mock_network.forgeries--;
}

void mock_each_seed(unsigned count, void (*run)(void))
{
	const char *chosen = getenv("WEFT_TEST_SEED"), *runs = getenv("WEFT_TEST_RUNS");
	unsigned long seed = chosen ? strtoul(chosen, NULL, 0) : 1;
	unsigned long last = chosen ? seed : runs ? strtoul(runs, NULL, 0) : count;

	tracing = chosen;
	signal(SIGABRT, name_seed);
	signal(SIGSEGV, name_seed);
	for (; seed <= last; seed++) {
		mock_seed(seed);
		mock_start();
		run();
		mock_finish();
	}
	advice[0] = '\0';
}
