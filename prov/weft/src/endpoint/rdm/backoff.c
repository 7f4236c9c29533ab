/* Draws the waits between attempts to connect, and times the short ones. */
#include "endpoint/rdm/backoff.h"

enum {
	FIRST_MS = 2,
	SHORT_TRIES = 7, /* the last of which waits up to 128 ms */
	PROMPT_TRIES = 4, /* these wait for the next tick, and later ones perhaps for two */
};

/* Knuth's MMIX generator. */
static unsigned draw(struct weft_backoffs *all, unsigned bound)
{
	all->random = all->random * 6364136223846793005ULL + 1442695040888963407ULL;
	return (unsigned)(all->random >> 33) % bound;
}

static void end_due(struct weft_backoffs *all, int64_t now)
{
	struct weft_list waits;

	weft_list_move(&waits, &all->waits);
	all->due = INT64_MAX;
	while (!weft_list_empty(&waits)) {
		struct weft_backoff *backoff = weft_list_first(&waits, struct weft_backoff, link);

		weft_list_remove(&backoff->link);
		if (backoff->due <= now) {
			all->ended(backoff);
			continue;
		}
		weft_list_append(&all->waits, &backoff->link);
		all->due = backoff->due < all->due ? backoff->due : all->due;
	}
}

static void check(struct weft_work *work)
{
	struct weft_backoffs *all = weft_container(work, struct weft_backoffs, work);
	int64_t now = weft_now_ms();

	if (now >= all->due)
		end_due(all, now);
	if (!weft_list_empty(&all->waits))
		weft_loop_retry(all->loop, work);
}

void weft_backoff_start(struct weft_backoffs *all, struct weft_backoff *backoff,
			struct weft_loop *loop, bool soon)
{
	unsigned tries = backoff->tries++, half;

	weft_backoff_cancel(backoff);
	if (!soon || tries >= SHORT_TRIES) {
		backoff->ticks = 1 + (tries < PROMPT_TRIES ? 0 : draw(all, 2));
		return;
	}
	half = (FIRST_MS << tries) / 2;
	backoff->due = weft_now_ms() + half + draw(all, half + 1);
	all->due = backoff->due < all->due ? backoff->due : all->due;
	all->loop = loop;
	weft_list_append(&all->waits, &backoff->link);
	weft_loop_retry(loop, &all->work);
}

void weft_backoffs_init(struct weft_backoffs *all, uint64_t seed,
			void (*ended)(struct weft_backoff *backoff))
{
	*all = (struct weft_backoffs){ .due = INT64_MAX, .random = seed, .ended = ended };
	weft_list_init(&all->waits);
	weft_work_init(&all->work, check);
}

void weft_backoffs_stop(struct weft_backoffs *all)
{
	weft_work_cancel(&all->work);
}
