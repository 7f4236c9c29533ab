/* The receiver's stripes: keeps them until a match, reads them, and makes up for lost ones. */
#include "proto/rails/branch.h"
#include "proto/rma.h"

const char *weft_stripes_on_packet(struct weft_conn *conn, const struct weft_packet *packet)
{
	struct weft_branches *own = conn->branches;
	struct weft_stripe *stripe;

	if (!conn->params.rails)
		return "a stripe, which its handshake did not allow";
	if (!packet->word || !packet->total)
		return "a stripe that is empty, or starts its message";
	if (!own)
		return NULL;
	if (own->arriving_count++ == WEFT_FURTHER_MAX)
		return "too many stripes of one message";
	stripe = weft_stripe_alloc(own->rails);
	if (!stripe)
		return NULL;
	stripe->serial = packet->number;
	stripe->offset = packet->word;
	stripe->len = packet->total;
	stripe->remote_count = packet->segment_count;
	memcpy(stripe->remote, packet->segments, packet->segment_count * sizeof(*stripe->remote));
	weft_list_append(&own->arriving, &stripe->link);
	return NULL;
}

void weft_stripes_note(const struct weft_message *offer)
{
	struct weft_conn *conn = offer->origin->conn;
	struct weft_branches *own = conn->branches;

	weft_list_each (&own->arriving, struct weft_stripe, link, stripe)
		weft_multimap_insert(&own->offered, &stripe->by_offer, offer->offer);
	weft_list_splice(&own->unmatched, &own->arriving);
	own->arriving_count = 0;
	if (offer->segment_count && offer->len >= 2 * weft_stripe_least(conn))
		weft_branches_ask(own);
}

/* The next of an offer's, or NULL. */
static struct weft_stripe *take(struct weft_branches *own, uint32_t offer)
{
	struct weft_multimap_node *node = weft_multimap_first(&own->offered, offer);

	if (!node)
		return NULL;
	weft_multimap_remove(&own->offered, node);
	return weft_container(node, struct weft_stripe, by_offer);
}

void weft_stripes_decline(const struct weft_message *offer)
{
	struct weft_branches *own = offer->origin->conn->branches;
	struct weft_stripe *stripe;

	while ((stripe = take(own, offer->offer)))
		weft_stripe_free(own->rails, stripe);
}

void weft_stripes_purge(struct weft_branches *own)
{
	weft_multimap_destroy(&own->offered);
	weft_list_splice(&own->unmatched, &own->arriving);
	weft_list_each (&own->unmatched, struct weft_stripe, link, stripe)
		weft_stripe_free(own->rails, stripe);
}

static void end_part(struct weft_op *part)
{
	struct weft_op *op = part->xfer.context;

	if (part->err)
		weft_op_fail(op, part->err, &part->status);
	else
		op->conn->ep->stats.rail_bytes[0] += part->xfer.len;
	weft_op_unpin(part, 0);
	weft_op_release(op);
}

/* Reads a part with the offer's own keys. */
static void read_over_first(struct weft_op *op, size_t offset, size_t len)
{
	struct weft_op *part =
		weft_op_alloc(op->conn, weft_rma_step_transfer, end_part, FI_RMA | FI_READ);

	if (!part) {
		weft_op_fail(op, -FI_ENOMEM, NULL);
		return;
	}
	op->holds++;
	part->xfer.context = op;
	part->xfer.len = len;
	weft_stripe_cut(&part->xfer.local, &op->xfer.local, offset, len);
	part->xfer.remote_count =
		weft_stripe_cut_remote(part->xfer.remote, op->xfer.remote, offset, len);
	weft_op_urge(part);
}

static void end(struct weft_stripe *stripe, bool whole)
{
	struct weft_branches *own = stripe->branch->owner;
	size_t index = stripe->branch->index, offset = stripe->offset, len = stripe->len;
	struct weft_op *op = stripe->op;

	weft_stripe_free(own->rails, stripe);
	if (whole) {
		own->invitations[index].pause_ms = 0;
		op->conn->ep->stats.rail_bytes[1 + index] += len;
	} else {
		read_over_first(op, offset, len);
	}
	weft_op_release(op);
}

/* Posts from where it has come to, as far as one buffer at each end reaches. */
static ssize_t post_piece(struct weft_stripe *stripe)
{
	struct weft_channel *channel = stripe->branch->channel;
	const struct fi_rma_iov *remote = stripe->remote;
	size_t offset = stripe->progress, local_offset = offset;
	size_t index = weft_buffers_seek(&stripe->local, &local_offset);
	const struct iovec *iov = &stripe->local.iov[index];
	struct weft_sge sge = { .addr = (char *)iov->iov_base + local_offset,
				.region = stripe->regions[index] };
	struct weft_request request = { WEFT_READ, &sge, .count = 1, .done = weft_stripe_done,
					.context = stripe };

	while (offset >= remote->len)
		offset -= remote++->len;
	sge.len = weft_min(remote->len - offset, iov->iov_len - local_offset);
	request.remote = remote->addr + offset;
	request.key = remote->key;
	weft_stripe_post(stripe);
	return channel->transport->access(channel, &request);
}

static int step_read(struct weft_stripe *stripe)
{
	while (stripe->progress < stripe->len) {
		ssize_t taken = post_piece(stripe);

		if (taken < 0)
			return weft_stripe_posted(stripe, (int)taken);
		stripe->progress += (size_t)taken;
	}
	return 0;
}

static struct weft_branch *find_branch(const struct weft_branches *own, uint32_t serial)
{
	for (size_t i = 0; i < own->rails->count; i++) {
		struct weft_branch *branch = own->invitations[i].branch;

		if (weft_branch_is_up(branch) && branch->serial == serial)
			return branch;
	}
	return NULL;
}

/* Returns whether its branch will read as much of it as the receive takes. */
static bool start(struct weft_stripe *stripe, struct weft_op *op, size_t wanted)
{
	stripe->branch = find_branch(op->conn->branches, stripe->serial);
	if (!stripe->branch || stripe->offset >= wanted)
		return false;
	stripe->len = weft_min(stripe->len, wanted - stripe->offset);
	weft_stripe_cut(&stripe->local, &op->xfer.local, stripe->offset, stripe->len);
	while (stripe->region_count < stripe->local.count)
		if (!weft_stripe_pin(stripe, WEFT_PIN_SINK))
			return false;
	stripe->op = op;
	stripe->end = end;
	op->holds++;
	weft_stripe_run(stripe, step_read, true);
	return true;
}

/* Any other first step is for a pull, or for GPU memory. */
void weft_stripes_fetch(struct weft_op *op)
{
	struct weft_conn *conn = op->conn;
	struct weft_branches *own = conn->branches;
	bool may_start =
		op->step == weft_rma_step_transfer && !conn->closing.stage && !conn->channel->error;
	size_t wanted = op->xfer.len, covered = 0;
	struct weft_stripe *stripe;

	while ((stripe = take(own, op->fetch.message.offer))) {
		if (!may_start || stripe->offset < covered || !start(stripe, op, wanted)) {
			weft_stripe_free(own->rails, stripe);
			continue;
		}
		if (!covered)
			op->xfer.len = stripe->offset;
		else if (covered < stripe->offset)
			read_over_first(op, covered, stripe->offset - covered);
		covered = stripe->offset + stripe->len;
	}
	if (covered && covered < wanted)
		read_over_first(op, covered, wanted - covered);
}
