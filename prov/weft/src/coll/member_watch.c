/* Sends a keepalive to each member that keeps a group waiting. */
#include "coll/member_watch.h"
#include "api/ep/calls.h"
#include <stdlib.h>

enum { KEEPALIVE_TICKS = 1000 / WEFT_TICK_MS };

struct member {
	struct weft_hash_node node; /* by address */
	struct weft_list link, waits;
	struct weft_member_watch *watch;
	unsigned idle_ticks;
	bool asking; /* from the post of a keepalive until its result has been told */
	int err;
	struct weft_hook keepalive;
	struct weft_work tick, tell;
};

static void forget(struct member *member)
{
	weft_work_cancel(&member->tick);
	weft_work_cancel(&member->tell);
	weft_hash_remove(&member->watch->by_address, &member->node);
	weft_list_unlink(&member->link);
	free(member);
}

static void tell(struct weft_work *work)
{
	struct member *member = weft_container(work, struct member, tell);

	member->asking = false;
	if (!member->err || member->watch->ep->closing)
		return;
	weft_list_each (&member->waits, struct weft_member_wait, link, wait)
		wait->lost(wait, member->err);
}

static void on_keepalive(struct weft_hook *hook, int err)
{
	struct member *member = weft_container(hook, struct member, keepalive);
	struct weft_ep *ep = member->watch->ep;

	member->err = err;
	if (!ep->closing)
		weft_loop_defer(ep->loop, &member->tell);
}

/* An empty write needs only the member's device, so one that is merely busy passes. */
static void ask(struct member *member)
{
	struct weft_xfer xfer = { .flags = FI_RMA | FI_WRITE | WEFT_HOOKED,
				  .context = &member->keepalive,
				  .addr = member->node.key,
				  .remote_count = 1 };
	ssize_t err;

	member->idle_ticks = 0;
	member->asking = true;
	err = weft_calls_start(member->watch->ep, &xfer);
	if (err)
		on_keepalive(&member->keepalive, (int)err);
}

static void tick(struct weft_work *work)
{
	struct member *member = weft_container(work, struct member, tick);

	if (member->asking || member->watch->ep->closing)
		return;
	if (weft_list_empty(&member->waits))
		forget(member);
	else if (++member->idle_ticks >= KEEPALIVE_TICKS)
		ask(member);
}

static struct member *member_at(struct weft_member_watch *watch, fi_addr_t addr)
{
	struct weft_hash_node *node = weft_hash_find(&watch->by_address, addr);
	struct member *member;

	if (node)
		return weft_container(node, struct member, node);
	member = malloc(sizeof(*member));
	if (!member)
		return NULL;
	*member = (struct member){ .watch = watch, .keepalive.done = on_keepalive };
	weft_list_init(&member->waits);
	weft_work_init(&member->tick, tick);
	weft_work_init(&member->tell, tell);
	weft_hash_insert(&watch->by_address, &member->node, addr);
	weft_list_append(&watch->members, &member->link);
	weft_loop_tick(watch->ep->loop, &member->tick);
	return member;
}

int weft_member_wait_start(struct weft_member_watch *watch, struct weft_member_wait *wait,
			   fi_addr_t addr)
{
	struct member *member = member_at(watch, addr);

	if (!member)
		return -FI_ENOMEM;
	if (weft_list_empty(&member->waits))
		member->idle_ticks = 0;
	weft_list_append(&member->waits, &wait->link);
	return 0;
}

void weft_member_watch_init(struct weft_member_watch *watch, struct weft_ep *ep)
{
	watch->ep = ep;
	weft_hash_init(&watch->by_address);
	weft_list_init(&watch->members);
}

void weft_member_watch_destroy(struct weft_member_watch *watch)
{
	weft_list_each (&watch->members, struct member, link, member)
		forget(member);
	weft_hash_destroy(&watch->by_address);
}
