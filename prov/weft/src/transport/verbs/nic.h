/* An open RDMA device and its protection domain. Any thread may use it. */
#ifndef WEFT_TRANSPORT_VERBS_NIC_H
#define WEFT_TRANSPORT_VERBS_NIC_H

#include "transport/transport.h"
#include "transport/verbs/cm/paths.h"
#include <infiniband/verbs.h>

struct weft_nic {
	struct weft_device device;
	struct ibv_context *context;
	struct ibv_pd *pd;
	/* Whether it has ever said that a failed pair is done with its SRQ, and ever failed to. */
	atomic_bool has_told, has_kept_quiet;
	pthread_mutex_t event_lock;
	struct weft_watch watch;
	struct weft_paths paths;
	pthread_mutex_t loopback_lock;
	struct weft_loopback *loopback; /* made on first use */
	pthread_mutex_t mover_lock;
	struct weft_mover *mover; /* likewise */
	struct ibv_cq *filler; /* on Soft-iWARP: see nic.c */
	struct weft_region beacon; /* on iWARP: the source and the sink of acknowledging reads */
};

/* For struct weft_transport, and the next two for struct weft_pd. */
int weft_nic_open(struct weft_device **device, const struct weft_port *port,
		  void (*notify)(void *arg, int err, int event), void *arg);
void weft_nic_close(struct weft_device *device);
int weft_nic_pin(struct weft_pd *pd, struct weft_region *region);
int weft_nic_unpin(struct weft_pd *pd, struct weft_region *region);

/* The IBV_ACCESS_* flags for a region's access. */
unsigned weft_nic_access(const struct weft_nic *nic, uint64_t access);

/* Reads and logs the asynchronous events that are waiting. */
void weft_nic_read_events(struct weft_nic *nic);

static inline struct weft_nic *weft_nic_of(struct weft_device *device)
{
	return weft_container(device, struct weft_nic, device);
}

static inline const char *weft_nic_name(const struct weft_nic *nic)
{
	return nic->device.port.device;
}

static inline const struct weft_limits *weft_nic_limits(const struct weft_nic *nic)
{
	return &nic->device.port.limits;
}

#endif
