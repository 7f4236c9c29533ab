/* An endpoint with no device, for the operations that core/ holds back. The test supplies its
 * class. */
#ifndef WEFT_TEST_PRETEND_H
#define WEFT_TEST_PRETEND_H

#include "api/ep/ep.h"
#include "transport/verbs/chain.h"
#include "unit.h"
#include <stdlib.h>

static struct weft_domain domain;
static struct weft_engine engine;
static struct weft_ep ep;
static size_t polls;

static int poll_nothing(struct ibv_cq *cq, int room, struct ibv_wc *wc)
{
	polls++;
	return 0;
}

static inline void pretend_open(const struct weft_ep_class *class)
{
	static struct ibv_context context = { .ops.poll_cq = poll_nothing };
	static struct ibv_cq cq = { .context = &context };
	static struct ibv_comp_channel channel = { .context = &context, .fd = -1 };

	domain = (struct weft_domain){ .serial = true };
	weft_lock_init(&domain.lock, true);
	weft_triggers_init(&domain.triggers);
	engine = (struct weft_engine){ .lock = &domain.lock,
				       .hwcq.cq = &cq,
				       .channel = &channel,
				       .chain = weft_chain_alloc(),
				       .device = &domain.device };
	assert_non_null(engine.chain);
	weft_list_init(&engine.deferred);
	weft_list_init(&engine.retries);
	weft_list_init(&engine.parked);
	weft_list_init(&engine.tickers);
	ep = (struct weft_ep){ .handle.ep = &ep,
			       .lock = &domain.lock,
			       .counted = WEFT_HOOKED,
			       .class = class,
			       .domain = &domain,
			       .engine = &engine,
			       .flavor = WEFT_RDM,
			       .enabled = true };
	polls = 0;
}

static inline void pretend_close(void)
{
	assert_true(weft_list_empty(&engine.tickers));
	free(engine.chain);
	weft_triggers_destroy(&domain.triggers);
	weft_lock_destroy(&domain.lock);
}

#endif
