/* The sender's stripes: lends each on its branch, tells the peer of it, and ends its keys. */
#include "proto/post.h"
#include "proto/rails/branch.h"

enum {
	ALIGNMENT = 4096,
	/* A card binds in a microsecond or two, and an offer should not wait for the next call. */
	LOOKS = 256,
};

static void put_back(struct weft_stripe *stripe, bool revoked)
{
	struct weft_channel *channel = stripe->branch->channel;

	for (size_t i = 0; i < stripe->region_count; i++)
		if (stripe->windows[i])
			channel->transport->put_window(channel, stripe->windows[i], revoked);
	weft_stripe_free(stripe->branch->owner->rails, stripe);
}

static void end(struct weft_stripe *stripe, bool whole)
{
	struct weft_op *op = stripe->op;

	weft_list_unlink(&stripe->sibling);
	put_back(stripe, whole);
	weft_op_release(op);
}

/* Lends its next buffer through a window, or through a region made for this one transfer. */
static bool lend_buffer(struct weft_stripe *stripe)
{
	struct weft_channel *channel = stripe->branch->channel;
	size_t index = stripe->region_count;
	const struct iovec *iov = &stripe->local.iov[index];
	struct weft_window *window;
	struct weft_region *region;

	stripe->remote[index] = (struct fi_rma_iov){ (uintptr_t)iov->iov_base, iov->iov_len, 0 };
	if (channel->caps.windows && iov->iov_len <= WEFT_WINDOW_MAX) {
		region = weft_stripe_pin(stripe, WEFT_PIN_SOURCE);
		if (!region)
			return false;
		if (region->bindable && !channel->transport->get_window(channel, &window)) {
			stripe->windows[index] = window;
			return true;
		}
		weft_stripe_unpin_last(stripe);
	}
	region = weft_stripe_pin(stripe, WEFT_PIN_EXPOSED);
	if (region)
		stripe->remote[index].key = region->rkey;
	return region != NULL;
}

static int step_bind(struct weft_stripe *stripe)
{
	struct weft_channel *channel = stripe->branch->channel;

	for (size_t i; (i = stripe->progress) < stripe->region_count; stripe->progress++) {
		const struct iovec *iov = &stripe->local.iov[i];
		struct weft_loan loan = { stripe->regions[i], iov->iov_base, iov->iov_len,
					  FI_REMOTE_READ };
		int err;

		if (!stripe->windows[i])
			continue;
		weft_stripe_post(stripe);
		err = channel->transport->bind_window(channel, stripe->windows[i], &loan,
						      weft_stripe_done, stripe, 0);
		if (weft_stripe_posted(stripe, err))
			return err;
		stripe->remote[i].key = stripe->windows[i]->key;
	}
	return 0;
}

/* Without this part, the peer reads those bytes over the first rail. */
static void lend(struct weft_op *op, struct weft_branch *branch, size_t offset, size_t len)
{
	struct weft_stripe *stripe = weft_stripe_alloc(branch->owner->rails);

	if (!stripe)
		return;
	stripe->op = op;
	stripe->branch = branch;
	stripe->offset = offset;
	stripe->len = len;
	stripe->end = end;
	weft_stripe_cut(&stripe->local, &op->xfer.local, offset, len);
	while (stripe->region_count < stripe->local.count) {
		if (!lend_buffer(stripe)) {
			put_back(stripe, false);
			return;
		}
	}
	op->holds++;
	op->started = true;
	weft_list_append(&op->offer.stripes, &stripe->sibling);
	weft_stripe_run(stripe, step_bind, false);
}

/* GPU memory is registered with the first device alone. */
static bool is_spread(const struct weft_op *op)
{
	return op->xfer.remote_count && !(op->xfer.flags & WEFT_GPU) &&
	       op->xfer.local.len >= 2 * weft_stripe_least(op->conn);
}

static void await_binds(struct weft_op *op)
{
	size_t looks = LOOKS;

	weft_list_each (&op->offer.stripes, struct weft_stripe, sibling, stripe) {
		struct weft_poller *poller = &stripe->branch->channel->rail->poller;

		for (; looks && stripe->requests; looks--)
			poller->poll(poller);
	}
}

void weft_stripes_lend(struct weft_op *op)
{
	struct weft_branches *own = is_spread(op) ? weft_branches_of(op->conn) : NULL;
	struct weft_branch *up[WEFT_FURTHER_MAX];
	size_t len = op->xfer.local.len, count = 0, each;

	if (!own)
		return;
	for (size_t i = 0; i < own->rails->count; i++)
		if (weft_branch_is_up(own->lending[i]))
			up[count++] = own->lending[i];
	count = weft_min(count, len / weft_stripe_least(op->conn) - 1);
	each = len / (count + 1) / ALIGNMENT * ALIGNMENT;
	for (size_t i = 0, offset = each; i < count; i++, offset += each)
		lend(op, up[i], offset, i + 1 < count ? each : len - offset);
	await_binds(op);
}

static int announce(struct weft_stripe *stripe)
{
	struct weft_op *op = stripe->op;
	struct weft_packet packet = { .type = WEFT_PACKET_STRIPE,
				      .segment_count = (uint8_t)stripe->region_count,
				      .number = stripe->branch->serial,
				      .word = stripe->offset,
				      .segments = stripe->remote };
	int err;

	/* The packet goes another way than the bind, and must not bring a read here before it. */
	if (!weft_stripe_is_settled(stripe))
		return -FI_EAGAIN;
	err = weft_post_packet(op, &packet, FI_MORE);
	if (err)
		return err;
	stripe->announced = true;
	weft_traffic_add(&op->conn->ep->stats.stripes, stripe->len);
	return 0;
}

int weft_stripes_announce(struct weft_op *op)
{
	int err = op->conn->branches && is_spread(op) ? weft_branches_invite(op) : 0;

	weft_list_each (&op->offer.stripes, struct weft_stripe, sibling, stripe)
		if (!err && !stripe->announced)
			err = announce(stripe);
	return err;
}

static int step_revoke(struct weft_stripe *stripe)
{
	struct weft_channel *channel = stripe->branch->channel;

	for (; stripe->progress < stripe->region_count; stripe->progress++) {
		struct weft_window *window = stripe->windows[stripe->progress];
		int err;

		if (!window)
			continue;
		weft_stripe_post(stripe);
		err = channel->transport->revoke_window(channel, window, weft_stripe_done, stripe,
							0);
		if (weft_stripe_posted(stripe, err))
			return err;
	}
	return 0;
}

void weft_stripes_revoke(struct weft_op *op)
{
	weft_list_each (&op->offer.stripes, struct weft_stripe, sibling, stripe)
		weft_stripe_run(stripe, step_revoke, true);
}
