/* FI_EP_DGRAM endpoints and their shared receive contexts, on unreliable-datagram queue pairs. */
#ifndef WEFT_ENDPOINT_DGRAM_DGRAM_H
#define WEFT_ENDPOINT_DGRAM_DGRAM_H

#include "api/domain/domain.h"

int weft_dgram_open(struct weft_domain *domain, struct fi_info *info, struct fid_ep **ep,
		    void *context);
int weft_dgram_srx_open(struct weft_domain *domain, const struct fi_rx_attr *attr,
			struct fid_ep **srx, void *context);

#endif
