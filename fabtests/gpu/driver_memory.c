/* The driver's calls that allocate, describe and export memory. */
#include "internal.h"

#include <stdlib.h>
#include <unistd.h>

struct pinned_range {
	LIST_ENTRY(pinned_range) link;
	char *start;
	size_t len;
};

static LIST_HEAD(, pinned_range) pinned_ranges;

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t len)
{
	const struct gpu_allocation *allocation;

	DRIVER_CALL(NEEDS_CONTEXT);
	if (!len)
		return CUDA_ERROR_INVALID_VALUE;
	allocation = gpu_allocate(gpu_current_device(), len);
	if (!allocation)
		return CUDA_ERROR_OUT_OF_MEMORY;
	*address = allocation->start;
	return CUDA_SUCCESS;
}

CUresult cuMemFree_v2(CUdeviceptr address)
{
	DRIVER_CALL(NEEDS_CONTEXT);
	gpu_finish_copies();
	return gpu_release(address) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemHostRegister_v2(void *start, size_t len, unsigned int flags)
{
	struct pinned_range *range;

	DRIVER_CALL(NEEDS_CONTEXT);
	if (!len || gpu_find((uintptr_t)start, 1))
		return CUDA_ERROR_INVALID_VALUE;
	LIST_FOREACH(range, &pinned_ranges, link)
	if ((char *)start < range->start + range->len && range->start < (char *)start + len)
		return CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
	range = malloc(sizeof(*range));
	if (!range)
		return CUDA_ERROR_OUT_OF_MEMORY;
	*range = (struct pinned_range){ .start = start, .len = len };
	LIST_INSERT_HEAD(&pinned_ranges, range, link);
	gpu_counted.pinned_ranges++;
	return CUDA_SUCCESS;
}

CUresult cuMemHostUnregister(void *start)
{
	struct pinned_range *range;

	DRIVER_CALL(NEEDS_CONTEXT);
	LIST_FOREACH(range, &pinned_ranges, link)
	{
		if (range->start != start)
			continue;
		LIST_REMOVE(range, link);
		free(range);
		gpu_counted.pinned_ranges--;
		return CUDA_SUCCESS;
	}
	return CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED;
}

CUresult cuMemGetAddressRange_v2(CUdeviceptr *start, size_t *len, CUdeviceptr address)
{
	const struct gpu_allocation *allocation;

	DRIVER_CALL(NEEDS_CONTEXT);
	allocation = gpu_find(address, 1);
	if (!allocation)
		return CUDA_ERROR_INVALID_VALUE;
	if (start)
		*start = allocation->start;
	if (len)
		*len = allocation->len;
	return CUDA_SUCCESS;
}

CUresult cuMemGetHandleForAddressRange(void *handle, CUdeviceptr start, size_t len, int type,
				       unsigned long long flags)
{
	const struct gpu_allocation *allocation;
	int fd;

	DRIVER_CALL(NEEDS_CONTEXT);
	if (gpu_machine.no_export)
		return CUDA_ERROR_NOT_SUPPORTED;
	allocation = gpu_find(start, len);
	if (!allocation || !len || (start | len) % (size_t)getpagesize() || flags ||
	    type != CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD)
		return CUDA_ERROR_INVALID_VALUE;
	fd = gpu_export(allocation, start, len);
	if (fd < 0)
		return CUDA_ERROR_OUT_OF_MEMORY;
	*(int *)handle = fd;
	gpu_counted.exports++;
	return CUDA_SUCCESS;
}

/* An allocation with no length stands for host memory, whose attributes are all zero. */
static CUresult describe(const struct gpu_allocation *allocation, void *value, int attribute,
			 CUdeviceptr address)
{
	bool device = allocation->len;

	switch (attribute) {
	case CU_POINTER_ATTRIBUTE_CONTEXT:
		*(CUcontext *)value = device ? gpu_context_of(allocation->device) : NULL;
		break;
	case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
		*(unsigned int *)value = device ? CU_MEMORYTYPE_DEVICE : 0;
		break;
	case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
		*(CUdeviceptr *)value = device ? address : 0;
		break;
	case CU_POINTER_ATTRIBUTE_SYNC_MEMOPS:
		*(unsigned int *)value = allocation->sync_memops;
		break;
	case CU_POINTER_ATTRIBUTE_BUFFER_ID:
		*(unsigned long long *)value = allocation->id;
		break;
	case CU_POINTER_ATTRIBUTE_IS_MANAGED:
		*(unsigned int *)value = false;
		break;
	case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
		*(int *)value = allocation->device;
		break;
	case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
		*(CUdeviceptr *)value = allocation->start;
		break;
	case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
		*(size_t *)value = allocation->len;
		break;
	case CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE:
		*(unsigned int *)value = device;
		break;
	default:
		return CUDA_ERROR_INVALID_VALUE;
	}
	return CUDA_SUCCESS;
}

CUresult cuPointerGetAttribute(void *value, int attribute, CUdeviceptr address)
{
	const struct gpu_allocation *allocation;

	DRIVER_CALL(NEEDS_INIT);
	allocation = gpu_find(address, 1);
	return allocation ? describe(allocation, value, attribute, address) :
			    CUDA_ERROR_INVALID_VALUE;
}

CUresult cuPointerGetAttributes(unsigned int count, const int *attributes, void **values,
				CUdeviceptr address)
{
	static const struct gpu_allocation host;
	CUresult result = CUDA_SUCCESS;

	DRIVER_CALL(NEEDS_INIT);
	for (unsigned int i = 0; i < count && !result; i++)
		result = describe(gpu_find(address, 1) ?: &host, values[i], attributes[i], address);
	return result;
}

CUresult cuPointerSetAttribute(const void *value, int attribute, CUdeviceptr address)
{
	struct gpu_allocation *allocation;

	DRIVER_CALL(NEEDS_INIT);
	allocation = gpu_find(address, 1);
	if (!allocation || attribute != CU_POINTER_ATTRIBUTE_SYNC_MEMOPS)
		return CUDA_ERROR_INVALID_VALUE;
	allocation->sync_memops = *(const unsigned int *)value;
	return CUDA_SUCCESS;
}
