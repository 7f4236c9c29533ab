/* Shows on standard error how far a long round has come. Short rounds show nothing. */
#ifndef PERF_PROGRESS_H
#define PERF_PROGRESS_H

#include <stddef.h>
#include <stdint.h>

/* Nothing is shown outside a begin and its end. */
void progress_begin(void);
void progress_end(void);
void progress_show(uint64_t now, size_t size, uint64_t done, uint64_t total);

#endif
