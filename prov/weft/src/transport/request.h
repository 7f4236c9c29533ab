/* What can be posted on a channel: packets, accesses to the peer's memory, and loans of ours. */
#ifndef WEFT_TRANSPORT_REQUEST_H
#define WEFT_TRANSPORT_REQUEST_H

#include "base/buffers.h"
#include "mem/region.h"
#include "transport/slot.h"
#include <rdma/fi_domain.h>

enum { WEFT_TX_SPACE = 512 };

/* A packet being built, between a reserve and its commit. Nothing else may be posted meanwhile. */
struct weft_tx {
	uint8_t *start; /* where to write it */
	size_t size;
	bool shared; /* set by a reserve if another core will read it: see weft_hand_over */
	void *held; /* the transport's own, like the next */
	uint8_t space[WEFT_TX_SPACE];
};

/* The bits of a `way`: a constant that says which cases a copy of a fast path must handle. */
enum {
	WEFT_TX_CHAINS = 1 << 0, /* its flags may have FI_MORE */
	WEFT_TX_LONG = 1 << 1, /* it may be longer than caps.inline_size, and than WEFT_BRIEF */
};

/* Fills `len` bytes of it, at `to`. */
static inline void weft_tx_gather(const struct weft_tx *tx, void *to,
				  const struct weft_buffers *buffers, size_t offset, size_t len)
{
	(tx->shared ? weft_buffers_hand_over : weft_buffers_gather)(buffers, offset, to, len);
}

enum weft_opcode {
	WEFT_WRITE,
	WEFT_READ,
	/* On one aligned 64-bit integer. The old value goes to the one buffer, if not NULL. */
	WEFT_ATOMIC_READ,
	WEFT_FETCH_ADD,
	WEFT_COMPARE_SWAP,
};

/* For FI_SUM, FI_ATOMIC_READ or FI_CSWAP. */
static inline enum weft_opcode weft_opcode_of_atomic(unsigned op)
{
	if (op == FI_ATOMIC_READ)
		return WEFT_ATOMIC_READ;
	return op == FI_CSWAP ? WEFT_COMPARE_SWAP : WEFT_FETCH_ADD;
}

struct weft_sge {
	void *addr;
	size_t len; /* not 0 */
	const struct weft_region *region; /* may be NULL if it is the request's only buffer */
};

/*
 * An access. The peer's application takes no part in it. It passes no earlier packet, write or
 * atomic, and no later packet passes it unless it is a read. A wrong key, address or access ends it
 * with -FI_EACCES and fails the channel. The buffers must last until `done`, but the list need not.
 */
struct weft_request {
	enum weft_opcode opcode;
	const struct weft_sge *sges;
	size_t count; /* 0 for an empty read or write, whose key is not looked at */
	uint64_t remote, key;
	uint64_t operand, compare;
	weft_done *done;
	void *context;
	uint64_t flags; /* as for a commit. With FI_INJECT a write is copied whole, or refused */
};

/* An access with one buffer, apart from it so that both can live in registers. */
struct weft_access {
	struct weft_request request; /* but for `sges` and `count` */
	struct weft_sge buffer;
};

/* Hands it to a transport's `access`. */
WEFT_INLINE ssize_t weft_access_post(ssize_t (*post)(struct weft_channel *channel,
						     const struct weft_request *request),
				     struct weft_channel *channel, const struct weft_access *access)
{
	struct weft_request request = access->request;
	struct weft_sge buffer = access->buffer;

	request.sges = &buffer;
	request.count = 1;
	return post(channel, &request);
}

/* A key to part of our memory, good on one channel until it is revoked or the channel stops. */
struct weft_window {
	uint32_t key; /* set by each bind; never that of an open region */
	bool revoked; /* by the peer, since that bind, so it must not be revoked again */
	struct weft_window **watcher; /* if set, a pointer that is cleared when the channel stops */
	struct weft_region *lender; /* if set, its `loans` falls however the key ends */
};

/* The longest window that every channel binds. */
#define WEFT_WINDOW_MAX (1ULL << 31)

struct weft_loan {
	const struct weft_region *region; /* that holds the bytes, if the channel pins */
	const void *buf;
	size_t len;
	uint64_t access; /* FI_REMOTE_READ, FI_REMOTE_WRITE */
};

/* For transports, once a key has ended. Giving the window back clears `watcher` without this. */
static inline void weft_window_ended(struct weft_window *window)
{
	if (window->watcher)
		*window->watcher = NULL;
	if (window->lender)
		atomic_fetch_sub(&window->lender->loans, 1);
	window->watcher = NULL;
	window->lender = NULL;
}

#endif
