/* Registers GPU memory, by dmabuf or as peer memory, and keeps the table of its keys. */
#include "mem/gpu.h"
#include "base/log.h"
#include "base/settings.h"
#include "base/spelling.h"
#include "mem/cuda.h"
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

static const struct weft_dmabuf no_dmabuf = { .fd = -1 };

/* libfabric's own setting, which a plug-in can't ask it for. */
static bool p2p_is_disabled(void)
{
	const char *value = getenv("FI_HMEM_DISABLE_P2P");

	return value && weft_spelling_lists("1,yes,on,true", value);
}

static bool exists(const char *path)
{
	return !access(path, F_OK);
}

/* libcuda comes last, since merely opening it takes long where there are GPUs. */
bool weft_gpu_is_offered(bool has_card)
{
	static const char *const others[] = { "/dev/kfd", "/dev/dri/renderD128", "/dev/accel",
					      "/dev/neuron0", "/sys/kernel/mm/memory_peers" };

	if (weft_settings.hmem != WEFT_AUTO)
		return weft_settings.hmem == WEFT_YES;
	for (size_t i = 0; has_card && !p2p_is_disabled() && i < weft_count(others); i++)
		if (exists(others[i]))
			return true;
	return exists("/dev/nvidiactl") || weft_cuda_is_present();
}

bool weft_gpu_has_card(const struct weft_pd *pd)
{
	return pd->gpu.card && !p2p_is_disabled();
}

bool weft_gpu_has_copier(const struct weft_pd *pd, enum fi_hmem_iface iface, bool forbids_cuda)
{
	return pd->gpu.overrides.size ||
	       (iface == FI_HMEM_CUDA && !forbids_cuda && weft_cuda_is_present());
}

/* Under the pd's lock. */
static struct weft_gpu *find_gpu(struct weft_pd *pd, const struct weft_gpu_attr *attr)
{
	struct weft_gpu *added;

	weft_list_each (&pd->gpu.all, struct weft_gpu, link, gpu)
		if (gpu->iface == attr->iface && gpu->device == attr->device)
			return gpu;
	added = malloc(sizeof(*added));
	if (!added)
		return NULL;
	*added = (struct weft_gpu){ .iface = attr->iface, .device = attr->device };
	weft_list_init(&added->reached);
	pthread_mutex_init(&added->cuda_lock, NULL);
	weft_list_append(&pd->gpu.all, &added->link);
	return added;
}

void weft_gpu_forget_all(struct weft_pd *pd)
{
	weft_list_each (&pd->gpu.all, struct weft_gpu, link, gpu) {
		if (gpu->cuda)
			weft_cuda_close(gpu->cuda);
		pthread_mutex_destroy(&gpu->cuda_lock);
		free(gpu);
	}
	weft_list_init(&pd->gpu.all);
}

int weft_gpu_cuda(struct weft_gpu *gpu, struct weft_cuda **cuda)
{
	int err = 0;

	pthread_mutex_lock(&gpu->cuda_lock);
	*cuda = gpu->cuda;
	if (!*cuda)
		err = weft_cuda_open(cuda, (int)gpu->device);
	gpu->cuda = *cuda;
	pthread_mutex_unlock(&gpu->cuda_lock);
	return err;
}

static int pin(struct weft_gpu_region *own, struct weft_dmabuf dmabuf)
{
	struct weft_region *region = &own->region;
	int err = region->pd->gpu.card->pin(region->pd, region, dmabuf);

	if (err || dmabuf.fd < 0 || region->bindable || (region->access & FI_REMOTE_READ))
		return err;
	/* Without it, long messages would only be slower. */
	own->dmabuf = (struct weft_dmabuf){ fcntl(dmabuf.fd, F_DUPFD_CLOEXEC, 0), dmabuf.offset };
	return 0;
}

static int pin_exported(struct weft_gpu_region *own)
{
	struct weft_dmabuf dmabuf = no_dmabuf;
	struct weft_cuda *cuda;
	int err;

	if (!weft_gpu_cuda(own->gpu, &cuda))
		dmabuf.fd =
			weft_cuda_export(cuda, own->region.start, own->region.len, &dmabuf.offset);
	if (dmabuf.fd < 0)
		return -FI_EOPNOTSUPP;
	err = pin(own, dmabuf);
	close(dmabuf.fd);
	return err;
}

/* Once an endpoint has forbidden CUDA calls, the driver is asked only if nothing else works. */
static int reach(struct weft_gpu_region *own, const struct weft_gpu_attr *attr)
{
	bool exports = attr->iface == FI_HMEM_CUDA && attr->dmabuf.fd < 0;
	bool shy = own->region.pd->gpu.cuda_forbidden;
	int err = -FI_EOPNOTSUPP;

	if (!weft_gpu_has_card(own->region.pd))
		return err;
	if (attr->dmabuf.fd >= 0) {
		err = pin(own, attr->dmabuf);
		/* Without a base address, the region's addresses are only offsets. */
		if (!err || err == -FI_EBADF || attr->start == attr->dmabuf.offset)
			return err;
	}
	if (exports && !shy && !pin_exported(own))
		return 0;
	err = pin(own, no_dmabuf);
	return err && exports && shy && !pin_exported(own) ? 0 : err;
}

static int settle_for_copies(struct weft_pd *pd, const struct weft_gpu_attr *attr, int err)
{
	const char *why = weft_gpu_has_card(pd) ? fi_strerror(-err) : "it has no path to GPUs";

	if (err == -FI_EBADF) {
		weft_warn("cannot register GPU memory: descriptor %d is no dmabuf",
			  attr->dmabuf.fd);
		return -FI_EINVAL;
	}
	if (attr->needs_card || !weft_gpu_has_copier(pd, attr->iface, false)) {
		weft_warn("cannot register %zu bytes of GPU memory: %s can't reach them (%s), and "
			  "%s; weft-doctor says what GPUDirect lacks",
			  attr->len, pd->name, why,
			  attr->needs_card ?
				  "plain MSG endpoints copy nothing, so ask for FI_PROTO_WEFT" :
				  "nothing can copy them, so set FI_SET_OPS_HMEM_OVERRIDE");
		return -FI_EOPNOTSUPP;
	}
	if (weft_gpu_has_card(pd) && !atomic_exchange(&pd->gpu.has_warned, true))
		weft_warn("%s can't reach %zu bytes of GPU memory (%s), so they will be copied "
			  "through the host; weft-doctor says what GPUDirect lacks",
			  pd->name, attr->len, why);
	return 0;
}

int weft_gpu_region_open(struct weft_gpu_region *own, struct weft_pd *pd,
			 const struct weft_gpu_attr *attr)
{
	int err;

	*own = (struct weft_gpu_region){
		.region = { .start = attr->start,
			    .len = attr->len,
			    .access = attr->access | FI_RECV | WEFT_ACCESS_GPU,
			    .pd = pd },
		.dmabuf = no_dmabuf,
	};
	weft_list_init(&own->link);
	weft_pd_lock(pd);
	own->gpu = find_gpu(pd, attr);
	weft_pd_unlock(pd);
	if (!own->gpu)
		return -FI_ENOMEM;
	/* Its own key then serves every rendezvous. */
	if (weft_settings.keep_keys && !attr->needs_card && weft_gpu_has_card(pd))
		own->region.access |= FI_REMOTE_READ;
	err = reach(own, attr);
	own->reached = !err;
	return err ? settle_for_copies(pd, attr, err) : 0;
}

int weft_gpu_region_close(struct weft_gpu_region *own)
{
	int err = own->reached ? own->region.pd->gpu.card->unpin(&own->region) : 0;

	if (!err && own->dmabuf.fd >= 0)
		close(own->dmabuf.fd);
	return err;
}

void weft_gpu_expose(struct weft_gpu_region *own, uint64_t table_key)
{
	struct weft_pd *pd = own->region.pd;

	weft_pd_lock(pd);
	weft_hash_insert(&pd->gpu.regions, &own->region.by_key, table_key);
	if (own->reached)
		weft_list_append(&own->gpu->reached, &own->link);
	pd->gpu.reached += own->reached;
	weft_pd_unlock(pd);
}

void weft_gpu_hide(struct weft_gpu_region *own)
{
	struct weft_pd *pd = own->region.pd;

	weft_pd_lock(pd);
	weft_hash_remove(&pd->gpu.regions, &own->region.by_key);
	weft_list_remove(&own->link);
	pd->gpu.reached -= own->reached;
	weft_pd_unlock(pd);
}

struct weft_gpu_region *weft_gpu_granted(struct weft_pd *pd, uint64_t key, uint64_t addr,
					 uint64_t len, uint64_t access)
{
	struct weft_region *region = weft_pd_find_gpu(pd, key);

	if (!region || (access & ~region->access) || addr != (uintptr_t)addr ||
	    len != (size_t)len || !weft_region_holds(region, (uintptr_t)addr, (size_t)len))
		return NULL;
	return weft_container(region, struct weft_gpu_region, region);
}

struct weft_region *weft_gpu_lend(struct weft_gpu_region *own, const void *buf, size_t len)
{
	struct weft_dmabuf dmabuf = own->dmabuf;
	struct weft_pd *pd = own->region.pd;
	struct weft_region *loan;

	if (own->region.access & FI_REMOTE_READ)
		return &own->region;
	loan = malloc(sizeof(*loan));
	if (!loan)
		return NULL;
	*loan = (struct weft_region){ .start = (uintptr_t)buf,
				      .len = len,
				      .access = FI_REMOTE_READ | WEFT_ACCESS_GPU,
				      .pd = pd };
	dmabuf.offset += loan->start - own->region.start;
	if (!pd->gpu.card->pin(pd, loan, dmabuf))
		return loan;
	free(loan);
	return NULL;
}

void weft_gpu_end_loan(struct weft_region *loan)
{
	loan->pd->gpu.card->unpin(loan);
	free(loan);
}
