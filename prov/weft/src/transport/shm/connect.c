/* A channel's side of connecting, and what its socket says afterwards. */
#include "transport/shm/connect.h"
#include "transport/shm/poll.h"
#include "transport/shm/socket.h"
#include <string.h>
#include <unistd.h>

_Static_assert(sizeof(((struct weft_note *)0)->data) == WEFT_CM_DATA_MAX &&
		       sizeof(((struct weft_note *)0)->from) == sizeof(union weft_addr),
	       "a note holds a handshake and an address");

static struct weft_note note_of(enum weft_note_kind kind, const void *data, size_t len)
{
	struct weft_note note = { .kind = kind, .len = (uint16_t)len };

	weft_assert(len <= sizeof(note.data));
	memcpy(note.data, data, len);
	return note;
}

static void tell(struct weft_shm_channel *shm, enum weft_cm_kind kind, int err,
		 const struct weft_note *note)
{
	struct weft_cm_event event = { .kind = kind,
				       .err = err,
				       .data = note ? note->data : NULL,
				       .len = note ? note->len : 0 };

	shm->channel.on_event(&shm->channel, &event);
}

static void come_up(struct weft_shm_channel *shm, const struct weft_note *note)
{
	shm->state = WEFT_SHM_CONNECTED;
	shm->was_connected = true;
	if (!shm->channel.error)
		weft_channel_hold(&shm->channel, WEFT_HOLD_DOWN, false);
	tell(shm, WEFT_CM_CONNECTED, 0, note);
}

/* The rings of a live one stay, since what the peer wrote is still to be read. */
static void lose(struct weft_shm_channel *shm, int err)
{
	enum weft_cm_kind kind = shm->state == WEFT_SHM_CONNECTED ? WEFT_CM_CLOSED : WEFT_CM_FAILED;

	if (shm->channel.live) {
		weft_shm_rail_drop(shm->rail, &shm->source);
		shm->gone = true;
	} else {
		weft_shm_detach(shm);
		err = err == -FI_ECONNRESET ? -FI_ECONNREFUSED : err;
	}
	tell(shm, kind, err, NULL);
}

static int on_answer(struct weft_shm_channel *shm, const struct weft_note *note, const int fds[2])
{
	int err;

	if (note->kind == WEFT_NOTE_REJECT) {
		weft_shm_detach(shm);
		tell(shm, WEFT_CM_REJECTED, -FI_ECONNREFUSED, note);
		return 0;
	}
	err = note->kind == WEFT_NOTE_ACCEPT ? weft_shm_join(shm, fds, note->bit) : -FI_EIO;
	if (!err)
		err = weft_shm_say(&shm->source.socket,
				   &(struct weft_note){ .kind = WEFT_NOTE_READY }, NULL);
	if (!err)
		come_up(shm, note);
	return err;
}

static int on_note(struct weft_shm_channel *shm, const struct weft_note *note, const int fds[2])
{
	if (shm->state == WEFT_SHM_ASKING)
		return on_answer(shm, note, fds);
	if (shm->state == WEFT_SHM_ACCEPTED && note->kind == WEFT_NOTE_READY)
		come_up(shm, NULL);
	else if (shm->state == WEFT_SHM_CONNECTED && note->kind == WEFT_NOTE_CALL)
		weft_shm_visit(shm);
	else
		return -FI_EIO;
	return 0;
}

static void on_readable(struct weft_shm_source *source)
{
	struct weft_shm_channel *shm = weft_container(source, struct weft_shm_channel, source);
	struct weft_note note;
	int fds[2], err;

	if (shm->stopped) {
		weft_shm_rail_drop(shm->rail, source);
		return;
	}
	err = weft_shm_hear(&source->socket, &note, fds);
	if (!err) {
		err = on_note(shm, &note, fds);
		weft_shm_close_fds(fds);
	}
	if (err && err != -FI_EAGAIN)
		lose(shm, err);
}

/* Makes our ring, and sends it in `note`. */
static int offer_ring(struct weft_shm_channel *shm, struct weft_note *note)
{
	int err, fds[2] = { weft_shm_make_ring(shm), shm->rail->bell_fd };

	if (fds[0] < 0)
		return fds[0];
	note->bit = shm->own_bit;
	shm->source.ready = on_readable;
	err = weft_shm_rail_watch(shm->rail, &shm->source, false);
	if (!err)
		err = weft_shm_say(&shm->source.socket, note, fds);
	close(fds[0]);
	return err;
}

static bool is_here(const union weft_addr *dest)
{
	union weft_addr source;

	return weft_addr_is_loopback(dest) ||
	       (!weft_port_route(dest, &source) && weft_addr_same_host(&source, dest));
}

int weft_shm_connect(struct weft_channel *channel, const union weft_addr *source,
		     const union weft_addr *dest, const void *data, size_t len)
{
	struct weft_shm_channel *shm = weft_shm_channel_of(channel);
	struct weft_note note = note_of(WEFT_NOTE_REQUEST, data, len);
	int err;

	weft_assert(!channel->live);
	weft_shm_detach(shm);
	err = weft_shm_dial(&shm->source.socket, dest);
	if (err)
		return err == -FI_ECONNREFUSED && !is_here(dest) ? -FI_EHOSTUNREACH : err;
	memcpy(note.from, source, sizeof(note.from));
	err = offer_ring(shm, &note);
	if (err)
		weft_shm_detach(shm);
	else
		shm->state = WEFT_SHM_ASKING;
	return err;
}

int weft_shm_accept(struct weft_channel *channel, void *given, const void *data, size_t len)
{
	struct weft_shm_channel *shm = weft_shm_channel_of(channel);
	struct weft_note note = note_of(WEFT_NOTE_ACCEPT, data, len);
	struct weft_shm_request *request = given;
	int err;

	weft_shm_detach(shm);
	weft_private_move(&shm->source.socket, request->socket);
	err = weft_shm_join(shm, request->fds, request->note.bit);
	weft_shm_close_fds(request->fds);
	if (!err)
		err = offer_ring(shm, &note);
	if (err)
		weft_shm_detach(shm);
	else
		shm->state = WEFT_SHM_ACCEPTED;
	return err;
}

int weft_shm_reject(void *given, const void *data, size_t len)
{
	struct weft_note note = note_of(WEFT_NOTE_REJECT, data, len);
	const struct weft_shm_request *request = given;

	return weft_shm_say(request->socket, &note, NULL);
}

/* The host is this one. */
void weft_shm_knock(struct weft_channel *channel, const union weft_addr *source,
		    const union weft_addr *dest)
{
	tell(weft_shm_channel_of(channel), WEFT_CM_HOST_ALIVE, 0, NULL);
}
