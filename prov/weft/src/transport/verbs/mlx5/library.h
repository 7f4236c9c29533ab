/* Reaches libmlx5 if libibverbs has loaded it, so that the plug-in need not link to it. */
#ifndef WEFT_TRANSPORT_VERBS_MLX5_LIBRARY_H
#define WEFT_TRANSPORT_VERBS_MLX5_LIBRARY_H

#include "base/util.h"
#include <infiniband/mlx5dv.h>

/* Whether libmlx5 drives this device. */
bool weft_mlx5_drives(struct ibv_device *device);

/* mlx5dv_init_obj, for an object of such a device. From then on, verbs must not post or poll it. */
int weft_mlx5_expose(struct mlx5dv_obj *object, enum mlx5dv_obj_type type);

/* The most that a request of WEFT_SLIM_ENTRY_BYTES holds, after the headers of a write. */
enum { WEFT_MLX5_SLIM_INLINE = 220, WEFT_MLX5_SLIM_SGES = 14 };

/*
 * ibv_create_qp for an RC pair of such a device. If `slim`, its caps must be within those two.
 * If `in_place`, even the shortest message goes to its buffer, and not into its completion.
 */
struct ibv_qp *weft_mlx5_create_qp(struct ibv_pd *pd, const struct ibv_qp_init_attr *attr,
				   bool slim, bool in_place);

/* Whether one of libmlx5's own switches is on in the environment. */
bool weft_mlx5_switched_on(const char *name);

static inline bool weft_is_power_of_two(size_t value)
{
	return value && !(value & (value - 1));
}

#endif
