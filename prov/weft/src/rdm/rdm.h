/* FI_EP_RDM: one connection for each peer, made on first use, all receiving into one inbox. */
#ifndef WEFT_RDM_RDM_H
#define WEFT_RDM_RDM_H

#include "core/domain.h"

int weft_rdm_open(struct weft_domain *domain, struct fi_info *info, struct fid_ep **ep,
		  void *context);
int weft_scalable_open(struct weft_domain *domain, struct fi_info *info, struct fid_ep **sep,
		       void *context);

#endif
