/* The domain: opens the device, and hands the opening of everything else to its module. */
#include "api/domain/domain.h"
#include "api/completion/trigger.h"
#include "api/domain/mr.h"
#include "api/domain/stx.h"
#include "api/domain/unsupported.h"
#include "api/ep/calls.h"
#include "api/ep/features.h"
#include "api/info/attrs.h"
#include "base/compat.h"
#include "base/hostlock.h"
#include "base/log.h"
#include "mem/gpu.h"
#include <stdlib.h>
#include <string.h>

static struct weft_domain *domain_of(struct fid_domain *fid)
{
	return weft_container(fid, struct weft_domain, fid);
}

static void domain_free(struct weft_domain *domain)
{
	weft_triggers_destroy(&domain->triggers);
	weft_region_events_destroy(&domain->region_events);
	pthread_mutex_destroy(&domain->wake_lock);
	weft_lock_destroy(&domain->lock);
	fi_freeinfo(domain->info);
	free(domain);
}

static int domain_close(struct fid *fid)
{
	struct weft_domain *domain = weft_container(fid, struct weft_domain, fid.fid);
	unsigned users = atomic_load(&domain->users);
	struct weft_eq *eq = domain->eq;

	if (users) {
		weft_warn("cannot close a domain with %u objects open on it", users);
		return -FI_EBUSY;
	}
	weft_further_close(&domain->further);
	weft_cache_close(domain->cache);
	weft_gpu_forget_all(&domain->device->pd);
	domain->port.transport->close_device(domain->device);
	weft_hostlock_close();
	if (eq) {
		weft_eq_forget(eq, fid);
		atomic_fetch_sub(&eq->users, 1);
	}
	atomic_fetch_sub(&domain->fabric->users, 1);
	domain_free(domain);
	return 0;
}

static int domain_bind(struct fid *fid, struct fid *bound, uint64_t flags)
{
	struct weft_domain *domain = weft_container(fid, struct weft_domain, fid.fid);
	struct weft_eq *eq, *none = NULL;

	if (!bound || bound->fclass != FI_CLASS_EQ)
		return -FI_EINVAL;
	if (flags & ~WEFT_REG_MR) {
		weft_warn("bind an EQ to a domain with no flags, or with FI_REG_MR");
		return -FI_EBADFLAGS;
	}
	eq = weft_container(bound, struct weft_eq, fid.fid);
	if (!atomic_compare_exchange_strong(&domain->eq, &none, eq))
		return -FI_EINVAL;
	domain->reports_regions = flags & WEFT_REG_MR;
	atomic_fetch_add(&eq->users, 1);
	return 0;
}

static void domain_notify(void *arg, int err, int event)
{
	struct weft_domain *domain = arg;
	struct weft_eq *eq = domain->eq;

	if (eq && err)
		weft_eq_add_error(eq, &domain->fid.fid, err, WEFT_EQ_DEVICE_EVENT + event, NULL, 0);
}

bool weft_domain_keeps_order(const struct weft_domain *domain, const struct fi_info *info)
{
	return !domain->device_atomics || weft_info_flavor(info) == WEFT_MSG_PLAIN ||
	       !weft_attrs_orders_atomics(info);
}

int weft_domain_check(const struct weft_domain *domain, const struct fi_info *info)
{
	int err = weft_info_check(info, &domain->port);

	if (!err && (info->caps & FI_HMEM) && !domain->hmem) {
		weft_warn("caps asks for FI_HMEM, which this domain was opened without; open the "
			  "domain with the same fi_info");
		return -FI_EINVAL;
	}
	if (err || weft_domain_keeps_order(domain, info))
		return err;
	weft_warn("msg_order asks for order among atomics, which this domain was opened without; "
		  "open the domain with the same fi_info");
	return -FI_EINVAL;
}

static int domain_endpoint(struct fid_domain *fid, struct fi_info *info, struct fid_ep **ep,
			   void *context)
{
	int err = ep ? weft_domain_check(domain_of(fid), info) : -FI_EINVAL;

	return err ? err : weft_constructors.endpoint(domain_of(fid), info, ep, context);
}

static int domain_endpoint2(struct fid_domain *fid, struct fi_info *info, struct fid_ep **ep,
			    uint64_t flags, void *context)
{
	return flags ? -FI_EBADFLAGS : domain_endpoint(fid, info, ep, context);
}

static int domain_scalable_ep(struct fid_domain *fid, struct fi_info *info, struct fid_ep **sep,
			      void *context)
{
	int err = sep ? weft_domain_check(domain_of(fid), info) : -FI_EINVAL;

	return err ? err : weft_constructors.scalable(domain_of(fid), info, sep, context);
}

static int domain_srx_ctx(struct fid_domain *fid, struct fi_rx_attr *attr, struct fid_ep **srx,
			  void *context)
{
	struct weft_domain *domain = domain_of(fid);
	enum weft_flavor flavor = weft_info_flavor(domain->info);
	struct fi_info info = *domain->info;
	int err;

	if (attr)
		info.rx_attr = attr;
	err = srx ? weft_domain_check(domain, &info) : -FI_EINVAL;
	if (err)
		return err;
	if (!domain->port.limits.max_srq_wr && (flavor == WEFT_MSG_PLAIN || flavor == WEFT_DGRAM)) {
		weft_warn(
			"%s has no shared receive queues, so only RDM and framed MSG endpoints can "
			"share a context; ask fi_getinfo for rx_ctx_cnt = FI_SHARED_CONTEXT at "
			"both ends",
			domain->port.device);
		return -FI_ENOSYS;
	}
	return weft_constructors.shared_rx(domain, info.rx_attr, srx, context);
}

static int domain_cq_open(struct fid_domain *fid, struct fi_cq_attr *attr, struct fid_cq **cq,
			  void *context)
{
	domain_of(fid)->serial_in_use = true;
	return weft_cq_open(fid, attr, cq, context);
}

static int domain_cntr_open(struct fid_domain *fid, struct fi_cntr_attr *attr,
			    struct fid_cntr **cntr, void *context)
{
	domain_of(fid)->serial_in_use = true;
	return weft_cntr_open(fid, attr, cntr, context);
}

static int domain_poll_open(struct fid_domain *fid, struct fi_poll_attr *attr,
			    struct fid_poll **set)
{
	return -FI_ENOSYS;
}

static int domain_query_atomic(struct fid_domain *fid, enum fi_datatype datatype, enum fi_op op,
			       struct fi_atomic_attr *attr, uint64_t flags)
{
	struct weft_domain *domain = domain_of(fid);
	enum weft_atomic_form form = WEFT_ATOMIC_PLAIN;
	int err;

	if (!attr)
		return -FI_EINVAL;
	if (flags & FI_TAGGED)
		return -FI_EOPNOTSUPP;
	if (flags == FI_FETCH_ATOMIC)
		form = WEFT_ATOMIC_FETCH;
	else if (flags == FI_COMPARE_ATOMIC)
		form = WEFT_ATOMIC_COMPARE;
	else if (flags)
		return -FI_EBADFLAGS;
	err = weft_calls_atomic_valid(domain, weft_info_flavor(domain->info), datatype, op, form,
				      &attr->count);
	if (!err)
		attr->size = weft_arith_size(datatype);
	return err;
}

static int domain_query_collective(struct fid_domain *fid, enum fi_collective_op kind,
				   struct fi_collective_attr *attr, uint64_t flags)
{
	return weft_collectives.query(fid, kind, attr, flags);
}

static int domain_ops_set(struct fid *fid, const char *name, uint64_t flags, void *ops,
			  void *context)
{
	struct weft_domain *domain = weft_container(fid, struct weft_domain, fid.fid);
	const struct fi_hmem_override_ops *overrides = ops;

	if (!name || strcmp(name, FI_SET_OPS_HMEM_OVERRIDE) != 0)
		return -FI_ENOSYS;
	if (flags)
		return -FI_EBADFLAGS;
	if (!overrides || overrides->size < sizeof(*overrides) || !overrides->copy_from_hmem_iov ||
	    !overrides->copy_to_hmem_iov) {
		weft_warn("FI_SET_OPS_HMEM_OVERRIDE needs its size and both of its functions");
		return -FI_EINVAL;
	}
	domain->device->pd.gpu.overrides = *overrides;
	return 0;
}

static struct fi_ops domain_fid_ops = {
	.size = sizeof(struct fi_ops),
	.close = domain_close,
	.bind = domain_bind,
	.control = weft_mr_map_control,
	.ops_open = weft_no_ops_open,
	.tostr = weft_no_tostr,
	.ops_set = domain_ops_set,
};

static struct fi_ops_domain domain_ops = {
	.size = sizeof(struct fi_ops_domain),
	.av_open = weft_av_open,
	.cq_open = domain_cq_open,
	.endpoint = domain_endpoint,
	.scalable_ep = domain_scalable_ep,
	.cntr_open = domain_cntr_open,
	.poll_open = domain_poll_open,
	.stx_ctx = weft_stx_open,
	.srx_ctx = domain_srx_ctx,
	.query_atomic = domain_query_atomic,
	.query_collective = domain_query_collective,
	.endpoint2 = domain_endpoint2,
};

static void choose_rules(struct weft_domain *domain, const struct fi_info *info)
{
	const struct fi_domain_attr *attr = info->domain_attr;

	domain->automatic = attr->data_progress == FI_PROGRESS_AUTO;
	domain->serial = attr->threading == FI_THREAD_DOMAIN && !domain->automatic;
	domain->hmem = info->caps & FI_HMEM;
	domain->trust_desc = domain->hmem || attr->mr_mode & FI_MR_LOCAL ||
			     info->mode & WEFT_LOCAL_MR ||
			     domain->fabric->fid.api_version >= WEFT_API_TRUE_DESC;
	domain->device_atomics = domain->port.limits.atomics && !weft_attrs_orders_atomics(info);
}

static int open_device(struct weft_domain *domain)
{
	int err = domain->port.transport->open_device(&domain->device, &domain->port, domain_notify,
						      domain);

	if (err)
		return err;
	err = weft_cache_open(&domain->cache, &domain->device->pd);
	if (err)
		domain->port.transport->close_device(domain->device);
	return err;
}

int weft_domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **result,
		     void *context)
{
	struct weft_domain *domain;
	struct weft_port ports[WEFT_RAILS_MAX];
	int count = result ? weft_info_ports(info, ports, weft_settings.rails) : -FI_EINVAL;
	int err = count < 0 ? count : weft_info_check(info, ports);

	if (err)
		return err;
	domain = calloc(1, sizeof(*domain));
	if (!domain)
		return -FI_ENOMEM;
	domain->fid.fid = (struct fid){ FI_CLASS_DOMAIN, context, &domain_fid_ops };
	domain->fid.ops = &domain_ops;
	domain->fid.mr = &weft_mr_ops;
	domain->fabric = weft_container(fabric, struct weft_fabric, fid);
	domain->port = ports[0];
	choose_rules(domain, info);
	weft_lock_init(&domain->lock, domain->serial);
	pthread_mutex_init(&domain->wake_lock, NULL);
	weft_region_events_init(&domain->region_events);
	weft_triggers_init(&domain->triggers);
	domain->info = fi_dupinfo(info);
	err = domain->info ? open_device(domain) : -FI_ENOMEM;
	if (err) {
		domain_free(domain);
		return err;
	}
	weft_further_open(&domain->further, ports + 1, (size_t)count - 1, domain->cache);
	atomic_fetch_add(&domain->fabric->users, 1);
	*result = &domain->fid;
	return 0;
}

void weft_domain_expect_threads(struct weft_domain *domain)
{
	if (domain->serial && !domain->serial_in_use)
		domain->serial = false;
}

int weft_domain_loop(struct weft_domain *domain, size_t buffers, struct weft_loop **opened)
{
	struct weft_loop *loop;
	struct weft_rail *rail;
	int err;

	domain->serial_in_use = true;
	err = weft_loop_open(&loop, domain->serial ? &domain->lock : NULL, weft_trigger_serve,
			     domain);
	if (err)
		return err;
	err = domain->device->transport->open_rail(&rail, domain->device, loop, buffers);
	if (err)
		weft_loop_put(loop);
	else
		*opened = loop;
	return err;
}

struct weft_rail *weft_domain_local_rail(struct weft_domain *domain, struct weft_loop *loop,
					 weft_deliver *deliver)
{
	const struct weft_transport *local = weft_transports.local;
	struct weft_rail *rail;
	int err;

	if (!local || weft_domain_is_local(domain))
		return NULL;
	err = local->open_rail(&rail, domain->device, loop, 0);
	if (!err && deliver) {
		rail->deliver = deliver;
		err = local->start_rail(rail);
	}
	if (err)
		weft_warn("cannot set up shared memory (%s), so local peers will use the device; "
			  "check ulimit -n, or set FI_WEFT_SHM=no",
			  fi_strerror(-err));
	return err ? NULL : rail;
}

int weft_domain_alloc_region(struct weft_domain *domain, struct weft_region *region, size_t len,
			     const char *purpose, const char *setting)
{
	int err = weft_region_alloc_for(region, &domain->device->pd, len, FI_READ);

	if (err && weft_cache_trim())
		err = weft_region_alloc_for(region, &domain->device->pd, len, FI_READ);
	if (err)
		weft_region_explain(&domain->device->pd, err, len, purpose, setting);
	return err;
}
