/* Opens weft's objects for the probe's commands. */
#include "../provider.h"
#include "card.h"

#include <rdma/fi_cm.h>

struct fid_domain *domain;
static struct fi_info *info;
static struct fid_av *av;

void domain_open(bool shares_receives)
{
	struct fi_info *hints = fi_allocinfo();
	struct fid_fabric *fabric;

	MUST(!hints);
	hints->ep_attr->type = FI_EP_RDM;
	hints->ep_attr->rx_ctx_cnt = shares_receives ? FI_SHARED_CONTEXT : 0;
	hints->caps = FI_TAGGED;
	hints->addr_format = FI_SOCKADDR_IN;
	hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
	hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
	hints->domain_attr->threading = FI_THREAD_DOMAIN;
	MUST(fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &info));
	fi_freeinfo(hints);
	name_provider(info);
	/* Without this, a program of this version has its descriptors ignored. */
	info->domain_attr->mr_mode |= FI_MR_LOCAL;
	MUST(fi_fabric(info->fabric_attr, &fabric, NULL));
	MUST(fi_domain(fabric, info, &domain, NULL));
	MUST(fi_av_open(domain, &(struct fi_av_attr){ .type = FI_AV_TABLE }, &av, NULL));
}

struct fid_cq *cq_open(void)
{
	struct fid_cq *cq;

	MUST(fi_cq_open(domain, &(struct fi_cq_attr){ .format = FI_CQ_FORMAT_TAGGED }, &cq, NULL));
	return cq;
}

struct fid_ep *shared_receives_open(void)
{
	struct fid_ep *shared;

	MUST(fi_srx_context(domain, info->rx_attr, &shared, NULL));
	return shared;
}

struct fid_ep *endpoint_open(struct fid_cq *cq, struct fid_ep *shared, struct sockaddr_in *name)
{
	size_t size = sizeof(*name);
	struct fid_ep *ep;

	MUST(fi_endpoint(domain, info, &ep, NULL));
	MUST(fi_ep_bind(ep, &cq->fid, FI_TRANSMIT | FI_RECV));
	MUST(fi_ep_bind(ep, &av->fid, 0));
	if (shared)
		MUST(fi_ep_bind(ep, &shared->fid, 0));
	MUST(fi_enable(ep));
	MUST(fi_getname(&ep->fid, name, &size));
	return ep;
}

fi_addr_t address_insert(const struct sockaddr_in *name)
{
	fi_addr_t address;

	MUST(fi_av_insert(av, name, 1, &address, 0, NULL) != 1);
	return address;
}

static __attribute__((noinline)) _Noreturn void report_error(struct fid_cq *cq, ssize_t rc)
{
	struct fi_cq_err_entry error = { .err = (int)-rc };

	fi_cq_readerr(cq, &error, 0);
	fprintf(stderr, "an operation failed: %s\n", fi_strerror(error.err));
	exit(1);
}

int cq_take(struct fid_cq *cq, struct fi_cq_tagged_entry *entries)
{
	ssize_t count = fi_cq_read(cq, entries, BURST);

	if (count == -FI_EAGAIN)
		return 0;
	if (count < 0)
		report_error(cq, count);
	return (int)count;
}

bool accepted(ssize_t rc)
{
	if (rc && rc != -FI_EAGAIN) {
		fprintf(stderr, "an operation was refused: %s\n", fi_strerror((int)-rc));
		exit(1);
	}
	return !rc;
}
