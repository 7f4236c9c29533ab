/* Allocates buffers, and reaches those of a GPU through the CUDA driver's copies. */
#include "memory.h"

#include "../cuda/cuda.h"
#include "fail.h"
#include "pattern.h"

#include <stdlib.h>
#include <sys/mman.h>

void memory_choose(struct memory *memory, int gpu)
{
	int count = 0, error;

	*memory = (struct memory){ .gpu = gpu };
	if (gpu == MEMORY_HOST)
		return;
	error = cuda_open(&count);
	if (!error && gpu >= count)
		fail("there is no cuda:%d; this process sees %d GPU%s", gpu, count,
		     count == 1 ? "" : "s");
	if (!error)
		error = cuda_enter(gpu);
	if (error)
		fail("cannot use cuda:%d: %s; see weft-doctor", gpu, cuda_strerror(error));
}

void memory_open(struct memory *memory, size_t size, size_t longest)
{
	void *base;
	int error;

	if (memory->gpu == MEMORY_HOST) {
		base = mmap(NULL, size, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
		if (base == MAP_FAILED)
			fail("cannot allocate %zu bytes of buffers; lower --size or --window",
			     size);
	} else {
		error = cuda_alloc(&base, size);
		if (error)
			fail("cannot allocate %zu bytes on cuda:%d: %s; lower --size or --window",
			     size, memory->gpu, cuda_strerror(error));
		memory->scratch = must_allocate(longest, 1);
	}
	memory->base = base;
	memory->size = size;
}

void memory_close(struct memory *memory)
{
	if (memory->gpu == MEMORY_HOST) {
		munmap(memory->base, memory->size);
		return;
	}
	free(memory->scratch);
	cuda_free(memory->base);
	cuda_leave(memory->gpu);
}

static void copy(void *to, const void *from, size_t size)
{
	int error = cuda_copy(to, from, size);

	if (error)
		fail("cannot copy %zu bytes to or from the GPU: %s", size, cuda_strerror(error));
}

void memory_fill(const struct memory *memory, void *data, size_t size, uint64_t serial)
{
	pattern_fill(memory->scratch ? memory->scratch : data, size, serial);
	if (memory->scratch)
		copy(data, memory->scratch, size);
}

const void *memory_view(const struct memory *memory, const void *data, size_t size)
{
	if (!memory->scratch)
		return data;
	copy(memory->scratch, data, size);
	return memory->scratch;
}
