/* Takes a written command apart, and finds its handler. */
#include "kernel/uverbs.h"

#include "base/report.h"
#include "base/settings.h"
#include "nic/doorbell.h"

#define COMMAND(name, handler, request, response_size) \
	[IB_USER_VERBS_CMD_## \
		name] = { uverbs_##handler, sizeof(struct ib_uverbs_##request), response_size }
#define ANSWERED(name, handler, request) \
	COMMAND(name, handler, request, sizeof(struct ib_uverbs_##request##_resp))

static const struct kind {
	command_handler *handler;
	size_t in_size, out_size; /* without the driver's parts */
} kinds[] = {
	ANSWERED(GET_CONTEXT, get_context, get_context),
	ANSWERED(QUERY_DEVICE, query_device, query_device),
	ANSWERED(QUERY_PORT, query_port, query_port),
	ANSWERED(ALLOC_PD, alloc_pd, alloc_pd),
	COMMAND(DEALLOC_PD, dealloc_pd, dealloc_pd, 0),
	ANSWERED(REG_MR, reg_mr, reg_mr),
	COMMAND(DEREG_MR, free_key, dereg_mr, 0),
	ANSWERED(ALLOC_MW, alloc_mw, alloc_mw),
	COMMAND(DEALLOC_MW, free_key, dealloc_mw, 0),
	ANSWERED(CREATE_COMP_CHANNEL, create_channel, create_comp_channel),
	ANSWERED(CREATE_CQ, create_cq, create_cq),
	ANSWERED(RESIZE_CQ, resize_cq, resize_cq),
	ANSWERED(DESTROY_CQ, destroy_cq, destroy_cq),
	ANSWERED(CREATE_SRQ, create_srq, create_srq),
	COMMAND(MODIFY_SRQ, modify_srq, modify_srq, 0),
	ANSWERED(QUERY_SRQ, query_srq, query_srq),
	ANSWERED(DESTROY_SRQ, destroy_srq, destroy_srq),
	ANSWERED(CREATE_QP, create_qp, create_qp),
	COMMAND(MODIFY_QP, modify_qp, modify_qp, 0),
	ANSWERED(QUERY_QP, query_qp, query_qp),
	ANSWERED(DESTROY_QP, destroy_qp, destroy_qp),
};

/* Where the parts of a command are. */
struct layout {
	const uint8_t *body;
	size_t in_size, out_size;
};

static bool lay_out_extended(struct call *call, unsigned int number, struct layout *layout)
{
	const struct ib_uverbs_cmd_hdr *header = (void *)call->request.data;
	const struct ib_uverbs_ex_cmd_hdr *extension = (void *)(header + 1);

	*layout = (struct layout){ (const uint8_t *)(extension + 1), header->in_words * 8UL,
				   header->out_words * 8UL };
	call->reply.address = extension->response;
	call->reply_length = layout->out_size + extension->provider_out_words * 8UL;
	return number == IB_USER_VERBS_EX_CMD_QUERY_DEVICE ||
	       number == IB_USER_VERBS_EX_CMD_CREATE_CQ ||
	       number == IB_USER_VERBS_EX_CMD_CREATE_QP ||
	       (number == IB_USER_VERBS_EX_CMD_MODIFY_QP && settings.ece_hosts);
}

static void lay_out_plain(struct call *call, const struct kind *kind, struct layout *layout)
{
	const struct ib_uverbs_cmd_hdr *header = (void *)call->request.data;

	*layout = (struct layout){ (const uint8_t *)(header + 1), kind->in_size, kind->out_size };
	if (!kind->out_size)
		return;
	memcpy(&call->reply.address, layout->body, sizeof(call->reply.address));
	call->reply_length = header->out_words * 4UL;
}

static int write_command(struct file *file, struct call *call)
{
	const struct ib_uverbs_cmd_hdr *header = (void *)call->request.data;
	unsigned int number = header->command & IB_USER_VERBS_CMD_COMMAND_MASK;
	bool extended = header->command & IB_USER_VERBS_CMD_FLAG_EXTENDED;
	uint64_t in[CARD_DATA_MAX / sizeof(uint64_t)] = { 0 };
	struct context *context = file ? file->owner : NULL;
	struct layout layout;

	if (number >= COUNT_OF(kinds) || !kinds[number].handler)
		return EOPNOTSUPP;
	if (!extended)
		lay_out_plain(call, &kinds[number], &layout);
	else if (!lay_out_extended(call, number, &layout))
		return EOPNOTSUPP;
	if (MAX(layout.in_size, layout.out_size) > CARD_DATA_MAX / 2 ||
	    call->reply_length > CARD_DATA_MAX ||
	    !context != (number == IB_USER_VERBS_CMD_GET_CONTEXT))
		return EINVAL;
	memcpy(in + extended, layout.body, layout.in_size);
	counts.commands++;
	return kinds[number].handler(&(struct command){
		.call = call,
		.context = context,
		.in = in,
		.driver_in = layout.body + layout.in_size,
		.out = call->reply.data,
		.driver_out = call->reply.data + layout.out_size,
		.out_size = layout.out_size,
		.extended = extended,
	});
}

static void close_context(struct file *file)
{
	context_destroy(file->owner);
}

const struct file_operations uverbs_operations = { write_command, close_context };

int uverbs_open(struct call *call)
{
	struct port *port = port_of_host(call->request.host, call->request.argument);

	if (!port)
		return ENOENT;
	call->fd = uar_create_file(port);
	return 0;
}

int command_destroy(struct command *command, enum object_type type, uint32_t handle,
		    uint32_t *events)
{
	struct object *object = object_find(command->context, type, handle);
	unsigned int read;

	if (!object)
		return EINVAL;
	if (object->users)
		return EBUSY;
	read = object_destroy(object);
	if (events)
		*events = read;
	return 0;
}
