/* Work that is put off: until after a batch, until a later poll, or until the next tick. */
#include "loop/loop.h"

static struct weft_work *pop(struct weft_list *list)
{
	struct weft_work *work = weft_list_first(list, struct weft_work, link);

	weft_list_remove(&work->link);
	return work;
}

void weft_loop_settle(struct weft_loop *loop)
{
	weft_assert(weft_lock_is_held(loop->lock));
	while (!weft_list_empty(&loop->deferred)) {
		struct weft_work *work = pop(&loop->deferred);

		work->run(work);
		weft_loop_flush(loop);
	}
}

static void retry_and_settle(struct weft_loop *loop)
{
	weft_list_splice(&loop->deferred, &loop->retries);
	weft_loop_settle(loop);
}

void weft_loop_attend(struct weft_loop *loop)
{
	weft_loop_flush(loop);
	retry_and_settle(loop);
	loop->attention = !weft_list_empty(&loop->retries) || !weft_list_empty(&loop->parked);
	atomic_store_explicit(&loop->attended,
			      atomic_load_explicit(&loop->attended, memory_order_relaxed) + 1,
			      memory_order_relaxed);
}

void weft_loop_run_tick(struct weft_loop *loop)
{
	struct weft_list due;

	if (loop->chain_is_stale)
		weft_loop_flush(loop);
	loop->chain_is_stale = true;
	weft_list_move(&due, &loop->tickers);
	while (!weft_list_empty(&due)) {
		struct weft_work *work = pop(&due);

		weft_list_append(&loop->tickers, &work->link);
		work->run(work);
	}
	retry_and_settle(loop);
}

void weft_loop_defer(struct weft_loop *loop, struct weft_work *work)
{
	weft_assert(weft_lock_is_held(loop->lock));
	weft_list_unlink(&work->link);
	weft_list_append(&loop->deferred, &work->link);
	loop->attention = true;
}

static void wait_on(struct weft_loop *loop, struct weft_list *list, struct weft_work *work)
{
	weft_assert(weft_lock_is_held(loop->lock));
	if (weft_list_empty(&work->link))
		weft_list_append(list, &work->link);
	loop->attention = true;
	if (!atomic_load_explicit(&loop->wants_help, memory_order_relaxed)) {
		atomic_store(&loop->wants_help, true);
		weft_service_hurry();
	}
}

void weft_loop_retry(struct weft_loop *loop, struct weft_work *work)
{
	wait_on(loop, &loop->retries, work);
}

void weft_loop_park(struct weft_loop *loop, struct weft_work *work)
{
	wait_on(loop, &loop->parked, work);
}

void weft_loop_tick(struct weft_loop *loop, struct weft_work *work)
{
	weft_assert(weft_lock_is_held(loop->lock));
	if (weft_list_empty(&work->link))
		weft_list_append(&loop->tickers, &work->link);
}
