/*
 * What RDM endpoints, framed MSG endpoints and their shared receive contexts have in common: an
 * rx context, a way from addresses to connections, and the class functions built on those.
 */
#ifndef WEFT_PROTO_FRAMED_H
#define WEFT_PROTO_FRAMED_H

#include "proto/conn.h"

struct weft_framed {
	struct weft_ep ep;
	struct weft_rx *rx; /* its own, or its shared receive context's */
	/* Connections by weft_framed_index, or NULL where `dial` must be asked. */
	struct weft_conn **routes;
	size_t route_count;
	unsigned context_bits; /* at the top of an address */
	uint64_t index_mask; /* 0 if every address leads to the one peer */
	fi_addr_t any_source; /* FI_ADDR_UNSPEC without FI_DIRECTED_RECV, else 0 */
	/*
	 * Finds or starts a connection that takes operations. Under the lock. While many wait to
	 * connect it gives -FI_EAGAIN, unless the transfer's `flags` have WEFT_HOOKED.
	 */
	int (*dial)(struct weft_framed *framed, fi_addr_t addr, uint64_t flags,
		    struct weft_conn **conn);
	size_t unfinished; /* the sum of its connections' */
	struct weft_list origins;
	struct weft_list member;
	struct weft_rails *rails; /* NULL unless it has further ones */
};

/* With no lock held: opens an rx context of these buffers or joins ep.srx's, and starts the ep. */
int weft_framed_start(struct weft_framed *framed, size_t buffers);

/* The same with an rx context that has been opened for it. On error that has been closed. */
int weft_framed_start_with(struct weft_framed *framed, struct weft_rx *rx);

/* Undoes that, if it was done, once its connections are closed. With no lock held. */
void weft_framed_stop(struct weft_framed *framed);

/* Makes it an operation, which a reply can't end before its own requests have ended. */
ssize_t weft_framed_transmit_stepped(struct weft_ep *ep, const struct weft_xfer *xfer);

/* For struct weft_ep_class. */
ssize_t weft_framed_transmit(struct weft_ep *ep, const struct weft_xfer *xfer);
ssize_t weft_framed_receive(struct weft_ep *ep, const struct weft_xfer *xfer);
int weft_framed_cancel(struct weft_ep *ep, void *context);
int weft_framed_route(struct weft_ep *ep, fi_addr_t addr, struct weft_channel **channel);
bool weft_framed_admits(struct weft_channel *channel, uint64_t flags);
int weft_framed_run_errand(struct weft_channel *channel, struct weft_errand *errand);
void weft_framed_count(struct weft_ep *ep, struct fi_weft_stats *stats,
		       struct weft_post_counts *posts);
size_t weft_framed_room(struct weft_ep *ep, bool receive);
void weft_framed_tune_receives(struct weft_handle *handle);

int weft_framed_srx_open(struct weft_domain *domain, const struct fi_rx_attr *attr,
			 struct fid_ep **srx, void *context);

static inline struct weft_framed *weft_framed_of(struct weft_ep *ep)
{
	return weft_container(ep, struct weft_framed, ep);
}

/* Turns an address so that its context index is in the low bits, which makes it a small number. */
WEFT_INLINE size_t weft_framed_index(const struct weft_framed *framed, fi_addr_t addr)
{
	unsigned bits = framed->context_bits;

	return (addr << bits | addr >> (-bits & 63)) & framed->index_mask;
}

WEFT_INLINE struct weft_conn *weft_framed_conn(const struct weft_framed *framed, fi_addr_t addr)
{
	size_t index = weft_framed_index(framed, addr);

	return likely(index < framed->route_count) ? framed->routes[index] : NULL;
}

/* Finds or starts a connection that takes operations. */
static inline int weft_framed_find(struct weft_framed *framed, fi_addr_t addr, uint64_t flags,
				   struct weft_conn **conn)
{
	*conn = weft_framed_conn(framed, addr);
	return *conn && !(*conn)->channel->error ? 0 : framed->dial(framed, addr, flags, conn);
}

/* The members of struct weft_ep_class that every endpoint which speaks packets has alike. */
#define WEFT_FRAMED_MEMBERS \
	.receive = weft_framed_receive, .cancel = weft_framed_cancel, .route = weft_framed_route, \
	.admits = weft_framed_admits, .run_errand = weft_framed_run_errand, \
	.room = weft_framed_room, .count = weft_framed_count

#endif
