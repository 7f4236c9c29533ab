/*
 * Lets a card reach device memory. These functions come before those of libibverbs, and register
 * the view under the device's address.
 */
#include "internal.h"

#include <dlfcn.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <stdlib.h>
#include <unistd.h>

#undef ibv_reg_mr
#undef ibv_reg_mr_iova

#define EXPORTED __attribute__((visibility("default")))
#define REAL(name) ((__typeof__(name) *)find_real(#name))

struct region {
	LIST_ENTRY(region) link;
	struct ibv_mr *mr;
	void *view;
};

static LIST_HEAD(, region) regions;

/* RTLD_NEXT would miss a libibverbs that only a plug-in has loaded. */
static void *find_real(const char *name)
{
	void *library = dlopen("libibverbs.so.1", RTLD_NOW);
	void *function = library ? dlsym(library, name) : NULL;

	if (!function)
		gpu_misuse("cannot find %s: %s", name, dlerror());
	return function;
}

static struct ibv_mr *refuse(int error)
{
	errno = error;
	return NULL;
}

static struct gpu_machine machine(void)
{
	LOCKED;

	return gpu_machine;
}

/* `shown` is what libibverbs would leave in the region's addr. */
static struct ibv_mr *remember(struct ibv_mr *mr, void *shown, size_t *count)
{
	struct region *region;

	if (!mr)
		return NULL;
	region = malloc(sizeof(*region));
	if (!region)
		gpu_misuse("out of memory");
	*region = (struct region){ .mr = mr, .view = mr->addr };
	mr->addr = shown;

	LOCKED;
	LIST_INSERT_HEAD(&regions, region, link);
	gpu_counted.regions++;
	++*count;
	return mr;
}

/* Gives the region its view back. Returns false if it is of host memory. */
static bool forget(struct ibv_mr *mr)
{
	struct region *region;
	LOCKED;

	LIST_FOREACH(region, &regions, link)
	{
		if (region->mr != mr)
			continue;
		mr->addr = region->view;
		LIST_REMOVE(region, link);
		free(region);
		gpu_counted.regions--;
		return true;
	}
	return false;
}

static void *peer_view(const void *address, size_t len)
{
	LOCKED;
	const struct gpu_allocation *allocation = gpu_find((uintptr_t)address, len);

	return allocation && !gpu_machine.no_peer_memory ?
		       gpu_view_in(allocation, (uintptr_t)address) :
		       NULL;
}

EXPORTED struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length,
					 uint64_t iova, unsigned int access)
{
	void *view = peer_view(addr, length);

	/* The kernel refuses a device address, as it refuses any that allows no access. */
	if (!view)
		return REAL(ibv_reg_mr_iova2)(pd, addr, length, iova, access);
	return remember(REAL(ibv_reg_mr_iova2)(pd, view, length, iova, access), addr,
			&gpu_counted.peer_registrations);
}

EXPORTED struct ibv_mr *ibv_reg_mr_iova(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
					int access)
{
	return ibv_reg_mr_iova2(pd, addr, length, iova, (unsigned int)access);
}

EXPORTED struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length, int access)
{
	return ibv_reg_mr_iova2(pd, addr, length, (uintptr_t)addr, (unsigned int)access);
}

/* The checks are the kernel's, in its order. It allows no windows onto a dmabuf. */
EXPORTED struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length,
					  uint64_t iova, int fd, int access)
{
	const int allowed = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ |
			    IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC |
			    IBV_ACCESS_RELAXED_ORDERING;
	struct gpu_label label;

	if (machine().no_dmabuf)
		return refuse(EOPNOTSUPP);
	if ((offset ^ iova) % (uint64_t)getpagesize() || access & ~allowed)
		return refuse(EINVAL);
	errno = 0;
	if (!gpu_import(fd, &label))
		return refuse(errno == EBADF ? EBADF : EINVAL);
	if (offset > label.len || length > label.len - offset)
		return refuse(EINVAL);
	return remember(
		REAL(ibv_reg_mr_iova2)(pd, label.view + offset, length, iova, (unsigned int)access),
		(void *)offset, &gpu_counted.dmabuf_registrations);
}

EXPORTED int ibv_dereg_mr(struct ibv_mr *mr)
{
	void *shown = mr->addr;
	bool ours = forget(mr);
	int error = REAL(ibv_dereg_mr)(mr);

	if (error && ours)
		remember(mr, shown, &(size_t){ 0 });
	return error;
}
