/* Reaches libmlx5 if libibverbs has loaded it, so that the plug-in need not link to it. */
#ifndef WEFT_TRANSPORT_VERBS_MLX5_LIBRARY_H
#define WEFT_TRANSPORT_VERBS_MLX5_LIBRARY_H

#include "base/util.h"
#include <infiniband/mlx5dv.h>

/* Whether libmlx5 drives this device. */
bool weft_mlx5_drives(struct ibv_device *device);

/* mlx5dv_init_obj, for an object of such a device. From then on, verbs must not post or poll it. */
int weft_mlx5_expose(struct mlx5dv_obj *object, enum mlx5dv_obj_type type);

/* Whether one of libmlx5's own switches is on in the environment. */
bool weft_mlx5_switched_on(const char *name);

static inline bool weft_is_power_of_two(size_t value)
{
	return value && !(value & (value - 1));
}

#endif
