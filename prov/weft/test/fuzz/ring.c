/*
 * Fuzzes one end of a channel over shared memory. The input plays its peer, which writes any record
 * and any tail, and its owner, which posts. The rings and buffers lie between ASan's red zones.
 */
#include "base/log.h"
#include "base/settings.h"
#include "fuzz.h"
#include "transport/shm/device.h"
#include "transport/shm/poll.h"
#include "transport/shm/post.h"
#include "transport/shm/shm.h"
#include "transport/shm/window.h"

enum { SIZE = 2 * WEFT_RING_PIECE + 8, LENT = 64 };

/* What the sources under test need from the rest of the provider. */
struct fi_provider weft_provider = { .name = "weft" };
struct weft_settings weft_settings;
const struct weft_transport weft_shm = { .local_atomic = weft_shm_atomic };

static struct weft_ring in, out;
static struct weft_bell peer_bell;
static _Alignas(8) uint8_t writable[SIZE], local[SIZE], lendable[3 * LENT];
static const _Alignas(8) uint8_t readable[SIZE] = { 1 }; /* a write to it faults */
static struct weft_region regions[2];
static struct weft_loop *loop;
static struct weft_rail *rail;

static struct run {
	const uint8_t *input, *end;
	struct weft_shm_channel *shm;
	struct weft_window *window;
	struct weft_cursor peer; /* where it writes next */
	size_t posted, ended;
} run;

/* Past its end, the input is zeros. */
static uint64_t take(size_t bytes)
{
	uint64_t value = 0;

	while (bytes--)
		value = value << 8 | (run.input < run.end ? *run.input++ : 0);
	return value;
}

static void deliver(const struct weft_arrival *arrivals, size_t count)
{
	REQUIRE(count && !run.shm->deaf);
	for (size_t i = 0; i < count; i++) {
		REQUIRE(arrivals[i].channel == &run.shm->channel);
		REQUIRE(arrivals[i].len <= WEFT_RING_PACKET && arrivals[i].data > in.records);
		REQUIRE(arrivals[i].data + weft_max(arrivals[i].len, 16) <=
			in.records + WEFT_RING_BYTES);
	}
}

static void done(struct weft_slot *slot, const struct weft_status *status, int err)
{
	REQUIRE((uintptr_t)slot->context == run.ended++);
	REQUIRE(!err || slot->channel->error);
}

static void on_failure(struct weft_work *work)
{
	REQUIRE(weft_shm_stop(&run.shm->channel));
}

static void open_rail(void)
{
	static struct weft_device *device;
	struct weft_port port = { .transport = &weft_shm };

	REQUIRE(!weft_shm_device_open(&device, &port, NULL, NULL));
	regions[0] = (struct weft_region){ .rkey = 1,
					   .start = (uintptr_t)writable,
					   .len = SIZE,
					   .access = FI_REMOTE_READ | FI_REMOTE_WRITE };
	regions[1] = (struct weft_region){
		.rkey = 2, .start = (uintptr_t)readable, .len = SIZE, .access = FI_REMOTE_READ
	};
	for (size_t i = 0; i < weft_count(regions); i++)
		weft_pd_expose(&device->pd, &regions[i]);
	REQUIRE(!weft_loop_open(&loop, NULL, NULL, NULL));
	REQUIRE(!weft_shm_rail_open(&rail, device, loop, 0) && !weft_shm_rail_start(rail));
	rail->deliver = deliver;
	weft_lock_enter(loop->lock);
}

/* Joins it to our own rings, some way into a lap, and has it polled directly. */
static void open_channel(void)
{
	struct weft_loan loan = { NULL, lendable + LENT, LENT, FI_REMOTE_READ | FI_REMOTE_WRITE };
	struct weft_channel_attr attr = { .failed = on_failure };
	struct weft_channel *channel;
	struct weft_shm_channel *shm;

	memset(&in, 0, sizeof(in));
	memset(&out, 0, offsetof(struct weft_ring, records));
	REQUIRE(!weft_shm_open(&channel, rail, &attr));
	run.shm = shm = weft_shm_channel_of(channel);
	weft_cursor_start(&shm->in, &in);
	weft_cursor_start(&shm->out.at, &out);
	shm->in.position = shm->in.last_line - take(1) * WEFT_LINE;
	run.peer = shm->in;
	shm->bell = &peer_bell;
	shm->heat = WEFT_SHM_COLD;
	shm->rail->active[shm->rail->active_count++] = shm;
	shm->rail->polls = 0;
	shm->rail->last_key = 0;
	shm->rail->live_count++;
	weft_loop_set_polled(&rail->poller, true);
	weft_channel_hold(channel, WEFT_HOLD_DOWN, false);
	REQUIRE(!weft_shm_window_get(channel, &run.window));
	REQUIRE(!weft_shm_window_bind(channel, run.window, &loan, done, (void *)run.posted++, 0));
}

/* Near one of the things that a key grants, since no input could guess their addresses. */
static struct weft_record_target some_target(void)
{
	const uintptr_t starts[] = { regions[0].start, regions[1].start,
				     (uintptr_t)lendable + LENT };
	const uint64_t keys[] = { regions[0].rkey, regions[1].rkey, run.window->key, 0 };
	size_t choice = take(1);
	struct weft_record_target target = { starts[choice % 3], keys[choice / 3 % 4], 0 };

	target.addr += (uint64_t)(int16_t)take(2);
	target.len = (uint64_t)(int16_t)take(2);
	return target;
}

static void write_record(unsigned kind, bool odd_length)
{
	struct weft_record_atomic access = { some_target(), 0x5a5a5a5a5a5a5a5a, 0 };
	size_t len = odd_length ? take(3) : take(1);

	for (size_t copies = odd_length ? 1 : take(1); copies; copies--) {
		memcpy(weft_cursor_body(&run.peer), &access, sizeof(access));
		*weft_cursor_header(&run.peer) = weft_record_header(run.peer.position, kind, len);
		run.peer.position += weft_record_span(len);
		if (kind == WEFT_RECORD_SKIP || run.peer.position > run.peer.last_line)
			weft_cursor_wrap(&run.peer);
	}
}

static void scribble(void)
{
	size_t at = (size_t)((uint8_t *)weft_cursor_header(&run.shm->in) - in.records) + take(1);

	for (size_t len = take(1) % 32; len-- && at < WEFT_RING_BYTES; at++)
		in.records[at] = (uint8_t)take(1);
}

static void post(void)
{
	struct weft_channel *channel = &run.shm->channel;
	size_t choice = take(1), len = 1 + take(2) % SIZE;
	struct weft_sge sge = { local + SIZE - len, len, NULL };
	struct weft_request request = { .opcode = choice % 6,
					.sges = &sge,
					.count = 1,
					.done = done,
					.context = (void *)run.posted,
					.flags = choice & 0x80 ? FI_FENCE : 0 };
	struct weft_tx tx = { .size = weft_min(len, WEFT_RING_PACKET) };

	if (request.opcode >= WEFT_ATOMIC_READ)
		sge = (struct weft_sge){ choice & 0x40 ? NULL : local + SIZE - 8, 8, NULL };
	if (request.opcode <= WEFT_COMPARE_SWAP) {
		run.posted += weft_shm_access(channel, &request) >= 0;
	} else if (!weft_shm_reserve(channel, &tx, tx.size)) {
		memset(tx.start, 0, tx.size);
		run.posted += !weft_shm_commit(channel, &tx, done, request.context,
					       request.flags | (choice & 0x40 ? WEFT_URGENT : 0));
	}
}

static void step(void)
{
	size_t choice = take(1);

	if (choice % 8 < 3)
		write_record(choice / 8 % 10, choice % 8 == 2);
	else if (choice % 8 == 3)
		scribble();
	else if (choice % 8 == 4)
		post();
	else if (choice % 8 == 5 && choice & 0x80)
		out.attention = choice / 8 % 4;
	else if (choice % 8 == 5)
		out.tail = run.shm->out.at.position - (uint64_t)(int16_t)take(2);
	else
		weft_loop_poll(loop);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
	if (!loop)
		open_rail();
	run = (struct run){ .input = data, .end = data + len };
	open_channel();
	while (run.input < run.end && !run.shm->stopped)
		step();
	REQUIRE(weft_shm_stop(&run.shm->channel) && run.ended == run.posted);
	REQUIRE(run.shm->in.position <= run.shm->in.last_line);
	weft_shm_close(&run.shm->channel);
	for (size_t i = 0; i < LENT; i++)
		REQUIRE(!lendable[i] && !lendable[2 * LENT + i]);
	return 0;
}
