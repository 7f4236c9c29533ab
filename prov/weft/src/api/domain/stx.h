/* Shared transmit contexts. Endpoints keep their own queue pairs, so one holds only flags. */
#ifndef WEFT_API_DOMAIN_STX_H
#define WEFT_API_DOMAIN_STX_H

#include "api/domain/domain.h"

struct weft_stx {
	struct fid_stx fid;
	struct weft_domain *domain;
	uint64_t op_flags; /* copied by the endpoints that bind it, so it may close before them */
};

int weft_stx_open(struct fid_domain *domain, struct fi_tx_attr *attr, struct fid_stx **stx,
		  void *context);

#endif
