/* The fast path of a receive into one buffer, which is the same on every transport. */
#include "api/ep/fast.h"
#include "proto/framed.h"
#include "proto/receive.h"

static inline struct weft_framed *framed_of(struct fid_ep *fid)
{
	return weft_framed_of(weft_handle_of(fid)->ep);
}

WEFT_NOINLINE static ssize_t post_slowly(bool biased, struct weft_framed *framed,
					 struct weft_match *match, struct weft_receive *receive)
{
	weft_receive_post(framed->rx, match, receive);
	weft_lock_quit(framed->ep.lock, biased);
	return 0;
}

WEFT_INLINE ssize_t receive_one(bool biased, struct fid_ep *fid, void *buf, size_t len, void *desc,
				fi_addr_t addr, uint64_t tag, uint64_t ignore, void *context,
				uint64_t kind)
{
	struct weft_framed *framed = framed_of(fid);
	struct weft_rx *rx = framed->rx;
	struct weft_match *match = &rx->match[weft_space_of(kind)];
	struct weft_receive *receive;

	if (unlikely(!weft_lock_try(framed->ep.lock, biased) || !rx->receives.free || !buf ||
		     !len)) {
		weft_lock_quit(framed->ep.lock, biased);
		if (kind == FI_MSG)
			return weft_calls_msg.recv(fid, buf, len, desc, addr, context);
		return weft_calls_tagged.recv(fid, buf, len, desc, addr, tag, ignore, context);
	}
	receive = weft_pool_get(&rx->receives);
	weft_buffers_one(&receive->buffers, buf, len, desc);
	receive->room = (ssize_t)len;
	receive->flags = (weft_handle_of(fid)->rx_flags & FI_COMPLETION) | kind | FI_RECV;
	receive->context = context;
	receive->posted.tag = tag;
	receive->posted.ignore = ignore;
	receive->posted.source = addr | framed->any_source;
	if (unlikely(!weft_match_try_post(match, &receive->posted)))
		return post_slowly(biased, framed, match, receive);
	weft_lock_quit(framed->ep.lock, biased);
	return 0;
}

WEFT_FAST_PATH(msg_recv, (fid, buf, len, desc, addr, context), struct fid_ep *fid, void *buf,
	       size_t len, void *desc, fi_addr_t addr, void *context)
{
	return receive_one(biased, fid, buf, len, desc, addr, 0, 0, context, FI_MSG);
}

WEFT_FAST_PATH(tagged_recv, (fid, buf, len, desc, addr, tag, ignore, context), struct fid_ep *fid,
	       void *buf, size_t len, void *desc, fi_addr_t addr, uint64_t tag, uint64_t ignore,
	       void *context)
{
	return receive_one(biased, fid, buf, len, desc, addr, tag, ignore, context, FI_TAGGED);
}

void weft_framed_tune_receives(struct weft_handle *handle)
{
	struct weft_framed *framed = weft_framed_of(handle->ep);

	if ((handle->ep->unable & FI_RECV) || (framed->context_bits && !framed->any_source))
		return;
	handle->tagged.recv = WEFT_FAST_PATH_FOR(handle, tagged_recv);
	if (!(handle->rx_flags & FI_MULTI_RECV))
		handle->msg.recv = WEFT_FAST_PATH_FOR(handle, msg_recv);
}
