/* The fabric object, and the constructors through which api/ reaches the endpoint types. */
#ifndef WEFT_API_DOMAIN_FABRIC_H
#define WEFT_API_DOMAIN_FABRIC_H

#include "base/util.h"
#include <pthread.h>
#include <rdma/fi_endpoint.h>
#include <stdatomic.h>

struct weft_domain;

struct weft_fabric {
	struct fid_fabric fid; /* libfabric sets fid.api_version */
	atomic_uint users; /* open objects, which make fi_close answer -FI_EBUSY */
	/* Its connection requests. The first passive endpoint sets both, under the lock. */
	struct weft_backlog *backlog;
	void (*close_backlog)(struct weft_backlog *backlog);
	pthread_mutex_t lock;
};

/* Defined in provider.c. `passive` checks its info; the others' has passed. attr is never NULL. */
struct weft_constructors {
	int (*endpoint)(struct weft_domain *domain, struct fi_info *info, struct fid_ep **ep,
			void *context);
	int (*scalable)(struct weft_domain *domain, struct fi_info *info, struct fid_ep **sep,
			void *context);
	int (*shared_rx)(struct weft_domain *domain, const struct fi_rx_attr *attr,
			 struct fid_ep **srx, void *context);
	int (*passive)(struct weft_fabric *fabric, struct fi_info *info, struct fid_pep **pep,
		       void *context);
};

extern const struct weft_constructors weft_constructors;

int weft_fabric_open(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context);

#endif
