/* Memory on the stand-in GPU, for programs that run under fabtests/gpu/with-gpu or link it. */
#ifndef HARNESS_MEMORY_H
#define HARNESS_MEMORY_H

#include <stdbool.h>
#include <stddef.h>

/* Whether WEFT_TEST_MEMORY=gpu gives every reliable node FI_HMEM, and puts its buffers there. */
bool memory_is_gpus(void);

/* Zeroed. The second takes this or malloc's. */
void *memory_on_gpu(size_t len);
void memory_free(void *memory);

/* The same bytes where the CPU may touch them, as a test or an inject must. */
void *view(const void *memory);

#endif
