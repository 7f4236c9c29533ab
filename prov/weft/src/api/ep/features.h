/* How calls reach collectives and extensions, which build on endpoints. provider.c sets these. */
#ifndef WEFT_API_EP_FEATURES_H
#define WEFT_API_EP_FEATURES_H

#include "api/ep/ep.h"
#include <rdma/fi_collective.h>

/* All but `cancel` run with no lock held. */
struct weft_collectives {
	struct fi_ops_collective *calls;
	int (*query)(struct fid_domain *domain, enum fi_collective_op kind,
		     struct fi_collective_attr *attr, uint64_t flags);
	int (*join)(struct weft_ep *ep, const struct fid_av_set *set, struct fid_mc **mc,
		    void *context);
	bool (*cancel)(struct weft_ep *ep, void *context);
	void (*close)(struct weft_ep *ep); /* once the endpoint's channels have stopped */
};

/* These run with no lock held. The last two may be NULL. */
struct weft_extension {
	const char *name; /* for fi_open_ops; NULL ends the list */
	int (*open)(struct weft_ep *ep, void **ops);
	void (*closing)(struct weft_ep *ep); /* while the endpoint is still whole */
	void (*close)(struct weft_ep *ep); /* once its channels have stopped */
};

extern const struct weft_collectives weft_collectives;
extern const struct weft_extension weft_extensions[];

#endif
