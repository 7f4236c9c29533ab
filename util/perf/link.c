/* Chooses a provider, and opens and closes everything but the endpoints. */
#include "link.h"

#include "connect.h"
#include "control.h"
#include "fail.h"

#include <inttypes.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_ext_weft.h>
#include <stdlib.h>
#include <string.h>

#define API_VERSION FI_VERSION(1, 17)

enum { SLOT_ALIGN = 64, SPARE_RECEIVES = 4 };

void link_must(long rc, const char *call)
{
	if (rc < 0)
		fail("%s failed: %s (FI_LOG_LEVEL=warn may say more)", call, fi_strerror((int)-rc));
}

/* The receiver acknowledges each window, and the sender may be two windows ahead. */
static size_t receive_depth(const struct link *link)
{
	return 2 * link->setting[SET_WINDOW] + SPARE_RECEIVES;
}

static struct fi_info *make_hints(const struct link *link)
{
	static const enum fi_ep_type types[] = { FI_EP_RDM, FI_EP_MSG, FI_EP_DGRAM };
	static const uint64_t caps[] = { FI_MSG, FI_TAGGED, FI_RMA, FI_RMA, FI_ATOMIC, FI_ATOMIC };
	const struct options *options = link->options;
	struct fi_info *hints = fi_allocinfo();

	if (!hints)
		fail("out of memory");
	hints->caps = caps[link->setting[SET_OP]];
	hints->mode = FI_CONTEXT | FI_CONTEXT2 | FI_RX_CQ_DATA;
	hints->ep_attr->type = types[link->setting[SET_ENDPOINT]];
	if (hints->ep_attr->type == FI_EP_DGRAM)
		hints->mode |= FI_MSG_PREFIX;
	if (hints->ep_attr->type == FI_EP_MSG && !link->client && link->setting[SET_PEERS] > 1)
		hints->ep_attr->rx_ctx_cnt = FI_SHARED_CONTEXT;
	hints->domain_attr->threading = FI_THREAD_DOMAIN;
	hints->domain_attr->mr_mode =
		FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
	if (link_is_on_gpu(link)) {
		hints->caps |= FI_HMEM;
		hints->domain_attr->mr_mode |= FI_MR_HMEM;
	}
	hints->domain_attr->name = options->domain ? strdup(options->domain) : NULL;
	hints->fabric_attr->prov_name = options->provider ? strdup(options->provider) : NULL;
	return hints;
}

/* With no --source, the address that carries the control socket is tried first. */
static void find_provider(struct link *link)
{
	const struct options *options = link->options;
	const char *source = options->source ? options->source : control_local_address();
	const char *name = options->provider ? options->provider : getenv("FI_PROVIDER");
	struct fi_info *hints = make_hints(link);
	int rc = -FI_ENODATA;

	if (source)
		rc = fi_getinfo(API_VERSION, source, NULL, FI_SOURCE, hints, &link->info);
	if (rc && !options->source)
		rc = fi_getinfo(API_VERSION, NULL, NULL, 0, hints, &link->info);
	fi_freeinfo(hints);
	if (rc)
		fail("no provider%s%s offers --op %s on --endpoint %s%s%s%s%s%s; see fi_info, or "
		     "FI_LOG_LEVEL=info for the reason",
		     name ? " named " : "", name ? name : "",
		     options_word(&options->shared, SET_OP),
		     options_word(&options->shared, SET_ENDPOINT),
		     link_is_on_gpu(link) ? " with GPU memory" : "",
		     options->domain ? " in domain " : "", options->domain ? options->domain : "",
		     options->source ? " at " : "", options->source ? options->source : "");
}

static void agree_on_provider(struct link *link)
{
	const char *ours = link->info->fabric_attr->prov_name;
	uint64_t limits[] = { link->info->ep_attr->max_msg_size, link->info->addr_format },
		 other[2];
	char theirs[256] = "";

	control_send(ours, strnlen(ours, sizeof(theirs) - 1));
	control_receive(theirs, sizeof(theirs) - 1);
	if (strcmp(ours, theirs) != 0)
		fail("the two ends disagree: the provider is %s on the server and %s on the "
		     "client; name it with --provider",
		     link->client ? theirs : ours, link->client ? ours : theirs);
	control_swap(limits, other, 2);
	if (limits[1] != other[1])
		fail("the two ends chose addresses of different kinds; give each a --source");
	if (other[0] < limits[0])
		limits[0] = other[0];
	if (link->setting[SET_MIN_SIZE] > limits[0])
		fail("--size %" PRIu64 " is over the provider's limit of %" PRIu64 " bytes",
		     link->setting[SET_MIN_SIZE], limits[0]);
	link->max_size =
		link->setting[SET_MAX_SIZE] < limits[0] ? link->setting[SET_MAX_SIZE] : limits[0];
}

/* Keeps the provider's own queue sizes, unless the window needs more. */
static void size_queues(struct link *link)
{
	struct fi_info *info = link->info;
	size_t tx_depth = link->setting[SET_WINDOW] + SPARE_RECEIVES;

	if (info->tx_attr->size < tx_depth)
		info->tx_attr->size = tx_depth;
	if (info->rx_attr->size < receive_depth(link))
		info->rx_attr->size = receive_depth(link);
}

static size_t plan_area(const struct link *link, struct area *area, size_t count, uint64_t mode)
{
	size_t prefix = mode & FI_MSG_PREFIX ? link->info->ep_attr->msg_prefix_size : 0;
	size_t slot = (prefix + link->max_size + SLOT_ALIGN - 1) / SLOT_ALIGN * SLOT_ALIGN;

	area->count = count;
	area->prefix = prefix;
	area->stride = link->setting[SET_VERIFY] ? slot : 0;
	return slot + area->stride * (count - 1);
}

static void register_memory(struct link *link, uint64_t access)
{
	/* A newer libfabric's structure is longer, and a provider may copy all of it. */
	union {
		char room[256];
		struct fi_mr_attr attr;
	} padded = { 0 };
	struct fi_mr_attr *attr = &padded.attr;
	struct iovec all = { link->memory.base, link->memory.size };
	int rc;

	attr->mr_iov = &all;
	attr->iov_count = 1;
	attr->access = access;
	attr->requested_key = 1;
	if (link_is_on_gpu(link)) {
		attr->iface = FI_HMEM_CUDA;
		attr->device.cuda = link->memory.gpu;
	}
	rc = fi_mr_regattr(link->domain, attr, 0, &link->mr);
	if (rc)
		fail("cannot register %zu bytes of buffers: %s; %s or lower --size", all.iov_len,
		     fi_strerror(-rc),
		     link_is_on_gpu(link) ? "see weft-doctor" : "raise ulimit -l");
	link->desc = fi_mr_desc(link->mr);
}

static void open_memory(struct link *link)
{
	bool messages = op_is_message(link->setting[SET_OP]);
	uint64_t access = messages ? FI_SEND | FI_RECV :
				     FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE;
	size_t window = link->setting[SET_WINDOW], out_size, size;
	uint64_t ours[2], theirs[2];

	out_size = plan_area(link, &link->out, window, link->info->tx_attr->mode);
	size = out_size + plan_area(link, &link->in, messages ? receive_depth(link) : window,
				    link->info->rx_attr->mode);
	memory_open(&link->memory, size, link->max_size);
	link->out.base = link->memory.base;
	link->in.base = link->memory.base + out_size;

	if (!messages || link->info->domain_attr->mr_mode & FI_MR_LOCAL || link_is_on_gpu(link))
		register_memory(link, access);
	ours[0] = link->info->domain_attr->mr_mode & FI_MR_VIRT_ADDR ? (uintptr_t)link->in.base :
								       out_size;
	ours[1] = link->mr ? fi_mr_key(link->mr) : 0;
	control_swap(ours, theirs, 2);
	link->remote_in = theirs[0];
	link->remote_key = theirs[1];
}

static void check_atomic(const struct link *link)
{
	size_t count;

	if (link->setting[SET_OP] == OP_FETCH_ADD ?
		    fi_fetch_atomicvalid(link->ep[0], FI_UINT64, FI_SUM, &count) :
		    fi_compare_atomicvalid(link->ep[0], FI_UINT64, FI_CSWAP, &count))
		fail("%s has no 64-bit %s", link->info->fabric_attr->prov_name,
		     options_word(&link->options->shared, SET_OP));
}

void link_open(struct link *link, const struct options *options, bool client)
{
	struct fi_cq_attr cq_attr = { .format = FI_CQ_FORMAT_MSG };

	*link = (struct link){ .options = options,
			       .setting = options->shared.value,
			       .client = client,
			       .peer = FI_ADDR_UNSPEC };
	memory_choose(&link->memory, options->gpu);
	find_provider(link);
	agree_on_provider(link);
	size_queues(link);
	MUST(fi_fabric, link->info->fabric_attr, &link->fabric, NULL);
	MUST(fi_domain, link->fabric, link->info, &link->domain, NULL);
	cq_attr.size = link->info->tx_attr->size + link->info->rx_attr->size;
	cq_attr.wait_obj = link->setting[SET_WAIT] == WAIT_SLEEP ? FI_WAIT_UNSPEC : FI_WAIT_NONE;
	MUST(fi_cq_open, link->domain, &cq_attr, &link->cq, NULL);
	open_memory(link);
	connect_endpoints(link);
	if (op_is_atomic(link->setting[SET_OP]))
		check_atomic(link);
}

const char *link_transport(const struct link *link)
{
	struct fi_weft_stats_ops *ops;
	struct fi_weft_stats stats;

	if (strcmp(link->info->fabric_attr->prov_name, "weft") != 0)
		return NULL;
	MUST(fi_open_ops, &link->ep[0]->fid, FI_WEFT_STATS_OPS, 0, (void **)&ops, NULL);
	MUST(ops->read, link->ep[0], &stats, sizeof(stats));
	return stats.shm_channels ? "shm" : "device";
}

#define CLOSE(object) ((object) ? (void)fi_close(&(object)->fid) : (void)0)

void link_close(struct link *link)
{
	for (size_t i = 0; i < link->ep_count; i++)
		CLOSE(link->ep[i]);
	CLOSE(link->shared_rx);
	CLOSE(link->listener);
	CLOSE(link->av);
	CLOSE(link->cq);
	CLOSE(link->mr);
	CLOSE(link->domain);
	CLOSE(link->eq);
	CLOSE(link->fabric);
	fi_freeinfo(link->info);
	memory_close(&link->memory);
}
