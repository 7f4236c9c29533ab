/* Looks up the two functions of libmlx5 that the direct path calls. */
#include "transport/verbs/mlx5/library.h"
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

static __typeof__(mlx5dv_init_obj) *_Atomic init_obj;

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
	drives = is_supported && init_obj && is_supported(device);
	/* libibverbs never unloads a driver. */
	dlclose(library);
	return drives;
}

int weft_mlx5_expose(struct mlx5dv_obj *object, enum mlx5dv_obj_type type)
{
	return init_obj(object, type) ? -FI_EOPNOTSUPP : 0;
}

bool weft_mlx5_switched_on(const char *name)
{
	const char *value = getenv(name);

	return value && strcmp(value, "0") != 0;
}
