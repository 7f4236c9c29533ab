/*
 * The CUDA driver, for the programs. It is opened at run time, so they need it only to
 * use a GPU.
 */
#ifndef WEFT_UTIL_CUDA_H
#define WEFT_UTIL_CUDA_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { CUDA_NO_LIBRARY = -1, CUDA_NO_DEVICE = 100, CUDA_NAME_SIZE = 96 };

/* The calls return 0, or an error for cuda_strerror. Open it after any fork. */
int cuda_open(int *count);
const char *cuda_strerror(int error);

/* Such as "NVIDIA H100 at 0000:3B:00.0". */
void cuda_describe(int gpu, char name[CUDA_NAME_SIZE]);

/* The calls below are for this GPU, until it is left. */
int cuda_enter(int gpu);
void cuda_leave(int gpu);

int cuda_alloc(void **memory, size_t len);
void cuda_free(void *memory);

/* Between any two kinds of memory. The data has arrived when it returns. */
int cuda_copy(void *to, const void *from, size_t len);

/* Makes a dmabuf of whole pages. */
int cuda_export(void *memory, size_t len, int *fd);

#endif
