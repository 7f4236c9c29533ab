/* FI_EP_RDM: one connection for each peer, made on first use, all receiving into one rx context. */
#ifndef WEFT_ENDPOINT_RDM_RDM_H
#define WEFT_ENDPOINT_RDM_RDM_H

#include "api/domain/domain.h"

int weft_rdm_open(struct weft_domain *domain, struct fi_info *info, struct fid_ep **ep,
		  void *context);
int weft_scalable_open(struct weft_domain *domain, struct fi_info *info, struct fid_ep **sep,
		       void *context);

#endif
