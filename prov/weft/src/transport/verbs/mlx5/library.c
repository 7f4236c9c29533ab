/* Looks up the few functions of libmlx5 that weft calls. */
#include "transport/verbs/mlx5/library.h"
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

static __typeof__(mlx5dv_init_obj) *_Atomic init_obj;
static __typeof__(mlx5dv_create_qp) *_Atomic create_qp;

bool weft_mlx5_drives(struct ibv_device *device)
{
	/* Another copy than the one that made the objects would misread them. */
	void *library = dlopen("libmlx5.so.1", RTLD_NOW | RTLD_NOLOAD);
	__typeof__(mlx5dv_is_supported) *is_supported;
	bool drives;

	if (!library)
		return false;
	is_supported = dlvsym(library, "mlx5dv_is_supported", "MLX5_1.8");
	init_obj = dlvsym(library, "mlx5dv_init_obj", "MLX5_1.2");
	create_qp = dlvsym(library, "mlx5dv_create_qp", "MLX5_1.3");
	drives = is_supported && init_obj && create_qp && is_supported(device);
	/* libibverbs never unloads a driver. */
	dlclose(library);
	return drives;
}

int weft_mlx5_expose(struct mlx5dv_obj *object, enum mlx5dv_obj_type type)
{
	return init_obj(object, type) ? -FI_EOPNOTSUPP : 0;
}

/*
 * libmlx5 sizes each entry for the longest headers among the kinds of request that are named, plus
 * the most data. Binding a window has 192 bytes of headers but no data, so it fits unnamed, as
 * does an atomic. The names limit only the ibv_wr_* calls, which weft doesn't use.
 */
struct ibv_qp *weft_mlx5_create_qp(struct ibv_pd *pd, const struct ibv_qp_init_attr *attr,
				   bool slim, bool in_place)
{
	struct ibv_qp_init_attr_ex init = {
		.qp_context = attr->qp_context,
		.send_cq = attr->send_cq,
		.recv_cq = attr->recv_cq,
		.srq = attr->srq,
		.cap = attr->cap,
		.qp_type = attr->qp_type,
		.comp_mask = IBV_QP_INIT_ATTR_PD | (slim ? IBV_QP_INIT_ATTR_SEND_OPS_FLAGS : 0),
		.pd = pd,
		.send_ops_flags = slim ? IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_RDMA_WRITE : 0,
	};
	struct mlx5dv_qp_init_attr own = {
		.comp_mask = MLX5DV_QP_INIT_ATTR_MASK_QP_CREATE_FLAGS,
		.create_flags = in_place ? MLX5DV_QP_CREATE_DISABLE_SCATTER_TO_CQE : 0,
	};

	return create_qp(pd->context, &init, &own);
}

bool weft_mlx5_switched_on(const char *name)
{
	const char *value = getenv(name);

	return value && strcmp(value, "0") != 0;
}
