/* Starts and finishes a run, and picks what happens next in it. */
#include "base/settings.h"
#include "parts.h"

enum { FIRST_PORT = 40000, REORDER = 16 };

struct mock mock;
struct mock_network mock_network;

void *mock_alloc(size_t size)
{
	void *object = calloc(1, size);

	mock_require(object, "out of memory");
	mock_network.objects++;
	return object;
}

void mock_free(void *object)
{
	mock_network.objects--;
	free(object);
}

void mock_schedule(struct weft_work *work)
{
	if (!weft_list_empty(&work->link))
		return;
	weft_list_append(&mock_network.pending, &work->link);
	mock_network.pending_count++;
}

void mock_unschedule(struct weft_work *work)
{
	mock_network.pending_count -= !weft_list_empty(&work->link);
	weft_work_cancel(work);
}

bool mock_step(void)
{
	struct weft_list *link = mock_network.pending.next;
	struct weft_work *work;

	if (!mock_network.pending_count)
		return false;
	for (size_t skip = mock_random(weft_min(mock_network.pending_count, REORDER)); skip; skip--)
		link = link->next;
	work = weft_container(link, struct weft_work, link);
	mock_unschedule(work);
	work->run(work);
	return true;
}

bool mock_quiet(void)
{
	return !mock_network.pending_count;
}

bool mock_has_news(int node)
{
	weft_list_each (&mock_network.channels, struct mock_channel, link, channel)
		if (channel->rail->node == node &&
		    (!weft_list_empty(&channel->news_link) || channel->channel.error))
			return true;
	return false;
}

size_t mock_channels(int from, int to)
{
	size_t count = 0;

	weft_list_each (&mock_network.channels, struct mock_channel, link, channel)
		count += channel->rail->node == from && channel->peer_node == to;
	return count;
}

static void draw_traits(struct mock_traits *traits)
{
	traits->caps.packet_size = MOCK_PICK(8192, 8192, 9001, 16448);
	traits->caps.inline_size = MOCK_PICK(0, 40, 256);
	traits->caps.copy_size = MOCK_PICK(256, 8192);
	traits->caps.sges = MOCK_PICK(1, 2, MOCK_SGES);
	traits->caps.read_sges = MOCK_PICK(1, traits->caps.sges);
	traits->caps.pins = true;
	traits->caps.windows = mock_chance(60);
	traits->caps.atomics = mock_chance(60);
	traits->caps.revokes = traits->caps.windows && mock_chance(60);
	traits->depth = MOCK_PICK(2, 5, 16, 62);
	traits->chains = mock_chance(70);
	traits->lazy = mock_chance(70);
	traits->caps.buffers = MOCK_PICK(0, 0, 0, 4, 8);
}

/* Each kind of trouble is absent from some runs, so that the fast paths get long stretches. */
static void draw_odds(struct mock_odds *odds)
{
	odds->late = MOCK_PICK(0, 10, 60);
	odds->stall = MOCK_PICK(0, 0, 3);
	odds->full = MOCK_PICK(0, 0, 5, 30);
	odds->partial = MOCK_PICK(0, 0, 30);
	odds->no_buffers = MOCK_PICK(0, 0, 30);
	odds->no_pin = MOCK_PICK(0, 0, 30, 100);
	odds->no_window = MOCK_PICK(0, 0, 30);
	odds->lost_request = MOCK_PICK(0, 0, 25);
}

void mock_start(void)
{
	static struct weft_settings defaults;

	if (!defaults.peer_timeout)
		defaults = weft_settings;
	weft_settings = defaults;
	/* The cache has a thread of its own, and would hide a buffer that is left pinned. */
	weft_settings.mr_cache_count = 0;
	/* The default follows the machine's locked-memory limit. */
	weft_settings.max_connections = 1 << 20;
	/* The nodes would take each other's ports for their own. */
	weft_settings.rails = 1;

	mock = (struct mock){ 0 };
	for (int node = 0; node < MOCK_NODES; node++)
		mock.hosts[node] = node;
	draw_traits(&mock.traits[MOCK_DEVICE]);
	draw_odds(&mock.odds);
	weft_transports = (struct weft_transports){ .device = &mock_transports[MOCK_DEVICE] };

	mock_network = (struct mock_network){ .next_key = 1, .next_port = FIRST_PORT };
	weft_list_init(&mock_network.channels);
	weft_list_init(&mock_network.listeners);
	weft_list_init(&mock_network.grants);
	weft_list_init(&mock_network.pending);
	mock_service_reset();
}

void mock_add_local(void)
{
	struct mock_traits *traits = &mock.traits[MOCK_LOCAL];

	draw_traits(traits);
	traits->caps.pins = traits->caps.revokes = false;
	traits->caps.buffers = 0;
	traits->caps.windows = traits->caps.atomics = true;
	weft_transports.local = &mock_transports[MOCK_LOCAL];
}

/* A phantom echoes its caller's params, but would never give buffers back. */
void mock_allow_phantoms(void)
{
	mock.phantoms = true;
	mock.traits[MOCK_DEVICE].caps.buffers = 0;
}

void mock_finish(void)
{
	while (mock_step())
		;
	mock_require(weft_list_empty(&mock_network.channels), "a channel was never closed");
	mock_require(weft_list_empty(&mock_network.listeners), "a listener was never unbound");
	mock_require(weft_list_empty(&mock_network.grants), "memory was left pinned or lent");
	mock_require(mock_service_idle(), "the service thread is still watching something");
	mock_require(!mock_network.objects, "%zu objects were not given back",
		     mock_network.objects);
}
