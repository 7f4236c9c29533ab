/* Opens libcuda, and calls it in a GPU's primary context, whichever thread this is. */
#include "mem/cuda.h"
#include "base/log.h"
#include "base/spelling.h"
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

/* Values that the driver's ABI fixes. */
enum { STREAM_NON_BLOCKING = 1, ATTRIBUTE_SYNC_MEMOPS = 6, HANDLE_DMA_BUF = 1 };

typedef unsigned long long device_address;

struct weft_cuda {
	int device;
	void *context, *stream;
};

static struct {
	int (*init)(unsigned flags);
	int (*count)(int *count);
	int (*pci_address)(char *text, int len, int device);
	int (*error_name)(int error, const char **name);
	int (*retain)(void **context, int device);
	int (*release)(int device);
	int (*push)(void *context);
	int (*pop)(void **context);
	int (*open_stream)(void **stream, unsigned flags);
	int (*close_stream)(void *stream);
	int (*await)(void *stream);
	int (*put)(device_address to, const void *from, size_t len, void *stream);
	int (*get)(void *to, device_address from, size_t len, void *stream);
	int (*set_attribute)(const void *value, int attribute, device_address address);
	/* NULL before CUDA 11.7. */
	int (*export)(void *fd, device_address start, size_t len, int type,
		      unsigned long long flags);
	bool present;
} driver;

static void load(void)
{
	void *library = dlopen("libcuda.so.1", RTLD_NOW);
	int count = 0;

#define FIND(field, name) (driver.field = dlsym(library, name))
	if (!library || !FIND(init, "cuInit") || !FIND(count, "cuDeviceGetCount") ||
	    !FIND(error_name, "cuGetErrorName") || !FIND(retain, "cuDevicePrimaryCtxRetain") ||
	    !FIND(release, "cuDevicePrimaryCtxRelease_v2") || !FIND(push, "cuCtxPushCurrent_v2") ||
	    !FIND(pop, "cuCtxPopCurrent_v2") || !FIND(open_stream, "cuStreamCreate") ||
	    !FIND(close_stream, "cuStreamDestroy_v2") || !FIND(await, "cuStreamSynchronize") ||
	    !FIND(put, "cuMemcpyHtoDAsync_v2") || !FIND(get, "cuMemcpyDtoHAsync_v2") ||
	    !FIND(pci_address, "cuDeviceGetPCIBusId") ||
	    !FIND(set_attribute, "cuPointerSetAttribute")) {
		weft_info("no CUDA driver: %s", dlerror());
		return;
	}
	FIND(export, "cuMemGetHandleForAddressRange");
	driver.present = !driver.init(0) && !driver.count(&count) && count > 0;
	if (!driver.present)
		weft_info("the CUDA driver finds no GPU");
}

bool weft_cuda_is_present(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, load);
	return driver.present;
}

int weft_cuda_count(void)
{
	int count = 0;

	return weft_cuda_is_present() && !driver.count(&count) ? count : 0;
}

bool weft_cuda_locate(int device, struct fi_pci_attr *pci)
{
	char text[32];

	return weft_cuda_is_present() && !driver.pci_address(text, sizeof(text), device) &&
	       weft_spelling_pci(text, pci);
}

static int checked(int result, int device, const char *deed)
{
	const char *name = NULL;

	if (!result)
		return 0;
	driver.error_name(result, &name);
	weft_warn("the CUDA driver cannot %s GPU %d: %s; check the address and the device that "
		  "were registered",
		  deed, device, name ? name : "an unknown error");
	return -FI_EIO;
}

static void leave(void)
{
	void *context;

	driver.pop(&context);
}

int weft_cuda_open(struct weft_cuda **opened, int device)
{
	struct weft_cuda *cuda;
	int result;

	if (!weft_cuda_is_present())
		return -FI_ENODEV;
	cuda = calloc(1, sizeof(*cuda));
	if (!cuda)
		return -FI_ENOMEM;
	cuda->device = device;
	result = driver.retain(&cuda->context, device);
	if (result)
		goto free_cuda;
	result = driver.push(cuda->context);
	if (result)
		goto release;
	result = driver.open_stream(&cuda->stream, STREAM_NON_BLOCKING);
	leave();
	if (result)
		goto release;
	*opened = cuda;
	return 0;

release:
	driver.release(device);
free_cuda:
	free(cuda);
	return checked(result, device, "open");
}

void weft_cuda_close(struct weft_cuda *cuda)
{
	if (!driver.push(cuda->context)) {
		driver.close_stream(cuda->stream);
		leave();
	}
	driver.release(cuda->device);
	free(cuda);
}

/* After a copy has been queued, with this result. */
static int finish_copy(struct weft_cuda *cuda, int result)
{
	if (!result)
		result = driver.await(cuda->stream);
	leave();
	return result;
}

int weft_cuda_put(struct weft_cuda *cuda, uintptr_t to, const void *from, size_t len)
{
	int result = driver.push(cuda->context);

	if (!result)
		result = finish_copy(cuda, driver.put(to, from, len, cuda->stream));
	return checked(result, cuda->device, "copy to");
}

int weft_cuda_get(struct weft_cuda *cuda, void *to, uintptr_t from, size_t len)
{
	int result = driver.push(cuda->context);

	if (!result)
		result = finish_copy(cuda, driver.get(to, from, len, cuda->stream));
	return checked(result, cuda->device, "copy from");
}

int weft_cuda_export(struct weft_cuda *cuda, uintptr_t start, size_t len, uint64_t *offset)
{
	size_t page = (size_t)getpagesize();
	int fd = -1;

	if (driver.push(cuda->context))
		return -1;
	/* Some kinds of allocation refuse this, and have no need of it. */
	driver.set_attribute(&(unsigned){ 1 }, ATTRIBUTE_SYNC_MEMOPS, start);
	*offset = start % page;
	if (driver.export &&
	    driver.export(&fd, start - *offset, (*offset + len + page - 1) / page * page,
			  HANDLE_DMA_BUF, 0))
		fd = -1;
	leave();
	return fd;
}
