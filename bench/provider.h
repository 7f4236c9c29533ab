/* How a probe says what libfabric gave it, so that the suite can refuse a stand-in. */
#ifndef PROVIDER_H
#define PROVIDER_H

#include <rdma/fabric.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static inline void name_provider(const struct fi_info *info)
{
	const char *driver =
		info->nic && info->nic->device_attr ? info->nic->device_attr->driver : NULL;

	printf("provider %s\n", info->fabric_attr->prov_name);
	printf("queues %s\n", driver && !strcmp(driver, "mlx5dv") ? "direct" : "portable");
}

/* With WEFT_BENCH_HMEM set, a probe asks for FI_HMEM. Its buffers stay in host memory. */
static inline void consider_hmem(struct fi_info *hints)
{
	if (!getenv("WEFT_BENCH_HMEM"))
		return;
	hints->caps |= FI_HMEM;
	hints->domain_attr->mr_mode |= FI_MR_HMEM;
}

#endif
