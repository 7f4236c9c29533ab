/*
 * Rings that are full, that hold misleading data, or whose peer refuses, dies or writes
 * nonsense.
 */
#include "rig.h"
#include "transport/shm/notify.h"
#include "transport/shm/send.h"
#include <string.h>
#include <sys/socket.h>

static uint8_t buffer[RIG_MEMORY];
static const struct weft_sge word = { buffer, sizeof(uint64_t), NULL };
static const struct weft_sge whole = { buffer, RIG_MEMORY, NULL };

static void (*after_drain)(void);
static int sendmsg_error;

int __real_weft_shm_drain(struct weft_shm_channel *shm);
ssize_t __real_sendmsg(int fd, const struct msghdr *message, int flags);

int __wrap_weft_shm_drain(struct weft_shm_channel *shm)
{
	int count = __real_weft_shm_drain(shm);
	void (*call)(void) = after_drain;

	after_drain = NULL;
	if (call)
		call();
	return count;
}

ssize_t __wrap_sendmsg(int fd, const struct msghdr *message, int flags)
{
	errno = sendmsg_error;
	return sendmsg_error ? -1 : __real_sendmsg(fd, message, flags);
}

static uint64_t position_of(const struct end *end)
{
	return shm_of(end)->out.at.position;
}

static void send_and_deliver(struct end *from, size_t len)
{
	assert_int_equal(rig_send(from, buffer, len, NULL, 0), 0);
	shm_of(from->peer)->rest_until = 0;
	/* A SKIP may take a poll of its own. */
	for (int i = 0; i < 2; i++)
		weft_loop_poll(from->peer->loop);
	assert_true(has_all(from->peer));
}

static void send_lines_until(uint64_t position)
{
	while (position_of(&a) < position)
		send_and_deliver(&a, 8);
}

/* Makes a body whose every line, if it is written at a's cursor, passes for a record `laps` on. */
static void forge(size_t len, uint64_t laps)
{
	uint64_t start = position_of(&a) + laps * WEFT_RING_BYTES;

	for (size_t at = WEFT_LINE; at <= len; at += WEFT_LINE) {
		uint64_t header = weft_record_header(start + at, WEFT_RECORD_PACKET, 7);

		memcpy(buffer + at - WEFT_RECORD_HEADER, &header, sizeof(header));
	}
}

/* Writes any record from `from`, as no sound peer might. */
static void write_record(struct end *from, unsigned kind, size_t len, const void *body, size_t size)
{
	struct weft_shm_channel *shm = shm_of(from);

	assert_true(weft_shm_find_room(shm, size));
	memcpy(weft_cursor_body(&shm->out.at), body, size);
	*weft_cursor_header(&shm->out.at) = weft_record_header(position_of(from), kind, len);
	shm->out.at.position += weft_record_span(size);
	weft_shm_notify(shm);
}

static void old_data_never_passes_for_a_record(void **state)
{
	uint64_t seed = 1;

	while (position_of(&a) < 60 * WEFT_RING_BYTES) {
		size_t len = 1 + unit_random(&seed, WEFT_RING_PACKET);
		bool answered = unit_random(&seed, 2);

		assert_true(weft_shm_find_room(shm_of(&a), len));
		forge(len, 1 + unit_random(&seed, 2));
		send_and_deliver(&a, len);
		for (uint64_t lines = unit_random(&seed, 1 << unit_random(&seed, 12)); lines--;) {
			if (answered)
				send_and_deliver(&b, 8);
			send_and_deliver(&a, 8);
		}
	}
}

static void old_data_in_lines_that_a_lap_skipped_never_passes_for_a_record(void **state)
{
	struct weft_tx tx = { .size = WEFT_RING_PACKET };

	send_lines_until(WEFT_RING_BYTES - 4096);
	forge(2048, 2);
	send_and_deliver(&a, 2048);
	send_lines_until(WEFT_RING_BYTES + WEFT_LINE);
	/* A long packet ends this lap early, but finds no room, and only short ones follow. */
	while (position_of(&a) < 2 * WEFT_RING_BYTES - 6000)
		assert_int_equal(rig_send(&a, buffer, 8, NULL, 0), 0);
	assert_int_equal(weft_shm.reserve(a.channel, &tx, tx.size), -FI_EAGAIN);
	RIG_UNTIL(has_all(&b));
	while (position_of(&a) < 3ULL * WEFT_RING_BYTES) {
		send_and_deliver(&b, 8);
		send_and_deliver(&a, 8);
	}
}

static void a_fenced_packet_waits_and_leaves_nothing_that_passes_for_a_record(void **state)
{
	struct outcome fetch = { 0 }, send = { 0 }, back = { 0 };
	uint64_t values[2];

	rig_post(&b, rig_request(&b, WEFT_READ, &(struct weft_sge){ values, 8, NULL }, 0, &back));
	rig_post(&a,
		 rig_request(&a, WEFT_READ, &(struct weft_sge){ values + 1, 8, NULL }, 0, &fetch));
	forge(1000, 0);
	assert_int_equal(rig_send(&a, buffer, 1000, &send, FI_FENCE), 0);
	/* The answer to b takes the first of the lines in which the packet was built. */
	weft_loop_poll(a.loop);
	weft_loop_poll(b.loop);
	assert_false(has_all(&b));
	RIG_UNTIL(send.ended && back.ended && has_all(&b));
	assert_true(fetch.ended && !fetch.err && !send.err && !back.err);
}

static void a_full_ring_gives_eagain_and_wakes_its_writer_when_there_is_room(void **state)
{
	static const size_t lens[] = { 1, 56, 57, 1000, WEFT_RING_PACKET };

	for (size_t i = 0; i < weft_count(lens); i++) {
		size_t span = weft_record_span(lens[i]), count = 0;
		int err;

		while (!(err = rig_send(&a, buffer, lens[i], NULL, 0)))
			count++;
		assert_int_equal(err, -FI_EAGAIN);
		assert_in_range(count, WEFT_RING_BYTES / span - 2, WEFT_RING_BYTES / span);
		weft_loop_arm(a.loop);
		assert_false(is_readable(a.rail->poller.fd));
		rig_serve();
		assert_true(is_readable(a.rail->poller.fd));
		send_and_deliver(&a, lens[i]);
	}
}

static void a_channel_takes_only_as_many_requests_as_it_has_slots(void **state)
{
	struct weft_request request = rig_request(&a, WEFT_READ, &word, 0, NULL);

	for (int i = 0; i < WEFT_RING_REQUESTS; i++)
		rig_post(&a, request);
	assert_int_equal(weft_shm.access(a.channel, &request), -FI_EAGAIN);
	RIG_UNTIL(weft_channel_idle(a.channel));
	assert_int_equal(a.channel->error | b.channel->error, 0);
}

static bool is_untouched(const struct end *end)
{
	return !end->memory[0] && !memcmp(end->memory, end->memory + 1, RIG_MEMORY - 1);
}

/* What came before it is done, and nothing after it. Leaves a new connection. */
static void expect_refusal(struct weft_request request)
{
	struct outcome before = { 0 }, refused = { 0 }, after = { 0 };
	static uint8_t fetched[RIG_MEMORY];

	rig_post(&a, rig_request(&a, WEFT_READ, &(struct weft_sge){ fetched, RIG_MEMORY, NULL }, 0,
				 &before));
	request.context = &refused;
	rig_post(&a, request);
	rig_post(&a, rig_request(&a, WEFT_WRITE, &word, 0, &after));
	RIG_UNTIL(after.ended && b.channel->error);
	assert_true(before.ended && !before.err && after.err);
	assert_int_equal(refused.err, -FI_EACCES);
	assert_int_equal(a.channel->error, -FI_EACCES);
	assert_int_equal(weft_shm.access(a.channel, &request), -FI_ENOTCONN);
	assert_true(is_untouched(&b));
	rig_connect();
}

static void a_wrong_key_address_or_access_is_refused(void **state)
{
	for (enum weft_opcode opcode = WEFT_WRITE; opcode <= WEFT_COMPARE_SWAP; opcode++) {
		bool reads = opcode == WEFT_READ || opcode == WEFT_ATOMIC_READ;
		struct weft_request good = rig_request(&a, opcode, &word, 0, NULL), bad;

		good.operand = 1;
		bad = good;
		bad.key++;
		expect_refusal(bad);
		bad.key = good.key | 1ULL << 32;
		expect_refusal(bad);
		bad = good;
		bad.remote -= 8;
		expect_refusal(bad);
		bad.remote = good.remote + RIG_MEMORY;
		expect_refusal(bad);
		bad.remote = good.remote + 1;
		if (opcode <= WEFT_READ)
			bad.sges = &whole;
		expect_refusal(bad);
		if (reads)
			continue;
		b.region.access = FI_REMOTE_READ;
		expect_refusal(good);
		b.region.access |= FI_REMOTE_WRITE;
	}
}

static struct weft_window *lend(uint64_t access)
{
	struct weft_loan loan = { .buf = b.memory + 64, .len = 64, .access = access };
	struct weft_window *window;

	assert_int_equal(weft_shm.get_window(b.channel, &window), 0);
	assert_int_equal(weft_shm.bind_window(b.channel, window, &loan, rig_done, NULL, 0), 0);
	return window;
}

static void expect_key_refused(uint32_t key, enum weft_opcode opcode, size_t offset)
{
	struct weft_request request = rig_request(&a, opcode, &word, offset, NULL);

	request.key = key;
	expect_refusal(request);
}

static void a_window_grants_only_its_bytes_and_only_while_it_is_bound(void **state)
{
	uint64_t both = FI_REMOTE_READ | FI_REMOTE_WRITE;
	struct weft_window *window;
	uint32_t key;

	expect_key_refused(lend(both)->key, WEFT_WRITE, 63);
	expect_key_refused(lend(both)->key, WEFT_READ, 121);
	expect_key_refused(lend(both)->key, WEFT_FETCH_ADD, 64);
	expect_key_refused(lend(FI_REMOTE_READ)->key, WEFT_WRITE, 64);
	expect_key_refused(lend(FI_REMOTE_WRITE)->key, WEFT_READ, 64);

	window = lend(both);
	assert_int_equal(weft_shm.revoke_window(b.channel, window, rig_done, NULL, 0), 0);
	expect_key_refused(window->key, WEFT_WRITE, 64);

	window = lend(both);
	key = window->key;
	weft_shm.put_window(b.channel, window, false);
	expect_key_refused(key, WEFT_WRITE, 64);

	window = lend(both);
	key = window->key;
	window->watcher = &window;
	rig_connect();
	assert_null(window);
	expect_key_refused(key, WEFT_WRITE, 64);
}

static void a_region_that_closes_during_a_read_refuses_the_rest(void **state)
{
	struct outcome read = { 0 };

	rig_post(&a, rig_request(&a, WEFT_READ, &whole, 0, &read));
	weft_loop_poll(b.loop);
	weft_pd_hide(&b.device->pd, &b.region);
	RIG_UNTIL(read.ended);
	assert_int_equal(read.err, -FI_EACCES);
	assert_true(!buffer[0] && buffer[RIG_MEMORY - 1]);
	weft_pd_expose(&b.device->pd, &b.region);
}

static void two_ends_that_refuse_each_other_with_full_rings_both_fail(void **state)
{
	struct outcome outcomes[2] = { 0 };

	for (int i = 0; i < 2; i++) {
		struct end *end = i ? &b : &a;

		rig_post(end, rig_request(end, WEFT_WRITE, &whole, 1, &outcomes[i]));
	}
	RIG_UNTIL(outcomes[0].ended || outcomes[1].ended);
	rig_hang_up(outcomes[0].ended ? &a : &b);
	RIG_UNTIL(outcomes[0].ended && outcomes[1].ended);
	assert_true(outcomes[0].err && outcomes[1].err);
}

static void expect_dropped(struct end *by)
{
	RIG_UNTIL(by->channel->error);
	assert_int_equal(by->channel->error, -FI_EIO);
	assert_true(has_all(by) && is_untouched(by));
	rig_connect();
}

static void a_record_that_makes_no_sense_drops_its_writer(void **state)
{
	struct weft_record_atomic access = { { (uintptr_t)b.memory, b.region.rkey, 8 }, 1, 1 };
	static const struct {
		unsigned kind;
		size_t len;
	} records[] = {
		{ WEFT_RECORD_REFUSAL + 1, 0 }, { WEFT_RECORD_PACKET, WEFT_RING_PACKET + 1 },
		{ WEFT_RECORD_WRITE, 23 },	{ WEFT_RECORD_WRITE, 33 },
		{ WEFT_RECORD_READ, 25 },	{ WEFT_RECORD_ADD, 24 },
		{ WEFT_RECORD_ANSWER, 8 },	{ WEFT_RECORD_REFUSAL, 0 },
	};

	for (size_t i = 0; i < weft_count(records); i++) {
		assert_int_equal(rig_send(&a, buffer, 8, NULL, 0), 0);
		write_record(&a, records[i].kind, records[i].len, &access, sizeof(access));
		expect_dropped(&b);
	}
	send_lines_until(WEFT_RING_BYTES - 2 * WEFT_LINE);
	write_record(&a, WEFT_RECORD_PACKET, WEFT_LINE, buffer, 8);
	expect_dropped(&b);

	access.target.len = RIG_MEMORY;
	for (int i = 0; i < 2 * WEFT_RING_REQUESTS; i++)
		write_record(&a, WEFT_RECORD_READ, sizeof(access.target), &access, sizeof(access));
	weft_loop_poll(b.loop);
	assert_int_equal(b.channel->error, -FI_EIO);
}

static void an_answer_of_the_wrong_length_drops_its_writer(void **state)
{
	struct weft_sge nowhere = { NULL, sizeof(uint64_t), NULL };

	rig_post(&a, rig_request(&a, WEFT_READ, &word, 0, NULL));
	write_record(&b, WEFT_RECORD_ANSWER, 9, buffer, 9);
	expect_dropped(&a);

	rig_post(&a, rig_request(&a, WEFT_FETCH_ADD, &nowhere, 0, NULL));
	write_record(&b, WEFT_RECORD_ANSWER, 4, buffer, 4);
	write_record(&b, WEFT_RECORD_ANSWER, 4, buffer, 4);
	expect_dropped(&a);
}

static void a_tail_that_goes_back_or_passes_the_writer_drops_the_reader(void **state)
{
	for (int back = 0; back < 2; back++) {
		struct outcome first = { 0 }, second = { 0 };

		assert_int_equal(rig_send(&a, buffer, 8, &first, WEFT_URGENT), 0);
		RIG_UNTIL(first.ended);
		assert_int_equal(rig_send(&a, buffer, 8, &second, WEFT_URGENT), 0);
		shm_of(&b)->in.ring->tail = back ? 0 : position_of(&a) + WEFT_LINE;
		weft_loop_poll(a.loop);
		assert_true(second.err);
		expect_dropped(&a);
	}
}

static void what_a_peer_wrote_before_it_left_arrives_and_what_it_left_unread_fails(void **state)
{
	struct outcome unread = { 0 };

	assert_int_equal(rig_send(&a, buffer, 100, NULL, 0), 0);
	rig_hang_up(&a);
	assert_int_equal(rig_send(&b, buffer, 100, &unread, 0), 0);
	rig_serve();
	assert_int_equal(b.event.kind, WEFT_CM_CLOSED);
	assert_true(has_all(&b) && unread.err);
}

static void publish_without_ringing(void)
{
	assert_true(weft_shm_find_room(shm_of(&a), 0));
	rig_expect(&b, buffer, 0);
	weft_writer_publish(&shm_of(&a)->out, WEFT_RECORD_PACKET, 0);
}

static void a_record_that_shows_just_as_its_reader_goes_to_sleep_wakes_it(void **state)
{
	/* The bell for a record that has been read already. */
	weft_bell_ring(shm_of(&a)->bell, shm_of(&a)->bit);
	after_drain = publish_without_ringing;
	weft_loop_arm(b.loop);
	assert_null(after_drain);
	weft_shm_notify(shm_of(&a));
	rig_serve();
	assert_true(has_all(&b));
}

static void a_writer_that_died_while_it_rang_does_not_silence_the_next(void **state)
{
	unsigned bit = shm_of(&a)->bit;

	shm_of(&a)->bell->words[bit / 64] |= 1ULL << bit % 64;
	rig_connect();
	assert_int_equal(shm_of(&a)->bit, bit);
	send_and_deliver(&a, 8);
}

static void a_call_that_could_not_be_sent_is_made_again(void **state)
{
	struct outcome write = { 0 };

	sendmsg_error = ENOBUFS;
	rig_post(&a, rig_request(&a, WEFT_WRITE, &word, 0, &write));
	weft_loop_poll(a.loop);
	sendmsg_error = 0;
	weft_loop_poll(a.loop);
	rig_serve();
	weft_loop_poll(a.loop);
	assert_true(write.ended && !write.err);
}

static bool write_calls_at_once(void)
{
	rig_post(&a, rig_request(&a, WEFT_WRITE, &word, 0, NULL));
	return rig_serve();
}

static void a_target_is_called_at_once_only_while_it_is_not_polling(void **state)
{
	weft_loop_poll(b.loop);
	assert_true(write_calls_at_once());
	assert_false(write_calls_at_once());
	weft_loop_arm(a.loop);
	rig_serve();
	assert_true(write_calls_at_once());
}

static void a_channel_that_stops_while_it_waits_leaves_its_loop_at_rest(void **state)
{
	rig_post(&a, rig_request(&a, WEFT_READ, &word, 0, NULL));
	weft_loop_poll(a.loop);
	assert_true(a.loop->attention);
	weft_channel_fail(a.channel, -FI_ETIMEDOUT);
	weft_loop_poll(a.loop);
	assert_false(a.loop->attention);
}

static void a_ring_that_rests_is_read_before_its_reader_sleeps(void **state)
{
	while (shm_of(&b)->heat != WEFT_SHM_HOT)
		send_and_deliver(&a, 1024);
	shm_of(&b)->rest_until = 0;
	assert_int_equal(rig_send(&a, buffer, 1024, NULL, 0), 0);
	weft_loop_poll(b.loop);
	assert_true(has_all(&b) && shm_of(&b)->rest_until);
	shm_of(&b)->rest_until = INT64_MAX;
	assert_int_equal(rig_send(&a, buffer, 1024, NULL, 0), 0);
	weft_loop_poll(b.loop);
	assert_false(has_all(&b));
	weft_loop_arm(b.loop);
	assert_true(has_all(&b));
}

static int set_up(void **state)
{
	memset(buffer, 0xa5, sizeof(buffer));
	rig_open(state);
	rig_connect();
	return 0;
}

#define tear_down rig_close

UNIT_MAIN(unit_with_fixture(old_data_never_passes_for_a_record),
	  unit_with_fixture(old_data_in_lines_that_a_lap_skipped_never_passes_for_a_record),
	  unit_with_fixture(a_fenced_packet_waits_and_leaves_nothing_that_passes_for_a_record),
	  unit_with_fixture(a_full_ring_gives_eagain_and_wakes_its_writer_when_there_is_room),
	  unit_with_fixture(a_channel_takes_only_as_many_requests_as_it_has_slots),
	  unit_with_fixture(a_wrong_key_address_or_access_is_refused),
	  unit_with_fixture(a_window_grants_only_its_bytes_and_only_while_it_is_bound),
	  unit_with_fixture(a_region_that_closes_during_a_read_refuses_the_rest),
	  unit_with_fixture(two_ends_that_refuse_each_other_with_full_rings_both_fail),
	  unit_with_fixture(a_record_that_makes_no_sense_drops_its_writer),
	  unit_with_fixture(an_answer_of_the_wrong_length_drops_its_writer),
	  unit_with_fixture(a_tail_that_goes_back_or_passes_the_writer_drops_the_reader),
	  unit_with_fixture(what_a_peer_wrote_before_it_left_arrives_and_what_it_left_unread_fails),
	  unit_with_fixture(a_record_that_shows_just_as_its_reader_goes_to_sleep_wakes_it),
	  unit_with_fixture(a_ring_that_rests_is_read_before_its_reader_sleeps),
	  unit_with_fixture(a_writer_that_died_while_it_rang_does_not_silence_the_next),
	  unit_with_fixture(a_call_that_could_not_be_sent_is_made_again),
	  unit_with_fixture(a_target_is_called_at_once_only_while_it_is_not_polling),
	  unit_with_fixture(a_channel_that_stops_while_it_waits_leaves_its_loop_at_rest))
