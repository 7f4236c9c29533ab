/* What every endpoint and shared receive context has: bindings, limits, handles and statistics. */
#ifndef WEFT_API_EP_EP_H
#define WEFT_API_EP_EP_H

#include "api/av/av.h"
#include "api/completion/cntr.h"
#include "api/completion/cq.h"
#include "api/completion/eq.h"
#include "api/ep/xfer.h"
#include "mem/gpu.h"
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_ext_weft.h>
#include <rdma/fi_tagged.h>

#define WEFT_GUARDED(table, call) \
	__typeof__(((struct fi_ops_##table *)NULL)->call) table##_##call[2]

/* With FI_HMEM: where a call goes on to if it names no GPU memory, and if it does. */
struct weft_guarded {
	WEFT_GUARDED(msg, recv);
	WEFT_GUARDED(msg, send);
	WEFT_GUARDED(tagged, recv);
	WEFT_GUARDED(tagged, send);
	WEFT_GUARDED(tagged, senddata);
	WEFT_GUARDED(rma, read);
	WEFT_GUARDED(rma, write);
	WEFT_GUARDED(rma, inject);
	WEFT_GUARDED(atomic, write);
	WEFT_GUARDED(atomic, readwrite);
	WEFT_GUARDED(atomic, compwrite);
};

/* What the application calls through: an endpoint itself, an alias, or a scalable context. */
struct weft_handle {
	struct fid_ep fid;
	struct weft_ep *ep;
	uint64_t tx_flags, rx_flags; /* the default operation flags */
	struct fi_ops_msg msg; /* the general calls, with the fast paths that `tune` put in */
	struct fi_ops_tagged tagged;
	struct fi_ops_rma rma;
	struct fi_ops_atomic atomic;
	struct {
		struct fi_ops_msg msg;
		struct fi_ops_tagged tagged;
		struct fi_ops_rma rma;
		struct fi_ops_atomic atomic;
	} local; /* where a device's fast paths send the calls for peers on this host */
	struct weft_guarded guarded;
	struct weft_list link;
};

/* An extension's transfer that is posted bit by bit. Later transmits wait behind it. */
struct weft_errand {
	/* Posts what fits. Returns -FI_EAGAIN while more is left. */
	int (*step)(struct weft_errand *errand, struct weft_channel *channel);
	/* Called once there will be no more steps, with an error if it was cut short. */
	void (*end)(struct weft_errand *errand, struct weft_ep *ep, int err);
};

/* What differs between endpoint types. A NULL entry means that there is no such thing. */
struct weft_ep_class {
	/* These run under the lock of an enabled endpoint. An error flushes any waiting chain. */
	ssize_t (*transmit)(struct weft_ep *ep, const struct weft_xfer *xfer);
	ssize_t (*receive)(struct weft_ep *ep, const struct weft_xfer *xfer);
	int (*cancel)(struct weft_ep *ep, void *context);
	/*
	 * For extensions: the connected channel that leads to `addr`, with nothing waiting in
	 * software before it, its slots owned by `ep`. -FI_EAGAIN until that is so.
	 */
	int (*route)(struct weft_ep *ep, fi_addr_t addr, struct weft_channel **channel);
	/* After that, for a read or a write: whether fences let one with these flags go now. */
	bool (*admits)(struct weft_channel *channel, uint64_t flags);
	/* After that too, for more requests than the channel ever holds. NULL if there are none. */
	int (*run_errand)(struct weft_channel *channel, struct weft_errand *errand);
	/* Of a shared context: the endpoint whose CQ gets the entries that belong to no message. */
	struct weft_ep *(*reporter)(struct weft_ep *srx);
	/* For fi_tx_size_left and fi_rx_size_left: how many more operations there is room for. */
	size_t (*room)(struct weft_ep *ep, bool receive);
	/* Adds the figures that ep->stats and ep->post_counts don't hold yet. */
	void (*count)(struct weft_ep *ep, struct fi_weft_stats *stats,
		      struct weft_post_counts *posts);

	/* These run with no lock held. `enable` calls weft_ep_start, and undoes it if it fails. */
	int (*enable)(struct weft_ep *ep);
	bool lazy; /* `enable` waits for the first transfer */
	/* Puts fast paths into a handle's freshly reset tables, as far as its flags allow. */
	void (*tune)(struct weft_handle *handle);
	/* Lingers, calls weft_ep_destroy, and frees the endpoint. */
	void (*close)(struct weft_ep *ep);
	struct fi_ops_cm *cm; /* entries may be NULL; each is given the endpoint's own handle */
};

/* The kinds of operation that a counter can be bound to. They are neighbouring bits. */
#define WEFT_REMOTE_FLAGS (FI_REMOTE_READ | FI_REMOTE_WRITE)
#define WEFT_COUNTED_FLAGS (FI_READ | FI_WRITE | FI_RECV | FI_SEND | WEFT_REMOTE_FLAGS)

enum { WEFT_COUNTERS = 6 };

_Static_assert(WEFT_COUNTED_FLAGS == FI_READ * ((1 << WEFT_COUNTERS) - 1), "counters are by bit");

enum { WEFT_SIZE_OPTIONS = 8 }; /* the longest message and inject of each of four kinds */

struct weft_ep {
	struct weft_handle handle;
	struct weft_lock *lock; /* the loop's, from weft_ep_start on */
	struct weft_cq *tx_cq, *rx_cq;
	uint64_t tx_always; /* FI_COMPLETION if there is a tx_cq and it isn't selective */
	uint64_t rx_always; /* likewise */
	uint64_t tx_allowed, rx_allowed; /* FI_COMPLETION if there is such a CQ, until closing */
	uint64_t counted; /* WEFT_HOOKED, and FI_SEND and so on for each bound counter */
	struct fi_weft_stats stats;
	struct weft_post_counts post_counts; /* of channels that are gone */

	const struct weft_ep_class *class;
	struct weft_domain *domain;
	struct weft_loop *loop;
	struct fi_info *info; /* a copy, with every limit filled in */
	enum weft_flavor flavor;
	uint64_t caps;
	size_t max_message, inject_size, iov_limit, rma_iov_limit; /* which the calls enforce */
	uint64_t unable; /* the kinds of operation and the flags that get -FI_EOPNOTSUPP */
	size_t lowered[WEFT_SIZE_OPTIONS]; /* by fi_setopt, plus one; else 0 */
	size_t min_multi_recv;
	size_t cm_data_size;
	struct weft_cntr *counters[WEFT_COUNTERS]; /* entry i is for FI_READ << i */
	struct weft_eq *eq;
	struct weft_av *av;
	struct weft_av_user av_binding; /* keeps it open; a class attaches a user of its own */
	struct weft_ep *srx; /* the shared receive context, of the same flavor */
	bool has_stx; /* a shared transmit context has been bound, and may have closed since */
	struct weft_region_party region_events; /* with FI_RMA_EVENT */
	struct weft_list handles;
	struct weft_held *_Atomic triggers; /* triggered operations; made on first use */
	struct weft_groups *groups; /* collectives */
	struct weft_protector *protector; /* protected transfers; made on first use */
	struct weft_lender *lender; /* one-shot keys; likewise */
	atomic_uint users; /* aliases; of a shared context, its endpoints */
	atomic_bool enabled; /* it has its lock and its loop, and can move data */
	bool dormant; /* fi_enable has succeeded, and left the rest to weft_ep_wake; stays set */
	bool shm; /* it may reach the peers on its host through shared memory */
	bool closing; /* nothing more is reported */

	/*
	 * With FI_HMEM, `class` is `gpu_class`, which passes on to `host_class`: see
	 * api/ep/gpu.h.
	 */
	struct weft_gpu_user gpu;
	struct weft_ep_class gpu_class, host_class;
};

/*
 * Fills in a zeroed endpoint. `fclass` is FI_CLASS_EP, or FI_CLASS_SRX_CTX for a shared receive
 * context, which needs no bindings and which its constructor enables.
 */
int weft_ep_init(struct weft_ep *ep, const struct weft_ep_class *class, struct weft_domain *domain,
		 const struct fi_info *info, size_t fclass, void *context);

/*
 * Makes a zeroed endpoint, at the start of its own allocation, an enabled shared receive context of
 * the domain's flavor. On error it has been freed.
 */
int weft_srx_open(struct weft_ep *ep, const struct weft_ep_class *class, struct weft_domain *domain,
		  const struct fi_rx_attr *attr, struct fid_ep **srx, void *context);

/*
 * The name that an endpoint asks for with `addr`, which may be NULL or the wildcard host: then the
 * host is the domain's. Returns -FI_EADDRNOTAVAIL, with a log line, for another device's.
 */
int weft_ep_choose_name(const struct weft_ep *ep, const void *addr, size_t len,
			union weft_addr *name);

/* Undoes weft_ep_init, every binding and weft_ep_start. With no lock held. */
void weft_ep_destroy(struct weft_ep *ep);

/* Holds the loop, and has the endpoint's CQs and counters drive it. With no lock held. */
int weft_ep_start(struct weft_ep *ep, struct weft_loop *loop);
/* The same with a loop that is opened for it, as by weft_domain_loop. */
int weft_ep_start_own(struct weft_ep *ep, size_t buffers);
void weft_ep_stop(struct weft_ep *ep);

/* As fi_ep_bind and fi_enable do. Enabling twice is harmless. */
int weft_ep_bind(struct weft_ep *ep, struct fid *fid, uint64_t flags);
int weft_ep_enable(struct weft_ep *ep);

/* Finishes enabling a dormant endpoint. -FI_EOPBADSTATE before fi_enable. With no lock held. */
int weft_ep_wake(struct weft_ep *ep);

/* As fi_close does, but with no check for users: marks it closing, then calls the class. */
void weft_ep_close(struct weft_ep *ep);

/* Makes `handle` one more way into `ep`. Its fid.fid.ops may be replaced by a changed copy. */
void weft_handle_init(struct weft_handle *handle, struct weft_ep *ep, size_t fclass, void *context);
void weft_handle_destroy(struct weft_handle *handle);

/* Chooses the tables of all its handles again, after its state or its bindings have changed. */
void weft_ep_tune(struct weft_ep *ep);

static inline struct weft_handle *weft_handle_of(struct fid_ep *fid)
{
	return weft_container(fid, struct weft_handle, fid);
}

/* The endpoint behind any handle's fid. */
static inline struct weft_ep *weft_ep_of(struct fid *fid)
{
	return weft_container(fid, struct weft_handle, fid.fid)->ep;
}

/* Enter and leave the lock of an endpoint that may not have one yet. */
static inline void weft_ep_enter(struct weft_ep *ep)
{
	if (ep->lock)
		weft_lock_enter(ep->lock);
}

static inline void weft_ep_leave(struct weft_ep *ep)
{
	if (ep->lock)
		weft_lock_leave(ep->lock);
}

/* Whether messages carry our own header, as on RDM and framed MSG endpoints. */
static inline bool weft_ep_framed(const struct weft_ep *ep)
{
	return ep->flavor != WEFT_MSG_PLAIN && ep->flavor != WEFT_DGRAM;
}

/* Whether calls that take no flags want a CQ entry and none of `unwanted`. */
static inline bool weft_handle_plain(const struct weft_handle *handle, uint64_t unwanted)
{
	uint64_t flags = handle->tx_flags | handle->ep->tx_always;

	return handle->ep->tx_cq && (flags & (FI_COMPLETION | unwanted)) == FI_COMPLETION;
}

static inline void weft_traffic_add(struct fi_weft_traffic *traffic, size_t bytes)
{
	traffic->messages++;
	traffic->bytes += bytes;
}

static inline void weft_traffic_undo(struct fi_weft_traffic *traffic, size_t bytes)
{
	traffic->messages--;
	traffic->bytes -= bytes;
}

#endif
