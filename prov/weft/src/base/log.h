/* Logging through libfabric. A warning says what failed, the figure behind it, and the cure. */
#ifndef WEFT_BASE_LOG_H
#define WEFT_BASE_LOG_H

#include <errno.h>
#include <rdma/providers/fi_log.h>
#include <rdma/providers/fi_prov.h>

extern struct fi_provider weft_provider;

#define weft_log(level, format, ...) \
	FI_LOG(&weft_provider, level, FI_LOG_CORE, format "\n", ##__VA_ARGS__)
#define weft_warn(...) weft_log(FI_LOG_WARN, __VA_ARGS__)
#define weft_info(...) weft_log(FI_LOG_INFO, __VA_ARGS__)

#endif
