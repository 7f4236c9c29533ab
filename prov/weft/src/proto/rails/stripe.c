/* Cuts stripes from messages, pins them, and sees their requests through a branch. */
#include "proto/rails/branch.h"

/*
 * A registration that fails has emptied every cache, which the first rail must not pay
 * for often.
 */
enum { REST_MS = 4000 };

struct weft_stripe *weft_stripe_alloc(struct weft_rails *rails)
{
	struct weft_stripe *stripe = weft_pool_get(&rails->stripes);

	if (stripe) {
		*stripe = (struct weft_stripe){ 0 };
		weft_list_init(&stripe->link);
	}
	return stripe;
}

void weft_stripe_free(struct weft_rails *rails, struct weft_stripe *stripe)
{
	while (stripe->region_count)
		weft_stripe_unpin_last(stripe);
	weft_list_unlink(&stripe->link);
	weft_pool_put(&rails->stripes, stripe);
}

void weft_stripe_cut(struct weft_buffers *part, const struct weft_buffers *whole, size_t offset,
		     size_t len)
{
	size_t from = weft_buffers_seek(whole, &offset);

	*part = (struct weft_buffers){ .len = len };
	for (; len; from++, offset = 0) {
		size_t piece = weft_min(len, whole->iov[from].iov_len - offset);

		part->desc[part->count] = whole->desc[from];
		part->iov[part->count++] =
			(struct iovec){ (char *)whole->iov[from].iov_base + offset, piece };
		len -= piece;
	}
}

size_t weft_stripe_cut_remote(struct fi_rma_iov *part, const struct fi_rma_iov *whole,
			      size_t offset, size_t len)
{
	size_t count = 0;

	while (offset >= whole->len)
		offset -= whole++->len;
	for (; len; whole++, offset = 0) {
		size_t piece = weft_min(len, whole->len - offset);

		part[count++] = (struct fi_rma_iov){ whole->addr + offset, piece, whole->key };
		len -= piece;
	}
	return count;
}

struct weft_region *weft_stripe_pin(struct weft_stripe *stripe, enum weft_pin_use use)
{
	const struct weft_further_rail *rail = weft_branch_rail(stripe->branch);
	const struct iovec *iov = &stripe->local.iov[stripe->region_count];
	struct weft_rails *rails = stripe->branch->owner->rails;
	const struct weft_pd *pd = &rail->rail->device->pd;
	bool fits = pd->pinned + iov->iov_len <= rail->pin_share;
	bool may_be_kept = use == WEFT_PIN_SOURCE || (use == WEFT_PIN_SINK && !pd->exposes_sinks);
	struct weft_region *region;

	/* The cache would not keep so much, and registering each time costs more than it gains. */
	if (stripe->len > rail->pin_share / 2 || (!fits && !may_be_kept) ||
	    (rails->rest_until && weft_now_ms() < rails->rest_until))
		return NULL;
	rails->rest_until = 0;
	if (!weft_cache_pin(rail->cache, iov->iov_base, iov->iov_len,
			    fits ? use : WEFT_PIN_KEPT_SOURCE, &region))
		return stripe->regions[stripe->region_count++] = region;
	if (fits)
		rails->rest_until = weft_now_ms() + REST_MS;
	return NULL;
}

void weft_stripe_unpin_last(struct weft_stripe *stripe)
{
	weft_cache_unpin(weft_branch_rail(stripe->branch)->cache,
			 stripe->regions[--stripe->region_count]);
}

static void move(struct weft_stripe *stripe, struct weft_list *list)
{
	weft_list_unlink(&stripe->link);
	weft_list_append(list, &stripe->link);
}

static void note_progress(struct weft_stripe *stripe)
{
	struct weft_branch *branch = stripe->branch;

	if (stripe->is_last_step && weft_stripe_is_settled(stripe))
		move(stripe, &branch->finished);
	weft_loop_defer(branch->channel->loop, &branch->work);
}

void weft_stripe_post(struct weft_stripe *stripe)
{
	struct weft_further_rail *rail = weft_branch_rail(stripe->branch);

	stripe->requests++;
	if (!rail->requests++)
		weft_loop_set_polled(&rail->rail->poller, true);
}

static void count_out(struct weft_stripe *stripe)
{
	stripe->requests--;
	weft_branch_rail(stripe->branch)->requests--;
}

int weft_stripe_posted(struct weft_stripe *stripe, int err)
{
	if (err)
		count_out(stripe);
	return err;
}

void weft_stripe_done(struct weft_slot *slot, const struct weft_status *status, int err)
{
	struct weft_stripe *stripe = slot->context;

	count_out(stripe);
	if (err) {
		stripe->failed = true;
		weft_channel_fail(slot->channel, err);
	}
	note_progress(stripe);
}

static int step_each(struct weft_branch *branch)
{
	weft_list_each (&branch->waiting, struct weft_stripe, link, stripe) {
		int err = branch->channel->error ? branch->channel->error : stripe->step(stripe);

		if (err)
			return err;
		stripe->step = NULL;
		move(stripe, &branch->posted);
		if (!stripe->requests)
			note_progress(stripe);
	}
	return 0;
}

static void step_all(struct weft_branch *branch)
{
	struct weft_channel *channel = branch->channel;
	int err = step_each(branch);

	if (!err)
		return;
	weft_loop_flush(channel->loop);
	if (err == -FI_EAGAIN)
		weft_loop_retry(channel->loop, &branch->work);
	else
		weft_channel_fail(channel, err);
}

void weft_stripe_run(struct weft_stripe *stripe, weft_stripe_step *step, bool last)
{
	stripe->step = step;
	stripe->is_last_step = last;
	stripe->progress = 0;
	move(stripe, &stripe->branch->waiting);
	step_all(stripe->branch);
}

/* Each `end` frees its stripe, and may start others. Returns whether there were any. */
static bool end_each(struct weft_list *list, bool whole)
{
	bool any = !weft_list_empty(list);

	while (!weft_list_empty(list)) {
		struct weft_stripe *stripe = weft_list_first(list, struct weft_stripe, link);

		stripe->end(stripe, whole);
	}
	return any;
}

void weft_stripes_advance(struct weft_work *work)
{
	struct weft_branch *branch = weft_container(work, struct weft_branch, work);
	struct weft_further_rail *rail = weft_branch_rail(branch);

	step_all(branch);
	end_each(&branch->finished, true);
	weft_loop_set_polled(&rail->rail->poller, rail->requests);
}

bool weft_stripes_end_all(struct weft_branch *branch)
{
	end_each(&branch->finished, true);
	weft_list_splice(&branch->posted, &branch->waiting);
	return end_each(&branch->posted, false);
}
