/* The calls of struct fi_ops_cm on any handle, which go on to the endpoint's class. */
#include "api/ep/naming.h"
#include "api/ep/features.h"
#include "api/info/siblings.h"

#define FORWARD(ep, call, ...) \
	((ep)->class->cm && (ep)->class->cm->call ? (ep)->class->cm->call(__VA_ARGS__) : -FI_ENOSYS)

void weft_naming_default_eq(struct weft_ep *ep)
{
	struct weft_eq *eq = ep->domain->eq;

	if (!ep->eq && eq)
		weft_ep_bind(ep, &eq->fid.fid, 0);
}

void weft_naming_sign(struct weft_ep *ep)
{
	union weft_addr name = { 0 };
	size_t len = sizeof(name);

	if (weft_siblings_exist() && ep->info->ep_attr->type != FI_EP_MSG &&
	    !FORWARD(ep, getname, &ep->handle.fid.fid, &name, &len))
		weft_siblings_sign(ep, &name);
}

static int cm_setname(struct fid *fid, void *addr, size_t len)
{
	struct weft_ep *ep = weft_ep_of(fid);

	return FORWARD(ep, setname, &ep->handle.fid.fid, addr, len);
}

static int cm_getname(struct fid *fid, void *addr, size_t *len)
{
	struct weft_ep *ep = weft_ep_of(fid);

	weft_naming_sign(ep);
	return FORWARD(ep, getname, &ep->handle.fid.fid, addr, len);
}

static int cm_getpeer(struct fid_ep *fid, void *addr, size_t *len)
{
	struct weft_ep *ep = weft_ep_of(&fid->fid);

	return FORWARD(ep, getpeer, &ep->handle.fid, addr, len);
}

static int cm_connect(struct fid_ep *fid, const void *addr, const void *data, size_t len)
{
	struct weft_ep *ep = weft_ep_of(&fid->fid);

	return FORWARD(ep, connect, &ep->handle.fid, addr, data, len);
}

static int cm_accept(struct fid_ep *fid, const void *data, size_t len)
{
	struct weft_ep *ep = weft_ep_of(&fid->fid);

	return FORWARD(ep, accept, &ep->handle.fid, data, len);
}

static int cm_shutdown(struct fid_ep *fid, uint64_t flags)
{
	struct weft_ep *ep = weft_ep_of(&fid->fid);

	return FORWARD(ep, shutdown, &ep->handle.fid, flags);
}

static int cm_join(struct fid_ep *fid, const void *addr, uint64_t flags, struct fid_mc **mc,
		   void *context)
{
	const struct fi_collective_addr *request = addr;

	if (!(flags & FI_COLLECTIVE))
		return -FI_ENOSYS;
	if (flags & ~(FI_COLLECTIVE | FI_SEND | FI_RECV))
		return -FI_EBADFLAGS;
	if (!request || !mc)
		return -FI_EINVAL;
	weft_naming_default_eq(weft_ep_of(&fid->fid));
	return weft_collectives.join(weft_ep_of(&fid->fid), request->set, mc, context);
}

static int no_listen(struct fid_pep *pep)
{
	return -FI_ENOSYS;
}

static int no_reject(struct fid_pep *pep, struct fid *handle, const void *data, size_t len)
{
	return -FI_ENOSYS;
}

struct fi_ops_cm weft_naming_ops = {
	.size = sizeof(struct fi_ops_cm),
	.setname = cm_setname,
	.getname = cm_getname,
	.getpeer = cm_getpeer,
	.connect = cm_connect,
	.listen = no_listen,
	.accept = cm_accept,
	.reject = no_reject,
	.shutdown = cm_shutdown,
	.join = cm_join,
};
