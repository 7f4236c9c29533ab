/* Finds the driver's functions by name, and declares them itself, so no CUDA header is needed. */
#include "cuda.h"

#include <dlfcn.h>
#include <stdio.h>

enum { NOT_SUPPORTED = 801, HANDLE_DMABUF = 1 };

static struct {
	int (*cuInit)(unsigned int flags);
	int (*cuGetErrorString)(int error, const char **text);
	int (*cuDeviceGetCount)(int *count);
	int (*cuDeviceGet)(int *device, int ordinal);
	int (*cuDeviceGetName)(char *name, int len, int device);
	int (*cuDeviceGetPCIBusId)(char *address, int len, int device);
	int (*cuDevicePrimaryCtxRetain)(void **context, int device);
	int (*cuDevicePrimaryCtxRelease_v2)(int device);
	int (*cuCtxSetCurrent)(void *context);
	int (*cuCtxSynchronize)(void);
	int (*cuMemAlloc_v2)(uint64_t *address, size_t len);
	int (*cuMemFree_v2)(uint64_t address);
	int (*cuMemcpy)(uint64_t to, uint64_t from, size_t len);
	int (*cuMemGetHandleForAddressRange)(void *handle, uint64_t start, size_t len, int type,
					     unsigned long long flags); /* from CUDA 11.7 */
} driver;

static char load_failure[256];

#define FIND(name) (driver.name = dlsym(library, #name))

static bool load(void)
{
	void *library = dlopen("libcuda.so.1", RTLD_NOW);

	if (library)
		FIND(cuMemGetHandleForAddressRange);
	if (library && FIND(cuInit) && FIND(cuGetErrorString) && FIND(cuDeviceGetCount) &&
	    FIND(cuDeviceGet) && FIND(cuDeviceGetName) && FIND(cuDeviceGetPCIBusId) &&
	    FIND(cuDevicePrimaryCtxRetain) && FIND(cuDevicePrimaryCtxRelease_v2) &&
	    FIND(cuCtxSetCurrent) && FIND(cuCtxSynchronize) && FIND(cuMemAlloc_v2) &&
	    FIND(cuMemFree_v2) && FIND(cuMemcpy))
		return true;
	snprintf(load_failure, sizeof(load_failure), "%s", dlerror());
	return false;
}

int cuda_open(int *count)
{
	if (!load())
		return CUDA_NO_LIBRARY;
	return driver.cuInit(0) ?: driver.cuDeviceGetCount(count);
}

const char *cuda_strerror(int error)
{
	const char *text = NULL;

	if (error == CUDA_NO_LIBRARY)
		return load_failure;
	driver.cuGetErrorString(error, &text);
	return text ? text : "an unknown error of the CUDA driver";
}

void cuda_describe(int gpu, char name[CUDA_NAME_SIZE])
{
	char model[64] = "unknown", address[24] = "an unknown address";
	int device;

	if (!driver.cuDeviceGet(&device, gpu)) {
		driver.cuDeviceGetName(model, sizeof(model), device);
		driver.cuDeviceGetPCIBusId(address, sizeof(address), device);
	}
	snprintf(name, CUDA_NAME_SIZE, "%s at %s", model, address);
}

int cuda_enter(int gpu)
{
	void *context;
	int device, error = driver.cuDeviceGet(&device, gpu);

	if (!error)
		error = driver.cuDevicePrimaryCtxRetain(&context, device);
	return error ? error : driver.cuCtxSetCurrent(context);
}

void cuda_leave(int gpu)
{
	int device;

	driver.cuCtxSetCurrent(NULL);
	if (!driver.cuDeviceGet(&device, gpu))
		driver.cuDevicePrimaryCtxRelease_v2(device);
}

int cuda_alloc(void **memory, size_t len)
{
	uint64_t address = 0;
	int error = driver.cuMemAlloc_v2(&address, len);

	*memory = (void *)(uintptr_t)address;
	return error;
}

void cuda_free(void *memory)
{
	driver.cuMemFree_v2((uintptr_t)memory);
}

/* A copy from pageable memory may return before it has reached the GPU. */
int cuda_copy(void *to, const void *from, size_t len)
{
	return driver.cuMemcpy((uintptr_t)to, (uintptr_t)from, len) ?: driver.cuCtxSynchronize();
}

int cuda_export(void *memory, size_t len, int *fd)
{
	if (!driver.cuMemGetHandleForAddressRange)
		return NOT_SUPPORTED;
	return driver.cuMemGetHandleForAddressRange(fd, (uintptr_t)memory, len, HANDLE_DMABUF, 0);
}
