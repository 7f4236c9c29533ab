/* Connecting over shared memory: bad notes and descriptors, too few descriptors, and fork. */
#include "../process.h"
#include "rig.h"
#include "transport/shm/socket.h"
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>

enum { RING = sizeof(struct weft_ring), BELL = sizeof(struct weft_bell) };

/* What a test sends in a peer's place. */
struct forgery {
	struct weft_note note;
	uint8_t beyond[4];
	size_t len, fd_count;
	int fds[3];
};

static int memory_of(size_t len, int seals)
{
	int fd = memfd_create("weft-forged", MFD_CLOEXEC | MFD_ALLOW_SEALING);

	assert_int_equal(ftruncate(fd, (off_t)len), 0);
	assert_int_equal(fcntl(fd, F_ADD_SEALS, seals), 0);
	return fd;
}

static struct forgery sound(enum weft_note_kind kind)
{
	struct forgery forgery = {
		.note = { .version = WEFT_RING_VERSION, .kind = kind, .len = 4, .data = "ask" },
		.len = sizeof(struct weft_note),
		.fd_count = 2,
		.fds = { memory_of(RING, F_SEAL_SHRINK), memory_of(BELL, F_SEAL_SHRINK),
			 memory_of(BELL, F_SEAL_SHRINK) },
	};

	memcpy(forgery.note.from, &a.name, sizeof(forgery.note.from));
	return forgery;
}

enum flaw {
	TOO_SHORT,
	TOO_LONG,
	OTHER_VERSION,
	OTHER_KIND,
	LONG_HANDSHAKE,
	NO_DESCRIPTOR,
	ONE_DESCRIPTOR,
	THREE_DESCRIPTORS,
	/* Only an attempt to map them shows the rest. */
	BIT_PAST_THE_BELL,
	UNSEALED_RING,
	UNSEALED_BELL,
	SHORT_RING,
	LONG_RING,
	EMPTY_BELL,
	READ_ONLY_RING,
	NO_MEMORY_AT_ALL,
	FLAWS,
};

static void replace(int *fd, int with)
{
	close(*fd);
	*fd = with;
}

static struct forgery flawed(enum weft_note_kind kind, enum flaw flaw)
{
	struct forgery forgery = sound(kind);

	if (flaw == TOO_SHORT || flaw == TOO_LONG)
		forgery.len += flaw == TOO_LONG ? 1 : -1;
	else if (flaw == OTHER_VERSION)
		forgery.note.version++;
	else if (flaw == OTHER_KIND)
		forgery.note.kind = WEFT_NOTE_CALL;
	else if (flaw == LONG_HANDSHAKE)
		forgery.note.len = sizeof(forgery.note.data) + 1;
	else if (flaw <= THREE_DESCRIPTORS)
		forgery.fd_count = flaw == THREE_DESCRIPTORS ? 3 : flaw == ONE_DESCRIPTOR;
	else if (flaw == BIT_PAST_THE_BELL)
		forgery.note.bit = WEFT_BELL_BITS;
	else if (flaw == UNSEALED_RING)
		replace(&forgery.fds[0], memory_of(RING, F_SEAL_GROW));
	else if (flaw == UNSEALED_BELL)
		replace(&forgery.fds[1], memory_of(BELL, 0));
	else if (flaw == SHORT_RING || flaw == LONG_RING)
		replace(&forgery.fds[0],
			memory_of(flaw == LONG_RING ? RING + 1 : RING - 4096, F_SEAL_SHRINK));
	else if (flaw == EMPTY_BELL)
		replace(&forgery.fds[1], memory_of(0, F_SEAL_SHRINK));
	else if (flaw == READ_ONLY_RING)
		replace(&forgery.fds[0], memory_of(RING, F_SEAL_SHRINK | F_SEAL_WRITE));
	else
		replace(&forgery.fds[0], open("/dev/null", O_RDWR | O_CLOEXEC));
	return forgery;
}

/* Sends it, and closes its descriptors. */
static void say(const struct weft_private *socket, struct forgery forgery)
{
	union {
		struct cmsghdr header;
		char space[CMSG_SPACE(sizeof(forgery.fds))];
	} rights = { .space = { 0 } };
	size_t size = forgery.fd_count * sizeof(int);
	struct msghdr message = { .msg_iov = &(struct iovec){ &forgery, forgery.len },
				  .msg_iovlen = 1,
				  .msg_control = &rights,
				  .msg_controllen = size ? CMSG_SPACE(size) : 0 };

	rights.header.cmsg_len = CMSG_LEN(size);
	rights.header.cmsg_level = SOL_SOCKET;
	rights.header.cmsg_type = SCM_RIGHTS;
	memcpy(CMSG_DATA(&rights.header), forgery.fds, size);
	assert_int_equal(sendmsg(socket->fd, &message, MSG_NOSIGNAL), forgery.len);
	for (size_t i = 0; i < weft_count(forgery.fds); i++)
		close(forgery.fds[i]);
}

/* Returns whether b kept the connection. */
static bool ask_b(struct forgery forgery)
{
	struct weft_private socket = { 0 };
	bool kept;

	assert_int_equal(weft_shm_dial(&socket, &b.name), 0);
	say(&socket, forgery);
	rig_serve();
	kept = !weft_shm_has_hung_up(&socket);
	weft_private_drop(&socket);
	return kept;
}

static void expect_traffic(void)
{
	assert_int_equal(rig_send(&a, "there", 5, NULL, 0), 0);
	assert_int_equal(rig_send(&b, "back", 4, NULL, 0), 0);
	RIG_UNTIL(has_all(&a) && has_all(&b));
}

static void an_accept_and_a_reject_each_carry_their_handshake(void **state)
{
	b.rejects = true;
	assert_int_equal(rig_ask(&a, &b.name), 0);
	rig_serve();
	assert_int_equal(a.event.kind, WEFT_CM_REJECTED);
	assert_string_equal(a.event_data, "no");
	b.rejects = false;
	rig_connect();
	assert_int_equal(a.event.kind, WEFT_CM_CONNECTED);
	assert_string_equal(a.event_data, "yes");
	assert_true(a.events == 1 && b.events == 1);
	expect_traffic();
}

static void a_name_has_one_owner_and_refuses_until_it_listens(void **state)
{
	union weft_addr name = b.name;
	struct weft_listener *listener;

	assert_int_equal(weft_shm.bind(&listener, &name), -FI_EADDRINUSE);
	weft_addr_set_port(&name, 0);
	assert_int_equal(weft_shm.bind(&listener, &name), 0);
	assert_int_equal(rig_ask(&a, &name), -FI_ECONNREFUSED);
	weft_shm.unbind(listener);
}

static void a_withdrawn_request_is_not_heard_and_a_silent_caller_blocks_nobody(void **state)
{
	struct weft_private silent = { 0 };

	assert_int_equal(weft_shm_dial(&silent, &b.name), 0);
	assert_int_equal(rig_ask(&a, &b.name), 0);
	rig_connect();
	assert_int_equal(b.requests, 1);
	weft_private_drop(&silent);
}

static void a_bad_request_is_turned_away_and_leaves_nothing(void **state)
{
	size_t descriptors = rig_descriptors(), mappings = rig_mappings();
	struct forgery nameless;

	for (enum flaw flaw = 0; flaw < FLAWS; flaw++) {
		b.requests = b.accept_error = 0;
		assert_false(ask_b(flawed(WEFT_NOTE_REQUEST, flaw)));
		assert_int_equal(b.requests, flaw >= BIT_PAST_THE_BELL);
		assert_int_equal(b.accept_error < 0, b.requests);
		assert_int_equal(rig_descriptors(), descriptors);
		assert_int_equal(rig_mappings(), mappings);
	}
	nameless = sound(WEFT_NOTE_REQUEST);
	memset(nameless.note.from, 0xff, sizeof(nameless.note.from));
	assert_false(ask_b(nameless));

	assert_true(ask_b(sound(WEFT_NOTE_REQUEST)));
	rig_serve();
	assert_int_equal(b.event.kind, WEFT_CM_FAILED);
	rig_connect();
	expect_traffic();
}

static void a_bad_accept_fails_the_request_and_leaves_nothing(void **state)
{
	struct weft_private listener = { 0 }, socket = { 0 };
	union weft_addr name = b.name;
	size_t descriptors, mappings;

	/* The port is b's, so no other test has this name. */
	name.in.sin_addr.s_addr = htonl(INADDR_LOOPBACK + 77);
	assert_int_equal(weft_shm_take_name(&listener, &name), 0);
	assert_int_equal(listen(listener.fd, 1), 0);
	descriptors = rig_descriptors();
	mappings = rig_mappings();
	for (enum flaw flaw = 0; flaw <= FLAWS; flaw++) {
		assert_int_equal(rig_descriptors(), descriptors);
		assert_int_equal(rig_mappings(), mappings);
		assert_int_equal(rig_ask(&a, &name), 0);
		assert_int_equal(weft_shm_pick_up(&socket, &listener), 0);
		say(&socket,
		    flaw < FLAWS ? flawed(WEFT_NOTE_ACCEPT, flaw) : sound(WEFT_NOTE_ACCEPT));
		rig_serve();
		assert_int_equal(a.events, 1);
		assert_int_equal(a.event.kind, flaw < FLAWS ? WEFT_CM_FAILED : WEFT_CM_CONNECTED);
		weft_private_drop(&socket);
	}
	weft_private_drop(&listener);
}

static void any_note_but_a_call_ends_a_connection(void **state)
{
	for (enum weft_note_kind kind = 0; kind <= WEFT_NOTE_CALL + 1; kind++) {
		rig_connect();
		say(&shm_of(&a)->source.socket, sound(kind));
		rig_serve();
		assert_int_equal(b.channel->error, kind == WEFT_NOTE_CALL ? 0 : -FI_EIO);
		assert_int_equal(a.channel->error, kind == WEFT_NOTE_CALL ? 0 : -FI_ECONNRESET);
	}
}

/* Returns whether it connected. Either way a has had its answer. */
static bool connect_with_free_descriptors(size_t spare)
{
	struct rlimit before, low;
	int taken[256], err;
	size_t count = 0;

	assert_int_equal(getrlimit(RLIMIT_NOFILE, &before), 0);
	low = (struct rlimit){ weft_count(taken), before.rlim_max };
	assert_int_equal(setrlimit(RLIMIT_NOFILE, &low), 0);
	while ((taken[count] = dup(a.rail->poller.fd)) >= 0)
		count++;
	while (count && spare--)
		close(taken[--count]);
	err = rig_ask(&a, &b.name);
	rig_serve();
	while (count)
		close(taken[--count]);
	assert_int_equal(setrlimit(RLIMIT_NOFILE, &before), 0);
	assert_int_equal(a.events, !err);
	return weft_channel_up(a.channel);
}

static void a_request_is_answered_however_few_descriptors_are_left(void **state)
{
	size_t descriptors = rig_descriptors(), spare = 0;

	while (!connect_with_free_descriptors(spare)) {
		rig_hang_up(&a);
		rig_hang_up(&b);
		assert_int_equal(rig_descriptors(), descriptors);
		assert_true(++spare < 8);
	}
	assert_true(spare >= 2);
	expect_traffic();
}

static void a_caller_that_cannot_be_picked_up_is_turned_away(void **state)
{
	struct rlimit before;
	int lowest;

	assert_int_equal(getrlimit(RLIMIT_NOFILE, &before), 0);
	for (int i = 0; i < 2; i++) {
		assert_int_equal(rig_ask(&a, &b.name), 0);
		lowest = dup(a.rail->poller.fd);
		close(lowest);
		assert_int_equal(
			setrlimit(RLIMIT_NOFILE, &(struct rlimit){ lowest, before.rlim_max }), 0);
		rig_serve();
		assert_int_equal(setrlimit(RLIMIT_NOFILE, &before), 0);
		assert_true(a.events == 1 && !b.requests);
		assert_int_equal(a.event.err, -FI_ECONNREFUSED);
	}
}

static void close_what_was_inherited(void)
{
	assert_int_equal(rig_mappings(), 0);
	assert_int_equal(shm_of(&a)->source.socket.fd, -1);
	rig_close(NULL);
}

static void a_child_keeps_nothing_and_its_close_disturbs_nothing(void **state)
{
	rig_connect();
	assert_int_equal(rig_send(&a, "before", 6, NULL, 0), 0);
	expect_clean_exit(start_child(close_what_was_inherited));
	assert_false(rig_serve());
	expect_traffic();
	rig_hang_up(&a);
	rig_serve();
	assert_int_equal(b.event.kind, WEFT_CM_CLOSED);
	rig_connect();
}

#define set_up rig_open
#define tear_down rig_close

UNIT_MAIN(unit_with_fixture(an_accept_and_a_reject_each_carry_their_handshake),
	  unit_with_fixture(a_name_has_one_owner_and_refuses_until_it_listens),
	  unit_with_fixture(a_withdrawn_request_is_not_heard_and_a_silent_caller_blocks_nobody),
	  unit_with_fixture(a_bad_request_is_turned_away_and_leaves_nothing),
	  unit_with_fixture(a_bad_accept_fails_the_request_and_leaves_nothing),
	  unit_with_fixture(any_note_but_a_call_ends_a_connection),
	  unit_with_fixture(a_request_is_answered_however_few_descriptors_are_left),
	  unit_with_fixture(a_caller_that_cannot_be_picked_up_is_turned_away),
	  unit_with_fixture(a_child_keeps_nothing_and_its_close_disturbs_nothing))
