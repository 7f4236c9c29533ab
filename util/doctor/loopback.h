/* One RDM endpoint that sends to itself. */
#ifndef WEFT_DOCTOR_LOOPBACK_H
#define WEFT_DOCTOR_LOOPBACK_H

#include <rdma/fabric.h>
#include <stdbool.h>

enum { LOOPBACK_GPU_SIZE = 512 << 10 };

struct loopback_trial {
	bool device_only; /* forbid shared memory */
	void *gpu_memory; /* unless NULL, the buffers; the device must reach them itself */
	int gpu; /* which has them, and has been entered */
	const char *step; /* set to what is being done */
	bool used_shm; /* set once it has succeeded */
};

/*
 * Send a short and a long message, and compare what arrives. Returns 0 or a negative FI_E* code.
 * May hang: run it in a process of its own.
 */
int loopback_run(struct fi_info *info, struct loopback_trial *trial);

#endif
