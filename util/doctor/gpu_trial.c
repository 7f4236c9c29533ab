/*
 * Registers a GPU's memory both ways with plain verbs, since weft would hide a failure by
 * copying.
 */
#include "gpu_trial.h"
#include "loopback.h"

#include <errno.h>
#include <infiniband/verbs.h>
#include <rdma/fi_domain.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
	SIZE = 2 << 20, /* a whole page of the GPU, so it is aligned for a dmabuf */
	ACCESS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE,
};

struct devices {
	struct fi_info *list;
	struct fi_info *infos[GPU_DEVICES_MAX]; /* the first entry of each RDMA device */
	size_t count;
};

static void list_devices(struct devices *devices)
{
	struct fi_info *hints = fi_allocinfo();

	*devices = (struct devices){ 0 };
	if (!hints)
		return;
	hints->caps = FI_TAGGED | FI_HMEM;
	hints->ep_attr->type = FI_EP_RDM;
	hints->domain_attr->mr_mode =
		FI_MR_HMEM | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
	hints->fabric_attr->prov_name = strdup("weft");
	fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &devices->list);
	fi_freeinfo(hints);
	for (struct fi_info *info = devices->list; info; info = info->next) {
		const char *name = info->domain_attr->name;
		bool wanted = !strcmp(info->fabric_attr->prov_name, "weft") &&
			      strcmp(name, "shm") != 0 && devices->count < GPU_DEVICES_MAX;

		for (size_t i = 0; i < devices->count; i++)
			wanted &= strcmp(devices->infos[i]->domain_attr->name, name) != 0;
		if (wanted)
			devices->infos[devices->count++] = info;
	}
}

static struct ibv_context *open_named(const char *name)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *context = NULL;

	for (size_t i = 0; devices && devices[i] && !context; i++)
		if (!strcmp(ibv_get_device_name(devices[i]), name))
			context = ibv_open_device(devices[i]);
	if (devices)
		ibv_free_device_list(devices);
	return context;
}

static int outcome_of(struct ibv_mr *mr)
{
	return mr ? ibv_dereg_mr(mr) : errno ?: EINVAL;
}

static void try_registering(struct gpu_reach *reach, const char *device, void *memory, int fd)
{
	struct ibv_context *context = open_named(device);
	struct ibv_pd *pd = context ? ibv_alloc_pd(context) : NULL;

	reach->dmabuf = reach->peer_memory = ENODEV;
	if (pd && fd >= 0)
		reach->dmabuf = outcome_of(
			ibv_reg_dmabuf_mr(pd, 0, LOOPBACK_GPU_SIZE, (uintptr_t)memory, fd, ACCESS));
	if (pd) {
		reach->peer_memory = outcome_of(ibv_reg_mr(pd, memory, LOOPBACK_GPU_SIZE, ACCESS));
		ibv_dealloc_pd(pd);
	}
	if (context)
		ibv_close_device(context);
}

static int prepare(struct gpu_trial *trial, int gpu, void **memory)
{
	int error = cuda_open(&trial->count);

	if (error)
		return error;
	cuda_describe(gpu, trial->name);
	return cuda_enter(gpu) ?: cuda_alloc(memory, SIZE);
}

void gpu_trial_run(struct gpu_trial *trial, int gpu)
{
	struct loopback_trial loopback = { .device_only = true, .gpu = gpu };
	struct devices devices;
	int fd = -1;

	trial->error = prepare(trial, gpu, &loopback.gpu_memory);
	if (trial->error) {
		snprintf(trial->error_text, sizeof(trial->error_text), "%s",
			 cuda_strerror(trial->error));
		return;
	}
	trial->exports = !cuda_export(loopback.gpu_memory, SIZE, &fd);
	list_devices(&devices);
	trial->offered = devices.list;
	for (; trial->tried < devices.count; trial->tried++) {
		struct gpu_reach *reach = &trial->reach[trial->tried];
		struct fi_info *info = devices.infos[trial->tried];

		snprintf(trial->devices[trial->tried], sizeof(*trial->devices), "%s",
			 info->domain_attr->name);
		try_registering(reach, info->domain_attr->name, loopback.gpu_memory,
				trial->exports ? fd : -1);
		if (!reach->dmabuf || !reach->peer_memory)
			reach->transfer = -loopback_run(info, &loopback);
	}
	fi_freeinfo(devices.list);
}
