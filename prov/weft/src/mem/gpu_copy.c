/* Copies between the host and a GPU: by the card, the application's functions or the driver. */
#include "base/log.h"
#include "mem/cuda.h"
#include "mem/gpu.h"
#include <inttypes.h>

static bool may_copy(const struct weft_gpu_user *user, const struct weft_gpu_region *own)
{
	return user->p2p != FI_HMEM_P2P_REQUIRED &&
	       weft_gpu_has_copier(own->region.pd, own->gpu->iface, user->forbids_cuda);
}

int weft_gpu_check(const struct weft_gpu_user *user, const struct weft_gpu_region *own)
{
	const char *why = "nothing can copy it; set FI_SET_OPS_HMEM_OVERRIDE";

	if (likely(weft_gpu_is_direct(user, own)) || may_copy(user, own))
		return 0;
	if (user->p2p == FI_HMEM_P2P_REQUIRED)
		why = "FI_HMEM_P2P_REQUIRED forbids a copy; weft-doctor says what GPUDirect lacks";
	else if (user->forbids_cuda && own->gpu->iface == FI_HMEM_CUDA)
		why = "FI_OPT_CUDA_API_PERMITTED is off; turn it on, or set "
		      "FI_SET_OPS_HMEM_OVERRIDE";
	weft_warn("%s %s the GPU memory at %#" PRIxPTR ", and %s", own->region.pd->name,
		  own->reached ? "is not allowed to reach" : "can't reach", own->region.start, why);
	return -FI_EOPNOTSUPP;
}

static int copy_by_override(const struct weft_gpu_region *own, uintptr_t at, void *host, size_t len,
			    bool to_gpu)
{
	const struct fi_hmem_override_ops *ops = &own->region.pd->gpu.overrides;
	const struct weft_gpu *gpu = own->gpu;
	struct iovec iov = { (void *)at, len };
	ssize_t copied =
		to_gpu ? ops->copy_to_hmem_iov(gpu->iface, gpu->device, &iov, 1, 0, host, len) :
			 ops->copy_from_hmem_iov(host, len, gpu->iface, gpu->device, &iov, 1, 0);

	if (copied == (ssize_t)len)
		return 0;
	weft_warn("the application's %s gave %zd for %zu bytes; it must copy them all",
		  to_gpu ? "copy_to_hmem_iov" : "copy_from_hmem_iov", copied, len);
	/* To weft's own callers, these two would mean that the operation can go on. */
	return copied >= 0 || copied == -FI_EAGAIN || copied == -FI_ENOTCONN ? -FI_EIO :
									       (int)copied;
}

static int copy_by_driver(const struct weft_gpu_region *own, uintptr_t at, void *host, size_t len,
			  bool to_gpu)
{
	struct weft_cuda *cuda = own->gpu->cuda;
	int err = cuda ? 0 : weft_gpu_cuda(own->gpu, &cuda);

	if (err)
		return err;
	return to_gpu ? weft_cuda_put(cuda, at, host, len) : weft_cuda_get(cuda, host, at, len);
}

static int copy(struct weft_gpu_user *user, const struct weft_gpu_region *own, uintptr_t at,
		void *host, size_t len, bool to_gpu)
{
	const struct weft_region *region = &own->region;
	int err = weft_gpu_check(user, own);

	if (err || !len)
		return err;
	if (weft_gpu_is_direct(user, own)) {
		err = region->pd->gpu.card->move(region, at, host, len, to_gpu);
		user->moved += err ? 0 : len;
		return err;
	}
	err = (region->pd->gpu.overrides.size ? copy_by_override : copy_by_driver)(own, at, host,
										   len, to_gpu);
	user->copied += err ? 0 : len;
	return err;
}

int weft_gpu_get(struct weft_gpu_user *user, const struct weft_gpu_region *own, void *to,
		 uintptr_t from, size_t len)
{
	return copy(user, own, from, to, len, false);
}

int weft_gpu_put(struct weft_gpu_user *user, const struct weft_gpu_region *own, uintptr_t to,
		 const void *from, size_t len)
{
	return copy(user, own, to, (void *)from, len, true);
}

/*
 * A completion goes to host memory, and may pass the card's writes on their way to the GPU. A read
 * on that same way can't.
 */
int weft_gpu_flush(const struct weft_gpu_region *own, uintptr_t at)
{
	const struct weft_region *region = &own->region;
	uint8_t byte;

	return own->reached ? region->pd->gpu.card->move(region, at, &byte, 1, false) : 0;
}

int weft_gpu_flush_all(struct weft_pd *pd)
{
	int err = 0;

	if (!pd->gpu.reached)
		return 0;
	weft_pd_lock(pd);
	weft_list_each (&pd->gpu.all, struct weft_gpu, link, gpu) {
		const struct weft_gpu_region *any =
			weft_list_first(&gpu->reached, struct weft_gpu_region, link);

		if (!err && !weft_list_empty(&gpu->reached))
			err = weft_gpu_flush(any, any->region.start);
	}
	weft_pd_unlock(pd);
	return err;
}

int weft_gpu_land(struct weft_gpu_user *user, const struct weft_gpu_region *own, uintptr_t to,
		  const void *from, size_t len)
{
	int err = weft_gpu_put(user, own, to, from, len);

	return err || !len || !weft_gpu_is_direct(user, own) ? err : weft_gpu_flush(own, to);
}

static int copy_buffers(struct weft_gpu_user *user, const struct weft_buffers *buffers,
			size_t offset, char *flat, size_t len, bool to_buffers)
{
	int err = 0;

	if (offset >= buffers->len)
		return 0;
	for (size_t i = weft_buffers_seek(buffers, &offset); !err && len && i < buffers->count;
	     i++) {
		const struct weft_gpu_region *own = weft_gpu_of(buffers->desc[i]);
		char *part = (char *)buffers->iov[i].iov_base + offset;
		size_t size = weft_min(len, buffers->iov[i].iov_len - offset);

		if (own)
			err = copy(user, own, (uintptr_t)part, flat, size, to_buffers);
		else
			memcpy(to_buffers ? part : flat, to_buffers ? flat : part, size);
		flat += size;
		len -= size;
		offset = 0;
	}
	return err;
}

int weft_gpu_gather(struct weft_gpu_user *user, const struct weft_buffers *buffers, size_t offset,
		    void *to, size_t len)
{
	return copy_buffers(user, buffers, offset, to, len, false);
}

int weft_gpu_scatter(struct weft_gpu_user *user, const struct weft_buffers *buffers, size_t offset,
		     const void *from, size_t len)
{
	return copy_buffers(user, buffers, offset, (char *)from, len, true);
}

int weft_gpu_flush_buffers(const struct weft_gpu_user *user, const struct weft_buffers *buffers,
			   size_t len)
{
	const struct weft_gpu *flushed = NULL;
	int err = 0;

	for (size_t i = 0; !err && len && i < buffers->count; i++) {
		const struct weft_gpu_region *own = weft_gpu_of(buffers->desc[i]);

		len -= weft_min(len, buffers->iov[i].iov_len);
		if (!own || own->gpu == flushed || !weft_gpu_is_direct(user, own))
			continue;
		err = weft_gpu_flush(own, (uintptr_t)buffers->iov[i].iov_base);
		flushed = own->gpu;
	}
	return err;
}
