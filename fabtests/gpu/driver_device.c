/* The driver's calls on devices and contexts. Each GPU has just its primary context. */
#include "internal.h"

#include <stdio.h>

enum { VERSION = 12040, STACK_MAX = 16 };

struct gpu_context {
	unsigned int holds;
};

static struct gpu_context contexts[DEVICES_MAX];
static bool initialized;
static _Thread_local CUcontext stack[STACK_MAX];
static _Thread_local unsigned int depth;

CUresult gpu_enter(enum gpu_need need)
{
	gpu_counted.calls++;
	if (need >= NEEDS_INIT && !initialized)
		return CUDA_ERROR_NOT_INITIALIZED;
	return need >= NEEDS_CONTEXT && !depth ? CUDA_ERROR_INVALID_CONTEXT : CUDA_SUCCESS;
}

CUcontext gpu_context_of(int device)
{
	return &contexts[device];
}

int gpu_current_device(void)
{
	return (int)(stack[depth - 1] - contexts);
}

static bool exists(CUdevice device)
{
	return device >= 0 && device < (int)gpu_machine.devices;
}

CUresult cuInit(unsigned int flags)
{
	DRIVER_CALL(NEEDS_NOTHING);
	if (flags)
		return CUDA_ERROR_INVALID_VALUE;
	initialized = gpu_machine.devices;
	return initialized ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDriverGetVersion(int *version)
{
	DRIVER_CALL(NEEDS_NOTHING);
	*version = VERSION;
	return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char **text)
{
#define NAMED(code) \
	case code: \
		*text = #code; \
		return CUDA_SUCCESS

	DRIVER_CALL(NEEDS_NOTHING);
	switch (error) {
		NAMED(CUDA_SUCCESS);
		NAMED(CUDA_ERROR_INVALID_VALUE);
		NAMED(CUDA_ERROR_OUT_OF_MEMORY);
		NAMED(CUDA_ERROR_NOT_INITIALIZED);
		NAMED(CUDA_ERROR_NO_DEVICE);
		NAMED(CUDA_ERROR_INVALID_DEVICE);
		NAMED(CUDA_ERROR_INVALID_CONTEXT);
		NAMED(CUDA_ERROR_INVALID_HANDLE);
		NAMED(CUDA_ERROR_NOT_READY);
		NAMED(CUDA_ERROR_ILLEGAL_ADDRESS);
		NAMED(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
		NAMED(CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
		NAMED(CUDA_ERROR_NOT_SUPPORTED);
	}
	*text = NULL;
	return CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult error, const char **text)
{
	return cuGetErrorName(error, text);
}

CUresult cuDeviceGetCount(int *count)
{
	DRIVER_CALL(NEEDS_INIT);
	*count = (int)gpu_machine.devices;
	return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
	DRIVER_CALL(NEEDS_INIT);
	if (!exists(ordinal))
		return CUDA_ERROR_INVALID_DEVICE;
	*device = ordinal;
	return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int len, CUdevice device)
{
	DRIVER_CALL(NEEDS_INIT);
	if (!exists(device))
		return CUDA_ERROR_INVALID_DEVICE;
	snprintf(name, (size_t)len, "stand-in GPU");
	return CUDA_SUCCESS;
}

/* The real driver writes capitals too, where sysfs doesn't. */
CUresult cuDeviceGetPCIBusId(char *address, int len, CUdevice device)
{
	DRIVER_CALL(NEEDS_INIT);
	if (!exists(device))
		return CUDA_ERROR_INVALID_DEVICE;
	snprintf(address, (size_t)len, "0000:%02X:00.0", FIRST_BUS + device);
	return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, int attribute, CUdevice device)
{
	DRIVER_CALL(NEEDS_INIT);
	if (!exists(device))
		return CUDA_ERROR_INVALID_DEVICE;
	switch (attribute) {
	case CU_DEVICE_ATTRIBUTE_PCI_BUS_ID:
		*value = FIRST_BUS + device;
		break;
	case CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID:
	case CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID:
		*value = 0;
		break;
	case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING:
	case CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_SUPPORTED:
		*value = true;
		break;
	case CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_FLUSH_WRITES_OPTIONS:
		*value = CU_FLUSH_GPU_DIRECT_RDMA_WRITES_OPTION_HOST;
		break;
	case CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WRITES_ORDERING:
		*value = gpu_machine.unordered ? CU_GPU_DIRECT_RDMA_WRITES_ORDERING_NONE :
						 CU_GPU_DIRECT_RDMA_WRITES_ORDERING_OWNER;
		break;
	case CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED:
		*value = !gpu_machine.no_export;
		break;
	default:
		return CUDA_ERROR_INVALID_VALUE;
	}
	return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
	DRIVER_CALL(NEEDS_INIT);
	if (!exists(device))
		return CUDA_ERROR_INVALID_DEVICE;
	*context = &contexts[device];
	contexts[device].holds++;
	gpu_counted.context_holds++;
	return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device)
{
	DRIVER_CALL(NEEDS_INIT);
	if (!exists(device))
		return CUDA_ERROR_INVALID_DEVICE;
	if (!contexts[device].holds)
		return CUDA_ERROR_INVALID_CONTEXT;
	contexts[device].holds--;
	gpu_counted.context_holds--;
	return CUDA_SUCCESS;
}

static CUresult push(CUcontext context)
{
	if ((uintptr_t)context - (uintptr_t)contexts >= sizeof(contexts))
		return CUDA_ERROR_INVALID_CONTEXT;
	if (depth == STACK_MAX)
		gpu_misuse("a thread pushed %d contexts, and popped none", STACK_MAX);
	stack[depth++] = context;
	return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context)
{
	DRIVER_CALL(NEEDS_INIT);
	*context = depth ? stack[depth - 1] : NULL;
	return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context)
{
	DRIVER_CALL(NEEDS_INIT);
	if (depth)
		depth--;
	return context ? push(context) : CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent_v2(CUcontext context)
{
	DRIVER_CALL(NEEDS_INIT);
	return push(context);
}

CUresult cuCtxPopCurrent_v2(CUcontext *context)
{
	DRIVER_CALL(NEEDS_CONTEXT);
	depth--;
	if (context)
		*context = stack[depth];
	return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device)
{
	DRIVER_CALL(NEEDS_CONTEXT);
	*device = gpu_current_device();
	return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void)
{
	DRIVER_CALL(NEEDS_CONTEXT);
	gpu_finish_copies();
	return CUDA_SUCCESS;
}

/* A card's writes are never held back here, so a flush is only counted. */
CUresult cuFlushGPUDirectRDMAWrites(int target, int scope)
{
	DRIVER_CALL(NEEDS_CONTEXT);
	if (target || (scope != CU_GPU_DIRECT_RDMA_WRITES_ORDERING_OWNER &&
		       scope != CU_GPU_DIRECT_RDMA_WRITES_ORDERING_ALL_DEVICES))
		return CUDA_ERROR_INVALID_VALUE;
	gpu_counted.flushes++;
	return CUDA_SUCCESS;
}
