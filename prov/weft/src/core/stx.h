/* Shared transmit contexts. Each endpoint keeps its own queue pair, so one holds only attributes.
 */
#ifndef WEFT_CORE_STX_H
#define WEFT_CORE_STX_H

#include "core/domain.h"

struct weft_stx {
	struct fid_stx fid;
	struct weft_domain *domain;
	struct fi_tx_attr attr; /* its op_flags pass to the endpoints that bind it */
	atomic_uint users;
};

int weft_stx_open(struct fid_domain *domain, struct fi_tx_attr *attr, struct fid_stx **stx,
		  void *context);

#endif
