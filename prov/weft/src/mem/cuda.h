/* The few calls of the CUDA driver that weft makes. The first of them opens libcuda. Any thread. */
#ifndef WEFT_MEM_CUDA_H
#define WEFT_MEM_CUDA_H

#include "base/util.h"

/* A hold on one GPU's primary context, with a stream that waits for none of the application's. */
struct weft_cuda;

/* Whether the driver is there, and has a GPU. */
bool weft_cuda_is_present(void);

/* The GPUs that this process sees, and where one is. They log nothing, and make no context. */
int weft_cuda_count(void);
bool weft_cuda_locate(int device, struct fi_pci_attr *pci);

/* These return -FI_ENODEV without a driver, and log the driver's other errors. */
int weft_cuda_open(struct weft_cuda **cuda, int device);
void weft_cuda_close(struct weft_cuda *cuda);

/* The bytes are in place on return. */
int weft_cuda_put(struct weft_cuda *cuda, uintptr_t to, const void *from, size_t len);
int weft_cuda_get(struct weft_cuda *cuda, void *to, uintptr_t from, size_t len);

/*
 * Has the driver finish its own copies to this allocation before it says so, as a card needs. Then
 * returns a dmabuf of the range's pages and where the range starts in it; or -1, silently.
 */
int weft_cuda_export(struct weft_cuda *cuda, uintptr_t start, size_t len, uint64_t *offset);

#endif
