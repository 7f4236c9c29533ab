/* Registers memory, and keeps count of how much. */
#include "transport/verbs/footprint.h"
#include "transport/verbs/status.h"
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

unsigned weft_nic_access(const struct weft_nic *nic, uint64_t access)
{
	unsigned flags = 0;

	if (access & (FI_RECV | FI_READ | FI_REMOTE_WRITE))
		flags |= IBV_ACCESS_LOCAL_WRITE;
	if (access & FI_REMOTE_READ)
		flags |= IBV_ACCESS_REMOTE_READ;
	if (access & FI_REMOTE_WRITE)
		flags |= IBV_ACCESS_REMOTE_WRITE;
	if ((access & FI_REMOTE_WRITE) && weft_nic_limits(nic)->atomics)
		flags |= IBV_ACCESS_REMOTE_ATOMIC;
	return flags;
}

static bool hides_needlessly;

static void learn_fork_mode(void)
{
	hides_needlessly = (getenv("RDMAV_FORK_SAFE") || getenv("IBV_FORK_SAFE")) &&
			   ibv_is_fork_initialized() == IBV_FORK_UNNEEDED;
}

/*
 * With RDMAV_FORK_SAFE, older libibverbs keeps registered pages from a child, and so splits their
 * mapping, even on a kernel that copies them safely.
 */
static void show_to_children(const void *buf, size_t len)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	size_t offset = (uintptr_t)buf & ((size_t)getpagesize() - 1);

	pthread_once(&once, learn_fork_mode);
	if (hides_needlessly)
		madvise((char *)buf - offset, offset + len, MADV_DOFORK);
}

/*
 * With relaxed ordering, the device's writes may reach memory in any order, but all before their
 * completion. That is enough unless peers write the region, as a lent key lets them do to any of
 * the application's that is writable.
 */
static bool may_relax(const struct weft_nic *nic, const struct weft_region *region, unsigned flags)
{
	return weft_nic_limits(nic)->pins_queues && !(flags & IBV_ACCESS_REMOTE_WRITE) &&
	       !(region->access & WEFT_ACCESS_ORDERED && flags & IBV_ACCESS_LOCAL_WRITE);
}

/*
 * The parentheses reach the plain function, not the macro that picks among newer ones. libibverbs
 * drops the optional flag for an older kernel, and a driver should ignore it if it can't do it.
 */
static struct ibv_mr *register_memory(struct weft_nic *nic, const struct weft_region *region,
				      unsigned flags)
{
	void *start = (void *)region->start;

	if (may_relax(nic, region, flags)) {
		struct ibv_mr *mr = (ibv_reg_mr)(nic->pd, start, region->len,
						 (int)(flags | IBV_ACCESS_RELAXED_ORDERING));

		if (mr || (errno != EINVAL && errno != EOPNOTSUPP))
			return mr;
	}
	return (ibv_reg_mr)(nic->pd, start, region->len, (int)flags);
}

/* On iWARP the answer to a read is a write by the peer, to the key that the read names. */
static bool needs_sink(const struct weft_nic *nic, const struct weft_region *region, unsigned flags)
{
	return weft_nic_limits(nic)->iwarp && !(flags & IBV_ACCESS_REMOTE_WRITE) &&
	       flags & IBV_ACCESS_LOCAL_WRITE && region->access & (FI_READ | WEFT_ACCESS_ORDERED);
}

/*
 * The key that the application hands out must not be the sink's. One that is to grant reading is a
 * second registration's. Any other is the sink's with a wrong tag, which grants nothing.
 */
static int pin_with_sink(struct weft_nic *nic, struct weft_region *region, unsigned flags)
{
	struct ibv_mr *sink =
		register_memory(nic, region, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
	bool twice = flags & IBV_ACCESS_REMOTE_READ;
	struct ibv_mr *mr = sink && twice ? register_memory(nic, region, flags) : sink;

	if (!mr) {
		int err = weft_errno();

		if (sink)
			ibv_dereg_mr(sink);
		return err;
	}
	show_to_children((const void *)region->start, region->len);
	region->handle = mr;
	region->sink = twice ? sink : NULL;
	region->lkey = sink->lkey;
	region->rkey = twice ? mr->rkey : ibv_inc_rkey(sink->rkey);
	weft_footprint_add(nic, region->len << twice);
	return 0;
}

int weft_nic_pin(struct weft_pd *pd, struct weft_region *region)
{
	struct weft_nic *nic = weft_container(pd, struct weft_nic, device.pd);
	unsigned flags = weft_nic_access(nic, region->access);
	bool bindable = weft_nic_limits(nic)->windows;
	struct ibv_mr *mr;

	if (needs_sink(nic, region, flags))
		return pin_with_sink(nic, region, flags);
	mr = register_memory(nic, region, flags | (bindable ? IBV_ACCESS_MW_BIND : 0));
	/* The kernel pins a bindable region for writing, which read-only pages refuse. */
	if (!mr && bindable && errno == EFAULT && !(flags & IBV_ACCESS_LOCAL_WRITE)) {
		bindable = false;
		mr = register_memory(nic, region, flags);
	}
	if (!mr)
		return weft_errno();
	show_to_children((const void *)region->start, region->len);
	region->handle = mr;
	region->lkey = mr->lkey;
	region->rkey = mr->rkey;
	region->bindable = bindable;
	weft_footprint_add(nic, region->len);
	return 0;
}

int weft_nic_unpin(struct weft_pd *pd, struct weft_region *region)
{
	int err = weft_status_call(ibv_dereg_mr(region->handle));

	/* A window is still bound to it, which Soft-RoCE calls invalid and others busy. */
	if (err)
		return err == -FI_EINVAL ? -FI_EBUSY : err;
	if (region->sink)
		ibv_dereg_mr(region->sink);
	weft_footprint_remove(weft_container(pd, struct weft_nic, device.pd),
			      region->sink ? 2 * region->len : region->len);
	return 0;
}
