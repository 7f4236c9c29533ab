/* An open device and its protection domain. Any thread may use it. */
#ifndef WEFT_TRANSPORT_VERBS_DEVICE_H
#define WEFT_TRANSPORT_VERBS_DEVICE_H

#include "base/service.h"
#include "transport/verbs/port.h"
#include <infiniband/verbs.h>
#include <stdatomic.h>

struct weft_device {
	struct ibv_context *context;
	struct ibv_pd *pd;
	char name[64];
	uint8_t port; /* the one whose events matter */
	struct weft_limits limits;
	atomic_size_t pinned; /* bytes registered */
	/* Told, on any thread, of an event about the whole device or its port. May be NULL. */
	void (*notify)(struct weft_device *device, int err, int event);
	/* Whether it has ever said that a failed pair is done with its SRQ, and ever failed to. */
	atomic_bool has_told, has_kept_quiet;
	pthread_mutex_t event_lock;
	struct weft_watch watch;
};

/* Both with no lock held. The caller zeroes *device and may set `notify` first. */
int weft_device_open(struct weft_device *device, const struct weft_port *port);
void weft_device_close(struct weft_device *device);

/* Reads and logs asynchronous events, waiting up to timeout_ms for the first. */
void weft_device_read_events(struct weft_device *device, int timeout_ms);

#endif
