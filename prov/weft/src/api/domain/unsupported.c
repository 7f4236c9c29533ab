/* Fillers for the slots of struct fi_ops that an object has no use for. */
#include "api/domain/unsupported.h"

int weft_no_bind(struct fid *fid, struct fid *bound, uint64_t flags)
{
	return -FI_ENOSYS;
}

int weft_no_control(struct fid *fid, int command, void *arg)
{
	return -FI_ENOSYS;
}

int weft_no_ops_open(struct fid *fid, const char *name, uint64_t flags, void **ops, void *context)
{
	return -FI_ENOSYS;
}

int weft_no_tostr(const struct fid *fid, char *buf, size_t len)
{
	return -FI_ENOSYS;
}

int weft_no_ops_set(struct fid *fid, const char *name, uint64_t flags, void *ops, void *context)
{
	return -FI_ENOSYS;
}
