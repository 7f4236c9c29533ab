/* Reaches the stand-in GPU, if it has been loaded. */
#include "harness.h"

#include "../gpu/gpu.h"

#pragma weak gpu_alloc
#pragma weak gpu_free
#pragma weak gpu_owns
#pragma weak gpu_view

bool memory_is_gpus(void)
{
	return !strcmp(getenv("WEFT_TEST_MEMORY") ?: "", "gpu");
}

void *memory_on_gpu(size_t len)
{
	if (!gpu_alloc)
		FAIL("there is no stand-in GPU; run this under fabtests/gpu/with-gpu");
	return gpu_alloc(len);
}

void memory_free(void *memory)
{
	if (gpu_owns && gpu_owns(memory))
		gpu_free(memory);
	else
		free(memory);
}

void *view(const void *memory)
{
	return gpu_view ? gpu_view(memory) : (void *)memory;
}
