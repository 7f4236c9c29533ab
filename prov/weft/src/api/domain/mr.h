/* The application's memory regions. */
#ifndef WEFT_API_DOMAIN_MR_H
#define WEFT_API_DOMAIN_MR_H

#include "api/domain/domain.h"

#define WEFT_REG_MR (1ULL << 59) /* FI_REG_MR, deprecated in 2.0 */

extern struct fi_ops_mr weft_mr_ops;

/* A domain's fi_control, which is fi_mr_map_raw and fi_mr_unmap_key. */
int weft_mr_map_control(struct fid *domain, int command, void *arg);

/* Counts a remote write on the counter bound to this key's region, if any. Under the pd's lock. */
void weft_mr_count_write(struct weft_domain *domain, uint64_t key);

#endif
