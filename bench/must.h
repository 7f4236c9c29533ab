/* How a probe gives up: it names the call that returned something other than 0. */
#ifndef MUST_H
#define MUST_H

#include <stdio.h>
#include <stdlib.h>

#define MUST(call) \
	do { \
		long rc_ = (long)(call); \
		if (rc_) { \
			fprintf(stderr, "%s: %ld\n", #call, rc_); \
			exit(1); \
		} \
	} while (0)

#endif
