/* Tagged messages on an RDM endpoint of a libfabric provider. */
#include "host.h"

#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_tagged.h>
#include <string.h>

enum { BATCH = 16 };

struct ofi {
	struct stack stack; /* first, so that each converts to the other */
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_cq *cq;
	struct fid_ep *ep;
	fi_addr_t peer;
	size_t inject_size;
	struct fi_context2 sends[MAX_WINDOW + 1], receives[MAX_WINDOW + 1]; /* by tag */
};

static void ofi_poll(struct stack *stack)
{
	struct fi_cq_tagged_entry entries[BATCH];
	ssize_t count = fi_cq_read(((struct ofi *)stack)->cq, entries, BATCH);

	if (count == -FI_EAGAIN)
		return;
	MUST(count < 0 ? count : 0);
	stack->outstanding -= (int)count;
}

static void ofi_send(struct stack *stack, void *buf, size_t len, int tag)
{
	struct ofi *ofi = (struct ofi *)stack;
	bool inject = len <= ofi->inject_size;
	ssize_t rc;

	for (;;) {
		rc = inject ? fi_tinject(ofi->ep, buf, len, ofi->peer, tag) :
			      fi_tsend(ofi->ep, buf, len, NULL, ofi->peer, tag, &ofi->sends[tag]);
		if (rc != -FI_EAGAIN)
			break;
		ofi_poll(stack);
	}
	MUST(rc);
	stack->outstanding += !inject;
}

static void ofi_receive(struct stack *stack, void *buf, size_t len, int tag)
{
	struct ofi *ofi = (struct ofi *)stack;

	MUST(fi_trecv(ofi->ep, buf, len, NULL, FI_ADDR_UNSPEC, tag, 0, &ofi->receives[tag]));
	stack->outstanding++;
}

static void ofi_close(struct stack *stack)
{
	struct ofi *ofi = (struct ofi *)stack;

	MUST(fi_close(&ofi->ep->fid));
	MUST(fi_close(&ofi->cq->fid));
	MUST(fi_close(&ofi->av->fid));
	MUST(fi_close(&ofi->domain->fid));
	MUST(fi_close(&ofi->fabric->fid));
	free(ofi);
}

static struct fi_info *find(const char *provider)
{
	struct fi_info *hints = fi_allocinfo(), *info;
	int rc;

	MUST(!hints);
	hints->fabric_attr->prov_name = strdup(provider);
	hints->ep_attr->type = FI_EP_RDM;
	hints->caps = FI_TAGGED | FI_LOCAL_COMM;
	hints->mode = FI_CONTEXT | FI_CONTEXT2;
	hints->tx_attr->msg_order = FI_ORDER_SAS;
	hints->domain_attr->threading = FI_THREAD_DOMAIN;
	rc = fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &info);
	if (rc == -FI_ENODATA) {
		/* libfabric 1.17's shm doesn't list this capability. */
		hints->caps &= ~FI_LOCAL_COMM;
		rc = fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &info);
	}
	fi_freeinfo(hints);
	if (rc || strcmp(info->fabric_attr->prov_name, provider)) {
		fprintf(stderr, "libfabric has no provider %s with tagged RDM endpoints\n",
			provider);
		exit(1);
	}
	return info;
}

struct stack *ofi_open(const char *provider)
{
	struct fi_cq_attr cq_attr = { .format = FI_CQ_FORMAT_TAGGED };
	struct fi_av_attr av_attr = { .type = FI_AV_TABLE };
	struct ofi *ofi = calloc(1, sizeof(*ofi));
	struct fi_info *info = find(provider);
	char address[ADDRESS_SIZE] = { 0 };
	size_t size = sizeof(address);

	MUST(!ofi);
	MUST(fi_fabric(info->fabric_attr, &ofi->fabric, NULL));
	MUST(fi_domain(ofi->fabric, info, &ofi->domain, NULL));
	MUST(fi_av_open(ofi->domain, &av_attr, &ofi->av, NULL));
	MUST(fi_cq_open(ofi->domain, &cq_attr, &ofi->cq, NULL));
	MUST(fi_endpoint(ofi->domain, info, &ofi->ep, NULL));
	MUST(fi_ep_bind(ofi->ep, &ofi->cq->fid, FI_TRANSMIT | FI_RECV));
	MUST(fi_ep_bind(ofi->ep, &ofi->av->fid, 0));
	MUST(fi_enable(ofi->ep));
	MUST(fi_getname(&ofi->ep->fid, address, &size));
	pair_swap(address);
	MUST(fi_av_insert(ofi->av, address, 1, &ofi->peer, 0, NULL) != 1);
	ofi->inject_size = info->tx_attr->inject_size;
	ofi->stack = (struct stack){
		.send = ofi_send,
		.receive = ofi_receive,
		.poll = ofi_poll,
		.time = pair_time,
		.close = ofi_close,
		.max_size = SIZE_MAX,
		.max_window = MAX_WINDOW,
	};
	fi_freeinfo(info);
	return &ofi->stack;
}
