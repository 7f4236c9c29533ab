/* What the card says of itself. The limits are those that a ConnectX-6 is thought to have. */
#include "base/settings.h"
#include "kernel/uverbs.h"
#include "nic/doorbell.h"
#include "nic/request.h"

enum { VENDOR = 0x2c9, CONNECTX_6 = 4123, QPS_MAX = 1 << 17, OTHERS_MAX = 1 << 20, SGES_MAX = 30 };
enum { WIDTH_4X = 2, SPEED_HDR = 64, PHYSICAL_POLLING = 2, PHYSICAL_UP = 5 };

#define FIRMWARE_20_0_0 (UINT64_C(20) << 32)

int uverbs_get_context(struct command *command)
{
	const struct mlx5_ib_alloc_ucontext_req_v2 *request = command->driver_in;
	struct ib_uverbs_get_context_resp *response = command->out;
	struct mlx5_ib_alloc_ucontext_resp *driver = command->driver_out;
	struct call *call = command->call;
	struct context *context;
	struct card_label *label;
	struct uar *uar;

	if (request->flags & MLX5_IB_ALLOC_UCTX_DEVX)
		return EOPNOTSUPP;
	uar = uar_open(file_reopen(call->process, call->request.argument));
	if (!uar)
		return EBADF;
	label = uar_label(uar);
	context = context_create(port_of_lid(label->lid), uar);
	context->events = file_hold(file_open(call, &uverbs_operations, context));
	label->file = context->events->inode;
	response->num_comp_vectors = 1;
	*driver = (struct mlx5_ib_alloc_ucontext_resp){
		.qp_tab_size = QPS_MAX,
		.bf_reg_size = REGISTER_SIZE,
		.tot_bfregs = STATIC_REGISTERS,
		/* libmlx5 maps one page more than this. */
		.num_dyn_bfregs =
			settings.few_registers ? 0 : DYNAMIC_REGISTERS - REGISTERS_PER_PAGE,
		.cache_line_size = 64,
		.max_sq_desc_sz = REQUEST_SIZE_MAX,
		.max_rq_desc_sz = RECEIVE_ENTRY_MAX,
		.max_send_wqebb = QUEUE_ENTRIES_MAX,
		.max_recv_wr = QUEUE_ENTRIES_MAX,
		.max_srq_recv_wr = QUEUE_ENTRIES_MAX,
		.num_ports = 1,
		.response_length = sizeof(*driver),
		.comp_mask = port_ece(context->port) ? MLX5_IB_ALLOC_UCONTEXT_RESP_MASK_ECE : 0,
		.cqe_version = 1,
		.log_uar_size = 12,
		.num_uars_per_page = 1,
	};
	return 0;
}

int uverbs_query_device(struct command *command)
{
	struct ib_uverbs_ex_query_device_resp *response = command->out;
	struct ib_uverbs_query_device_resp *device = &response->base;
	__be64 guid = command->context->port->gids[0].global.interface_id;

	*device = (struct ib_uverbs_query_device_resp){
		.fw_ver = FIRMWARE_20_0_0,
		.node_guid = guid,
		.sys_image_guid = guid,
		.max_mr_size = UINT64_MAX,
		.page_size_cap = -(uint64_t)PAGE,
		.vendor_id = VENDOR,
		.vendor_part_id = CONNECTX_6,
		.device_cap_flags = IBV_DEVICE_RC_RNR_NAK_GEN | IBV_DEVICE_PORT_ACTIVE_EVENT |
				    IBV_DEVICE_SYS_IMAGE_GUID,
		.max_qp = QPS_MAX,
		.max_qp_wr = QUEUE_ENTRIES_MAX,
		.max_sge = SGES_MAX,
		.max_sge_rd = SGES_MAX,
		.max_cq = OTHERS_MAX,
		.max_cqe = CQ_ENTRIES_MAX - 1,
		.max_mr = OTHERS_MAX,
		.max_pd = OTHERS_MAX,
		.max_ah = INT32_MAX,
		.max_qp_rd_atom = READS_MAX,
		.max_qp_init_rd_atom = READS_MAX,
		.max_res_rd_atom = READS_MAX * QPS_MAX,
		.atomic_cap = IBV_ATOMIC_HCA,
		.max_pkeys = 1,
		.local_ca_ack_delay = 16,
		.phys_port_cnt = 1,
	};
	if (!settings.no_srq) {
		device->max_srq = OTHERS_MAX;
		device->max_srq_wr = QUEUE_ENTRIES_MAX - 1;
		device->max_srq_sge = RECEIVE_ENTRY_MAX / SEGMENT_SIZE - 1;
	}
	if (!settings.no_windows) {
		device->device_cap_flags |= IBV_DEVICE_MEM_WINDOW | IBV_DEVICE_MEM_WINDOW_TYPE_2B |
					    IBV_DEVICE_MEM_MGT_EXTENSIONS;
		device->max_mw = OTHERS_MAX;
	}
	if (command->out_size > sizeof(*device)) {
		response->response_length = MIN(command->out_size, sizeof(*response));
		response->device_cap_flags_ex = device->device_cap_flags;
	}
	return 0;
}

int uverbs_query_port(struct command *command)
{
	const struct ib_uverbs_query_port *request = command->in;
	struct ib_uverbs_query_port_resp *response = command->out;
	const struct port *port = command->context->port;

	if (request->port_num != 1)
		return EINVAL;
	*response = (struct ib_uverbs_query_port_resp){
		.max_msg_sz = MESSAGE_MAX,
		.gid_tbl_len = PORT_GIDS,
		.pkey_tbl_len = 1,
		.lid = port->lid,
		.sm_lid = 1,
		.state = port->down ? IBV_PORT_DOWN : IBV_PORT_ACTIVE,
		.phys_state = port->down ? PHYSICAL_POLLING : PHYSICAL_UP,
		.max_mtu = IBV_MTU_4096,
		.active_mtu = IBV_MTU_4096,
		.max_vl_num = 4,
		.subnet_timeout = 18,
		.active_width = WIDTH_4X,
		.active_speed = SPEED_HDR,
		.link_layer = IBV_LINK_LAYER_INFINIBAND,
	};
	return 0;
}
