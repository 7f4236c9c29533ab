/* One RDM endpoint that sends to itself. */
#ifndef WEFT_DOCTOR_LOOPBACK_H
#define WEFT_DOCTOR_LOOPBACK_H

#include <rdma/fabric.h>

/*
 * Send a short and a long message, and compare what arrives. Returns 0 or a negative FI_E* code,
 * with *step naming what failed. May hang and closes nothing: run it in a process of its own.
 */
int loopback_run(struct fi_info *info, const char **step);

#endif
