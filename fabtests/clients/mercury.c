/* Mercury 2.4 on "ofi+verbs": requests into a multi-receive buffer, tagged answers, bulk by RMA. */
#include <poll.h>

#include "client.h"

enum { MESSAGE_MAX = 4096, BULK = 300 * 1024, RPC_TAG = 77 };

struct class
{
	struct client client;
	struct fid_ep *ep;
	struct fid_cq *cq;
};

static struct class initialize(void)
{
	struct fi_info *hints =
		client_hints(ALIAS, FI_MSG | FI_TAGGED | FI_RMA | FI_DIRECTED_RECV | FI_MULTI_RECV);
	size_t least = MESSAGE_MAX, old, len = sizeof(old);
	struct class class;

	hints->mode = FI_ASYNC_IOV | FI_CONTEXT;
	hints->addr_format = FI_SOCKADDR_IN;
	hints->ep_attr->protocol = FI_PROTO_RXM;
	hints->tx_attr->op_flags = FI_INJECT_COMPLETE;
	hints->domain_attr->threading = FI_THREAD_SAFE;
	hints->domain_attr->control_progress = FI_PROGRESS_MANUAL;
	hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
	hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
	hints->domain_attr->mr_mode = BASIC_MR_BITS | FI_MR_LOCAL | FI_MR_ENDPOINT;
	class.client = client_open(client_find(FI_VERSION(1, 13), hints, ALIAS), FI_AV_UNSPEC);
	CHECK_GE(class.client.info->domain_attr->cq_data_size, 4);
	CHECK_LE(class.client.info->domain_attr->mr_key_size, 8);

	CHECK_OK(fi_endpoint(class.client.domain, class.client.info, &class.ep, NULL));
	class.cq = client_cq(&class.client, FI_CQ_FORMAT_TAGGED, FI_WAIT_FD);
	CHECK_OK(fi_ep_bind(class.ep, &class.cq->fid, FI_TRANSMIT | FI_RECV));
	CHECK_OK(fi_ep_bind(class.ep, &class.client.av->fid, 0));
	CHECK_OK(fi_getopt(&class.ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &old, &len));
	CHECK_OK(fi_setopt(&class.ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &least, len));
	CHECK_OK(fi_enable(class.ep));
	return class;
}

static void finalize(struct class *class)
{
	CLOSE(class->ep);
	CLOSE(class->cq);
	client_close(&class->client);
}

/* HG_Progress: sleeps on the CQ's descriptor when it may, but briefly, for our partner's sake. */
static bool progress(struct class *class, struct entry *entry)
{
	struct pollfd watch = { .events = POLLIN };
	struct fid *fid = &class->cq->fid;

	CHECK_OK(fi_control(fid, FI_GETWAIT, &watch.fd));
	if (!fi_trywait(class->client.fabric, &fid, 1))
		poll(&watch, 1, 1);
	return cq_take(class->cq, entry);
}

static struct entry await(struct class *class, void *context, int err)
{
	struct entry entry;

	WAIT_UNTIL(progress(class, &entry));
	CHECK_EQ(entry.err, err);
	CHECK_EQ(entry.context, context);
	return entry;
}

TEST(server_answers_a_request_and_pulls_its_bulk)
{
	struct node *origin = NODE(.caps = FI_RMA);
	struct buffer *remote = buffer_exposed(origin, BULK, ACCESS_ALL);
	struct buffer *answer = buffer_new(origin, 100);
	struct class server = initialize();
	struct buffer *requests = client_register(&server.client, 16 * KIB, FI_RECV);
	struct buffer *bulk = client_register(&server.client, BULK, FI_READ | FI_SEND);
	struct iovec space = { requests->data, requests->len }, local = { bulk->data, BULK };
	struct fi_rma_iov source = { remote->addr, BULK, remote->key };
	fi_addr_t addr = client_meet(&server.client, server.ep, origin);
	struct fi_msg_rma pull = { &local, &bulk->desc, 1, addr, &source, 1, bulk, 0 };
	struct fi_msg post = { &space, &requests->desc, 1, FI_ADDR_UNSPEC, requests, 0 };
	struct entry request;

	CHECK_OK(fi_recvmsg(server.ep, &post, FI_MULTI_RECV));
	pattern_fill(remote->data, BULK, 2);
	post_trecv(origin, answer, RPC_TAG);
	SEND(origin, buffer_filled(origin, 200, 1), .flags = FI_REMOTE_CQ_DATA, .data = RPC_TAG);
	request = await(&server, requests, 0);
	CHECK_EQ(request.data, RPC_TAG);
	CHECK_PATTERN(request.buf, 200, 1);

	POST(fi_readmsg(server.ep, &pull, FI_COMPLETION));
	await(&server, bulk, 0);
	CHECK_PATTERN(bulk->data, BULK, 2);
	POST(fi_tsend(server.ep, bulk->data, 100, bulk->desc, addr, request.data, answer));
	await(&server, answer, 0);
	expect_done(origin->rx_cq, answer);
	CHECK_PATTERN(answer->data, 100, 2);

	CHECK_OK(fi_cancel(&server.ep->fid, requests));
	await(&server, requests, FI_ECANCELED);
	CHECK_OK(fi_av_remove(server.client.av, &addr, 1, 0));
	client_unregister(bulk);
	client_unregister(requests);
	finalize(&server);
}

TEST(request_to_a_server_that_is_gone_can_be_cancelled)
{
	struct node *server = NODE();
	struct class origin = initialize();
	fi_addr_t addr = client_meet(&origin.client, origin.ep, server);
	char request[100] = "", answer[100];

	node_close(server);
	CHECK_OK(fi_trecv(origin.ep, answer, sizeof(answer), NULL, addr, RPC_TAG, 0, answer));
	POST(fi_senddata(origin.ep, request, sizeof(request), NULL, RPC_TAG, addr, request));
	CHECK_OK(fi_cancel(&origin.ep->fid, answer));
	await(&origin, answer, FI_ECANCELED);
	CHECK_OK(fi_cancel(&origin.ep->fid, request));
	await(&origin, request, FI_ECANCELED);
	finalize(&origin);
}
