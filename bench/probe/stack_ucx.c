/* UCX's tagged messages. A short send completes in the call, like an inject. */
#include "probe.h"

#include <string.h>
#include <ucp/api/ucp.h>

static ucp_context_h ucp;
static ucp_worker_h worker[MAX_NODES];
static ucp_ep_h peers[MAX_NODES];
static int node_count, peer_count, received;

static void start(bool lean)
{
	ucp_params_t params = { .field_mask = UCP_PARAM_FIELD_FEATURES,
				.features = UCP_FEATURE_TAG };

	if (lean) {
		setenv("UCX_IB_RX_QUEUE_LEN", "128", 1);
		setenv("UCX_IB_RX_BUFS_GROW", "128", 1);
		setenv("UCX_IB_TX_BUFS_GROW", "32", 1);
	}
	MUST(ucp_init(&params, NULL, &ucp));
}

static void node_add(struct address *address)
{
	ucp_worker_h *added = &worker[node_count++];
	ucp_address_t *name;
	size_t size;

	MUST(ucp_worker_create(ucp, &(ucp_worker_params_t){ 0 }, added));
	MUST(ucp_worker_get_address(*added, &name, &size));
	MUST(size > sizeof(address->bytes));
	memcpy(address->bytes, name, size);
	ucp_worker_release_address(*added, name);
}

static int node_connect(int node, const struct address *address)
{
	ucp_ep_params_t params = { .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
				   .address = (const ucp_address_t *)address->bytes };

	MUST(ucp_ep_create(worker[node], &params, &peers[peer_count]));
	return peer_count++;
}

ALWAYS_INLINE bool node_send(int node, int peer, const void *buf, size_t len, uint64_t tag)
{
	void *request = ucp_tag_send_nbx(peers[peer], buf, len, tag, &(ucp_request_param_t){ 0 });

	MUST(UCS_PTR_IS_ERR(request));
	if (request)
		ucp_request_free(request);
	return true;
}

static void on_receive(void *request, ucs_status_t status, const ucp_tag_recv_info_t *info,
		       void *arg)
{
	MUST(status);
	received++;
	ucp_request_free(request);
}

ALWAYS_INLINE void node_receive(int node, void *buf, size_t len, uint64_t tag)
{
	ucp_request_param_t param = {
		.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FLAG_NO_IMM_CMPL,
		.cb.recv = on_receive,
	};

	MUST(UCS_PTR_IS_ERR(ucp_tag_recv_nbx(worker[node], buf, len, tag, -1, &param)));
}

static int node_poll(int node)
{
	int count;

	ucp_worker_progress(worker[node]);
	count = received;
	received = 0;
	return count;
}

static void open_pair(void)
{
	struct address address;

	start(false);
	node_add(&address);
	node_add(&address);
	node_connect(0, &address);
}

ALWAYS_INLINE void post(int count)
{
	for (int i = 0; i < count; i++)
		node_receive(1, &mem[RECEIVED][i], 8, i);
	for (int i = 0; i < count; i++)
		node_send(0, 0, &mem[SOURCE][i], 8, i);
}

static void post_burst(enum op op)
{
	post(BURST);
}

static void post_one(enum op op)
{
	post(1);
}

static void reap(int tx_count, int rx_count)
{
	for (;;) {
		unsigned int events =
			ucp_worker_progress(worker[1]) + ucp_worker_progress(worker[0]);

		if (received >= rx_count)
			break;
		if (!events)
			wait_for_device();
	}
	received = 0;
}

static void poll_empty(int times)
{
	for (int i = 0; i < times; i++)
		ucp_worker_progress(worker[1]);
	MUST(received);
}

const struct stack *stack_find(const char *name)
{
	static const struct node_ops nodes = {
		start, node_add, node_connect, node_send, node_receive, node_poll,
	};
	static const struct stack ucx = {
		.open_pair = open_pair,
		.post_burst = post_burst,
		.post_one = post_one,
		.reap = reap,
		.poll_empty = poll_empty,
		.last_op = INJECT,
		.nodes = &nodes,
	};

	return strcmp(name, "ucx") ? NULL : &ucx;
}
