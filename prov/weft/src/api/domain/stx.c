/* Shared transmit contexts. */
#include "api/domain/stx.h"
#include "api/domain/unsupported.h"
#include "api/ep/options.h"
#include <stdlib.h>

static int stx_close(struct fid *fid)
{
	struct weft_stx *stx = weft_container(fid, struct weft_stx, fid.fid);

	stx->domain->users--;
	free(stx);
	return 0;
}

static struct fi_ops stx_fid_ops =
	WEFT_FID_OPS(stx_close, weft_no_bind, weft_no_control, weft_no_ops_open);

int weft_stx_open(struct fid_domain *domain, struct fi_tx_attr *attr, struct fid_stx **fid,
		  void *context)
{
	struct weft_stx *stx;

	if (!fid)
		return -FI_EINVAL;
	stx = calloc(1, sizeof(*stx));
	if (!stx)
		return -FI_ENOMEM;
	stx->domain = weft_container(domain, struct weft_domain, fid);
	if (attr)
		stx->op_flags = attr->op_flags;
	stx->fid.fid = (struct fid){ FI_CLASS_STX_CTX, context, &stx_fid_ops };
	stx->fid.ops = &weft_no_ep_ops;
	stx->domain->users++;
	*fid = &stx->fid;
	return 0;
}
