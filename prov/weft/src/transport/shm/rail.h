/* Shared memory on one loop: its sockets, its bell, and the few rings that it polls directly. */
#ifndef WEFT_TRANSPORT_SHM_RAIL_H
#define WEFT_TRANSPORT_SHM_RAIL_H

#include "transport/shm/private.h"
#include "transport/transport.h"
#include "wire/ring.h"

enum { WEFT_SHM_ACTIVE = 8 };

struct weft_shm_channel;

/* A socket that the service thread attends to, under the loop's lock. */
struct weft_shm_source {
	struct weft_private socket;
	void (*ready)(struct weft_shm_source *source);
};

struct weft_shm_rail {
	struct weft_rail rail; /* its poller's descriptor is an eventfd */
	struct weft_bell *bell; /* NULL until it starts */
	struct weft_list busy; /* channels with requests to end, or with records to write */
	unsigned polls;
	unsigned active_count;
	struct weft_shm_channel *active[WEFT_SHM_ACTIVE];
	bool armed; /* someone sleeps on the eventfd */
	bool visiting; /* the service thread is answering a call */
	unsigned sweeps, polls_at_visit;
	bool has_events; /* on its sockets, as of `events_seen_at` */
	int64_t events_seen_at;
	struct weft_work parked, tick;

	struct weft_shm_channel **by_bit;
	size_t bits, live_count;
	struct weft_hash windows; /* that are bound, by key */
	uint32_t last_key;

	struct weft_private bell_memory;
	int bell_fd, epoll_fd;
	struct weft_watch watch;
};

static inline struct weft_shm_rail *weft_shm_rail_of(struct weft_rail *rail)
{
	return weft_container(rail, struct weft_shm_rail, rail);
}

int weft_shm_rail_open(struct weft_rail **opened, struct weft_device *device,
		       struct weft_loop *loop, size_t buffers);
int weft_shm_rail_start(struct weft_rail *base);

/* The rest run under the loop's lock. This one may be repeated, with `source` at a new address. */
int weft_shm_rail_watch(struct weft_shm_rail *rail, struct weft_shm_source *source, bool edges);

/* Closes the source's socket, if it has one. */
void weft_shm_rail_drop(struct weft_shm_rail *rail, struct weft_shm_source *source);

/* Whether any socket has had something to say, as of a moment ago. */
bool weft_shm_rail_has_events(struct weft_shm_rail *rail);

/* Ends the sleep of whoever has armed it. */
void weft_shm_rail_wake(struct weft_shm_rail *rail);

#endif
