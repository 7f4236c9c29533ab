/* One end's libfabric objects and buffers, connected to the other end's. */
#ifndef PERF_LINK_H
#define PERF_LINK_H

#include "options.h"

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

/* Buffers of one kind. Unless data is verified they all coincide, and `stride` is 0. */
struct area {
	char *base;
	size_t stride;
	size_t count;
	size_t prefix; /* bytes that the provider owns at the start of each buffer */
};

struct link {
	const struct options *options;
	const uint64_t *setting; /* indexed by enum setting */
	bool client;

	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_eq *eq;
	struct fid_cq *cq; /* for everything */
	struct fid_av *av;
	struct fid_pep *listener;
	struct fid_ep *shared_rx;
	struct fid_ep *ep[MAX_PEERS];
	size_t ep_count;
	struct fid_ep *rx; /* where receives are posted */
	fi_addr_t peer;

	struct memory memory;
	struct fid_mr *mr;
	void *desc;
	size_t max_size; /* the largest size of the run that both ends can carry */
	struct area out; /* the local side of what this end starts */
	struct area in; /* receive buffers, or the target of the other end's RMA and atomics */
	uint64_t remote_in, remote_key;
};

void link_open(struct link *link, const struct options *options, bool client);
void link_close(struct link *link);

/* Once connected: "shm" or "device", from weft's statistics. NULL with any other provider. */
const char *link_transport(const struct link *link);

/* Fails, naming the call, if `rc` is a libfabric error. */
void link_must(long rc, const char *call);
#define MUST(function, ...) link_must(function(__VA_ARGS__), #function)

static inline bool link_is_on_gpu(const struct link *link)
{
	return link->options->gpu != MEMORY_HOST;
}

static inline char *area_slot(const struct area *area, size_t slot)
{
	return area->base + slot * area->stride;
}

#endif
