/* UCX: worker 0 works on worker 1. One set of cases stands against both of libfabric's. */
#include "mix.h"

#include <string.h>
#include <ucp/api/ucp.h>

static ucp_worker_h worker[2];
static ucp_ep_h ucx_ep;
static ucp_rkey_h rkey;

static void ucx_sent(void *request, ucs_status_t status, void *arg)
{
	MUST(status);
	outstanding--;
	ucp_request_free(request);
}

static void ucx_received(void *request, ucs_status_t status, const ucp_tag_recv_info_t *tag,
			 void *arg)
{
	ucx_sent(request, status, arg);
}

static void ucx_started(void *request)
{
	MUST(UCS_PTR_IS_ERR(request));
	outstanding += request != NULL;
}

static void ucx_open(void)
{
	ucp_params_t params = { .field_mask = UCP_PARAM_FIELD_FEATURES,
				.features = UCP_FEATURE_TAG | UCP_FEATURE_RMA | UCP_FEATURE_AMO64 };
	ucp_mem_map_params_t area = {
		.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH,
		.address = target,
		.length = AREA_SIZE,
	};
	ucp_ep_params_t peer = { .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS };
	ucp_address_t *address;
	ucp_context_h ucp;
	ucp_mem_h memory;
	void *packed;
	size_t size;

	MUST(ucp_init(&params, NULL, &ucp));
	for (int side = 0; side < 2; side++)
		MUST(ucp_worker_create(ucp, &(ucp_worker_params_t){ 0 }, &worker[side]));
	MUST(ucp_worker_get_address(worker[1], &address, &size));
	peer.address = address;
	MUST(ucp_ep_create(worker[0], &peer, &ucx_ep));
	MUST(ucp_mem_map(ucp, &area, &memory));
	MUST(ucp_rkey_pack(ucp, memory, &packed, &size));
	MUST(ucp_ep_rkey_unpack(ucx_ep, packed, &rkey));
}

static void ucx_receive(const struct mix *mix, int i)
{
	ucp_request_param_t param = { .op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK,
				      .cb.recv = ucx_received };

	ucx_started(ucp_tag_recv_nbx(worker[1], sink + i * mix->size, mix->size, i, ~IGNORED_BIT,
				     &param));
}

static void ucx_transmit(const struct mix *mix, int i)
{
	ucp_request_param_t param = { .op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK,
				      .cb.send = ucx_sent };
	size_t at = i * mix->size;
	uint64_t remote = (uintptr_t)target + at;

	if (mix->op >= ADD) {
		param.op_attr_mask |= UCP_OP_ATTR_FIELD_DATATYPE;
		param.datatype = ucp_dt_make_contig(8);
	}
	if (mix->op == CSWAP) {
		param.op_attr_mask |= UCP_OP_ATTR_FIELD_REPLY_BUFFER;
		param.reply_buffer = memcpy(sink + at, source + at, 8);
	}
	switch (mix->op) {
	case PUT:
		return ucx_started(
			ucp_put_nbx(ucx_ep, source + at, mix->size, remote, rkey, &param));
	case GET:
		return ucx_started(ucp_get_nbx(ucx_ep, sink + at, mix->size, remote, rkey, &param));
	case ADD:
		return ucx_started(ucp_atomic_op_nbx(ucx_ep, UCP_ATOMIC_OP_ADD, source + at, 1,
						     remote, rkey, &param));
	case CSWAP:
		return ucx_started(ucp_atomic_op_nbx(ucx_ep, UCP_ATOMIC_OP_CSWAP, &compare, 1,
						     remote, rkey, &param));
	default:
		return ucx_started(ucp_tag_send_nbx(ucx_ep, source + at, mix->size, i, &param));
	}
}

/* Puts and adds count as done only when the target has them, as on the counter. */
static void ucx_flush(const struct mix *mix)
{
	if (mix->op == PUT || mix->op == ADD)
		ucx_started(ucp_ep_flush_nbx(
			ucx_ep, &(ucp_request_param_t){ .op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK,
							.cb.send = ucx_sent }));
}

static int ucx_poll(void)
{
	return (int)(ucp_worker_progress(worker[1]) + ucp_worker_progress(worker[0]));
}

bool stack_open(struct stack *stack, const char *word)
{
	if (strcmp(word, "ucx"))
		return false;
	*stack = (struct stack){ ucx_receive, ucx_transmit, ucx_flush, ucx_poll, true };
	ucx_open();
	return true;
}
