/* What -fsanitize-coverage=trace-pc calls. This file must be compiled without it. */
#include "steps.h"

uint64_t unit_steps;

/* NOLINTNEXTLINE(bugprone-reserved-identifier) */
void __sanitizer_cov_trace_pc(void)
{
	unit_steps++;
}
