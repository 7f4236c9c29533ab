/* Finds out how each of weft's devices reaches one GPU. */
#ifndef WEFT_DOCTOR_GPU_TRIAL_H
#define WEFT_DOCTOR_GPU_TRIAL_H

#include "../cuda/cuda.h"

enum { GPU_DEVICES_MAX = 32, GPU_TEXT_SIZE = 256 };

/* Each is 0 if that worked. */
struct gpu_reach {
	int dmabuf, peer_memory; /* an errno from registering */
	int transfer; /* a positive FI_E* code; tried only if there is a way to register */
};

/* It is filled in as the trial goes, so that a crash leaves what was found. */
struct gpu_trial {
	int count; /* of GPUs */
	int error; /* of the driver, which ended the trial */
	char error_text[GPU_TEXT_SIZE];
	char name[CUDA_NAME_SIZE];
	bool exports; /* the driver makes dmabufs */
	bool offered; /* weft lists FI_HMEM */
	size_t tried; /* devices */
	char devices[GPU_DEVICES_MAX][64];
	struct gpu_reach reach[GPU_DEVICES_MAX];
};

/* May hang: run it in a process of its own, which has not used CUDA. */
void gpu_trial_run(struct gpu_trial *trial, int gpu);

#endif
