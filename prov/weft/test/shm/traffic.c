/* Random requests both ways over shared memory, against a copy of each target's memory. */
#include "rig.h"
#include "transport/shm/inline.h"
#include <inttypes.h>
#include <stdlib.h>

enum { NOISE = 2 * RIG_MEMORY, WORDS = 8, STEPS = 1500 };

/* A request that has not ended. `bytes` has its buffers, and then what they must hold by then. */
struct op {
	struct weft_list link;
	size_t offset, len;
	bool is_read, by_window;
	uint8_t bytes[];
};

/* What one end has posted, and what that has made of its peer's memory. */
struct side {
	struct end *end;
	struct side *other;
	struct weft_list ops;
	uint8_t shadow[RIG_MEMORY];
	size_t last_written;
	struct weft_window *window; /* that the peer has lent it */
	size_t window_offset, window_len; /* 0 while it is not bound */
};

static struct side sides[2] = { { .end = &a, .other = &sides[1] },
				{ .end = &b, .other = &sides[0] } };
static uint8_t noise[NOISE];
static uint64_t seed, first_seed;

static size_t below(size_t bound)
{
	return (size_t)unit_random(&seed, bound);
}

/* From 1 to `most`, and often near the end of a line or of a piece. */
static size_t some_length(size_t most)
{
	size_t len = 1 + below((size_t)2 << below(18));

	if (!below(4))
		len = (below(2) ? WEFT_LINE : WEFT_RING_PIECE) * (1 + below(2)) - 33 + below(60);
	return weft_min(len, most);
}

static const uint8_t *some_bytes(void)
{
	return noise + below(NOISE - RIG_MEMORY);
}

static void op_done(struct weft_slot *slot, const struct weft_status *status, int err)
{
	struct side *side = &sides[slot->channel->user == &b];
	struct op *op = slot->context;

	assert_int_equal(err, 0);
	assert_ptr_equal(&op->link, side->ops.next);
	assert_true(!memcmp(op->bytes, op->bytes + op->len, op->len));
	weft_list_unlink(&op->link);
	free(op);
}

static struct op *new_op(struct side *side, size_t offset, size_t len)
{
	struct op *op = calloc(1, sizeof(*op) + 2 * len);

	op->offset = offset;
	op->len = len;
	weft_list_append(&side->ops, &op->link);
	return op;
}

static void send_packet(struct side *side)
{
	static const uint64_t choices[] = { 0, WEFT_SILENT, WEFT_SILENT, WEFT_URGENT, FI_FENCE };
	struct weft_channel *channel = side->end->channel;
	struct end *to = side->end->peer;
	uint64_t flags = choices[below(weft_count(choices))];
	struct weft_tx tx = { .size = some_length(WEFT_RING_PACKET) };
	const uint8_t *data = some_bytes();
	bool fast = flags != FI_FENCE && below(2) && weft_tx_reserve(channel, &tx, tx.size, false);
	int err = fast ? 0 : weft_shm.reserve(channel, &tx, tx.size);
	struct packet *packet;
	struct op *op;

	if (err) {
		assert_int_equal(err, -FI_EAGAIN);
		return;
	}
	weft_shm_copy(tx.start, data, tx.size);
	packet = rig_expect(to, data, tx.size);
	packet->probes[0].byte = to->memory + side->last_written;
	packet->probes[0].value = side->shadow[side->last_written];
	op = flags == WEFT_SILENT ? NULL : new_op(side, 0, 0);
	assert_int_equal(fast ? weft_tx_commit(channel, &tx, op_done, op, flags, false) :
				weft_shm.commit(channel, &tx, op_done, op, flags),
			 0);
}

/* Changes the model. Returns the flag that keeps the change from passing a read of those bytes. */
static uint64_t change(struct side *side, size_t offset, const void *data, size_t len)
{
	struct end *to = side->end->peer;
	uint64_t flags = 0;

	if (!len)
		return 0;
	if (!has_all(to)) {
		struct packet *last = weft_container(to->expected.prev, struct packet, link);

		if (!last->probes[1].byte) {
			last->probes[1].byte = to->memory + offset;
			last->probes[1].value = side->shadow[offset];
		}
	}
	memcpy(side->shadow + offset, data, len);
	side->last_written = offset + len - 1;
	weft_list_each (&side->ops, struct op, link, op)
		if (op->is_read && op->offset < offset + len && offset < op->offset + op->len)
			flags = FI_FENCE;
	return flags;
}

static size_t split(struct op *op, struct weft_sge *sges)
{
	size_t count = 0;

	for (size_t at = 0; at < op->len; at += sges[count++].len) {
		size_t left = op->len - at;
		bool last = count == WEFT_SEND_SGES - 1 || below(2);

		sges[count] =
			(struct weft_sge){ op->bytes + at, last ? left : 1 + below(left), NULL };
	}
	return count;
}

static void transfer(struct side *side, enum weft_opcode opcode)
{
	bool by_window = side->window_len && !below(3);
	size_t room = by_window ? side->window_len : RIG_MEMORY;
	size_t len = below(30) ? some_length(room) : 0;
	size_t offset = (by_window ? side->window_offset : 0) + below(room - len + 1);
	struct op *op = new_op(side, offset, len);
	struct weft_sge sges[WEFT_SEND_SGES];
	struct weft_request request = rig_request(side->end, opcode, sges, offset, NULL);

	request.count = split(op, sges);
	request.done = op_done;
	request.context = op;
	if (by_window)
		request.key = side->window->key;
	op->by_window = by_window;
	op->is_read = opcode == WEFT_READ;
	if (opcode == WEFT_WRITE) {
		memcpy(op->bytes, some_bytes(), len);
		request.flags = change(side, offset, op->bytes, len);
		if (len <= side->end->channel->caps.inline_size && below(2))
			request.flags |= FI_INJECT;
	}
	memcpy(op->bytes + len, side->shadow + offset, len);
	assert_int_equal(weft_shm.access(side->end->channel, &request), len);
	if (request.flags & FI_INJECT)
		memset(op->bytes, 0, 2 * len);
}

static void atomic(struct side *side)
{
	enum weft_opcode opcode = WEFT_ATOMIC_READ + below(3);
	size_t offset = sizeof(uint64_t) * below(below(2) ? WORDS : RIG_MEMORY / sizeof(uint64_t));
	struct op *op = new_op(side, offset, sizeof(uint64_t));
	struct weft_sge sge = { below(4) ? op->bytes : NULL, sizeof(uint64_t), NULL };
	struct weft_request request = rig_request(side->end, opcode, &sge, offset, NULL);
	uint64_t value;

	memcpy(&value, side->shadow + offset, sizeof(value));
	if (sge.addr)
		memcpy(op->bytes + op->len, &value, sizeof(value));
	request.operand = seed;
	request.compare = value + below(2);
	request.done = op_done;
	request.context = op;
	if (opcode == WEFT_FETCH_ADD)
		value += request.operand;
	else if (opcode == WEFT_COMPARE_SWAP && request.compare == value)
		value = request.operand;
	request.flags = change(side, offset, &value, sizeof(value));
	rig_post(side->end, request);
}

/* Binds or revokes the window that this side lends, unless it is in use. */
static void lend(struct side *side)
{
	struct side *user = side->other;
	struct weft_channel *channel = side->end->channel;
	struct weft_loan loan = { .access = FI_REMOTE_READ | FI_REMOTE_WRITE };

	weft_list_each (&user->ops, struct op, link, op)
		if (op->by_window)
			return;
	if (user->window_len) {
		user->window_len = 0;
		assert_int_equal(weft_shm.revoke_window(channel, user->window, op_done,
							new_op(side, 0, 0), 0),
				 0);
		return;
	}
	loan.len = user->window_len = some_length(RIG_MEMORY);
	user->window_offset = below(RIG_MEMORY - loan.len + 1);
	loan.buf = side->end->memory + user->window_offset;
	assert_int_equal(
		weft_shm.bind_window(channel, user->window, &loan, op_done, new_op(side, 0, 0), 0),
		0);
}

static void post(struct side *side, bool only_packets)
{
	size_t choice = only_packets ? 0 : below(12);

	if (choice < 5 || !weft_channel_room(side->end->channel))
		send_packet(side);
	else if (choice < 9)
		transfer(side, choice < 7 ? WEFT_WRITE : WEFT_READ);
	else if (choice < 11)
		atomic(side);
	else
		lend(side);
}

static bool wake_if_due(struct end *end)
{
	bool due = is_readable(end->rail->poller.fd);

	if (due)
		weft_loop_arm(end->loop);
	return due;
}

/* With no tick and no poll but what a descriptor asks for, a lost wake-up leaves work undone. */
static void sleep_until_quiet(struct side *side, bool peer_sleeps)
{
	struct end *end = side->end;

	if (peer_sleeps)
		weft_loop_arm(end->peer->loop);
	weft_loop_arm(end->loop);
	while (rig_serve() || wake_if_due(end) || (peer_sleeps && wake_if_due(end->peer)))
		;
	assert_true(weft_list_empty(&side->ops));
	if (peer_sleeps)
		assert_true(weft_list_empty(&side->other->ops) && has_all(&a) && has_all(&b));
}

/* As after a wake-up by some other descriptor, so that rings can be polled directly again. */
static void stay_awake(struct end *end)
{
	weft_shm_rail_wake(weft_shm_rail_of(end->rail));
}

static void step(bool sleeps)
{
	struct side *side = &sides[below(2)];
	size_t choice = below(100);

	if (choice < 55) {
		post(side, false);
	} else if (choice < 57) {
		bool only_packets = below(2);

		for (size_t burst = below(200); burst; burst--)
			post(side, only_packets);
	} else if (choice < 90) {
		weft_loop_poll(side->end->loop);
	} else if (choice < 95) {
		rig_serve();
	} else if (sleeps) {
		sleep_until_quiet(side, below(2));
		if (below(2))
			stay_awake(side->end);
	}
}

static void play(uint64_t from_seed, uint64_t position, bool sleeps)
{
	seed = first_seed = from_seed;
	rig_connect();
	rig_age(position);
	for (struct side *side = sides; side < sides + 2; side++) {
		weft_list_init(&side->ops);
		memcpy(side->shadow, side->end->peer->memory, RIG_MEMORY);
		side->window_len = 0;
		assert_int_equal(weft_shm.get_window(side->end->peer->channel, &side->window), 0);
	}
	for (int i = 0; i < STEPS; i++)
		step(sleeps);
	RIG_UNTIL(weft_list_empty(&sides[0].ops) && weft_list_empty(&sides[1].ops) && has_all(&a) &&
		  has_all(&b));
	for (struct side *side = sides; side < sides + 2; side++) {
		assert_true(!memcmp(side->shadow, side->end->peer->memory, RIG_MEMORY));
		assert_true(shm_of(side->end)->in.position > position + 20 * WEFT_RING_BYTES);
		assert_int_equal(side->end->channel->error, 0);
		weft_shm.put_window(side->end->peer->channel, side->window, false);
	}
	first_seed = 0;
}

static void every_request_ends_in_order_with_the_right_bytes(void **state)
{
	for (uint64_t run = 1; run <= 3; run++)
		play(run, 0, false);
}

static void sleepers_and_computing_targets_miss_no_wake_up(void **state)
{
	for (uint64_t run = 11; run <= 13; run++)
		play(run, 0, true);
}

static void stamps_wrap_at_32_bits(void **state)
{
	play(21, (1ULL << 32) - 2 * WEFT_RING_BYTES, true);
}

static int set_up(void **state)
{
	for (size_t i = 0; i < NOISE; i++)
		noise[i] = (uint8_t)below(256);
	return rig_open(state);
}

static int tear_down(void **state)
{
	if (first_seed)
		fail_msg("with seed %" PRIu64, first_seed);
	seed = 0;
	return rig_close(state);
}

UNIT_MAIN(unit_with_fixture(every_request_ends_in_order_with_the_right_bytes),
	  unit_with_fixture(sleepers_and_computing_targets_miss_no_wake_up),
	  unit_with_fixture(stamps_wrap_at_32_bits))
