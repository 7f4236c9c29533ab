/* Listeners, and requests to connect, which come in any order and may be lost. */
#include "parts.h"

struct mock_listener {
	struct weft_listener listener;
	struct weft_list link;
	union weft_addr name;
};

/* A request to connect. It goes on to its listener even if its sender has withdrawn it. */
struct mock_call {
	struct weft_work arrive;
	struct mock_channel *caller; /* NULL once withdrawn */
	const struct weft_transport *transport;
	int node;
	bool further;
	union weft_addr source, dest;
	uint8_t data[WEFT_CM_DATA_MAX];
	bool answered;
};

static struct mock_listener *find(const struct weft_transport *transport,
				  const union weft_addr *name)
{
	weft_list_each (&mock_network.listeners, struct mock_listener, link, own)
		if (own->listener.transport == transport && !weft_addr_compare(&own->name, name))
			return own;
	return NULL;
}

static struct weft_listener *listening(const struct weft_transport *transport,
				       const union weft_addr *name)
{
	struct mock_listener *own = find(transport, name);

	return own && own->listener.rail ? &own->listener : NULL;
}

static int node_of(struct weft_rail *rail)
{
	return weft_container(rail, struct mock_rail, rail)->node;
}

int mock_bind(enum mock_kind kind, struct weft_listener **bound, union weft_addr *name)
{
	struct mock_listener *own;

	if (!weft_addr_port(name))
		weft_addr_set_port(name, mock_network.next_port++);
	if (find(&mock_transports[kind], name))
		return -FI_EADDRINUSE;
	own = mock_alloc(sizeof(*own));
	own->listener.transport = &mock_transports[kind];
	own->name = *name;
	weft_list_append(&mock_network.listeners, &own->link);
	*bound = &own->listener;
	return 0;
}

int mock_listen(struct weft_listener *listener, struct weft_rail *rail, int tclass)
{
	mock_require(listener->on_event && listener->transport == rail->transport,
		     "a listener has no handler, or another transport's rail");
	if (rail->transport == &mock_transports[MOCK_LOCAL] && mock.no_local[node_of(rail)])
		return -FI_EACCES;
	listener->rail = rail;
	return 0;
}

void mock_unbind(struct weft_listener *listener)
{
	struct mock_listener *own = weft_container(listener, struct mock_listener, listener);

	weft_list_unlink(&own->link);
	mock_free(own);
}

static void answer(struct mock_call *call, enum weft_cm_kind kind, int err, const void *data,
		   size_t len)
{
	mock_require(!call->answered, "a request to connect was answered twice");
	call->answered = true;
	if (!call->caller)
		return;
	call->caller->call = NULL;
	mock_event_add(call->caller, kind, err, data, len);
}

static void ask(struct weft_listener *listener, struct mock_call *call)
{
	struct weft_loop *loop = listener->rail->poller.loop;
	struct weft_cm_event event = { .kind = WEFT_CM_REQUEST,
				       .data = call->data,
				       .len = sizeof(call->data),
				       .request = call,
				       .from = call->source };

	mock_trace("%d: %d asks to connect%s", node_of(listener->rail), call->node,
		   call->caller ? "" : ", but has withdrawn");
	weft_loop_seize(loop);
	listener->on_event(listener, &event);
	weft_loop_release(loop);
}

static bool is_down(const struct mock_call *call, struct weft_listener *listener)
{
	return call->further && listener &&
	       (mock.further_down[call->node] || mock.further_down[node_of(listener->rail)]);
}

static void arrive(struct weft_work *work)
{
	struct mock_call *call = weft_container(work, struct mock_call, arrive);
	struct weft_listener *listener = listening(call->transport, &call->dest);

	if (mock_chance(mock.odds.late) || (listener && mock.stopped[node_of(listener->rail)])) {
		mock_schedule(work);
		return;
	}
	if (!listener && mock.phantoms && call->caller) {
		call->caller->phantom = true;
		answer(call, WEFT_CM_CONNECTED, 0, call->data, sizeof(call->data));
	} else if (mock_chance(mock.odds.lost_request) || is_down(call, listener)) {
		answer(call, WEFT_CM_FAILED, -FI_ETIMEDOUT, NULL, 0);
	} else if (listener) {
		ask(listener, call);
	}
	if (!call->answered)
		answer(call, WEFT_CM_REJECTED, -FI_ECONNREFUSED, NULL, 0);
	mock_free(call);
}

void mock_withdraw(struct mock_channel *channel)
{
	if (channel->call)
		channel->call->caller = NULL;
	channel->call = NULL;
}

int mock_connect(struct weft_channel *channel, const union weft_addr *source,
		 const union weft_addr *dest, const void *data, size_t len)
{
	struct mock_channel *own = mock_channel_of(channel);
	struct weft_listener *listener = listening(channel->transport, dest);
	bool local = own->rail->kind == MOCK_LOCAL;
	struct mock_call *call;

	mock_require(!channel->live && !own->stopping, "a used channel was asked to connect");
	mock_require(len <= WEFT_CM_DATA_MAX, "a request has too much private data");
	mock_hang_up(own);
	if (local && !weft_addr_same_host(source, dest))
		return -FI_EHOSTUNREACH;
	if (local && !listener)
		return -FI_ECONNREFUSED;
	mock.calls++;
	own->peer_node = listener ? node_of(listener->rail) : -1;
	mock_trace("%d: asks %d to connect%s", own->rail->node, own->peer_node,
		   local ? ", locally" : "");
	call = own->call = mock_alloc(sizeof(*call));
	*call = (struct mock_call){ .caller = own,
				    .transport = channel->transport,
				    .node = own->rail->node,
				    .further = mock_is_further(channel->rail),
				    .source = *source,
				    .dest = *dest };
	memcpy(call->data, data, len);
	weft_work_init(&call->arrive, arrive);
	mock_schedule(&call->arrive);
	return 0;
}

int mock_accept(struct weft_channel *channel, void *request, const void *data, size_t len)
{
	struct mock_channel *own = mock_channel_of(channel);
	struct mock_call *call = request;

	mock_require(!channel->live && !own->stopping, "a used channel was asked to accept");
	mock_require(!own->call && !own->peer, "a channel accepted while it had a request out");
	mock_require(channel->transport == call->transport, "an accept is on the wrong transport");
	mock_trace("%d: accepts %d", own->rail->node, call->node);
	channel->live = true;
	own->peer_node = call->node;
	if (!call->caller || mock_chance(mock.odds.lost_request)) {
		answer(call, WEFT_CM_FAILED, -FI_ETIMEDOUT, NULL, 0);
		mock_event_add(own, WEFT_CM_FAILED, -FI_ETIMEDOUT, NULL, 0);
		return 0;
	}
	own->peer = call->caller;
	own->peer->peer = own;
	own->peer->peer_node = own->rail->node;
	answer(call, WEFT_CM_CONNECTED, 0, data, len);
	return 0;
}

int mock_reject(void *request, const void *data, size_t len)
{
	answer(request, WEFT_CM_REJECTED, -FI_ECONNREFUSED, data, len);
	return 0;
}

void mock_knock(struct weft_channel *channel, const union weft_addr *source,
		const union weft_addr *dest)
{
	mock_event_add(mock_channel_of(channel), WEFT_CM_HOST_ALIVE, 0, NULL, 0);
}
