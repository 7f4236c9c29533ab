/*
 * A channel to a process of this host: a ring each way, and a socket. Neither process touches the
 * other's own memory. An access travels as records, and its target checks the key and copies.
 */
#ifndef WEFT_TRANSPORT_SHM_CHANNEL_H
#define WEFT_TRANSPORT_SHM_CHANNEL_H

#include "transport/shm/rail.h"
#include "transport/shm/ring.h"
#include <sys/uio.h>

/* A slot's `signal`: what its request still needs. `held` is where its last record ends. */
enum weft_shm_need {
	WEFT_SHM_NOTHING,
	WEFT_SHM_READER, /* only that the peer has not gone */
	WEFT_SHM_READING, /* that the peer has passed it */
	WEFT_SHM_JOB, /* that its job ends */
};

/* A request that has records to write, or an answer to wait for. */
struct weft_shm_job {
	struct weft_list link;
	struct weft_slot *slot;
	enum weft_record_kind kind;
	struct weft_record_atomic access; /* its target shrinks as bytes move; a packet's too */
	struct iovec *next; /* of `buffers`, which shrink likewise */
	struct iovec buffers[]; /* and then any copy of their bytes */
};

/* What we owe the peer for one of its accesses. */
struct weft_shm_answer {
	enum weft_record_kind kind; /* READ; ANSWER, with `value`; or REFUSAL */
	struct weft_record_target target;
	uint64_t value;
};

enum weft_shm_state { WEFT_SHM_IDLE, WEFT_SHM_ASKING, WEFT_SHM_ACCEPTED, WEFT_SHM_CONNECTED };

/* How its incoming ring is polled. */
enum weft_shm_heat {
	WEFT_SHM_BY_BELL,
	WEFT_SHM_HOT, /* directly, and its writer knows */
	WEFT_SHM_COOLING, /* directly, in case its writer has not yet seen that it must ring */
	WEFT_SHM_COLD, /* likewise, until the next sweep */
};

struct weft_shm_channel {
	struct weft_channel channel;
	struct weft_writer out;
	uint64_t __attribute__((vector_size(16)))
	tally; /* requests and their bytes, in one store */
	struct weft_cursor in;
	int64_t rest_until; /* if not 0, polls leave that ring alone until then, in nanoseconds */
	struct weft_shm_rail *rail;

	struct weft_list jobs, fetches; /* that are being written, and that await answers */
	struct weft_shm_answer
		*answers; /* a circle of WEFT_RING_REQUESTS, made when first needed */
	unsigned first_answer, answer_count;
	bool starved; /* a packet has found no room */
	bool deaf; /* nothing more is read */
	bool gone; /* the peer reads nothing more */
	bool was_connected, stopped;
	struct weft_list busy_link;

	struct {
		uint64_t mark; /* changes when either ring moves */
		int64_t moved_at, looked_at;
		unsigned calls; /* made since it moved */
	} wait;

	enum weft_shm_heat heat;
	unsigned rings, rings_sweep; /* how often its bell has rung, since which sweep */
	uint64_t swept_at; /* its position then */

	enum weft_shm_state state;
	struct weft_shm_source source;
	struct weft_bell *bell; /* the peer's */
	unsigned bit, own_bit; /* in the peer's bell, and in ours */
	struct weft_list windows;
	struct weft_private in_memory, out_memory, bell_memory;
};

static inline struct weft_shm_channel *weft_shm_channel_of(struct weft_channel *channel)
{
	return weft_container(channel, struct weft_shm_channel, channel);
}

WEFT_INLINE void weft_shm_tally(struct weft_shm_channel *shm, uint64_t len)
{
	shm->tally += (__typeof__(shm->tally)){ 1, len };
}

/* Whether records are waiting for room, so that no new one may go straight into the ring. */
static inline bool weft_shm_queued(const struct weft_shm_channel *shm)
{
	return !weft_list_empty(&shm->jobs) || shm->answer_count;
}

/* Whether a request with these flags must wait for earlier reads and atomics. */
static inline bool weft_shm_fenced(const struct weft_shm_channel *shm, uint64_t flags)
{
	return (flags & FI_FENCE) && !weft_list_empty(&shm->fetches);
}

int weft_shm_open(struct weft_channel **channel, struct weft_rail *rail,
		  const struct weft_channel_attr *attr);
bool weft_shm_stop(struct weft_channel *channel);
void weft_shm_close(struct weft_channel *channel);
void weft_shm_keepalive(struct weft_channel *channel);
enum weft_unacked weft_shm_unacked(struct weft_channel *channel);
void weft_shm_count(const struct weft_channel *channel, struct weft_post_counts *sum);

/* Makes the incoming ring, and gives it a bit in our bell. Returns its descriptor, or an error. */
int weft_shm_make_ring(struct weft_shm_channel *shm);

/* Maps the peer's ring and bell, which makes the channel live. */
int weft_shm_join(struct weft_shm_channel *shm, const int fds[2], unsigned bit);

/* Lets go of the socket, the rings and the bit, as far as it has them. */
void weft_shm_detach(struct weft_shm_channel *shm);

/* Fails it over something that no sound peer writes. */
WEFT_COLD void weft_shm_nonsense(struct weft_shm_channel *shm, const char *fault);

#endif
