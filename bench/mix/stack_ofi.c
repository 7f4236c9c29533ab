/*
 * Any libfabric provider. "mpi" is set up as MPICH does it, and "shmem" as OpenSHMEM does:
 * thread-safe, with only a counter. Buffers have no descriptor. Endpoint 0 works on endpoint 1.
 */
#include "../provider.h"
#include "mix.h"

#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>
#include <string.h>

static struct fi_info *info;
static struct fid_ep *ep[2];
static struct fid_cq *cq[2];
static struct fid_cntr *counter;
static struct fi_context2 context[2][MAX_BURST];
static fi_addr_t name[2];
static uint64_t base, key, counted, issued;
static bool shmem;

static void ofi_open(void)
{
	struct fi_info *hints = fi_allocinfo();
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_mr *mr;

	MUST(!hints);
	hints->ep_attr->type = FI_EP_RDM;
	hints->caps = FI_RMA | FI_ATOMIC | (shmem ? 0 : FI_TAGGED | FI_DIRECTED_RECV);
	hints->mode = FI_CONTEXT | FI_CONTEXT2;
	hints->addr_format = FI_SOCKADDR_IN;
	hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
	hints->domain_attr->threading = shmem ? FI_THREAD_SAFE : FI_THREAD_DOMAIN;
	if (!shmem)
		hints->tx_attr->msg_order = FI_ORDER_SAS | FI_ORDER_ATOMIC_RAR |
					    FI_ORDER_ATOMIC_RAW | FI_ORDER_ATOMIC_WAR |
					    FI_ORDER_ATOMIC_WAW;
	hints->tx_attr->op_flags = FI_DELIVERY_COMPLETE | (shmem ? 0 : FI_COMPLETION);
	hints->rx_attr->op_flags = FI_COMPLETION;
	consider_hmem(hints);
	MUST(fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &info));
	name_provider(info);
	MUST(fi_fabric(info->fabric_attr, &fabric, NULL));
	MUST(fi_domain(fabric, info, &domain, NULL));
	MUST(fi_av_open(domain, &(struct fi_av_attr){ .type = FI_AV_TABLE }, &av, NULL));
	MUST(fi_cntr_open(domain, &(struct fi_cntr_attr){ 0 }, &counter, NULL));
	MUST(fi_mr_reg(domain, target, AREA_SIZE, FI_REMOTE_READ | FI_REMOTE_WRITE, 0, 1, 0, &mr,
		       NULL));
	key = fi_mr_key(mr);
	base = info->domain_attr->mr_mode & FI_MR_VIRT_ADDR ? (uintptr_t)target : 0;
	for (int side = 0; side < 2; side++) {
		char address[256];
		size_t size = sizeof(address);

		MUST(fi_cq_open(domain, &(struct fi_cq_attr){ .format = FI_CQ_FORMAT_TAGGED },
				&cq[side], NULL));
		MUST(fi_endpoint(domain, info, &ep[side], NULL));
		MUST(fi_ep_bind(ep[side], &cq[side]->fid,
				FI_TRANSMIT | FI_RECV | FI_SELECTIVE_COMPLETION));
		MUST(fi_ep_bind(ep[side], &av->fid, 0));
		if (!side)
			MUST(fi_ep_bind(ep[side], &counter->fid, FI_READ | FI_WRITE));
		MUST(fi_enable(ep[side]));
		MUST(fi_getname(&ep[side]->fid, address, &size));
		MUST(fi_av_insert(av, address, 1, &name[side], 0, NULL) != 1);
	}
}

static int ofi_read(int side)
{
	struct fi_cq_tagged_entry entry[MAX_BURST];
	ssize_t n = fi_cq_read(cq[side], entry, MAX_BURST);

	if (n == -FI_EAGAIN)
		return 0;
	MUST(n < 0 ? n : 0);
	outstanding -= (int)n;
	return (int)n;
}

static int ofi_poll(void)
{
	int events = ofi_read(1);

	if (!shmem)
		events += ofi_read(0);
	if (counted < issued) {
		uint64_t now = fi_cntr_read(counter);

		events += (int)(now - counted);
		outstanding -= (int)(now - counted);
		counted = now;
	}
	return events;
}

static void ofi_receive(const struct mix *mix, int i)
{
	outstanding++;
	MUST(fi_trecv(ep[1], sink + i * mix->size, mix->size, NULL, name[0], i, IGNORED_BIT,
		      &context[1][i]));
}

/* RMA and atomics complete on the counter alone, as both clients have it. */
static ssize_t ofi_one_sided(const struct mix *mix, int i)
{
	size_t at = i * mix->size;

	if (mix->op == PUT && mix->size <= 8)
		return fi_inject_write(ep[0], source + at, 8, name[1], base + at, key);
	if (mix->op == ADD)
		return fi_inject_atomic(ep[0], source + at, 1, name[1], base + at, key, FI_UINT64,
					FI_SUM);
	if (mix->op == CSWAP) {
		struct fi_ioc operand = { source + at, 1 }, old = { sink + at, 1 },
			      expected = { &compare, 1 };
		struct fi_rma_ioc cell = { base + at, 1, key };
		struct fi_msg_atomic atomic = { &operand,	NULL, 1,	 name[1],
						&cell,		1,    FI_UINT64, FI_CSWAP,
						&context[0][i], 0 };

		return fi_compare_atomicmsg(ep[0], &atomic, &expected, NULL, 1, &old, NULL, 1, 0);
	}
	struct iovec local = { (mix->op == PUT ? source : sink) + at, mix->size };
	struct fi_rma_iov remote = { base + at, mix->size, key };
	struct fi_msg_rma rma = { &local, NULL, 1, name[1], &remote, 1, &context[0][i], 0 };

	return mix->op == PUT ? fi_writemsg(ep[0], &rma, FI_DELIVERY_COMPLETE) :
				fi_readmsg(ep[0], &rma, 0);
}

static void ofi_transmit(const struct mix *mix, int i)
{
	bool inject = mix->op <= UNEXPECTED && mix->size <= info->tx_attr->inject_size;
	char *from = source + i * mix->size;

	for (;;) {
		ssize_t rc = mix->op > UNEXPECTED ? ofi_one_sided(mix, i) :
			     inject ? fi_tinjectdata(ep[0], from, mix->size, 0, name[1], i) :
				      fi_tsenddata(ep[0], from, mix->size, NULL, 0, name[1], i,
						   &context[0][i]);

		if (rc != -FI_EAGAIN) {
			MUST(rc);
			break;
		}
		wait_for_device();
		ofi_poll();
	}
	outstanding += !inject;
	issued += mix->op > UNEXPECTED;
}

static void ofi_flush(const struct mix *mix)
{
}

bool stack_open(struct stack *stack, const char *word)
{
	shmem = !strcmp(word, "shmem");
	if (!shmem && strcmp(word, "mpi"))
		return false;
	*stack = (struct stack){ ofi_receive, ofi_transmit, ofi_flush, ofi_poll, !shmem };
	ofi_open();
	return true;
}
