/*
 * What a transport supplies. A device is a transport opened for a domain. A rail is a transport on
 * one loop: it polls, and carries that loop's channels. A listener takes the requests for a name.
 */
#ifndef WEFT_TRANSPORT_TRANSPORT_H
#define WEFT_TRANSPORT_TRANSPORT_H

#include "transport/channel.h"
#include "transport/port.h"
#include "transport/request.h"

struct weft_device {
	const struct weft_transport *transport;
	struct weft_pd pd;
	struct weft_port port;
	/* Told, on any thread, of an event about the whole device or its port. May be NULL. */
	void (*notify)(void *arg, int err, int event);
	void *notify_arg;
};

/* A packet, which stays where it is until the delivery returns. Its sender may still change it. */
struct weft_arrival {
	const uint8_t *data; /* at least 16 bytes are readable */
	size_t len; /* 0 if the peer sent something that is no packet */
	struct weft_channel *channel;
};

/* Hands over one or more packets, each channel's in order. It may post, but not poll. */
typedef void weft_deliver(const struct weft_arrival *arrivals, size_t count);

struct weft_rail_counts {
	uint64_t refills, low_water; /* of a shared receive queue */
};

struct weft_rail {
	struct weft_poller poller;
	const struct weft_transport *transport;
	struct weft_device *device; /* the domain's, whichever transport this is */
	weft_deliver *deliver;
	struct weft_rail_counts counts;
	size_t channel_bytes; /* once started: what each of many channels pins, or 0 */
	size_t pin_limit; /* with that: the process's limit, or SIZE_MAX */
};

enum { WEFT_CM_DATA_MAX = 56 }; /* the least that a request, an accept and a reject all carry */

enum { WEFT_LOCATOR_BYTES = 24 };

enum weft_cm_kind {
	WEFT_CM_REQUEST, /* to a listener */
	WEFT_CM_CONNECTED, /* the channel is up, at either end; or a datagram peer has answered */
	WEFT_CM_REJECTED, /* by the peer, or by its kernel if there is no listener */
	WEFT_CM_FAILED,
	WEFT_CM_CLOSED,
	WEFT_CM_HOST_ALIVE, /* the answer to a knock */
};

struct weft_cm_event {
	enum weft_cm_kind kind;
	int err; /* for REJECTED, FAILED and CLOSED */
	int status; /* the transport's own code */
	const void *data; /* the peer's private data, perhaps padded */
	size_t len;
	/* REQUEST: the transport's own. It is dropped unless the handler accepts or rejects it. */
	void *request;
	union weft_addr from; /* REQUEST: the host that made it */
	const void *datagram; /* CONNECTED, for a datagram peer: the transport's own */
};

struct weft_listener {
	const struct weft_transport *transport;
	struct weft_rail *rail; /* once it listens */
	/* On the service thread, under the rail's lock. Any event but a request leaves it deaf. */
	void (*on_event)(struct weft_listener *listener, const struct weft_cm_event *event);
	void *user;
};

/* Which copy of the fast paths serves a transport's channels: see proto/transmit.h. */
enum weft_path { WEFT_PATH_GENERAL, WEFT_PATH_DEVICE, WEFT_PATH_LOCAL, WEFT_PATHS };

/*
 * Functions return 0 or a negative FI_E* code. A post returns -FI_EAGAIN when a later poll will
 * make room, -FI_ENOTCONN while the channel is down, and with any error has posted nothing. Its
 * `flags` go in the slot. Of them, FI_MORE lets it wait for weft_loop_flush, and FI_FENCE holds it
 * until earlier reads and atomics have ended. Every post flushes any other channel's chain.
 */
struct weft_transport {
	const char *name;
	enum weft_path path;

	/* Devices; with no lock held. Returns how many ports there are; the caller frees *ports. */
	int (*list_ports)(struct weft_port **ports);
	/* Sets all but `notify`, which may be called from then on. */
	int (*open_device)(struct weft_device **device, const struct weft_port *port,
			   void (*notify)(void *arg, int err, int event), void *arg);
	void (*close_device)(struct weft_device *device);
	/*
	 * Does one of the atomic opcodes on our own memory, as this device would for a peer, and
	 * waits for it. The key has been checked. Any thread may call it, under a loop's lock.
	 */
	int (*local_atomic)(struct weft_device *device, const struct weft_request *request,
			    uint64_t *old);
	/* Words for a status code, and for an event that `notify` was given, or NULL. */
	const char *(*status_text)(int code);
	const char *(*event_text)(int event);

	/* Rails; with no lock held. The loop owns it. At most `buffers` are posted at once. */
	int (*open_rail)(struct weft_rail **rail, struct weft_device *device,
			 struct weft_loop *loop, size_t buffers);
	/*
	 * Readies it for packets, once `deliver` is set. The loop's close undoes this. A device's
	 * rail that is never started still has channels, for windows and for reads into one
	 * registered buffer.
	 */
	int (*start_rail)(struct weft_rail *rail);

	/* Listeners. Takes a name, choosing its port if that is 0; with no lock held. */
	int (*bind)(struct weft_listener **listener, union weft_addr *name);
	/* Under the rail's lock, once on_event is set. */
	int (*listen)(struct weft_listener *listener, struct weft_rail *rail, int tclass);
	/* Under the lock of its rail, if it has one. */
	void (*unbind)(struct weft_listener *listener);

	/*
	 * All the rest run under the loop's lock, and never sleep. Opening gives -FI_ENOMEM when
	 * pinned memory or the device's channels have run out, which closing others may mend.
	 */
	int (*open)(struct weft_channel **channel, struct weft_rail *rail,
		    const struct weft_channel_attr *attr);
	/*
	 * Asks `dest` to connect, withdrawing any earlier request; not on a `spent` channel. One
	 * event will follow, unless it fails at once: with -FI_EHOSTUNREACH if this transport can't
	 * reach that host, with -FI_ECONNREFUSED if nobody listens.
	 */
	int (*connect)(struct weft_channel *channel, const union weft_addr *source,
		       const union weft_addr *dest, const void *data, size_t len);
	/* For a channel on the listener's rail, live from now. CONNECTED or a failure follows. */
	int (*accept)(struct weft_channel *channel, void *request, const void *data, size_t len);
	int (*reject)(void *request, const void *data, size_t len);
	/*
	 * In place of connecting, where its pd has `gpu.card`: says where a channel is, and brings
	 * it up towards another of this host that has said so. Post nothing until both have joined.
	 */
	int (*locate)(struct weft_channel *channel, uint8_t locator[WEFT_LOCATOR_BYTES]);
	int (*join)(struct weft_channel *channel, const uint8_t locator[WEFT_LOCATOR_BYTES]);
	/* While a request or accept is unanswered: a live host gives HOST_ALIVE, maybe at once. */
	void (*knock)(struct weft_channel *channel, const union weft_addr *source,
		      const union weft_addr *dest);
	/*
	 * Takes it down, for the reason in `error`. Returns true once every request has ended, all
	 * that arrived has been delivered, every key has ended and the peer can reach no memory
	 * through it. Until then, call it again after a poll. One that is not live stops at once.
	 * It may poll.
	 */
	bool (*stop)(struct weft_channel *channel);
	/* Frees a stopped one, and tells the peer. */
	void (*close)(struct weft_channel *channel);

	/* Finds room for a packet of tx->size bytes, or if it must for as few as `least`. */
	int (*reserve)(struct weft_channel *channel, struct weft_tx *tx, size_t least);
	/* Sends it. It ends once it is in the peer's memory, whether or not the peer is polling. */
	int (*commit)(struct weft_channel *channel, struct weft_tx *tx, weft_done *done,
		      void *context, uint64_t flags);
	/*
	 * With caps.revokes: the same, and ends the key of one of the peer's windows. The peer
	 * finds that window `revoked` by the time that it is handed the packet.
	 */
	int (*commit_revoking)(struct weft_channel *channel, struct weft_tx *tx, uint32_t key,
			       weft_done *done, void *context, uint64_t flags);
	/*
	 * With caps.pins and caps.sges of 2 or more: as `commit`, for a packet that goes on in a
	 * registered buffer, which must last until `done`. It may give -FI_ENOBUFS as `access`
	 * does.
	 */
	int (*commit_from)(struct weft_channel *channel, struct weft_tx *tx,
			   const struct weft_sge *rest, weft_done *done, void *context,
			   uint64_t flags);
	/*
	 * Returns how many bytes it has taken, which of a single buffer may be fewer than all. It
	 * gives -FI_ENOBUFS if that buffer has no region and no copy can be made for it now.
	 */
	ssize_t (*access)(struct weft_channel *channel, const struct weft_request *request);

	/* Putting one back ends its key by force, unless `revoked` says a revoke has ended it. */
	int (*get_window)(struct weft_channel *channel, struct weft_window **window);
	void (*put_window)(struct weft_channel *channel, struct weft_window *window, bool revoked);
	/* These two are posts. A bind may give -FI_EAGAIN until earlier requests have ended. */
	int (*bind_window)(struct weft_channel *channel, struct weft_window *window,
			   const struct weft_loan *loan, weft_done *done, void *context,
			   uint64_t flags);
	int (*revoke_window)(struct weft_channel *channel, struct weft_window *window,
			     weft_done *done, void *context, uint64_t flags);

	/*
	 * Sees that the channel fails if the peer is gone, and that slots come free. Call it again
	 * after a poll, until all those that are waited for have.
	 */
	void (*keepalive)(struct weft_channel *channel);
	/* For weft_loop_linger. */
	enum weft_unacked (*unacked)(struct weft_channel *channel);
	void (*count)(const struct weft_channel *channel, struct weft_post_counts *sum);
};

/* Set by provider.c; a test may put its own in their place before it opens anything. */
struct weft_transports {
	const struct weft_transport *device; /* for RDMA devices */
	const struct weft_transport *local; /* between the processes of one host; may be NULL */
};

extern struct weft_transports weft_transports;

static inline struct weft_rail *weft_rail_of(struct weft_poller *poller)
{
	return weft_container(poller, struct weft_rail, poller);
}

/* A domain's loops have the rail of its own transport first. */
static inline struct weft_rail *weft_loop_rail(const struct weft_loop *loop)
{
	return weft_rail_of(loop->pollers);
}

#endif
