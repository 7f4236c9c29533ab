/*
 * Two rails of shared memory in one thread, each on a loop and a device of its own. The test holds
 * both locks, except inside rig_serve. Waits are counted in rounds, never in time.
 */
#ifndef WEFT_TEST_SHM_RIG_H
#define WEFT_TEST_SHM_RIG_H

#include "../unit.h"
#include "service.h"
#include "transport/shm/channel.h"
#include "transport/shm/shm.h"

enum { RIG_MEMORY = 256 << 10, RIG_ROUNDS = 10000 };

struct end {
	struct end *peer;
	struct weft_device *device;
	struct weft_loop *loop;
	struct weft_rail *rail;
	struct weft_listener *listener;
	union weft_addr name;
	struct weft_channel *channel; /* stopped as soon as it fails */

	uint8_t *memory; /* RIG_MEMORY bytes, at first zeros, which the peer may read and write */
	struct weft_region region;
	struct weft_list expected; /* packets that have been sent to it */

	bool rejects; /* requests, in place of accepting them */
	int requests, accept_error;
	int events;
	struct weft_cm_event event; /* the last, with its data in `event_data` */
	uint8_t event_data[WEFT_CM_DATA_MAX];
};

extern struct end a, b;

/* A packet on its way. When it arrives, each `byte` that is set must hold its `value`. */
struct packet {
	struct weft_list link;
	struct {
		const uint8_t *byte;
		uint8_t value;
	} probes[2];
	size_t len;
	uint8_t data[];
};

/* The context of a request whose `done` is rig_done. */
struct outcome {
	bool ended;
	int err;
};

weft_done rig_done;

/* Opening leaves both listening. Closing checks that no descriptor or shared mapping is left. */
int rig_open(void **state);
int rig_close(void **state);
size_t rig_descriptors(void);
size_t rig_mappings(void);

/* Gives the end a fresh channel, and asks `dest` to connect. */
int rig_ask(struct end *end, const union weft_addr *dest);
void rig_connect(void);
void rig_hang_up(struct end *end);

/* Moves both rings of a new connection on to the last lap that starts before `position`. */
void rig_age(uint64_t position);

/* Runs the service thread until it has nothing to do, and returns whether it had anything. */
bool rig_serve(void);

#define RIG_UNTIL(condition) \
	for (int rounds_ = 0; !(condition); rounds_++) { \
		if (rounds_ == RIG_ROUNDS) \
			fail_msg("never so: %s", #condition); \
		weft_loop_poll(a.loop); \
		weft_loop_poll(b.loop); \
		rig_serve(); \
	}

/* Has `to` expect these bytes next. */
struct packet *rig_expect(struct end *to, const void *data, size_t len);

/* Sends a packet that the peer will check. Without an outcome it is silent. */
int rig_send(struct end *from, const void *data, size_t len, struct outcome *outcome,
	     uint64_t flags);

/* A request for `offset` in the peer's memory, with that region's key. */
struct weft_request rig_request(struct end *from, enum weft_opcode opcode,
				const struct weft_sge *sge, size_t offset, struct outcome *outcome);

/* Posts it, and expects it to be taken whole. */
void rig_post(struct end *from, struct weft_request request);

static inline struct weft_shm_channel *shm_of(const struct end *end)
{
	return weft_shm_channel_of(end->channel);
}

static inline bool has_all(const struct end *end)
{
	return weft_list_empty(&end->expected);
}

#endif
