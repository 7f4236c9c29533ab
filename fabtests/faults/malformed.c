/* A peer that breaks the protocol loses its connection, is logged, and harms nothing else. */
#include "support/rogue.h"

TESTS_ARE_OVER(VERBS);

enum { NUMBER_AT = 4, WORD_AT = 8, FIRST_SEGMENT_AT = 24, DENIED = 1 };
enum { SUM_OF_INT32 = FI_SUM | FI_INT32 << 8 };

/* The node that a rogue talks to, and a sound pair that shares as much with it as its kind can. */
struct scene {
	struct pair sound;
	struct node *victim;
	struct rogue *rogue;
};

static struct scene set_scene(void)
{
	log_capture();
	return (struct scene){ .sound = PAIR(.caps = WORKOUT_CAPS) };
}

static void admit_rogue(struct scene *scene)
{
	struct node *home = scene->sound.b;

	scene->victim = test_kind == RDM ? home : NODE(.caps = WORKOUT_CAPS, .beside = home);
	scene->rogue = rogue_connect(scene->victim);
	log_forget();
}

static void dismiss_rogue(struct scene *scene)
{
	rogue_close(scene->rogue);
	if (test_kind & CONNECTED) {
		expect_event(scene->victim, FI_SHUTDOWN);
		node_close(scene->victim);
	}
	transfer(scene->sound.a, scene->sound.b, 100);
}

static void expect_drop(struct scene *scene)
{
	rogue_expect(scene->rogue, RDMA_CM_EVENT_DISCONNECTED);
	/* A device may end it first, over a packet that is too long. */
	WAIT_UNTIL(log_holds("dropping the connection"));
}

TEST(a_bad_greeting_is_refused, .kinds = MATCHING)
{
	static const struct {
		const char *what;
		size_t offset, size;
		uint64_t value;
	} faults[] = {
		{ "no weft greeting", 0, 1, 'x' },
		{ "version", GREETING_VERSIONS, 1, 0x99 },
		{ "version", GREETING_VERSIONS, 1, 0 },
		{ "kind", GREETING_KIND, 1, 200 },
		{ "length", GREETING_USER_LENGTH, 1, 255 },
		{ "packet size", GREETING_PACKET_SIZE, 4, 0 },
		{ "packet size", GREETING_PACKET_SIZE, 4, UINT32_MAX },
		{ "eager size", GREETING_EAGER_SIZE, 4, UINT32_MAX },
		{ "credits", GREETING_CREDITS, 2, 0 },
	};
	struct scene scene = set_scene();
	struct event event;

	for (size_t i = 0; i < COUNT_OF(faults); i++) {
		struct bytes greeting = rogue_greeting();
		struct rogue *rogue;

		test_note("fault %zu, %s", i, faults[i].what);
		bytes_set(&greeting, faults[i].offset, faults[i].value, faults[i].size);
		log_forget();
		rogue = rogue_ask(scene.sound.b, &greeting);
		rogue_expect(rogue, RDMA_CM_EVENT_REJECTED);
		rogue_close(rogue);
		CHECK_LOGGED(faults[i].what);
	}
	CHECK(!eq_take(scene.sound.b, &event));
	transfer(scene.sound.a, scene.sound.b, 100);
}

/* Shows that the rogue speaks the protocol, so that the other cases fail for the right reason. */
TEST(a_sound_packet_made_by_hand_is_received, .kinds = MATCHING)
{
	struct scene scene = set_scene();
	struct buffer *in;

	admit_rogue(&scene);
	in = buffer_new(scene.victim, 64);
	post_trecv(scene.victim, in, 77);
	CHECK(rogue_send(scene.rogue, (struct packet){ EAGER, 1, 0, 10, 77, .body = 10 }));
	CHECK_EQ(expect_done(scene.victim->rx_cq, in).len, 10);
	CHECK_EQ(in->data[9], 1);
	CHECK_ZEROS(in->data + 10, 54);
	dismiss_rogue(&scene);
}

static const struct packet bad_packets[] = {
	{ .type = EAGER, .cut = 3 },
	{ .type = 0 },
	{ .type = 200 },
	{ .type = EAGER, .flags = 0x80 },
	{ .type = EAGER, .flags = 3 },
	{ .type = EAGER, .flags = 8 }, /* CQ data that isn't there */
	{ .type = EAGER, .number = 4, .body = 100 },
	{ .type = EAGER, .number = UINT32_MAX, .body = 100 },
	{ .type = EAGER, .number = 20000, .body = 20000 }, /* longer than a receive buffer */
	{ .type = MORE, .body = 8 },
	{ .type = OFFER, .segments = 5000 },
	{ .type = OFFER, .segments = 2, .total = 8, .segment = { 4096, 8, 1 } },
	{ .type = OFFER, .segments = 1, .total = MIB, .segment = { 4096, 8, 1 } },
	{ .type = OFFER, .total = UINT64_MAX },
	{ .type = PULL, .number = 7, .word = 8 },
	{ .type = CHUNK, .number = 7, .body = 8 },
	{ .type = DONE, .number = 7 },
	{ .type = REPLY },
	{ .type = CREDIT, .number = 1 },
	{ .type = CREDIT, .number = UINT32_MAX },
	{ .type = NOTICE },
};

TEST(a_bad_packet_drops_that_connection_alone, .kinds = MATCHING)
{
	struct scene scene = set_scene();

	for (size_t i = 0; i < COUNT_OF(bad_packets); i++) {
		test_note("bad packet %zu", i);
		admit_rogue(&scene);
		rogue_send(scene.rogue, bad_packets[i]);
		expect_drop(&scene);
		dismiss_rogue(&scene);
	}
}

TEST(a_write_with_immediate_data_is_not_taken_for_a_packet, .not_on_iwarp = RDM)
{
	struct scene scene = set_scene();

	admit_rogue(&scene);
	rogue_post(scene.rogue, IBV_WR_RDMA_WRITE_WITH_IMM, 0, (struct window){ 0 });
	expect_drop(&scene);
	dismiss_rogue(&scene);
}

static struct packet atomic_on(const struct buffer *target, uint32_t what, size_t len, size_t body)
{
	return (struct packet){ .type = ATOMIC,
				.segments = 1,
				.number = what,
				.segment = { target->addr, len, target->key },
				.body = body };
}

TEST(a_bad_atomic_drops_the_connection_and_changes_nothing, .kinds = MATCHING)
{
	struct scene scene = set_scene();
	struct buffer *target = buffer_exposed(scene.sound.b, 64, ACCESS_ALL);
	const struct packet packets[] = {
		atomic_on(target, FI_SUM | 200 << 8, 4, 4),
		atomic_on(target, 200 | FI_INT32 << 8, 4, 4),
		atomic_on(target, SUM_OF_INT32 | 9 << 16, 4, 4),
		atomic_on(target, FI_BXOR | FI_FLOAT << 8, 4, 4),
		atomic_on(target, SUM_OF_INT32, 64, 4),
		atomic_on(target, SUM_OF_INT32, 6, 6),
		atomic_on(target, FI_ATOMIC_READ | FI_INT32 << 8 | 1 << 16, 1ULL << 40, 0),
	};

	for (size_t i = 0; i < COUNT_OF(packets); i++) {
		test_note("bad atomic %zu", i);
		admit_rogue(&scene);
		rogue_send(scene.rogue, packets[i]);
		expect_drop(&scene);
		dismiss_rogue(&scene);
	}
	CHECK_ZEROS(target->data, target->len);
}

/* A wrong key may be the application's mistake, so the peer is told and stays connected. */
TEST(an_atomic_outside_what_was_granted_is_denied, .kinds = MATCHING)
{
	struct scene scene = set_scene();
	struct buffer *open = buffer_exposed(scene.sound.b, 64, ACCESS_ALL);
	struct buffer *readable = buffer_exposed(scene.sound.b, 64, FI_REMOTE_READ);
	const struct fi_rma_iov segments[] = {
		{ open->addr, 4, open->key + 1 },  { open->addr, 4, open->key | 1ULL << 32 },
		{ open->addr + 64, 4, open->key }, { open->addr - 4, 4, open->key },
		{ UINT64_MAX - 1, 4, open->key },  { readable->addr, 4, readable->key },
		{ readable->addr, 4, open->key },
	};
	struct packet packet = atomic_on(open, SUM_OF_INT32, 4, 4), granted = packet;
	struct bytes reply;

	admit_rogue(&scene);
	for (size_t i = 0; i < COUNT_OF(segments); i++) {
		test_note("segment %zu", i);
		packet.segment = segments[i];
		CHECK(rogue_send(scene.rogue, packet));
		reply = rogue_receive(scene.rogue, REPLY);
		CHECK_EQ(bytes_get(&reply, WORD_AT, 8), DENIED);
	}
	CHECK_LOGGED("key");
	CHECK_ZEROS(open->data, 64);
	CHECK_ZEROS(readable->data, 64);
	CHECK(rogue_send(scene.rogue, granted));
	rogue_receive(scene.rogue, REPLY);
	CHECK_EQ(*(uint32_t *)open->data, 0x01010101);
	dismiss_rogue(&scene);
}

/* The receive has room for 100 bytes, of a buffer that is watched beyond them. */
static void spoil_a_message(struct scene *scene, struct packet first, struct packet second)
{
	struct buffer *in;
	struct entry entry;

	admit_rogue(scene);
	in = buffer_new(scene->victim, 4 * KIB);
	POST(fi_recv(scene->victim->ep, in->data, 100, in->desc, FI_ADDR_UNSPEC, in));
	CHECK(rogue_send(scene->rogue, first));
	if (first.type == OFFER)
		rogue_receive(scene->rogue, PULL);
	rogue_send(scene->rogue, second);
	expect_drop(scene);
	entry = next_entry(scene->victim->rx_cq);
	CHECK_EQ(entry.context, in);
	CHECK(entry.err);
	CHECK_ZEROS(in->data + 100, in->len - 100);
	dismiss_rogue(scene);
}

TEST(a_message_that_overruns_its_length_fails_its_receive, .kinds = MATCHING)
{
	const struct packet begun = { .type = EAGER, .number = 100, .body = 50 };
	const struct packet offer = { .type = OFFER, .number = 5, .total = 100 };
	struct scene scene = set_scene();

	spoil_a_message(&scene, begun, (struct packet){ .type = MORE, .body = 2000 });
	spoil_a_message(&scene, begun, begun);
	spoil_a_message(&scene, offer, (struct packet){ .type = CHUNK, .number = 5, .body = 2000 });
	spoil_a_message(&scene, offer,
			(struct packet){ .type = CHUNK, .number = 5, .word = 1000, .body = 8 });
}

TEST(an_offer_with_a_wrong_key_fails_its_receive, .kinds = MATCHING)
{
	struct scene scene = set_scene();
	struct buffer *in;

	admit_rogue(&scene);
	in = buffer_new(scene.victim, MIB);
	post_recv(scene.victim, in);
	rogue_send(scene.rogue, (struct packet){ .type = OFFER,
						 .segments = 1,
						 .total = MIB,
						 .segment = { 4096, MIB, 0x123456 } });
	expect_error(scene.victim->rx_cq, in, device_denial());
	rogue_expect(scene.rogue, RDMA_CM_EVENT_DISCONNECTED);
	CHECK_ZEROS(in->data, in->len);
	dismiss_rogue(&scene);
}

static struct window offered_window(const struct bytes *offer)
{
	return (struct window){ bytes_get(offer, FIRST_SEGMENT_AT, 8),
				bytes_get(offer, FIRST_SEGMENT_AT + 16, 8) };
}

/* Soft-RoCE does not enforce a window's range, so reading beyond it is not tried. */
TEST(a_key_lent_for_a_rendezvous_is_read_only_and_is_revoked, .kinds = MATCHING,
     .env = "FI_WEFT_COPY_SIZE=0")
{
	enum { FOR_WRITING, AFTERWARDS, MISUSES };
	struct scene scene = set_scene();

	for (int misuse = 0; misuse < MISUSES; misuse++) {
		struct window window;
		struct buffer *out;
		struct bytes offer;

		test_note("misuse %d", misuse);
		admit_rogue(&scene);
		out = buffer_filled(scene.victim, MIB, 1);
		POST(fi_send(scene.victim->ep, out->data, MIB - 8, out->desc, scene.victim->peer,
			     out));
		offer = rogue_receive(scene.rogue, OFFER);
		window = offered_window(&offer);
		CHECK(rogue_post(scene.rogue, IBV_WR_RDMA_READ, 8, window));
		CHECK_PATTERN(scene.rogue->memory[0], 8, 1);
		if (misuse == AFTERWARDS) {
			rogue_send(
				scene.rogue,
				(struct packet){ DONE, .number = bytes_get(&offer, NUMBER_AT, 4) });
			expect_done(scene.victim->tx_cq, out);
		}
		CHECK(!rogue_post(scene.rogue,
				  misuse == FOR_WRITING ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ, 8,
				  window));
		CHECK_EQ(rdma_disconnect(scene.rogue->id), 0);
		if (misuse != AFTERWARDS)
			CHECK(next_entry(scene.victim->tx_cq).err);
		CHECK_PATTERN(out->data, MIB, 1);
		dismiss_rogue(&scene);
	}
}

TEST(a_reply_of_the_wrong_length_fails_the_atomic, .kinds = MATCHING)
{
	struct scene scene = set_scene();
	struct buffer *result;
	uint32_t one = 1;

	admit_rogue(&scene);
	result = buffer_new(scene.victim, 256);
	POST(fi_fetch_atomic(scene.victim->ep, &one, 1, NULL, result->data, NULL,
			     scene.victim->peer, 4096, 1, FI_UINT32, FI_SUM, result));
	rogue_receive(scene.rogue, ATOMIC);
	rogue_send(scene.rogue, (struct packet){ .type = REPLY, .body = 200 });
	expect_drop(&scene);
	CHECK(next_entry(scene.victim->tx_cq).err);
	CHECK_ZEROS(result->data, result->len);
	dismiss_rogue(&scene);
}

/* On iWARP it would first run out of buffers, which ends the connection in the device. */
TEST(a_sender_that_ignores_its_credits_is_dropped, .env = "FI_WEFT_UNEXPECTED_MAX=64k",
     .not_on_iwarp = RDM)
{
	const struct packet unwanted = { .type = EAGER, .flags = 1, .number = 1000, .body = 1000 };
	struct scene scene = set_scene();
	int sent = 0;

	admit_rogue(&scene);
	while (!log_holds("credit") && rogue_send(scene.rogue, unwanted))
		CHECK(++sent < 5000);
	expect_drop(&scene);
	dismiss_rogue(&scene);
}
