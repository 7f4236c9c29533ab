/* An endpoint with no device, for operations that are held back. The test supplies its class. */
#ifndef WEFT_TEST_PRETEND_H
#define WEFT_TEST_PRETEND_H

#include "api/ep/ep.h"
#include "unit.h"

static struct weft_domain domain;
static struct weft_loop loop;
static struct weft_ep ep;
static size_t polls;

static int poll_nothing(struct weft_poller *poller)
{
	polls++;
	return 0;
}

/* The loop is not opened, so that no service thread ticks it. */
static inline void pretend_open(const struct weft_ep_class *class)
{
	static struct weft_poller poller = { .poll = poll_nothing, .fd = -1 };

	domain = (struct weft_domain){ .serial = true };
	weft_lock_init(&domain.lock, true);
	weft_triggers_init(&domain.triggers);
	loop = (struct weft_loop){ .lock = &domain.lock };
	weft_list_init(&loop.deferred);
	weft_list_init(&loop.retries);
	weft_list_init(&loop.parked);
	weft_list_init(&loop.tickers);
	weft_loop_add(&loop, &poller);
	weft_loop_set_polled(&poller, true);
	ep = (struct weft_ep){ .handle.ep = &ep,
			       .lock = &domain.lock,
			       .counted = WEFT_HOOKED,
			       .class = class,
			       .domain = &domain,
			       .loop = &loop,
			       .flavor = WEFT_RDM,
			       .enabled = true };
	polls = 0;
}

/* Runs one of the loop's functions under its lock. */
static inline void pretend_run(void (*function)(struct weft_loop *loop))
{
	weft_lock_enter(loop.lock);
	function(&loop);
	weft_lock_leave(loop.lock);
}

static inline void pretend_close(void)
{
	assert_true(weft_list_empty(&loop.tickers));
	weft_triggers_destroy(&domain.triggers);
	weft_lock_destroy(&domain.lock);
}

#endif
