/*
 * Makes branches. The sender of a long message invites its peer to each of its further listeners,
 * and the peer asks for a branch from the rail that suits that one, again after each failure.
 */
#include "base/log.h"
#include "proto/post.h"
#include "proto/rails/branch.h"
#include "wire/rail.h"

enum { FIRST_PAUSE_MS = 250, LONGEST_PAUSE_MS = 16000 };

static const struct weft_port *port_of(const struct weft_branches *own, size_t index)
{
	return &own->rails->rx->further[index].rail->device->port;
}

/* Its number names the branch that has ended here, of which the peer may have heard nothing. */
int weft_branches_invite(struct weft_op *op)
{
	struct weft_branches *own = op->conn->branches;

	for (; own->to_invite; own->to_invite &= own->to_invite - 1) {
		unsigned index = (unsigned)__builtin_ctz(own->to_invite);
		struct weft_packet packet = { .type = WEFT_PACKET_RAIL,
					      .number = own->accepted[index],
					      .word = own->ticket.key };
		uint8_t name[WEFT_RAIL_NAME_MAX], *body;
		size_t len = weft_rail_name_encode(&own->rails->names[index], name);
		struct weft_tx tx;
		int err = weft_post_start(op->conn, &tx, &packet, len, &body);

		if (err)
			return err;
		memcpy(body, name, len);
		err = weft_post_finish(op, &tx, 0);
		if (err)
			return err;
	}
	return 0;
}

static void pause_asking(struct weft_invitation *invitation)
{
	invitation->pause_ms = invitation->pause_ms ? 2 * invitation->pause_ms : FIRST_PAUSE_MS;
	if (invitation->pause_ms > LONGEST_PAUSE_MS)
		invitation->pause_ms = LONGEST_PAUSE_MS;
	invitation->retry_at = weft_now_ms() + invitation->pause_ms;
}

static size_t encode(uint8_t data[WEFT_HANDSHAKE_MAX], uint64_t ticket, uint32_t serial)
{
	struct weft_handshake handshake = { .kind = WEFT_HANDSHAKE_BRANCH,
					    .ticket = ticket,
					    .serial = serial };

	return weft_handshake_encode(&handshake, data);
}

static void ask(struct weft_branches *own, size_t index)
{
	struct weft_invitation *invitation = &own->invitations[index];
	uint8_t data[WEFT_HANDSHAKE_MAX];
	struct weft_channel *channel;
	int err;

	invitation->branch = weft_branch_open(own, index, ++own->serial, false);
	if (!invitation->branch) {
		pause_asking(invitation);
		return;
	}
	channel = invitation->branch->channel;
	err = channel->transport->connect(channel, &port_of(own, index)->addr, &invitation->name,
					  data, encode(data, invitation->ticket, own->serial));
	if (err)
		weft_channel_fail(channel, err);
}

void weft_branches_ask(struct weft_branches *own)
{
	struct weft_rails *rails = own->rails;

	if (own->conn->channel->error || own->conn->closing.stage)
		return;
	for (size_t i = 0; i < rails->count; i++) {
		const struct weft_invitation *invitation = &own->invitations[i];

		if (!invitation->branch && !weft_addr_is_any(&invitation->name) &&
		    rails->budget->has_spare(rails->ep) && weft_now_ms() >= invitation->retry_at)
			ask(own, i);
	}
}

static bool is_on_subnet(const struct weft_port *port, const union weft_addr *name)
{
	return weft_addr_shares(&port->addr, name, port->prefix_len);
}

/* Another subnet is worth trying only if the first rail crosses a router too. */
static struct weft_invitation *pair(struct weft_branches *own, const union weft_addr *name)
{
	bool routed = !is_on_subnet(&own->rails->rx->domain->port, &own->conn->origin->name);
	struct weft_invitation *best = NULL;

	for (size_t i = own->rails->count; i--;)
		if (!weft_addr_compare(&own->invitations[i].name, name))
			return &own->invitations[i];
	for (size_t i = 0; i < own->rails->count; i++) {
		if (!weft_addr_is_any(&own->invitations[i].name))
			continue;
		if (is_on_subnet(port_of(own, i), name))
			return &own->invitations[i];
		if (routed && !best && port_of(own, i)->addr.any.sa_family == name->any.sa_family)
			best = &own->invitations[i];
	}
	return best;
}

const char *weft_branches_on_packet(struct weft_conn *conn, const struct weft_packet *packet)
{
	struct weft_invitation *invitation;
	struct weft_branches *own;
	union weft_addr name;

	if (!conn->params.rails)
		return "a rail, which its handshake did not allow";
	if (!weft_rail_name_decode(&name, packet->body, packet->body_len))
		return "a rail with no address";
	own = conn->channel->error ? NULL : weft_branches_of(conn);
	if (!own)
		return NULL;
	invitation = pair(own, &name);
	if (!invitation) {
		weft_info("no further port of ours is left for %s, a rail of %s",
			  weft_addr_str(&name), weft_addr_str(&conn->origin->name));
		return NULL;
	}
	invitation->name = name;
	invitation->ticket = packet->word;
	if (invitation->branch && invitation->branch->serial == packet->number)
		weft_branch_drop(invitation->branch);
	return NULL;
}

static void report(const struct weft_branch *branch, bool cut_short)
{
	struct weft_branches *own = branch->owner;
	const struct weft_invitation *invitation = &own->invitations[branch->index];
	const char *device = port_of(own, branch->index)->device;
	const char *reason = fi_strerror(-branch->channel->error);

	if (branch->channel->error == -FI_ECANCELED)
		return;
	own->rails->ep->stats.rail_failures += cut_short;
	if (cut_short)
		weft_warn("the rail from %s to %s has failed (%s), so long messages from %s use "
			  "fewer until it is back; check that link, or run weft-doctor",
			  device, weft_addr_str(&invitation->name), reason,
			  weft_addr_str(&own->conn->origin->name));
	else
		weft_info("the rail from %s to %s %s: %s", device, weft_addr_str(&invitation->name),
			  branch->channel->live ? "has ended" : "can't connect", reason);
}

void weft_branch_forget(struct weft_branch *branch, bool cut_short)
{
	struct weft_branches *own = branch->owner;
	size_t index = branch->index;

	if (!branch->lends) {
		report(branch, cut_short);
		own->invitations[index].branch = NULL;
		pause_asking(&own->invitations[index]);
	} else if (own->lending[index] == branch) {
		own->lending[index] = NULL;
		own->to_invite |= 1U << index;
	}
}

/* A newer request means that its sender has lost the branch that we have. */
static struct weft_branch *admit(struct weft_rails *rails, size_t index,
				 const struct weft_handshake *request)
{
	struct weft_hash_node *node = weft_hash_find(&rails->tickets, request->ticket);
	struct weft_branches *own =
		node ? weft_container(node, struct weft_branches, ticket) : NULL;
	struct weft_branch *branch;

	if (!own || own->conn->channel->error ||
	    (int32_t)(request->serial - own->accepted[index]) <= 0)
		return NULL;
	if (own->lending[index])
		weft_branch_drop(own->lending[index]);
	if (!rails->budget->has_spare(rails->ep))
		return NULL;
	branch = weft_branch_open(own, index, request->serial, true);
	if (branch) {
		own->lending[index] = branch;
		own->accepted[index] = request->serial;
		own->to_invite &= ~(1U << index);
	}
	return branch;
}

void weft_branch_on_request(struct weft_listener *listener, const struct weft_cm_event *event)
{
	struct weft_handshake request, refusal = { .kind = WEFT_HANDSHAKE_REFUSAL };
	const struct weft_transport *transport = listener->transport;
	struct weft_rails *rails = listener->user;
	uint8_t data[WEFT_HANDSHAKE_MAX];
	struct weft_branch *branch = NULL;
	size_t index = 0;

	while (rails->listeners[index] != listener)
		index++;
	if (event->kind != WEFT_CM_REQUEST) {
		weft_warn("%s can take no more connections: %s; long messages will use fewer rails",
			  weft_addr_str(&rails->names[index]), fi_strerror(-event->err));
		return;
	}
	if (weft_handshake_decode(&request, event->data, event->len))
		refusal.reason = WEFT_REFUSED_MALFORMED;
	else if (request.kind != WEFT_HANDSHAKE_BRANCH)
		refusal.reason = WEFT_REFUSED_KIND;
	else if (!(branch = admit(rails, index, &request)))
		refusal.reason = WEFT_REFUSED_BRANCH;
	if (!branch)
		transport->reject(event->request, data, weft_handshake_encode(&refusal, data));
	else if (transport->accept(branch->channel, event->request, data,
				   encode(data, request.ticket, request.serial)))
		weft_channel_fail(branch->channel, -FI_ECONNABORTED);
}
