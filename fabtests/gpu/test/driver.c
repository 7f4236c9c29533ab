/* The stand-in's memory and driver are as strict as the tests that use them suppose. */
#include <dlfcn.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "driver.h"
#include "gpu.h"
#include "harness.h"

static CUdeviceptr allocate_in_context(CUdevice device, size_t len)
{
	CUdeviceptr memory;
	CUcontext context;

	CHECK_OK(cuInit(0));
	CHECK_OK(cuDevicePrimaryCtxRetain(&context, device));
	CHECK_OK(cuCtxSetCurrent(context));
	CHECK_OK(cuMemAlloc_v2(&memory, len));
	return memory;
}

static bool faults(volatile char *address, bool writing)
{
	pid_t child = fork();
	int status;

	if (!child) {
		setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
		signal(SIGSEGV, SIG_DFL);
		if (writing)
			*address = 1;
		_exit(writing ? 0 : *address);
	}
	CHECK_EQ(waitpid(child, &status, 0), child);
	return WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV;
}

TEST(any_touch_of_device_memory_faults)
{
	char *memory = gpu_alloc(10000);

	CHECK(gpu_owns(memory + 9999) && !gpu_owns(&memory));
	CHECK(faults(memory, false) && faults(memory + 9999, true));
	CHECK(!faults(gpu_view(memory), true));
	gpu_free(memory);
	CHECK_EQ(gpu_counts().allocations, 0);
	CHECK_EQ(gpu_counts().calls, 0);
}

TEST(opening_libcuda_finds_the_stand_in)
{
	void *library = dlopen("libcuda.so.1", RTLD_NOW);

	CHECK(library);
	CHECK_EQ(dlsym(library, "cuInit"), cuInit);
}

TEST(a_copy_needs_a_context_and_must_stay_in_its_buffer)
{
	CUdeviceptr memory = (uintptr_t)gpu_alloc(100);
	char host[101];

	CHECK_EQ(cuMemcpyHtoD_v2(memory, host, 100), CUDA_ERROR_NOT_INITIALIZED);
	CHECK_OK(cuInit(0));
	CHECK_EQ(cuMemcpyHtoD_v2(memory, host, 100), CUDA_ERROR_INVALID_CONTEXT);
	allocate_in_context(0, 1);
	pattern_fill(host, sizeof(host), 1);
	CHECK_EQ(cuMemcpyHtoD_v2(memory, host, 101), CUDA_ERROR_INVALID_VALUE);
	CHECK_EQ(cuMemcpyDtoH_v2((void *)memory, memory, 1), CUDA_ERROR_INVALID_VALUE);
	gpu_fail_copy(1);
	CHECK_EQ(cuMemcpyHtoD_v2(memory, host, 100), CUDA_ERROR_ILLEGAL_ADDRESS);
	CHECK_ZEROS(gpu_view((void *)memory), 100);
	CHECK_OK(cuMemcpyHtoD_v2(memory, host, 100));
	CHECK_PATTERN(gpu_view((void *)memory), 100, 1);
	CHECK_EQ(gpu_counts().bytes_to_device, 100);
}

TEST(a_copy_on_a_stream_moves_nothing_until_it_is_waited_for)
{
	CUdeviceptr memory = allocate_in_context(0, 64);
	char first[64] = { 0 }, second[64] = { 0 };
	CUstream stream;
	CUevent event;

	pattern_fill(gpu_view((void *)memory), 64, 2);
	CHECK_OK(cuStreamCreate(&stream, 0));
	CHECK_OK(cuEventCreate(&event, 0));
	CHECK_OK(cuMemcpyDtoHAsync_v2(first, memory, 64, stream));
	CHECK_OK(cuEventRecord(event, stream));
	CHECK_OK(cuMemcpyAsync((uintptr_t)second, memory, 64, stream));
	CHECK_ZEROS(first, 64);
	CHECK_EQ(cuEventQuery(event), CUDA_ERROR_NOT_READY);
	CHECK_OK(cuEventQuery(event));
	CHECK_PATTERN(first, 64, 2);
	CHECK_ZEROS(second, 64);
	CHECK_OK(cuStreamSynchronize(stream));
	CHECK_PATTERN(second, 64, 2);
	CHECK_EQ(gpu_counts().most_in_flight, 2);
	CHECK_EQ(gpu_counts().bytes_to_host, 128);
}

TEST(a_pointer_tells_its_device_and_range)
{
	CUdeviceptr memory = allocate_in_context(1, 5000), start;
	size_t len;
	int device;

	CHECK_OK(cuPointerGetAttribute(&device, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, memory + 9));
	CHECK_EQ(device, 1);
	CHECK_OK(cuMemGetAddressRange_v2(&start, &len, memory + 4999));
	CHECK(start == memory && len == 5000);
	CHECK_EQ(cuPointerGetAttribute(&device, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, (uintptr_t)&len),
		 CUDA_ERROR_INVALID_VALUE);
}

TEST(only_whole_pages_are_exported)
{
	CUdeviceptr memory = allocate_in_context(0, 100);
	size_t page = (size_t)getpagesize();
	const int type = CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD;
	int fd;

	CHECK_EQ(cuMemGetHandleForAddressRange(&fd, memory, 100, type, 0),
		 CUDA_ERROR_INVALID_VALUE);
	CHECK_OK(cuMemGetHandleForAddressRange(&fd, memory & -page, page, type, 0));
	CHECK_OK(close(fd));
	gpu_imitate("no-export");
	CHECK_EQ(cuMemGetHandleForAddressRange(&fd, memory & -page, page, type, 0),
		 CUDA_ERROR_NOT_SUPPORTED);
}
