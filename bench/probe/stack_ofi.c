/* Any libfabric provider: "msg" is FI_EP_MSG, and "rdm" is FI_EP_RDM with tags. */
#include "../provider.h"
#include "probe.h"

#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>
#include <string.h>

/* FI_OPT_SHARED_MEMORY_PERMITTED, which libfabric 1.17's headers lack. */
enum { OPT_SHARED_MEMORY_PERMITTED = 11 };

/*
 * In these, one node of the pair may not use shared memory, so messages go through the device
 * while the other has it on. That one may also be connected through it to a third, idle node.
 */
static const struct variant {
	const char *name;
	int device_only; /* the node, or -1 */
	bool has_neighbour;
} rdm_variants[] = {
	{ "rdm", -1, false },
	{ "rdm-shm-sender", 1, false },
	{ "rdm-shm-receiver", 0, false },
	{ "rdm-shm-sender-neighbour", 1, true },
	{ "rdm-shm-receiver-neighbour", 0, true },
}, *variant = rdm_variants;

static struct fi_info *info;
static struct fid_fabric *fabric;
static struct fid_domain *domain;
static struct fid_av *av[MAX_NODES];
static struct fid_ep *ep[MAX_NODES];
static struct fid_cq *cq[MAX_NODES];
static struct fi_context2 context[2][BURST];
static fi_addr_t peer = FI_ADDR_UNSPEC;
static uint64_t target, key;
static void *desc;
static bool tagged;
static int node_count;

static void start(bool lean)
{
	struct fi_info *hints;
	struct fid_mr *mr;

	if (lean)
		setenv("FI_WEFT_RX_BUFFERS", "32", 1);
	MUST(!(hints = fi_allocinfo()));
	hints->ep_attr->type = tagged ? FI_EP_RDM : FI_EP_MSG;
	hints->caps = (tagged ? FI_TAGGED : FI_MSG) | FI_RMA | FI_ATOMIC;
	hints->mode = FI_CONTEXT | FI_CONTEXT2 | FI_RX_CQ_DATA;
	hints->addr_format = FI_SOCKADDR_IN;
	hints->domain_attr->mr_mode =
		FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
	hints->domain_attr->threading = FI_THREAD_DOMAIN;
	consider_hmem(hints);
	MUST(fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &info));
	name_provider(info);
	MUST(fi_fabric(info->fabric_attr, &fabric, NULL));
	MUST(fi_domain(fabric, info, &domain, NULL));
	MUST(fi_mr_reg(domain, mem, sizeof(mem),
		       FI_SEND | FI_RECV | FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE, 0,
		       1, 0, &mr, NULL));
	desc = fi_mr_desc(mr);
	key = fi_mr_key(mr);
	target = info->domain_attr->mr_mode & FI_MR_VIRT_ADDR ? (uintptr_t)mem[TARGET] :
								TARGET * sizeof(mem[0]);
}

static void enable(struct fi_info *from, int node, struct fid *with)
{
	struct fi_cq_attr attr = { .format = tagged ? FI_CQ_FORMAT_TAGGED : FI_CQ_FORMAT_MSG,
				   .size = 1024 };

	MUST(fi_cq_open(domain, &attr, &cq[node], NULL));
	MUST(fi_endpoint(domain, from, &ep[node], NULL));
	MUST(fi_ep_bind(ep[node], &cq[node]->fid, FI_TRANSMIT | FI_RECV));
	MUST(fi_ep_bind(ep[node], with, 0));
	if (node == variant->device_only)
		MUST(fi_setopt(&ep[node]->fid, FI_OPT_ENDPOINT, OPT_SHARED_MEMORY_PERMITTED,
			       &(bool){ false }, sizeof(bool)));
	MUST(fi_enable(ep[node]));
}

static void node_add(struct address *address)
{
	size_t size = sizeof(address->bytes);
	int node = node_count++;

	MUST(fi_av_open(domain, &(struct fi_av_attr){ .type = FI_AV_TABLE }, &av[node], NULL));
	enable(info, node, &av[node]->fid);
	MUST(fi_getname(&ep[node]->fid, address->bytes, &size));
}

static int node_connect(int node, const struct address *address)
{
	fi_addr_t addr;

	MUST(fi_av_insert(av[node], address->bytes, 1, &addr, 0, NULL) != 1);
	return (int)addr;
}

static bool node_send(int node, int to, const void *buf, size_t len, uint64_t tag)
{
	ssize_t rc = fi_tinject(ep[node], buf, len, to, tag);

	if (rc == -FI_EAGAIN)
		return false;
	MUST(rc);
	return true;
}

/* Only `mem` is registered, and no RDM provider on verbs needs more. */
static void node_receive(int node, void *buf, size_t len, uint64_t tag)
{
	static struct fi_context2 contexts[MAX_PARKED];
	static unsigned int next;

	MUST(fi_trecv(ep[node], buf, len, len == 8 ? desc : NULL, FI_ADDR_UNSPEC, tag, 0,
		      &contexts[next++ % MAX_PARKED]));
}

static int node_poll(int node)
{
	struct fi_cq_tagged_entry entry[BURST];
	ssize_t n = fi_cq_read(cq[node], entry, BURST);

	if (n == -FI_EAGAIN)
		return 0;
	MUST(n < 0 ? n : 0);
	return (int)n;
}

static void add_neighbour(int node, const struct address *address)
{
	struct address own;
	int neighbour = node_count, to;

	node_add(&own);
	to = node_connect(neighbour, address);
	node_connect(node, &own);
	node_receive(node, NULL, 0, 0);
	while (!node_send(neighbour, to, mem[SOURCE], 0, 0))
		node_poll(neighbour);
	while (!node_poll(node))
		node_poll(neighbour);
}

static void open_rdm_pair(void)
{
	struct address address[2];

	start(false);
	node_add(&address[0]);
	node_add(&address[1]);
	peer = node_connect(0, &address[1]);
	node_connect(1, &address[0]);
	if (variant->has_neighbour)
		add_neighbour(!variant->device_only, &address[!variant->device_only]);
}

static void open_msg_pair(void)
{
	static struct address name;
	size_t size = sizeof(name.bytes);
	struct fi_eq_cm_entry entry;
	struct fid_pep *pep;
	struct fid_eq *eq;
	uint32_t event;

	start(false);
	MUST(fi_eq_open(fabric, &(struct fi_eq_attr){ .wait_obj = FI_WAIT_UNSPEC }, &eq, NULL));
	MUST(fi_passive_ep(fabric, info, &pep, NULL));
	MUST(fi_pep_bind(pep, &eq->fid, 0));
	MUST(fi_listen(pep));
	MUST(fi_getname(&pep->fid, name.bytes, &size));
	info->dest_addr = name.bytes;
	info->dest_addrlen = size;
	enable(info, 0, &eq->fid);
	MUST(fi_connect(ep[0], name.bytes, NULL, 0));
	for (int connected = 0; connected < 2; connected += event == FI_CONNECTED) {
		MUST(fi_eq_sread(eq, &event, &entry, sizeof(entry), 60000, 0) < 0);
		if (event == FI_CONNREQ) {
			enable(entry.info, 1, &eq->fid);
			MUST(fi_accept(ep[1], NULL, 0));
		}
	}
}

ALWAYS_INLINE ssize_t transmit(enum op op, int i)
{
	void *buf = &mem[SOURCE][i], *ctx = &context[0][i];

	switch (op) {
	case INJECT:
		return tagged ? fi_tinject(ep[0], buf, 8, peer, i) : fi_inject(ep[0], buf, 8, peer);
	case SEND:
		return tagged ? fi_tsend(ep[0], buf, 8, desc, peer, i, ctx) :
				fi_send(ep[0], buf, 8, desc, peer, ctx);
	case WRITE:
		return fi_write(ep[0], buf, 8, desc, peer, target + 8L * i, key, ctx);
	default:
		return fi_fetch_atomic(ep[0], buf, 1, desc, &mem[FETCHED][i], desc, peer,
				       target + 8L * i, key, FI_UINT64, FI_SUM, ctx);
	}
}

ALWAYS_INLINE ssize_t transmit_chained(enum op op, int i)
{
	uint64_t flags = FI_COMPLETION | (i < BURST - 1 ? FI_MORE : 0);
	struct iovec iov = { &mem[SOURCE][i], 8 };
	void *ctx = &context[0][i];

	if (op == WRITE) {
		struct fi_rma_iov remote = { target + 8L * i, 8, key };
		struct fi_msg_rma msg = { &iov, &desc, 1, peer, &remote, 1, ctx, 0 };

		return fi_writemsg(ep[0], &msg, flags);
	}
	if (tagged)
		return fi_tsendmsg(ep[0],
				   &(struct fi_msg_tagged){ &iov, &desc, 1, peer, i, 0, ctx, 0 },
				   flags);
	return fi_sendmsg(ep[0], &(struct fi_msg){ &iov, &desc, 1, peer, ctx, 0 }, flags);
}

ALWAYS_INLINE void post(enum op op, int count, bool chained)
{
	for (int i = 0; op <= SEND && i < count; i++) {
		void *buf = &mem[RECEIVED][i], *ctx = &context[1][i];

		MUST(tagged ? fi_trecv(ep[1], buf, 8, desc, FI_ADDR_UNSPEC, i, 0, ctx) :
			      fi_recv(ep[1], buf, 8, desc, FI_ADDR_UNSPEC, ctx));
	}
	for (int i = 0; i < count; i++) {
		ssize_t rc;

		while ((rc = chained ? transmit_chained(op, i) : transmit(op, i)) == -FI_EAGAIN) {
			fi_cq_read(cq[0], NULL, 0);
			fi_cq_read(cq[1], NULL, 0);
		}
		MUST(rc);
	}
}

static void post_burst(enum op op)
{
	post(op, BURST, false);
}

static void post_one(enum op op)
{
	post(op, 1, false);
}

static void post_chain(enum op op)
{
	post(op, BURST, true);
}

static void reap(int tx_count, int rx_count)
{
	for (;;) {
		int rx = node_poll(1), tx = node_poll(0);

		rx_count -= rx;
		tx_count -= tx;
		if (tx_count <= 0 && rx_count <= 0)
			return;
		if (!rx && !tx)
			wait_for_device();
	}
}

static void poll_empty(int times)
{
	for (int i = 0; i < times; i++)
		MUST(node_poll(1));
}

const struct stack *stack_find(const char *name)
{
	static const struct node_ops nodes = {
		start, node_add, node_connect, node_send, node_receive, node_poll,
	};
	static struct stack stack = {
		.post_burst = post_burst,
		.post_one = post_one,
		.post_chain = post_chain,
		.reap = reap,
		.poll_empty = poll_empty,
		.last_op = FETCH_ADD,
	};

	for (size_t i = 0; i < COUNT_OF(rdm_variants); i++) {
		if (!strcmp(name, rdm_variants[i].name)) {
			variant = &rdm_variants[i];
			tagged = true;
		}
	}
	stack.open_pair = tagged ? open_rdm_pair : open_msg_pair;
	stack.nodes = tagged ? &nodes : NULL;
	return tagged || !strcmp(name, "msg") ? &stack : NULL;
}
