/* How a probe says what libfabric gave it, so that the suite can refuse a stand-in. */
#ifndef PROVIDER_H
#define PROVIDER_H

#include <rdma/fabric.h>
#include <stdio.h>
#include <string.h>

static inline void name_provider(const struct fi_info *info)
{
	const char *driver =
		info->nic && info->nic->device_attr ? info->nic->device_attr->driver : NULL;

	printf("provider %s\n", info->fabric_attr->prov_name);
	printf("queues %s\n", driver && !strcmp(driver, "mlx5dv") ? "direct" : "portable");
}

#endif
