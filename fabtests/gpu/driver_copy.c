/* The driver's copies, streams and events. A copy on a stream is done as late as it may be. */
#include "internal.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum side { HOST, DEVICE, EITHER };

struct copy {
	TAILQ_ENTRY(copy) link;
	CUstream stream;
	uint64_t number;
	void *to;
	const void *from;
	size_t len;
};

/* Streams are told apart by their addresses. NULL is the default one. */
struct gpu_stream {
	char unused;
};

/* It has happened once its stream has no copy left with this number or a lower one. */
struct gpu_event {
	CUstream stream;
	uint64_t number;
};

static TAILQ_HEAD(, copy) waiting = TAILQ_HEAD_INITIALIZER(waiting);
static uint64_t last_number;
static unsigned long copies_until_failure;

void gpu_fail_copy(unsigned long nth)
{
	LOCKED;

	copies_until_failure = nth;
}

static void finish(struct copy *copy)
{
	memmove(copy->to, copy->from, copy->len);
	TAILQ_REMOVE(&waiting, copy, link);
	free(copy);
	gpu_counted.in_flight--;
}

void gpu_finish_copies(void)
{
	for (struct copy *copy = TAILQ_FIRST(&waiting), *next; copy; copy = next) {
		next = TAILQ_NEXT(copy, link);
		finish(copy);
	}
}

/* Does the stream's oldest copy, unless it came after `number`. */
static CUresult step(CUstream stream, uint64_t number)
{
	struct copy *copy;

	TAILQ_FOREACH(copy, &waiting, link)
	{
		if (copy->stream == stream && copy->number <= number) {
			finish(copy);
			return CUDA_ERROR_NOT_READY;
		}
	}
	return CUDA_SUCCESS;
}

static CUresult drain(CUstream stream, uint64_t number)
{
	for (struct copy *copy = TAILQ_FIRST(&waiting), *next; copy; copy = next) {
		next = TAILQ_NEXT(copy, link);
		if (copy->stream == stream && copy->number <= number)
			finish(copy);
	}
	return CUDA_SUCCESS;
}

/* Where the CPU finds the range. NULL if it is on the wrong side, or leaves its allocation. */
static void *reach(uintptr_t address, size_t len, enum side side)
{
	const struct gpu_allocation *allocation = gpu_find(address, 1);
	size_t offset;

	if (!allocation)
		return side == DEVICE ? NULL : (void *)address;
	offset = address - allocation->start;
	if (side == HOST || offset > allocation->len || len > allocation->len - offset)
		return NULL;
	return gpu_view_in(allocation, address);
}

static CUresult start(uintptr_t to, enum side to_side, uintptr_t from, enum side from_side,
		      size_t len, CUstream stream)
{
	struct copy *copy;
	void *target = reach(to, len, to_side), *source = reach(from, len, from_side);
	bool to_device = (uintptr_t)target != to, from_device = (uintptr_t)source != from;

	if (!len)
		return CUDA_SUCCESS;
	if (!target || !source)
		return CUDA_ERROR_INVALID_VALUE;
	if (copies_until_failure && !--copies_until_failure)
		return CUDA_ERROR_ILLEGAL_ADDRESS;
	copy = malloc(sizeof(*copy));
	if (!copy)
		return CUDA_ERROR_OUT_OF_MEMORY;
	*copy = (struct copy){
		.stream = stream, .number = ++last_number, .to = target, .from = source, .len = len
	};
	TAILQ_INSERT_TAIL(&waiting, copy, link);
	gpu_counted.in_flight++;
	gpu_counted.copies++;
	if (to_device && from_device)
		gpu_counted.bytes_within += len;
	else if (to_device)
		gpu_counted.bytes_to_device += len;
	else if (from_device)
		gpu_counted.bytes_to_host += len;
	return CUDA_SUCCESS;
}

static CUresult copy_now(uintptr_t to, enum side to_side, uintptr_t from, enum side from_side,
			 size_t len)
{
	DRIVER_CALL(NEEDS_CONTEXT);
	return start(to, to_side, from, from_side, len, NULL) ?: drain(NULL, last_number);
}

static CUresult copy_later(uintptr_t to, enum side to_side, uintptr_t from, enum side from_side,
			   size_t len, CUstream stream)
{
	CUresult result;

	DRIVER_CALL(NEEDS_CONTEXT);
	result = start(to, to_side, from, from_side, len, stream);
	gpu_counted.async_copies += !result && len;
	gpu_counted.most_in_flight = MAX(gpu_counted.most_in_flight, gpu_counted.in_flight);
	return result;
}

CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t len)
{
	return copy_now(to, EITHER, from, EITHER, len);
}

CUresult cuMemcpyHtoD_v2(CUdeviceptr to, const void *from, size_t len)
{
	return copy_now(to, DEVICE, (uintptr_t)from, HOST, len);
}

CUresult cuMemcpyDtoH_v2(void *to, CUdeviceptr from, size_t len)
{
	return copy_now((uintptr_t)to, HOST, from, DEVICE, len);
}

CUresult cuMemcpyDtoD_v2(CUdeviceptr to, CUdeviceptr from, size_t len)
{
	return copy_now(to, DEVICE, from, DEVICE, len);
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t len, CUstream stream)
{
	return copy_later(to, EITHER, from, EITHER, len, stream);
}

CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void *from, size_t len, CUstream stream)
{
	return copy_later(to, DEVICE, (uintptr_t)from, HOST, len, stream);
}

CUresult cuMemcpyDtoHAsync_v2(void *to, CUdeviceptr from, size_t len, CUstream stream)
{
	return copy_later((uintptr_t)to, HOST, from, DEVICE, len, stream);
}

CUresult cuMemcpyDtoDAsync_v2(CUdeviceptr to, CUdeviceptr from, size_t len, CUstream stream)
{
	return copy_later(to, DEVICE, from, DEVICE, len, stream);
}

CUresult cuStreamCreate(CUstream *stream, unsigned int flags)
{
	DRIVER_CALL(NEEDS_CONTEXT);
	*stream = malloc(sizeof(**stream));
	if (!*stream)
		return CUDA_ERROR_OUT_OF_MEMORY;
	gpu_counted.streams++;
	return CUDA_SUCCESS;
}

CUresult cuStreamDestroy_v2(CUstream stream)
{
	DRIVER_CALL(NEEDS_INIT);
	if (!stream)
		return CUDA_ERROR_INVALID_HANDLE;
	drain(stream, last_number);
	free(stream);
	gpu_counted.streams--;
	return CUDA_SUCCESS;
}

CUresult cuStreamQuery(CUstream stream)
{
	DRIVER_CALL(stream ? NEEDS_INIT : NEEDS_CONTEXT);
	return step(stream, last_number);
}

CUresult cuStreamSynchronize(CUstream stream)
{
	DRIVER_CALL(stream ? NEEDS_INIT : NEEDS_CONTEXT);
	return drain(stream, last_number);
}

CUresult cuEventCreate(CUevent *event, unsigned int flags)
{
	DRIVER_CALL(NEEDS_CONTEXT);
	*event = calloc(1, sizeof(**event));
	if (!*event)
		return CUDA_ERROR_OUT_OF_MEMORY;
	gpu_counted.events++;
	return CUDA_SUCCESS;
}

CUresult cuEventDestroy_v2(CUevent event)
{
	DRIVER_CALL(NEEDS_INIT);
	if (!event)
		return CUDA_ERROR_INVALID_HANDLE;
	free(event);
	gpu_counted.events--;
	return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream)
{
	DRIVER_CALL(stream ? NEEDS_INIT : NEEDS_CONTEXT);
	if (!event)
		return CUDA_ERROR_INVALID_HANDLE;
	*event = (struct gpu_event){ stream, last_number };
	return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event)
{
	DRIVER_CALL(NEEDS_INIT);
	return event ? step(event->stream, event->number) : CUDA_ERROR_INVALID_HANDLE;
}

CUresult cuEventSynchronize(CUevent event)
{
	DRIVER_CALL(NEEDS_INIT);
	return event ? drain(event->stream, event->number) : CUDA_ERROR_INVALID_HANDLE;
}
