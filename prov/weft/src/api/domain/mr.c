/* Registers the application's memory. */
#include "api/domain/mr.h"
#include "api/completion/cntr.h"
#include "api/completion/eq.h"
#include "api/domain/unsupported.h"
#include "base/compat.h"
#include "base/log.h"
#include "mem/gpu.h"
#include "mem/shortage.h"
#include "wire/bytes.h"
#include "wire/keys.h"
#include <inttypes.h>
#include <stdlib.h>

#define ACCESS (FI_SEND | FI_RECV | FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)
/* These say what the memory is for, and grant nothing. */
#define PURPOSES (FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_COLLECTIVE)
/* Layers use the providers' own bits for advice, such as not to cache. */
#define HARMLESS_FLAGS (FI_RMA_EVENT | FI_HMEM_HOST_ALLOC | 0xfULL << 60)

/* A raw key is the key, little-endian. Only a GPU's is long. */
enum { RAW_KEY_BYTES = sizeof(uint32_t), LONG_KEY_BYTES = sizeof(uint64_t) };

struct weft_mr {
	struct fid_mr fid;
	union {
		struct weft_region region;
		struct weft_gpu_region gpu;
	};
	struct weft_domain *domain;
	struct weft_cntr *cntr;
	struct weft_region_party events;
};

void weft_mr_count_write(struct weft_domain *domain, uint64_t key)
{
	const struct weft_region *region = weft_pd_find(&domain->device->pd, key);
	struct weft_cntr *cntr =
		region ? weft_container(region, struct weft_mr, region)->cntr : NULL;

	if (cntr)
		weft_cntr_add(cntr, 1);
}

static bool is_on_gpu(const struct weft_mr *mr)
{
	return mr->region.access & WEFT_ACCESS_GPU;
}

static void expose(struct weft_mr *mr)
{
	if (is_on_gpu(mr))
		weft_gpu_expose(&mr->gpu, mr->gpu.reached ? mr->region.rkey : mr->fid.key);
	else
		weft_pd_expose(&mr->domain->device->pd, &mr->region);
}

/* It is hidden first, because the device may give the key to another region at once. */
static int withdraw(struct weft_mr *mr)
{
	if (is_on_gpu(mr)) {
		weft_gpu_hide(&mr->gpu);
		return weft_gpu_region_close(&mr->gpu);
	}
	weft_pd_hide(&mr->domain->device->pd, &mr->region);
	return weft_region_close(&mr->region);
}

static int mr_close(struct fid *fid)
{
	struct weft_mr *mr = weft_container(fid, struct weft_mr, fid.fid);
	int err = withdraw(mr);

	if (err) {
		weft_warn("cannot close a memory region: %s; revoke any key lent from it first",
			  fi_strerror(-err));
		expose(mr);
		return err;
	}
	weft_region_events_leave(&mr->domain->region_events, &mr->events);
	if (mr->domain->reports_regions)
		weft_eq_forget(mr->domain->eq, fid);
	if (mr->cntr)
		atomic_fetch_sub(&mr->cntr->users, 1);
	atomic_fetch_sub(&mr->domain->users, 1);
	free(mr);
	return 0;
}

static int bind_counter(struct weft_mr *mr, struct weft_cntr *cntr, uint64_t flags)
{
	int err;

	if (flags != FI_REMOTE_WRITE) {
		weft_warn("a counter on a memory region counts FI_REMOTE_WRITE only");
		return -FI_EBADFLAGS;
	}
	if (cntr->domain != mr->domain)
		return -FI_EDOMAIN;
	if (mr->cntr) {
		weft_warn("the memory region already has a counter");
		return -FI_EINVAL;
	}
	mr->events.counter = &cntr->progress;
	err = weft_region_events_join(&mr->domain->region_events, &mr->events);
	if (err)
		return err;
	atomic_fetch_add(&cntr->users, 1);
	weft_pd_lock(&mr->domain->device->pd);
	mr->cntr = cntr;
	weft_pd_unlock(&mr->domain->device->pd);
	return 0;
}

static int mr_bind(struct fid *fid, struct fid *bound, uint64_t flags)
{
	struct weft_mr *mr = weft_container(fid, struct weft_mr, fid.fid);

	switch (bound ? bound->fclass : FI_CLASS_UNSPEC) {
	case FI_CLASS_CNTR:
		return bind_counter(mr, weft_container(bound, struct weft_cntr, fid.fid), flags);
	case FI_CLASS_EP:
	case FI_CLASS_SEP:
		return 0; /* a region already serves every endpoint of its domain */
	default:
		return -FI_EINVAL;
	}
}

static int give_raw_key(const struct weft_mr *mr, const struct fi_mr_raw_attr *attr)
{
	uint8_t *at = attr->raw_key;
	size_t room, size = weft_key_is_gpus(mr->fid.key) ? LONG_KEY_BYTES : RAW_KEY_BYTES;

	if (attr->flags)
		return -FI_EBADFLAGS;
	if (!attr->key_size)
		return -FI_EINVAL;
	room = *attr->key_size;
	*attr->key_size = size;
	if (room < size)
		return -FI_ETOOSMALL;
	if (!at || !attr->base_addr)
		return -FI_EINVAL;
	weft_put(&at, mr->fid.key, size);
	*attr->base_addr = mr->region.start;
	return 0;
}

static int mr_control(struct fid *fid, int command, void *arg)
{
	switch (command) {
	case FI_ENABLE:
		return 0; /* regions start enabled */
	case FI_GET_RAW_MR:
		return arg ? give_raw_key(weft_container(fid, struct weft_mr, fid.fid), arg) :
			     -FI_EINVAL;
	default:
		return -FI_ENOSYS;
	}
}

static int map_raw_key(const struct fi_mr_map_raw *map)
{
	const uint8_t *at = map->raw_key;

	if (map->flags)
		return -FI_EBADFLAGS;
	if (!at || !map->key)
		return -FI_EINVAL;
	if (map->key_size == LONG_KEY_BYTES) {
		uint64_t key = weft_get(&at, LONG_KEY_BYTES);

		if (weft_key_is_gpus(key)) {
			*map->key = key;
			return 0;
		}
	}
	if (map->key_size != RAW_KEY_BYTES) {
		weft_warn("a raw key has %d bytes, not %zu; pass the size that fi_mr_raw_attr gave",
			  RAW_KEY_BYTES, map->key_size);
		return -FI_EINVAL;
	}
	*map->key = weft_get(&at, RAW_KEY_BYTES);
	return 0;
}

int weft_mr_map_control(struct fid *domain, int command, void *arg)
{
	if (command != FI_MAP_RAW_MR && command != FI_UNMAP_KEY)
		return -FI_ENOSYS;
	if (!arg)
		return -FI_EINVAL;
	return command == FI_MAP_RAW_MR ? map_raw_key(arg) : 0; /* a mapped key holds nothing */
}

static struct fi_ops mr_fid_ops = WEFT_FID_OPS(mr_close, mr_bind, mr_control, weft_no_ops_open);

static int check(const void *buf, size_t len, uint64_t access, uint64_t offset, uint64_t flags)
{
	if (flags & ~HARMLESS_FLAGS) {
		weft_warn("cannot register memory with flags %#" PRIx64,
			  (uint64_t)(flags & ~HARMLESS_FLAGS));
		return -FI_EBADFLAGS;
	}
	if (access & ~(ACCESS | PURPOSES))
		weft_warn("cannot register memory with access %#" PRIx64, access);
	else if (offset)
		weft_warn("cannot register memory with an offset; it is reserved and must be 0");
	else if (len && (!buf || (uintptr_t)buf + len < len))
		weft_warn("cannot register %zu bytes at %p: no such memory", len, buf);
	else
		return 0;
	return -FI_EINVAL;
}

static int pin(struct weft_mr *mr, const void *buf, size_t len, uint64_t access)
{
	struct weft_pd *pd = &mr->domain->device->pd;
	int err = weft_region_open(&mr->region, pd, buf, len, access);

	if (err && weft_cache_trim())
		err = weft_region_open(&mr->region, pd, buf, len, access);
	if (err == -FI_ENOMEM)
		err = weft_shortage_open(&mr->region, pd, buf, len, access);
	if (err)
		weft_region_explain(pd, err, len, "a memory region", NULL);
	return err;
}

/* Hands out a region that has been opened, with this descriptor and key. */
static int publish(struct weft_mr *mr, void *desc, uint64_t key, struct fid_mr **result,
		   void *context)
{
	int err = 0;

	mr->fid.fid = (struct fid){ FI_CLASS_MR, context, &mr_fid_ops };
	mr->fid.mem_desc = desc;
	mr->fid.key = key;
	expose(mr);
	atomic_fetch_add(&mr->domain->users, 1);
	*result = &mr->fid;
	if (mr->domain->reports_regions)
		err = weft_eq_add(mr->domain->eq, FI_MR_COMPLETE, &mr->fid.fid, context, 0);
	if (err)
		mr_close(&mr->fid.fid);
	return err;
}

static int mr_reg(struct fid *fid, const void *buf, size_t len, uint64_t access, uint64_t offset,
		  uint64_t requested_key, uint64_t flags, struct fid_mr **result, void *context)
{
	int err = result ? check(buf, len, access, offset, flags) : -FI_EINVAL;
	struct weft_mr *mr;

	if (err)
		return err;
	mr = calloc(1, sizeof(*mr));
	if (!mr)
		return -FI_ENOMEM;
	mr->domain = weft_container(fid, struct weft_domain, fid.fid);
	err = pin(mr, buf, len, (access & ACCESS) | WEFT_ACCESS_ORDERED);
	if (err) {
		free(mr);
		return err;
	}
	return publish(mr, &mr->region, mr->region.rkey, result, context);
}

static int mr_regv(struct fid *fid, const struct iovec *iov, size_t count, uint64_t access,
		   uint64_t offset, uint64_t requested_key, uint64_t flags, struct fid_mr **result,
		   void *context)
{
	if (count > 1 || (count && !iov)) {
		weft_warn("cannot register %zu buffers as one region: mr_iov_limit is 1", count);
		return -FI_EINVAL;
	}
	return mr_reg(fid, count ? iov->iov_base : NULL, count ? iov->iov_len : 0, access, offset,
		      requested_key, flags, result, context);
}

/* Reads the one buffer or dmabuf of a call that names GPU memory. */
static int describe_gpu(struct weft_gpu_attr *gpu, const struct fi_mr_attr *attr, uint64_t flags)
{
	const struct weft_mr_dmabuf *dmabuf = (const void *)attr->mr_iov;

	*gpu = (struct weft_gpu_attr){ attr->iface, .access = attr->access & ACCESS,
				       .dmabuf.fd = -1 };
	/* Every interface's number is an int, beside which programs leave anything. */
	if (attr->iface != FI_HMEM_SYSTEM)
		gpu->device = (unsigned)attr->device.cuda;
	if (!(flags & WEFT_MR_DMABUF)) {
		gpu->start = (uintptr_t)attr->mr_iov->iov_base;
		gpu->len = attr->mr_iov->iov_len;
		return check((const void *)gpu->start, gpu->len, attr->access, attr->offset,
			     flags & ~FI_HMEM_DEVICE_ONLY);
	}
	gpu->start = (uintptr_t)dmabuf->base_addr + dmabuf->offset;
	gpu->len = dmabuf->len;
	gpu->dmabuf = (struct weft_dmabuf){ dmabuf->fd, dmabuf->offset };
	if (dmabuf->fd < 0 || !gpu->len || gpu->start + gpu->len < gpu->len) {
		weft_warn("cannot register %zu bytes of dmabuf %d: no such memory", gpu->len,
			  dmabuf->fd);
		return -FI_EINVAL;
	}
	return check(NULL, 0, attr->access, attr->offset,
		     flags & ~(FI_HMEM_DEVICE_ONLY | WEFT_MR_DMABUF));
}

/* Plain endpoints' keys are the card's own, since their peers have no use for more. */
static uint64_t key_of_gpu(const struct weft_mr *mr, bool plain)
{
	if (mr->gpu.reached)
		return mr->region.rkey | (plain ? 0 : WEFT_KEY_CARD);
	return weft_key_served(++mr->domain->device->pd.gpu.last_serial);
}

static int register_gpu(struct weft_domain *domain, const struct fi_mr_attr *attr, uint64_t flags,
			struct fid_mr **result)
{
	struct weft_gpu_attr gpu;
	int err = result ? describe_gpu(&gpu, attr, flags) : -FI_EINVAL;
	struct weft_mr *mr;

	if (err)
		return err;
	mr = calloc(1, sizeof(*mr));
	if (!mr)
		return -FI_ENOMEM;
	mr->domain = domain;
	gpu.needs_card = weft_info_flavor(domain->info) == WEFT_MSG_PLAIN;
	err = weft_gpu_region_open(&mr->gpu, &domain->device->pd, &gpu);
	if (err) {
		free(mr);
		return err;
	}
	return publish(mr, weft_gpu_desc(&mr->gpu), key_of_gpu(mr, gpu.needs_card), result,
		       attr->context);
}

static bool names_gpu_memory(const struct fi_mr_attr *attr, uint64_t flags)
{
	if (attr->iov_count != 1 || !attr->mr_iov)
		return false;
	return (flags & WEFT_MR_DMABUF) || (attr->iface != FI_HMEM_SYSTEM &&
					    !(flags & FI_HMEM_HOST_ALLOC) && attr->mr_iov->iov_len);
}

static int mr_regattr(struct fid *fid, const struct fi_mr_attr *attr, uint64_t flags,
		      struct fid_mr **result)
{
	struct weft_domain *domain = weft_container(fid, struct weft_domain, fid.fid);

	if (!attr)
		return -FI_EINVAL;
	if (domain->fabric->fid.api_version >= WEFT_API_MR_MODE_BITS && attr->auth_key_size) {
		weft_warn("cannot register memory with an authorization key");
		return -FI_EINVAL;
	}
	if (domain->hmem && names_gpu_memory(attr, flags))
		return register_gpu(domain, attr, flags, result);
	if (domain->hmem)
		flags &= ~FI_HMEM_DEVICE_ONLY;
	return mr_regv(fid, attr->mr_iov, attr->iov_count, attr->access, attr->offset,
		       attr->requested_key, flags, result, attr->context);
}

struct fi_ops_mr weft_mr_ops = {
	.size = sizeof(struct fi_ops_mr),
	.reg = mr_reg,
	.regv = mr_regv,
	.regattr = mr_regattr,
};
