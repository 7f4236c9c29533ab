/*
 * Device memory: addresses that allow no access, each with a view elsewhere that holds
 * the bytes.
 */
#include "internal.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

enum { SMALL = 1 << 20, SMALL_OFFSET = 512 };

static const char magic[8] = "weftgpu";
static LIST_HEAD(, gpu_allocation) allocations;

static void *map(size_t len, int protection)
{
	return mmap(NULL, len, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}

struct gpu_allocation *gpu_allocate(int device, size_t len)
{
	static unsigned long long last_id;
	size_t offset = len < SMALL ? SMALL_OFFSET : 0;
	size_t pages_len = roundup(offset + len, (size_t)getpagesize());
	char *pages = map(pages_len, PROT_NONE), *view = map(pages_len, PROT_READ | PROT_WRITE);
	struct gpu_allocation *allocation = malloc(sizeof(*allocation));

	if (!allocation || pages == MAP_FAILED || view == MAP_FAILED) {
		if (pages != MAP_FAILED)
			munmap(pages, pages_len);
		if (view != MAP_FAILED)
			munmap(view, pages_len);
		free(allocation);
		return NULL;
	}
	*allocation = (struct gpu_allocation){
		.start = (uintptr_t)pages + offset,
		.pages = (uintptr_t)pages,
		.len = len,
		.pages_len = pages_len,
		.view = view,
		.id = ++last_id,
		.device = device,
	};
	LIST_INSERT_HEAD(&allocations, allocation, link);
	gpu_counted.allocations++;
	return allocation;
}

/*
 * A view's addresses are never used again. The card model reaches memory by address, and a stale
 * registration must miss the new bytes there too.
 */
bool gpu_release(uintptr_t start)
{
	struct gpu_allocation *allocation = gpu_find(start, 1);

	if (!allocation || allocation->start != start)
		return false;
	madvise(allocation->view, allocation->pages_len, MADV_DONTNEED);
	munmap((void *)allocation->pages, allocation->pages_len);
	LIST_REMOVE(allocation, link);
	free(allocation);
	gpu_counted.allocations--;
	return true;
}

struct gpu_allocation *gpu_find(uintptr_t start, size_t len)
{
	struct gpu_allocation *allocation;

	LIST_FOREACH(allocation, &allocations, link)
	{
		size_t offset = start - allocation->pages;

		if (offset < allocation->pages_len)
			return len <= allocation->pages_len - offset ? allocation : NULL;
	}
	return NULL;
}

int gpu_export(const struct gpu_allocation *allocation, uintptr_t start, size_t len)
{
	struct gpu_label label = { .view = gpu_view_in(allocation, start), .len = len };
	int fd = memfd_create("weft-gpu-dmabuf", MFD_CLOEXEC);

	memcpy(label.magic, magic, sizeof(magic));
	if (fd >= 0 && pwrite(fd, &label, sizeof(label), 0) != sizeof(label)) {
		close(fd);
		return -1;
	}
	return fd;
}

bool gpu_import(int fd, struct gpu_label *label)
{
	return pread(fd, label, sizeof(*label), 0) == sizeof(*label) &&
	       !memcmp(label->magic, magic, sizeof(magic));
}

void *gpu_alloc_on(int device, size_t len)
{
	struct gpu_allocation *allocation;
	LOCKED;

	if (device < 0 || device >= (int)gpu_machine.devices)
		gpu_misuse("there is no GPU %d", device);
	allocation = gpu_allocate(device, len ?: 1);
	if (!allocation)
		gpu_misuse("cannot allocate %zu bytes", len);
	return (void *)allocation->start;
}

void *gpu_alloc(size_t len)
{
	return gpu_alloc_on(0, len);
}

void gpu_free(void *memory)
{
	LOCKED;

	if (memory && !gpu_release((uintptr_t)memory))
		gpu_misuse("no allocation starts at %p", memory);
}

void *gpu_view(const void *address)
{
	LOCKED;
	const struct gpu_allocation *allocation = gpu_find((uintptr_t)address, 1);

	return allocation ? gpu_view_in(allocation, (uintptr_t)address) : (void *)address;
}

bool gpu_owns(const void *address)
{
	return gpu_view(address) != address;
}

int gpu_dmabuf(const void *address, size_t len, uint64_t *offset)
{
	LOCKED;
	const struct gpu_allocation *allocation = gpu_find((uintptr_t)address, len);
	size_t page = (size_t)getpagesize();
	int fd;

	if (!allocation)
		gpu_misuse("%zu bytes at %p are not in one allocation", len, address);
	*offset = (uintptr_t)address % page;
	fd = gpu_export(allocation, (uintptr_t)address - *offset, roundup(*offset + len, page));
	if (fd < 0)
		gpu_misuse("cannot make a dmabuf: %m");
	return fd;
}
