/*
 * FI_EP_MSG. A plain endpoint puts the application's own buffers on its queue pair. A framed one
 * speaks weft's packets over it, as an RDM endpoint does, for the features that need a header.
 */
#ifndef WEFT_ENDPOINT_MSG_MSG_H
#define WEFT_ENDPOINT_MSG_MSG_H

#include "api/domain/domain.h"

int weft_msg_open(struct weft_domain *domain, struct fi_info *info, struct fid_ep **ep,
		  void *context);
int weft_plain_srx_open(struct weft_domain *domain, const struct fi_rx_attr *attr,
			struct fid_ep **srx, void *context);
int weft_passive_open(struct weft_fabric *fabric, struct fi_info *info, struct fid_pep **pep,
		      void *context);

#endif
