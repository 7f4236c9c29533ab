/* Builds a bridge on first need: each end tells the other where its channel is, and joins that. */
#include "proto/gpu/bridge.h"
#include "base/log.h"
#include "proto/post.h"
#include <stdlib.h>

enum stage { OPENED, JOINED, BOTH_JOINED, PROBING, PROVEN };

struct weft_bridge {
	struct weft_channel *channel;
	enum stage stage;
	bool used;
};

static void say(struct weft_conn *conn, enum weft_gpu_step step, const uint8_t *locator)
{
	struct weft_op *op = weft_op_control(conn, weft_post_step_urgent, 0);

	if (!op)
		return;
	op->control = (struct weft_packet){ .type = WEFT_PACKET_GPU, .number = step };
	weft_buffers_one(&op->xfer.local, op->small_copy, locator ? WEFT_LOCATOR_BYTES : 0, NULL);
	if (locator)
		memcpy(op->small_copy, locator, WEFT_LOCATOR_BYTES);
	weft_op_urge(op);
}

static void do_without(struct weft_conn *conn, int err)
{
	if (conn->gpu.unbridged)
		return;
	conn->gpu.unbridged = true;
	weft_warn("GPU memory will go to and from %s through shared memory, since the card could "
		  "not connect to it: %s; check ulimit -l, and that its port can be reached",
		  weft_addr_str(&conn->origin->name), fi_strerror(-err));
	say(conn, WEFT_GPU_DECLINE, NULL);
}

static bool dismantle(struct weft_conn *conn)
{
	struct weft_channel *channel = conn->gpu.bridge->channel;

	if (!channel->transport->stop(channel))
		return false;
	weft_bridge_count(conn, &conn->ep->post_counts);
	channel->transport->close(channel);
	free(conn->gpu.bridge);
	conn->gpu.bridge = NULL;
	return true;
}

static void on_failure(struct weft_work *work)
{
	struct weft_channel *channel = weft_container(work, struct weft_channel, on_failure);
	struct weft_conn *conn = weft_conn_of(channel);

	if (conn->gpu.bridge->used)
		weft_channel_fail(conn->channel, channel->error);
	if (!conn->channel->error)
		do_without(conn, channel->error);
	if (!dismantle(conn))
		weft_loop_retry(channel->loop, work);
}

bool weft_bridge_stop(struct weft_conn *conn)
{
	conn->gpu.unbridged = false;
	if (!conn->gpu.bridge)
		return true;
	conn->gpu.bridge->channel->flush_error = weft_conn_error(conn);
	weft_channel_fail(conn->gpu.bridge->channel, weft_conn_error(conn));
	return dismantle(conn);
}

void weft_bridge_count(const struct weft_conn *conn, struct weft_post_counts *sum)
{
	if (conn->gpu.bridge)
		conn->gpu.bridge->channel->transport->count(conn->gpu.bridge->channel, sum);
}

static bool is_possible(const struct weft_conn *conn)
{
	const struct weft_domain *domain = conn->rx->domain;

	return !conn->channel->caps.pins && !conn->gpu.unbridged && conn->params.gpu &&
	       !conn->params.copies_gpu && domain->hmem && domain->device->transport->join &&
	       conn->ep->gpu.p2p != FI_HMEM_P2P_DISABLED && weft_gpu_has_card(&domain->device->pd);
}

static void open_bridge(struct weft_conn *conn)
{
	struct weft_channel_attr attr = weft_conn_channel_attr(conn, on_failure);
	struct weft_rail *rail = weft_loop_rail(conn->rx->loop);
	struct weft_bridge *bridge = calloc(1, sizeof(*bridge));
	uint8_t locator[WEFT_LOCATOR_BYTES];
	int err = bridge ? rail->transport->open(&bridge->channel, rail, &attr) : -FI_ENOMEM;

	if (err) {
		free(bridge);
		do_without(conn, err);
		return;
	}
	conn->gpu.bridge = bridge;
	bridge->channel->flush_error = -FI_ECONNABORTED;
	err = rail->transport->locate(bridge->channel, locator);
	if (err)
		weft_channel_fail(bridge->channel, err);
	else
		say(conn, WEFT_GPU_LOCATOR, locator);
}

static void probed(struct weft_slot *slot, const struct weft_status *status, int err)
{
	struct weft_bridge *bridge = slot->context;

	if (err)
		weft_channel_fail(bridge->channel, err);
	else
		bridge->stage = PROVEN;
}

/* Two ports of one host need not reach each other. An empty write shows whether they do. */
static void probe(struct weft_bridge *bridge)
{
	struct weft_request request = { WEFT_WRITE, .done = probed, .context = bridge };
	ssize_t err = bridge->channel->transport->access(bridge->channel, &request);

	if (err >= 0)
		bridge->stage = PROBING;
	else if (err != -FI_EAGAIN)
		weft_channel_fail(bridge->channel, (int)err);
}

int weft_bridge_build(struct weft_conn *conn)
{
	struct weft_bridge *bridge = conn->gpu.bridge;

	if (!is_possible(conn) || (bridge && bridge->stage == PROVEN))
		return 0;
	if (!bridge)
		open_bridge(conn);
	else if (bridge->stage == BOTH_JOINED)
		probe(bridge);
	return -FI_EAGAIN;
}

/* A peer offers keys for it only once its own probe has come through. */
struct weft_channel *weft_bridge_use(struct weft_conn *conn)
{
	struct weft_bridge *bridge = conn->gpu.bridge;

	if (!bridge || conn->gpu.unbridged || bridge->stage < BOTH_JOINED)
		return NULL;
	bridge->used = true;
	return bridge->channel;
}

static const char *on_locator(struct weft_conn *conn, const uint8_t *locator)
{
	struct weft_bridge *bridge;
	int err;

	if (!is_possible(conn)) {
		if (!conn->gpu.unbridged)
			say(conn, WEFT_GPU_DECLINE, NULL);
		conn->gpu.unbridged = true;
		return NULL;
	}
	if (!conn->gpu.bridge)
		open_bridge(conn);
	bridge = conn->gpu.bridge;
	if (!bridge || bridge->channel->error)
		return NULL;
	if (bridge->stage != OPENED)
		return "a second locator for its bridge";
	err = bridge->channel->transport->join(bridge->channel, locator);
	if (err) {
		weft_channel_fail(bridge->channel, err);
	} else {
		bridge->stage = JOINED;
		say(conn, WEFT_GPU_JOINED, NULL);
	}
	return NULL;
}

const char *weft_bridge_on_packet(struct weft_conn *conn, const struct weft_packet *packet)
{
	struct weft_bridge *bridge = conn->gpu.bridge;

	if (packet->segment_count ||
	    packet->body_len != (packet->number == WEFT_GPU_LOCATOR ? WEFT_LOCATOR_BYTES : 0))
		return "a packet of the wrong length";
	if (conn->channel->error)
		return NULL;
	switch (packet->number) {
	case WEFT_GPU_LOCATOR:
		return on_locator(conn, packet->body);
	case WEFT_GPU_JOINED:
		if (bridge && bridge->stage == JOINED)
			bridge->stage = BOTH_JOINED;
		return NULL;
	case WEFT_GPU_DECLINE:
		conn->gpu.unbridged = true;
		if (bridge)
			weft_channel_fail(bridge->channel, -FI_ECONNABORTED);
		return NULL;
	default:
		return "an unknown packet about GPU memory";
	}
}
