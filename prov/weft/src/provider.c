/* The plug-in's entry point, and the tables that tie its layers together. */
#include "api/ep/features.h"
#include "base/compat.h"
#include "base/log.h"
#include "base/settings.h"
#include "coll/collective.h"
#include "coll/join.h"
#include "config.h"
#include "endpoint/dgram/dgram.h"
#include "endpoint/msg/msg.h"
#include "endpoint/rdm/rdm.h"
#include "ext/keys.h"
#include "ext/protect.h"
#include "ext/stats.h"
#include "proto/framed.h"
#include "transport/shm/shm.h"
#include "transport/verbs/verbs.h"

static int open_endpoint(struct weft_domain *domain, struct fi_info *info, struct fid_ep **ep,
			 void *context)
{
	switch (weft_info_flavor(info)) {
	case WEFT_RDM:
		return weft_rdm_open(domain, info, ep, context);
	case WEFT_DGRAM:
		return weft_dgram_open(domain, info, ep, context);
	default:
		return weft_msg_open(domain, info, ep, context);
	}
}

static int open_scalable(struct weft_domain *domain, struct fi_info *info, struct fid_ep **sep,
			 void *context)
{
	if (weft_info_flavor(info) == WEFT_RDM)
		return weft_scalable_open(domain, info, sep, context);
	weft_warn("only FI_EP_RDM endpoints are scalable");
	return -FI_EOPNOTSUPP;
}

static int open_shared_rx(struct weft_domain *domain, const struct fi_rx_attr *attr,
			  struct fid_ep **srx, void *context)
{
	switch (weft_info_flavor(domain->info)) {
	case WEFT_MSG_PLAIN:
		return weft_plain_srx_open(domain, attr, srx, context);
	case WEFT_DGRAM:
		return weft_dgram_srx_open(domain, attr, srx, context);
	default:
		return weft_framed_srx_open(domain, attr, srx, context);
	}
}

const struct weft_constructors weft_constructors = {
	.endpoint = open_endpoint,
	.scalable = open_scalable,
	.shared_rx = open_shared_rx,
	.passive = weft_passive_open,
};

const struct weft_collectives weft_collectives = {
	.calls = &weft_collective_ops,
	.query = weft_collective_query,
	.join = weft_join,
	.cancel = weft_group_cancel,
	.close = weft_join_destroy,
};

const struct weft_extension weft_extensions[] = {
	{ FI_WEFT_PROTECT_OPS, weft_protect_open, .close = weft_protect_close },
	{ FI_WEFT_KEY_OPS, weft_keys_open, .close = weft_keys_close },
	{ FI_WEFT_STATS_OPS, weft_stats_open, .closing = weft_stats_log },
	{ NULL },
};

struct weft_transports weft_transports = { .device = &weft_verbs, .local = &weft_shm };

struct fi_provider weft_provider = {
	.name = "weft",
	.version = FI_VERSION(WEFT_VERSION_MAJOR, WEFT_VERSION_MINOR),
	.fi_version = WEFT_API_NEWEST,
	.getinfo = weft_getinfo,
	.fabric = weft_fabric_open,
};

__attribute__((visibility("default"))) struct fi_provider *fi_prov_ini(void);

/* libfabric calls this, and so does the alias plug-in, in either order. */
struct fi_provider *fi_prov_ini(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, weft_settings_load);
	return &weft_provider;
}
