/* Fillers for the slots of struct fi_ops, which libfabric calls without a check for NULL. */
#ifndef WEFT_API_DOMAIN_UNSUPPORTED_H
#define WEFT_API_DOMAIN_UNSUPPORTED_H

#include "base/util.h"

/* Each returns -FI_ENOSYS. */
int weft_no_bind(struct fid *fid, struct fid *bound, uint64_t flags);
int weft_no_control(struct fid *fid, int command, void *arg);
int weft_no_ops_open(struct fid *fid, const char *name, uint64_t flags, void **ops, void *context);
int weft_no_tostr(const struct fid *fid, char *buf, size_t len);
int weft_no_ops_set(struct fid *fid, const char *name, uint64_t flags, void *ops, void *context);

#define WEFT_FID_OPS(close_, bind_, control_, ops_open_) \
	{ \
		.size = sizeof(struct fi_ops), .close = (close_), .bind = (bind_), \
		.control = (control_), .ops_open = (ops_open_), .tostr = weft_no_tostr, \
		.ops_set = weft_no_ops_set, \
	}

#endif
