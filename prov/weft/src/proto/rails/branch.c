/* A branch's life, and that of a connection's set of them. */
#include "proto/rails/branch.h"
#include <stdlib.h>
#include <sys/random.h>

struct weft_branches *weft_branches_of(struct weft_conn *conn)
{
	struct weft_rails *rails = weft_framed_of(conn->ep)->rails;
	struct weft_branches *own;
	uint64_t ticket;

	if (conn->branches)
		return conn->branches;
	if (getrandom(&ticket, sizeof(ticket), GRND_NONBLOCK) != sizeof(ticket))
		return NULL;
	own = calloc(1, sizeof(*own));
	if (!own)
		return NULL;
	own->conn = conn;
	own->rails = rails;
	own->to_invite = (1U << rails->count) - 1;
	weft_list_init(&own->all);
	weft_list_init(&own->arriving);
	weft_list_init(&own->unmatched);
	weft_multimap_init(&own->offered);
	weft_hash_insert(&rails->tickets, &own->ticket, ticket);
	return conn->branches = own;
}

static void let_go(struct weft_branch *branch)
{
	branch->owner->rails->kept_count -= !weft_list_empty(&branch->kept_link);
	weft_list_remove(&branch->kept_link);
}

void weft_branch_drop(struct weft_branch *branch)
{
	let_go(branch);
	weft_channel_fail(branch->channel, -FI_ECANCELED);
}

/* Its stripes keep their buffers until the device has stopped. Returns whether it has gone. */
static bool try_close(struct weft_branch *branch)
{
	struct weft_further_rail *rail = weft_branch_rail(branch);
	struct weft_rails *rails = branch->owner->rails;
	struct weft_channel *channel = branch->channel;

	let_go(branch);
	if (!channel->transport->stop(channel))
		return false;
	weft_branch_forget(branch, weft_stripes_end_all(branch));
	channel->transport->close(channel);
	weft_loop_set_polled(&rail->rail->poller, rail->requests);
	weft_work_cancel(&branch->work);
	weft_work_cancel(&branch->tick);
	weft_list_unlink(&branch->link);
	free(branch);
	rails->budget->count(rails->ep, false);
	return true;
}

static void on_failure(struct weft_work *work)
{
	struct weft_channel *channel = weft_container(work, struct weft_channel, on_failure);

	if (!try_close(channel->user))
		weft_loop_retry(channel->loop, work);
}

static void on_event(struct weft_channel *channel, const struct weft_cm_event *event)
{
	struct weft_branch *branch = channel->user;

	if (event->kind == WEFT_CM_CONNECTED)
		weft_work_cancel(&branch->tick);
	else if (event->kind != WEFT_CM_HOST_ALIVE)
		weft_channel_fail(channel, event->err);
}

static void on_tick(struct weft_work *tick)
{
	struct weft_branch *branch = weft_container(tick, struct weft_branch, tick);

	if (weft_stopwatch_read(&branch->clock) >= weft_peer_timeout_ms())
		weft_channel_fail(branch->channel, -FI_ETIMEDOUT);
}

struct weft_branch *weft_branch_open(struct weft_branches *owner, size_t index, uint32_t serial,
				     bool lends)
{
	struct weft_rails *rails = owner->rails;
	struct weft_further_rail *own = &rails->rx->further[index];
	struct weft_branch *branch = calloc(1, sizeof(*branch));
	struct weft_channel_attr attr = { .user = branch,
					  .failed = on_failure,
					  .on_event = on_event,
					  .tclass = weft_info_tclass(rails->ep->info) };

	if (!branch || own->rail->transport->open(&branch->channel, own->rail, &attr)) {
		free(branch);
		return NULL;
	}
	weft_loop_set_polled(&own->rail->poller, own->requests);
	branch->owner = owner;
	branch->index = index;
	branch->serial = serial;
	branch->lends = lends;
	weft_list_init(&branch->waiting);
	weft_list_init(&branch->posted);
	weft_list_init(&branch->finished);
	weft_work_init(&branch->work, weft_stripes_advance);
	weft_work_init(&branch->tick, on_tick);
	weft_stopwatch_start(&branch->clock);
	weft_loop_tick(rails->rx->loop, &branch->tick);
	weft_list_append(&owner->all, &branch->link);
	weft_list_append(&rails->kept, &branch->kept_link);
	rails->kept_count++;
	rails->budget->count(rails->ep, true);
	return branch;
}

bool weft_branches_stop(struct weft_conn *conn)
{
	struct weft_branches *own = conn->branches;

	weft_assert(conn->channel->error);
	weft_list_each (&own->all, struct weft_branch, link, branch) {
		weft_branch_drop(branch);
		try_close(branch);
	}
	if (!weft_list_empty(&own->all))
		return false;
	weft_stripes_purge(own);
	weft_hash_remove(&own->rails->tickets, &own->ticket);
	conn->branches = NULL;
	free(own);
	return true;
}
