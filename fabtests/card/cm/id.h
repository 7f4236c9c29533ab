/* rdma_cm's identifiers, and the channels on which their events wait. */
#ifndef CARD_ID_H
#define CARD_ID_H

#include <errno.h>
#include <netinet/in.h> /* before the kernel's version of it */
#include <rdma/rdma_user_cm.h>

#include "base/file.h"
#include "base/timer.h"
#include "nic/port.h"

/* librdmacm's header has these too, but it can't be included beside the kernel's. */
enum event_type {
	EVENT_ADDR_RESOLVED,
	EVENT_ADDR_ERROR,
	EVENT_ROUTE_RESOLVED,
	EVENT_ROUTE_ERROR,
	EVENT_CONNECT_REQUEST,
	EVENT_CONNECT_RESPONSE,
	EVENT_CONNECT_ERROR,
	EVENT_UNREACHABLE,
	EVENT_REJECTED,
	EVENT_ESTABLISHED,
	EVENT_DISCONNECTED,
};

enum { DATAGRAM_QKEY = 0x01234567 };

enum id_state {
	ID_IDLE,
	ID_BOUND,
	ID_LISTENING,
	ID_RESOLVING,
	ID_ADDRESS_RESOLVED,
	ID_ROUTE_RESOLVED,
	ID_REQ_SENT,
	ID_REQ_RECEIVED,
	ID_REP_SENT,
	ID_REP_RECEIVED,
	ID_ESTABLISHED,
	ID_DREQ_SENT,
	ID_DREQ_RECEIVED,
	ID_ENDED,
};

struct channel {
	struct file *file;
	struct process *opener;
	uint64_t credentials;
	unsigned int host;
	LIST_HEAD(, id) ids;
	TAILQ_HEAD(, event) events;
};

struct id {
	LIST_ENTRY(id) channel_link, port_link;
	struct channel *channel;
	uint32_t number;
	uint64_t user_handle;
	uint16_t space;
	bool datagram, holds_port, reuses_address, only_its_family, has_path;
	enum id_state state;
	unsigned int events_read, events_waiting, backlog;
	union address source, destination;
	struct port *port, *peer_port;
	uint32_t peer; /* its number, once known */
	struct timer timer;
	/* What its queue pair needs. */
	uint32_t peer_qp_number, psn, peer_psn;
	uint8_t reads_in, reads_out, retries, rnr_retries, ack_timeout, tos, service_level;
	struct rdma_ucm_ece ece; /* for its request or its answer */
};

struct id *id_create(struct channel *channel, uint16_t space, bool datagram);

/* It first tells its peer what that needs to know. */
void id_destroy(struct id *id);

struct id *id_find(uint32_t number);

/* Queues an event, and returns it for the caller to add to. */
struct rdma_ucm_event_resp *id_raise(struct id *id, enum event_type type, int status);

/* The same for a request, which came to `listener` and made `child`. */
struct rdma_ucm_event_resp *id_raise_request(struct id *listener, struct id *child);

/* Its unread events move with it. */
void id_migrate(struct id *id, struct channel *channel);

/* Returns false if there is none. */
bool channel_take_event(struct channel *channel, struct rdma_ucm_event_resp *taken);

#endif
