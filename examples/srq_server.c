/* A server whose many connections all receive into one small pool of buffers, on an SRQ. */
#include "common.h"

#include <rdma/fi_cm.h>
#include <stdio.h>
#include <unistd.h>

enum { CLIENTS = 8, REQUESTS = 20, BUFFERS = 16, TIME_LIMIT_MS = 120000 };

struct request {
	uint32_t client;
	uint32_t number;
};

static struct fi_info *info;
static struct fid_fabric *fabric;
static struct fid_domain *domain;
static struct fid_eq *eq;
static struct fid_cq *cq;

static void open_queues(void)
{
	struct fi_cq_attr cq_attr = { .format = FI_CQ_FORMAT_TAGGED, .wait_obj = FI_WAIT_UNSPEC };
	struct fi_eq_attr eq_attr = { .wait_obj = FI_WAIT_UNSPEC };

	CHECK(fi_fabric(info->fabric_attr, &fabric, NULL));
	CHECK(fi_domain(fabric, info, &domain, NULL));
	CHECK(fi_eq_open(fabric, &eq_attr, &eq, NULL));
	CHECK(fi_cq_open(domain, &cq_attr, &cq, NULL));
}

static struct fid_ep *open_endpoint(struct fi_info *attributes, struct fid_ep *srx)
{
	struct fid_ep *ep;

	if (srx)
		attributes->ep_attr->rx_ctx_cnt = FI_SHARED_CONTEXT;
	CHECK(fi_endpoint(domain, attributes, &ep, NULL));
	CHECK(fi_ep_bind(ep, &eq->fid, 0));
	CHECK(fi_ep_bind(ep, &cq->fid, FI_TRANSMIT | FI_RECV));
	if (srx)
		CHECK(fi_ep_bind(ep, &srx->fid, 0));
	CHECK(fi_enable(ep));
	return ep;
}

static uint32_t await_event(struct fi_eq_cm_entry *entry)
{
	uint32_t event;

	CHECK(fi_eq_sread(eq, &event, entry, sizeof(*entry), TIME_LIMIT_MS, 0));
	return event;
}

static void run_client(uint32_t client, int address_pipe)
{
	struct fi_eq_cm_entry entry;
	char server[FI_NAME_MAX];
	struct fid_ep *ep;

	EXPECT(read(address_pipe, server, sizeof(server)) == sizeof(server));
	open_queues();
	ep = open_endpoint(info, NULL);
	CHECK(fi_connect(ep, server, NULL, 0));
	EXPECT(await_event(&entry) == FI_CONNECTED);
	for (struct request request = { client, 0 }; request.number < REQUESTS; request.number++)
		POST(cq, fi_inject(ep, &request, sizeof(request), 0));
	EXPECT(await_event(&entry) == FI_SHUTDOWN);
	CHECK(fi_close(&ep->fid));
}

static void listen_and_announce(int address_pipe)
{
	char name[FI_NAME_MAX] = { 0 };
	size_t length = sizeof(name);
	struct fid_pep *pep;

	CHECK(fi_passive_ep(fabric, info, &pep, NULL));
	CHECK(fi_pep_bind(pep, &eq->fid, 0));
	CHECK(fi_listen(pep));
	CHECK(fi_getname(&pep->fid, name, &length));
	for (int i = 0; i < CLIENTS; i++)
		CHECK(write(address_pipe, name, sizeof(name)));
}

static void accept_all(struct fid_ep *srx, struct fid_ep **eps)
{
	struct fi_eq_cm_entry entry;

	for (int connected = 0; connected < CLIENTS;) {
		if (await_event(&entry) == FI_CONNECTED) {
			connected++;
			continue;
		}
		*eps = open_endpoint(entry.info, srx);
		CHECK(fi_accept(*eps++, NULL, 0));
		fi_freeinfo(entry.info);
	}
}

static void run_server(int address_pipe)
{
	static struct request pool[BUFFERS];
	uint32_t served[CLIENTS] = { 0 };
	struct fid_ep *srx, *eps[CLIENTS];
	struct request *request;
	struct fid_mr *mr;

	open_queues();
	CHECK(fi_srx_context(domain, info->rx_attr, &srx, NULL));
	CHECK(fi_mr_reg(domain, pool, sizeof(pool), FI_RECV, 0, 0, 0, &mr, NULL));
	for (request = pool; request < pool + BUFFERS; request++)
		CHECK(fi_recv(srx, request, sizeof(*request), fi_mr_desc(mr), 0, request));
	listen_and_announce(address_pipe);
	accept_all(srx, eps);

	/* A client that finds the pool empty is held back by the device until a buffer returns. */
	for (int i = 0; i < CLIENTS * REQUESTS; i++) {
		request = await(cq).op_context;
		EXPECT(request->client < CLIENTS && request->number == served[request->client]++);
		CHECK(fi_recv(srx, request, sizeof(*request), fi_mr_desc(mr), 0, request));
	}
	for (int i = 0; i < CLIENTS; i++) {
		CHECK(fi_shutdown(eps[i], 0));
		CHECK(fi_close(&eps[i]->fid));
	}
	await_children();
	printf("%d buffers served %d requests from %d clients\n", BUFFERS, CLIENTS * REQUESTS,
	       CLIENTS);
}

int main(void)
{
	int address_pipe[2];

	/* With FI_MR_LOCAL, weft posts the application's own buffers to the device. */
	info = find_weft(FI_EP_MSG, FI_MSG, FI_MR_LOCAL);
	/* Without it weft shares them in software, which a device with no SRQs needs. */
	if (!info->domain_attr->max_ep_srx_ctx)
		info = find_weft(FI_EP_MSG, FI_MSG, 0);
	CHECK(pipe(address_pipe));
	for (uint32_t client = 0; client < CLIENTS; client++) {
		if (!fork_child())
			continue;
		close(address_pipe[1]);
		run_client(client, address_pipe[0]);
		return 0;
	}
	run_server(address_pipe[1]);
	return 0;
}
