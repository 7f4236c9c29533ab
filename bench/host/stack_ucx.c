/* Tagged messages on UCX, whose transports UCX_TLS picks. */
#include "host.h"

#include <string.h>
#include <ucp/api/ucp.h>

static struct stack ucx;
static ucp_worker_h worker;
static ucp_ep_h ep;

static void sent(void *request, ucs_status_t status, void *user_data)
{
	MUST(status);
	ucx.outstanding--;
	ucp_request_free(request);
}

static void received(void *request, ucs_status_t status, const ucp_tag_recv_info_t *info,
		     void *user_data)
{
	sent(request, status, user_data);
}

static void started(void *request)
{
	MUST(UCS_PTR_IS_ERR(request));
	ucx.outstanding += request != NULL;
}

static void ucx_send(struct stack *stack, void *buf, size_t len, int tag)
{
	ucp_request_param_t param = { .op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK, .cb.send = sent };

	started(ucp_tag_send_nbx(ep, buf, len, tag, &param));
}

static void ucx_receive(struct stack *stack, void *buf, size_t len, int tag)
{
	ucp_request_param_t param = { .op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK,
				      .cb.recv = received };

	started(ucp_tag_recv_nbx(worker, buf, len, tag, (ucp_tag_t)-1, &param));
}

static void ucx_poll(struct stack *stack)
{
	ucp_worker_progress(worker);
}

struct stack *ucx_open(void)
{
	char address[ADDRESS_SIZE] = { 0 };
	ucp_params_t params = { .field_mask = UCP_PARAM_FIELD_FEATURES,
				.features = UCP_FEATURE_TAG };
	ucp_ep_params_t ep_params = { .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
				      .address = (void *)address };
	ucp_worker_params_t worker_params = { 0 };
	ucp_context_h context;
	ucp_address_t *own;
	size_t size;

	MUST(ucp_init(&params, NULL, &context));
	MUST(ucp_worker_create(context, &worker_params, &worker));
	MUST(ucp_worker_get_address(worker, &own, &size));
	MUST(size > sizeof(address));
	memcpy(address, own, size);
	ucp_worker_release_address(worker, own);
	pair_swap(address);
	MUST(ucp_ep_create(worker, &ep_params, &ep));
	ucx = (struct stack){
		.send = ucx_send,
		.receive = ucx_receive,
		.poll = ucx_poll,
		.time = pair_time,
		.max_size = SIZE_MAX,
		.max_window = MAX_WINDOW,
	};
	return &ucx;
}
