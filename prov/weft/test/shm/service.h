/* Stands in for the service thread, so that a test decides when sockets are attended to. */
#ifndef WEFT_TEST_SHM_SERVICE_H
#define WEFT_TEST_SHM_SERVICE_H

#include <stdbool.h>

bool is_readable(int fd);

/* Attends once to each readable descriptor, and returns whether there was any. No tick comes. */
bool service_run(void);

#endif
