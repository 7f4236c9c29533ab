/* Forbids system calls, as a container's profile does. */
#ifndef HARNESS_SECCOMP_H
#define HARNESS_SECCOMP_H

#include <sys/syscall.h>

/* From now on the call fails with EPERM, in every thread and in all that the process starts. */
void refuse_call(unsigned int number);

#endif
