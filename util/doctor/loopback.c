/* Opens an endpoint and moves an eager and a rendezvous message through it. */
#include "loopback.h"
#include "../cuda/cuda.h"

#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_ext_weft.h>
#include <rdma/fi_tagged.h>
#include <string.h>

enum { SHORT_SIZE = 64, LONG_SIZE = LOOPBACK_GPU_SIZE / 2 };
enum { OPT_SHARED_MEMORY_PERMITTED = 11 }; /* libfabric 1.17's headers lack it */

struct loopback {
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_cq *cq;
	struct fid_ep *ep;
	struct fid_mr *mr; /* of the GPU's buffers */
	fi_addr_t self;
};

static int forbid_shm(struct fid_ep *ep)
{
	return fi_setopt(&ep->fid, FI_OPT_ENDPOINT, OPT_SHARED_MEMORY_PERMITTED, &(bool){ false },
			 sizeof(bool));
}

static int use_gpu(struct loopback *loop, const struct loopback_trial *trial)
{
	/* A newer libfabric's structure is longer. */
	union {
		char room[256];
		struct fi_mr_attr attr;
	} padded = { 0 };
	struct iovec all = { trial->gpu_memory, LOOPBACK_GPU_SIZE };

	padded.attr.mr_iov = &all;
	padded.attr.iov_count = 1;
	padded.attr.access = FI_SEND | FI_RECV;
	padded.attr.iface = FI_HMEM_CUDA;
	padded.attr.device.cuda = trial->gpu;
	return fi_setopt(&loop->ep->fid, FI_OPT_ENDPOINT, FI_OPT_FI_HMEM_P2P, &(int){ FI_HMEM_P2P_REQUIRED }, sizeof(int)) ?:
		       fi_mr_regattr(loop->domain, &padded.attr, 0, &loop->mr);
}

static int open_endpoint(struct loopback *loop, struct fi_info *info,
			 const struct loopback_trial *trial)
{
	struct fi_cq_attr cq_attr = { .format = FI_CQ_FORMAT_CONTEXT, .wait_obj = FI_WAIT_UNSPEC };
	struct fi_av_attr av_attr = { .type = FI_AV_TABLE };
	char name[FI_NAME_MAX];
	size_t length = sizeof(name);
	int ret;

	if ((ret = fi_fabric(info->fabric_attr, &loop->fabric, NULL)) ||
	    (ret = fi_domain(loop->fabric, info, &loop->domain, NULL)) ||
	    (ret = fi_av_open(loop->domain, &av_attr, &loop->av, NULL)) ||
	    (ret = fi_cq_open(loop->domain, &cq_attr, &loop->cq, NULL)) ||
	    (ret = fi_endpoint(loop->domain, info, &loop->ep, NULL)) ||
	    (ret = fi_ep_bind(loop->ep, &loop->av->fid, 0)) ||
	    (ret = fi_ep_bind(loop->ep, &loop->cq->fid, FI_TRANSMIT | FI_RECV)) ||
	    (trial->device_only && (ret = forbid_shm(loop->ep))) ||
	    (trial->gpu_memory && (ret = use_gpu(loop, trial))) || (ret = fi_enable(loop->ep)) ||
	    (ret = fi_getname(&loop->ep->fid, name, &length)))
		return ret;
	return fi_av_insert(loop->av, name, 1, &loop->self, 0, NULL) == 1 ? 0 : -FI_EADDRNOTAVAIL;
}

static int await_completion(struct fid_cq *cq)
{
	struct fi_cq_err_entry error = { 0 };
	struct fi_cq_entry entry;
	ssize_t ret;

	do
		ret = fi_cq_sread(cq, &entry, 1, NULL, -1);
	while (ret == -FI_EAGAIN || ret == -FI_EINTR);
	if (ret == -FI_EAVAIL && fi_cq_readerr(cq, &error, 0) == 1)
		return -error.err;
	return ret == 1 ? 0 : (int)ret;
}

static int send_to_self(struct loopback *loop, void *to, void *from, size_t size)
{
	void *desc = loop->mr ? fi_mr_desc(loop->mr) : NULL;
	ssize_t ret = fi_trecv(loop->ep, to, size, desc, FI_ADDR_UNSPEC, size, 0, to);

	if (ret)
		return (int)ret;
	while ((ret = fi_tsend(loop->ep, from, size, desc, loop->self, size, from)) == -FI_EAGAIN)
		fi_cq_read(loop->cq, NULL, 0);
	for (int completions = 0; !ret && completions < 2; completions++)
		ret = await_completion(loop->cq);
	return (int)ret;
}

static int exchange(struct loopback *loop, unsigned char *gpu_memory, size_t size)
{
	static unsigned char host[2 * LONG_SIZE];
	unsigned char *buffers = gpu_memory ? gpu_memory : host;
	int ret;

	for (size_t i = 0; i < 2 * size; i++)
		host[i] = i < size ? 1 + (i + size) % 251 : 0;
	if (gpu_memory && cuda_copy(gpu_memory, host, 2 * size))
		return -FI_EIO;
	ret = send_to_self(loop, buffers + size, buffers, size);
	if (ret)
		return ret;
	if (gpu_memory && cuda_copy(host + size, gpu_memory + size, size))
		return -FI_EIO;
	return memcmp(host, host + size, size) ? -FI_ECRC : 0;
}

static int find_transport(struct fid_ep *ep, bool *used_shm)
{
	struct fi_weft_stats_ops *ops;
	struct fi_weft_stats stats;
	int ret;

	if ((ret = fi_open_ops(&ep->fid, FI_WEFT_STATS_OPS, 0, (void **)&ops, NULL)) ||
	    (ret = ops->read(ep, &stats, sizeof(stats))))
		return ret;
	*used_shm = stats.shm_channels;
	return 0;
}

static int run(struct loopback *loop, struct fi_info *info, struct loopback_trial *trial)
{
	int ret;

	trial->step = "opening an endpoint";
	ret = open_endpoint(loop, info, trial);
	if (ret)
		return ret;
	trial->step = "sending a short message";
	ret = exchange(loop, trial->gpu_memory, SHORT_SIZE);
	if (ret)
		return ret;
	trial->step = "sending a long message";
	ret = exchange(loop, trial->gpu_memory, LONG_SIZE);
	if (ret)
		return ret;
	trial->step = "reading the statistics";
	return find_transport(loop->ep, &trial->used_shm);
}

#define CLOSE(object) ((object) ? (void)fi_close(&(object)->fid) : (void)0)

int loopback_run(struct fi_info *info, struct loopback_trial *trial)
{
	struct loopback loop = { 0 };
	int ret = run(&loop, info, trial);

	CLOSE(loop.ep);
	CLOSE(loop.mr);
	CLOSE(loop.cq);
	CLOSE(loop.av);
	CLOSE(loop.domain);
	CLOSE(loop.fabric);
	return ret;
}
