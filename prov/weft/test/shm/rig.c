/* Opens, connects and closes the two ends, and checks each packet that arrives. */
#include "rig.h"
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct end a, b;
static size_t descriptors_before;

size_t rig_descriptors(void)
{
	DIR *folder = opendir("/proc/self/fd");
	size_t count = 0;

	if (!folder)
		abort();
	while (readdir(folder))
		count++;
	closedir(folder);
	return count;
}

size_t rig_mappings(void)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	size_t count = 0;
	char line[512];

	assert_non_null(maps);
	while (fgets(line, sizeof(line), maps))
		count += strstr(line, "/memfd:weft-") != NULL;
	fclose(maps);
	return count;
}

void rig_done(struct weft_slot *slot, const struct weft_status *status, int err)
{
	struct outcome *outcome = slot->context;

	if (!outcome)
		return;
	assert_false(outcome->ended);
	*outcome = (struct outcome){ true, err };
}

static void deliver(const struct weft_arrival *arrivals, size_t count)
{
	struct end *end = arrivals->channel->user;

	for (size_t i = 0; i < count; i++) {
		struct packet *packet = weft_list_first(&end->expected, struct packet, link);

		if (has_all(end))
			fail_msg("a packet of %zu bytes came that nobody sent", arrivals[i].len);
		assert_int_equal(arrivals[i].len, packet->len);
		assert_true(!memcmp(arrivals[i].data, packet->data, packet->len));
		for (size_t p = 0; p < weft_count(packet->probes); p++)
			if (packet->probes[p].byte)
				assert_int_equal(*packet->probes[p].byte, packet->probes[p].value);
		weft_list_unlink_next(&end->expected);
		free(packet);
	}
}

static void on_failure(struct weft_work *work)
{
	assert_true(weft_shm.stop(weft_container(work, struct weft_channel, on_failure)));
}

static void on_event(struct weft_channel *channel, const struct weft_cm_event *event)
{
	struct end *end = channel->user;

	end->events++;
	end->event = *event;
	if (event->len)
		memcpy(end->event_data, event->data, event->len);
	if (event->err)
		weft_channel_fail(channel, event->err);
}

void rig_hang_up(struct end *end)
{
	if (end->channel) {
		assert_true(weft_shm.stop(end->channel));
		weft_shm.close(end->channel);
	}
	end->channel = NULL;
	end->events = 0;
	weft_list_each (&end->expected, struct packet, link, packet)
		free(packet);
	weft_list_init(&end->expected);
}

static void renew_channel(struct end *end)
{
	struct weft_channel_attr attr = { .user = end, .failed = on_failure, .on_event = on_event };

	rig_hang_up(end);
	assert_int_equal(weft_shm.open(&end->channel, end->rail, &attr), 0);
}

static void on_request(struct weft_listener *listener, const struct weft_cm_event *event)
{
	struct end *end = listener->user;

	assert_int_equal(event->kind, WEFT_CM_REQUEST);
	assert_int_equal(event->len, sizeof("ask"));
	assert_string_equal(event->data, "ask");
	end->requests++;
	if (end->rejects) {
		assert_int_equal(weft_shm.reject(event->request, "no", sizeof("no")), 0);
		return;
	}
	renew_channel(end);
	end->accept_error = weft_shm.accept(end->channel, event->request, "yes", sizeof("yes"));
}

static void open_end(struct end *end, struct end *peer)
{
	struct weft_port *ports;

	*end = (struct end){ .peer = peer, .memory = calloc(1, RIG_MEMORY) };
	weft_list_init(&end->expected);
	assert_true(weft_shm.list_ports(&ports) > 0);
	ports->transport = &weft_shm;
	end->name = ports->addr;
	assert_int_equal(weft_shm.open_device(&end->device, ports, NULL, NULL), 0);
	free(ports);
	assert_int_equal(weft_region_open(&end->region, &end->device->pd, end->memory, RIG_MEMORY,
					  FI_REMOTE_READ | FI_REMOTE_WRITE),
			 0);
	weft_pd_expose(&end->device->pd, &end->region);
	assert_int_equal(weft_loop_open(&end->loop, NULL, NULL, NULL), 0);
	assert_int_equal(weft_shm.open_rail(&end->rail, end->device, end->loop, 0), 0);
	end->rail->deliver = deliver;
	assert_int_equal(weft_shm.start_rail(end->rail), 0);
	assert_int_equal(weft_shm.bind(&end->listener, &end->name), 0);
	end->listener->on_event = on_request;
	end->listener->user = end;
	weft_lock_enter(end->loop->lock);
	assert_int_equal(weft_shm.listen(end->listener, end->rail, -1), 0);
}

static void close_end(struct end *end)
{
	rig_hang_up(end);
	weft_shm.unbind(end->listener);
	weft_lock_leave(end->loop->lock);
	weft_loop_put(end->loop);
	weft_pd_hide(&end->device->pd, &end->region);
	assert_int_equal(weft_region_close(&end->region), 0);
	weft_shm.close_device(end->device);
	free(end->memory);
}

int rig_open(void **state)
{
	descriptors_before = rig_descriptors();
	open_end(&a, &b);
	open_end(&b, &a);
	return 0;
}

int rig_close(void **state)
{
	close_end(&b);
	close_end(&a);
	assert_int_equal(rig_descriptors(), descriptors_before);
	assert_int_equal(rig_mappings(), 0);
	return 0;
}

bool rig_serve(void)
{
	int rounds = 0;

	weft_lock_leave(b.loop->lock);
	weft_lock_leave(a.loop->lock);
	while (rounds < RIG_ROUNDS && service_run())
		rounds++;
	weft_lock_enter(a.loop->lock);
	weft_lock_enter(b.loop->lock);
	assert_true(rounds < RIG_ROUNDS);
	return rounds;
}

int rig_ask(struct end *end, const union weft_addr *dest)
{
	renew_channel(end);
	return weft_shm.connect(end->channel, &end->name, dest, "ask", sizeof("ask"));
}

void rig_connect(void)
{
	rig_hang_up(&b);
	assert_int_equal(rig_ask(&a, &b.name), 0);
	rig_serve();
	assert_true(weft_channel_up(a.channel) && b.channel && weft_channel_up(b.channel));
}

static void age_cursor(struct weft_cursor *cursor, uint64_t bytes)
{
	cursor->position += bytes;
	cursor->last_line += bytes;
	cursor->origin -= (uintptr_t)bytes;
}

void rig_age(uint64_t position)
{
	uint64_t bytes = position - position % WEFT_RING_BYTES;
	struct weft_shm_channel *both[] = { shm_of(&a), shm_of(&b) };

	for (size_t i = 0; i < weft_count(both); i++) {
		age_cursor(&both[i]->in, bytes);
		age_cursor(&both[i]->out.at, bytes);
		both[i]->out.tail = bytes;
		weft_cursor_release(&both[i]->in);
	}
}

struct packet *rig_expect(struct end *to, const void *data, size_t len)
{
	struct packet *packet = malloc(sizeof(*packet) + len);

	*packet = (struct packet){ .len = len };
	memcpy(packet->data, data, len);
	weft_list_append(&to->expected, &packet->link);
	return packet;
}

int rig_send(struct end *from, const void *data, size_t len, struct outcome *outcome,
	     uint64_t flags)
{
	struct weft_tx tx = { .size = len };
	int err = weft_shm.reserve(from->channel, &tx, len);

	if (err)
		return err;
	memcpy(tx.start, data, len);
	rig_expect(from->peer, data, len);
	return weft_shm.commit(from->channel, &tx, rig_done, outcome,
			       flags | (outcome ? 0 : WEFT_SILENT));
}

struct weft_request rig_request(struct end *from, enum weft_opcode opcode,
				const struct weft_sge *sge, size_t offset, struct outcome *outcome)
{
	return (struct weft_request){ .opcode = opcode,
				      .sges = sge,
				      .count = sge != NULL,
				      .remote = (uintptr_t)from->peer->memory + offset,
				      .key = from->peer->region.rkey,
				      .done = rig_done,
				      .context = outcome };
}

void rig_post(struct end *from, struct weft_request request)
{
	assert_int_equal(weft_shm.access(from->channel, &request),
			 request.count ? request.sges->len : 0);
}
