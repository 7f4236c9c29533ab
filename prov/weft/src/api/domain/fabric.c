/* The fabric object: opens domains, event queues and passive endpoints, and answers fi_trywait. */
#include "api/domain/fabric.h"
#include "api/completion/cntr.h"
#include "api/completion/cq.h"
#include "api/completion/eq.h"
#include "api/domain/unsupported.h"
#include "base/log.h"
#include <stdlib.h>

static int fabric_close(struct fid *fid)
{
	struct weft_fabric *fabric = weft_container(fid, struct weft_fabric, fid.fid);
	unsigned users = atomic_load(&fabric->users);

	if (users) {
		weft_warn("cannot close a fabric with %u objects open on it", users);
		return -FI_EBUSY;
	}
	if (fabric->backlog)
		fabric->close_backlog(fabric->backlog);
	pthread_mutex_destroy(&fabric->lock);
	free(fabric);
	return 0;
}

static int fabric_passive_ep(struct fid_fabric *fid, struct fi_info *info, struct fid_pep **pep,
			     void *context)
{
	if (!pep)
		return -FI_EINVAL;
	return weft_constructors.passive(weft_container(fid, struct weft_fabric, fid), info, pep,
					 context);
}

static int fabric_wait_open(struct fid_fabric *fid, struct fi_wait_attr *attr,
			    struct fid_wait **set)
{
	return -FI_ENOSYS;
}

static int trywait_one(struct fid *fid)
{
	switch (fid ? fid->fclass : FI_CLASS_UNSPEC) {
	case FI_CLASS_CQ:
		return weft_cq_trywait(weft_container(fid, struct weft_cq, fid.fid));
	case FI_CLASS_CNTR:
		return weft_cntr_trywait(weft_container(fid, struct weft_cntr, fid.fid));
	case FI_CLASS_EQ:
		return weft_eq_trywait(weft_container(fid, struct weft_eq, fid.fid));
	default:
		return -FI_EINVAL;
	}
}

static int fabric_trywait(struct fid_fabric *fid, struct fid **fids, int count)
{
	int err = count < 0 || (count && !fids) ? -FI_EINVAL : 0;

	for (int i = 0; !err && i < count; i++)
		err = trywait_one(fids[i]);
	return err;
}

static int fabric_domain2(struct fid_fabric *fid, struct fi_info *info, struct fid_domain **domain,
			  uint64_t flags, void *context)
{
	return flags ? -FI_EBADFLAGS : weft_domain_open(fid, info, domain, context);
}

static struct fi_ops fabric_fid_ops =
	WEFT_FID_OPS(fabric_close, weft_no_bind, weft_no_control, weft_no_ops_open);

static struct fi_ops_fabric fabric_ops = {
	.size = sizeof(struct fi_ops_fabric),
	.domain = weft_domain_open,
	.passive_ep = fabric_passive_ep,
	.eq_open = weft_eq_open,
	.wait_open = fabric_wait_open,
	.trywait = fabric_trywait,
	.domain2 = fabric_domain2,
};

int weft_fabric_open(struct fi_fabric_attr *attr, struct fid_fabric **result, void *context)
{
	struct weft_fabric *fabric;

	if (!attr || !result)
		return -FI_EINVAL;
	fabric = calloc(1, sizeof(*fabric));
	if (!fabric)
		return -FI_ENOMEM;
	fabric->fid.fid = (struct fid){ FI_CLASS_FABRIC, context, &fabric_fid_ops };
	fabric->fid.ops = &fabric_ops;
	fabric->fid.api_version = attr->api_version;
	pthread_mutex_init(&fabric->lock, NULL);
	*result = &fabric->fid;
	return 0;
}
