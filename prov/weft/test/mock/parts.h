/* What the files of the mock share. */
#ifndef WEFT_TEST_MOCK_PARTS_H
#define WEFT_TEST_MOCK_PARTS_H

#include "mock.h"
#include <stdlib.h>
#include <string.h>

struct mock_device {
	struct weft_device device;
	int node;
	bool further; /* than the node's first */
};

struct mock_rail {
	struct weft_rail rail;
	enum mock_kind kind;
	int node;
	struct weft_list news; /* channels that have packets or ends to hand up */
	struct weft_work wake; /* has the service thread poll */
	size_t channels;
	bool started, polling;
};

/* Memory that a key names: a region's, or a window's. */
struct mock_grant {
	struct weft_list link;
	uint32_t key;
	const struct weft_device *device;
	uintptr_t start;
	size_t len;
	uint64_t access;
	const struct mock_channel *channel; /* a window's */
	const struct mock_grant *region; /* that a window lies in, if the channel pins */
	bool active; /* a window's is not until its bind has been carried out */
};

enum mock_post { MOCK_PACKET, MOCK_ACCESS, MOCK_BIND, MOCK_REVOKE };

/* One slot's request, or a packet in its receiver's memory. */
struct mock_request {
	struct weft_list link;
	enum mock_post post;
	struct weft_request access; /* its flags and key serve the other posts too */
	struct weft_sge sges[MOCK_SGES];
	bool chained, signalled, revokes, carried_out, forged;
	int err;
	size_t len;
	uint8_t data[]; /* a packet, or the copy of a write */
};

struct mock_channel {
	struct weft_channel channel;
	struct mock_rail *rail;
	struct weft_list link, news_link;
	struct mock_channel *peer;
	int peer_node; /* -1 until it is known */
	struct mock_call *call; /* its unanswered request to connect */
	struct weft_list requests, inbox, windows, events;
	struct weft_work transmit, notify, chain;
	struct mock_request *reserved;
	size_t unsignalled;
	size_t filled; /* of its caps.buffers */
	unsigned stalled, stops_left; /* turns of `transmit`, and calls of stop, still to pass */
	bool established, phantom, probing, stopping, stopped;
	bool broken; /* a request has failed, so no later one is carried out */
	bool hoards; /* once it has failed, only its stop hands up its packets */
	bool garbled; /* a forged packet has been handed up */
	bool untold; /* its peer has gone, and it has had no event for that */
};

/* The things that exist, and the things that are waiting to happen. */
struct mock_network {
	struct weft_list channels, listeners, grants, pending;
	size_t pending_count, objects;
	size_t forgeries; /* that the provider has been handed, and has yet to log */
	uint32_t next_key;
	uint16_t next_port;
	bool refusing[MOCK_NODES][MOCK_NODES];
};

extern struct mock_network mock_network;
extern const struct weft_transport mock_transports[MOCK_KINDS];

static inline struct mock_channel *mock_channel_of(struct weft_channel *channel)
{
	return weft_container(channel, struct mock_channel, channel);
}

static inline bool mock_is_further(const struct weft_rail *rail)
{
	return weft_container(rail->device, struct mock_device, device)->further;
}

static inline bool mock_overlap(uintptr_t a, size_t a_len, uintptr_t b, size_t b_len)
{
	return a_len && b_len && a < b + b_len && b < a + a_len;
}

/* network.c. Allocations are zeroed, and counted until they are freed. */
void *mock_alloc(size_t size);
void mock_free(void *object);
void mock_schedule(struct weft_work *work); /* for a later mock_step; may be repeated */
void mock_unschedule(struct weft_work *work);

/* service.c */
void mock_service_reset(void);
bool mock_service_idle(void);

/* device.c */
int mock_list_ports(struct weft_port **ports);
int mock_open_device(struct weft_device **device, const struct weft_port *port,
		     void (*notify)(void *arg, int err, int event), void *arg);
void mock_close_device(struct weft_device *device);
int mock_local_atomic(struct weft_device *device, const struct weft_request *request,
		      uint64_t *old);
void mock_grant_add(struct mock_grant *grant); /* gives it a key */
struct mock_grant *mock_grant_find(uint64_t key);

/* rail.c */
int mock_open_rail(enum mock_kind kind, struct weft_rail **rail, struct weft_device *device,
		   struct weft_loop *loop);
int mock_start_rail(struct weft_rail *rail);
void mock_rail_news(struct mock_channel *channel, bool urgent);
void mock_rail_drain(struct mock_channel *channel); /* hands up all that this one has */

/* channel.c */
int mock_open(struct weft_channel **channel, struct weft_rail *rail,
	      const struct weft_channel_attr *attr);
bool mock_stop(struct weft_channel *channel);
void mock_close(struct weft_channel *channel);
void mock_keepalive(struct weft_channel *channel);
enum weft_unacked mock_unacked(struct weft_channel *channel);
void mock_count(const struct weft_channel *channel, struct weft_post_counts *sum);

/* cm.c */
int mock_bind(enum mock_kind kind, struct weft_listener **listener, union weft_addr *name);
int mock_listen(struct weft_listener *listener, struct weft_rail *rail, int tclass);
void mock_unbind(struct weft_listener *listener);
int mock_connect(struct weft_channel *channel, const union weft_addr *source,
		 const union weft_addr *dest, const void *data, size_t len);
int mock_accept(struct weft_channel *channel, void *request, const void *data, size_t len);
int mock_reject(void *request, const void *data, size_t len);
void mock_withdraw(struct mock_channel *channel);
void mock_knock(struct weft_channel *channel, const union weft_addr *source,
		const union weft_addr *dest);

/* event.c */
void mock_event_add(struct mock_channel *channel, enum weft_cm_kind kind, int err, const void *data,
		    size_t len);
void mock_event_notify(struct weft_work *work);
void mock_hang_up(struct mock_channel *channel); /* withdraws its call, and tells its peer */

/* post.c */
int mock_reserve(struct weft_channel *channel, struct weft_tx *tx, size_t least);
int mock_commit(struct weft_channel *channel, struct weft_tx *tx, weft_done *done, void *context,
		uint64_t flags);
int mock_commit_from(struct weft_channel *channel, struct weft_tx *tx, const struct weft_sge *rest,
		     weft_done *done, void *context, uint64_t flags);
int mock_commit_revoking(struct weft_channel *channel, struct weft_tx *tx, uint32_t key,
			 weft_done *done, void *context, uint64_t flags);
ssize_t mock_access(struct weft_channel *channel, const struct weft_request *request);
int mock_post_admit(struct mock_channel *channel); /* 0, or the error of a post made now */
struct mock_request *mock_request_alloc(enum mock_post post, size_t len);
void mock_post(struct mock_channel *channel, struct mock_request *request, weft_done *done,
	       void *context, uint64_t flags);
void mock_post_chain(struct weft_work *work);

/* carry.c */
void mock_carry(struct weft_work *work);

/* window.c */
int mock_get_window(struct weft_channel *channel, struct weft_window **window);
void mock_put_window(struct weft_channel *channel, struct weft_window *window, bool revoked);
int mock_bind_window(struct weft_channel *channel, struct weft_window *window,
		     const struct weft_loan *loan, weft_done *done, void *context, uint64_t flags);
int mock_revoke_window(struct weft_channel *channel, struct weft_window *window, weft_done *done,
		       void *context, uint64_t flags);
void mock_window_carry_out(const struct mock_request *request);
void mock_window_revoke_from_afar(struct mock_channel *owner, uint32_t key);
void mock_windows_end(struct mock_channel *channel);

#endif
