/* Polls, arms, and moves rings in and out of the set that is polled directly. */
#include "transport/shm/poll.h"
#include "transport/shm/notify.h"
#include "transport/shm/read.h"
#include "transport/shm/send.h"
#include <sys/eventfd.h>

enum {
	SWEEP_POLLS = 1 << 14,
	HOT_RINGS = 8, /* of the bell, between two sweeps */
	ARM_POLLS = 64,
	/*
	 * A writer that is polled directly uses no fence, and so may see that it need not ring just
	 * before its record shows. This is far longer than a store takes to show.
	 */
	SHOW_NS = 2000,
	VISIT_NS = 1000000, /* the longest that a visit keeps the lock */
	VISIT_IDLE_NS = 20000, /* how long it waits for the next piece of a long transfer */
};

static void spin(int64_t ns)
{
	for (int64_t end = weft_now_ns() + ns; weft_now_ns() < end;)
		;
}

static void set_attention(struct weft_shm_channel *shm, enum weft_attention attention,
			  enum weft_shm_heat heat)
{
	atomic_store(&shm->in.ring->attention, attention);
	shm->heat = heat;
}

static void deactivate(struct weft_shm_channel *shm)
{
	struct weft_shm_rail *rail = shm->rail;

	for (unsigned i = 0; i < rail->active_count; i++)
		if (rail->active[i] == shm)
			rail->active[i] = rail->active[--rail->active_count];
	shm->heat = WEFT_SHM_BY_BELL;
}

void weft_shm_forget(struct weft_shm_channel *shm)
{
	bool was_busy = !weft_list_empty(&shm->busy_link);

	deactivate(shm);
	weft_list_remove(&shm->busy_link);
	if (was_busy && weft_list_empty(&shm->rail->busy))
		weft_work_cancel(&shm->rail->parked);
	if (!shm->rail->active_count)
		weft_work_cancel(&shm->rail->tick);
}

void weft_shm_shut(struct weft_shm_channel *shm)
{
	bool direct = shm->heat != WEFT_SHM_BY_BELL;

	deactivate(shm);
	set_attention(shm, WEFT_ATTENTION_CLOSED, WEFT_SHM_BY_BELL);
	weft_full_fence();
	if (direct)
		spin(SHOW_NS);
}

static void count_ring(struct weft_shm_channel *shm)
{
	struct weft_shm_rail *rail = shm->rail;

	if (shm->rings_sweep != rail->sweeps) {
		shm->rings_sweep = rail->sweeps;
		shm->rings = 0;
	}
	if (++shm->rings < HOT_RINGS || rail->armed || rail->rail.poller.loop->automatic)
		return;
	if (shm->heat == WEFT_SHM_BY_BELL) {
		if (rail->active_count == WEFT_SHM_ACTIVE)
			return;
		rail->active[rail->active_count++] = shm;
	}
	set_attention(shm, WEFT_ATTENTION_DIRECT, WEFT_SHM_HOT);
}

static WEFT_COLD void sweep(struct weft_shm_rail *rail)
{
	rail->sweeps++;
	for (unsigned i = rail->active_count; i--;) {
		struct weft_shm_channel *shm = rail->active[i];
		bool idle = shm->swept_at == shm->in.position && !weft_cursor_has_news(&shm->in);

		shm->swept_at = shm->in.position;
		if (shm->heat == WEFT_SHM_COLD && idle)
			deactivate(shm);
		else if (shm->heat == WEFT_SHM_COOLING || idle)
			set_attention(shm, WEFT_ATTENTION_BELL, WEFT_SHM_COLD);
	}
}

/*
 * What a drain leaves is found again through our own bell. That keeps the writer from calling, so
 * it is done only along with a count, after which nobody sleeps without another poll.
 */
static int drain(struct weft_shm_channel *shm)
{
	int count = weft_shm_drain(shm);

	if (count && !shm->deaf && weft_cursor_has_news(&shm->in))
		weft_bell_ring(shm->rail->bell, shm->own_bit);
	return count;
}

static WEFT_NOINLINE int answer_bell(struct weft_shm_rail *rail)
{
	int count = 0;

	for (uint64_t words = atomic_exchange(&rail->bell->summary, 0); words; words &= words - 1) {
		size_t word = (size_t)__builtin_ctzll(words);

		for (uint64_t bits = atomic_exchange(&rail->bell->words[word], 0); bits;
		     bits &= bits - 1) {
			size_t bit = 64 * word + (size_t)__builtin_ctzll(bits);
			struct weft_shm_channel *shm = bit < rail->bits ? rail->by_bit[bit] : NULL;

			if (shm && shm->bell && !shm->deaf) {
				count_ring(shm);
				count += drain(shm);
			}
		}
	}
	return count;
}

/* Only a hot ring does, so the poll before a sleep misses nothing. */
WEFT_INLINE bool rests(struct weft_shm_channel *shm)
{
	if (unlikely(shm->rest_until) &&
	    (shm->heat != WEFT_SHM_HOT || weft_now_ns() >= shm->rest_until))
		shm->rest_until = 0;
	return shm->rest_until;
}

static WEFT_NOINLINE int poll_all(struct weft_shm_rail *rail)
{
	int count = 0;

	for (unsigned i = 0; i < rail->active_count; i++)
		if (!rests(rail->active[i]) && weft_cursor_has_news(&rail->active[i]->in))
			count += weft_shm_read(rail->active[i]);
	if (unlikely(atomic_load_explicit(&rail->bell->summary, memory_order_relaxed)))
		count += answer_bell(rail);
	if (!weft_list_empty(&rail->busy))
		count += weft_shm_tend_all(rail);
	if (unlikely(!(rail->polls % SWEEP_POLLS)))
		sweep(rail);
	return count;
}

/* Apart, so that idle peers cost a poll only these loads. */
int weft_shm_poll(struct weft_poller *poller)
{
	struct weft_shm_rail *rail = weft_shm_rail_of(weft_rail_of(poller));

	if (++rail->polls % SWEEP_POLLS && !rail->active_count && weft_list_empty(&rail->busy) &&
	    !atomic_load_explicit(&rail->bell->summary, memory_order_relaxed))
		return 0;
	return poll_all(rail);
}

/* Has every writer ring from now on. */
static void cool(struct weft_shm_rail *rail)
{
	bool any = false;

	for (unsigned i = 0; i < rail->active_count; i++) {
		if (rail->active[i]->heat == WEFT_SHM_HOT) {
			set_attention(rail->active[i], WEFT_ATTENTION_BELL, WEFT_SHM_COOLING);
			any = true;
		}
	}
	if (any) {
		spin(SHOW_NS);
		weft_loop_tick(rail->rail.poller.loop, &rail->tick);
	}
}

/* No architecture bounds the time that a store takes to show, so a sleeper gets a second look. */
void weft_shm_tick(struct weft_work *tick)
{
	struct weft_shm_rail *rail = weft_container(tick, struct weft_shm_rail, tick);

	for (unsigned i = 0; i < rail->active_count; i++)
		if (weft_cursor_has_news(&rail->active[i]->in))
			weft_shm_rail_wake(rail);
	sweep(rail);
	if (!rail->armed || !rail->active_count)
		weft_work_cancel(tick);
}

void weft_shm_arm(struct weft_poller *poller)
{
	struct weft_shm_rail *rail = weft_shm_rail_of(weft_rail_of(poller));
	eventfd_t wakes;

	if (!rail->bell)
		return;
	if (!rail->armed)
		eventfd_read(poller->fd, &wakes);
	for (int i = 0; i < ARM_POLLS; i++) {
		rail->armed = true;
		atomic_store(&rail->bell->sleeping, 1);
		cool(rail);
		weft_full_fence();
		if (!weft_shm_poll(poller))
			return;
		if (!rail->armed)
			eventfd_read(poller->fd, &wakes);
	}
	rail->armed = true;
	weft_shm_rail_wake(rail);
}

/* Keeps going while a long transfer moves, since each call costs a trip through the scheduler. */
static void serve_for_a_while(struct weft_shm_channel *shm)
{
	uint64_t start = shm->in.position + shm->out.at.position;
	int64_t now = weft_now_ns(), end = now + VISIT_NS, moved_at = now;

	do {
		int count = drain(shm);

		if (weft_shm_queued(shm))
			count += weft_shm_pump(shm);
		now = weft_now_ns();
		if (count)
			moved_at = now;
	} while (shm->in.position + shm->out.at.position - start >= 2ULL * WEFT_RING_PIECE &&
		 now - moved_at < VISIT_IDLE_NS && now < end);
}

void weft_shm_visit(struct weft_shm_channel *shm)
{
	struct weft_shm_rail *rail = shm->rail;
	unsigned called = atomic_exchange(&shm->in.ring->called, 0);

	if (shm->stopped)
		return;
	atomic_store_explicit(&rail->bell->unattended, rail->polls == rail->polls_at_visit,
			      memory_order_relaxed);
	rail->polls_at_visit = rail->polls;
	weft_shm_rail_wake(rail);
	rail->visiting = true;
	serve_for_a_while(shm);
	if (called & WEFT_CALL_BACK)
		weft_shm_call(shm, WEFT_CALL_LOOK);
	/* Work that was waiting for room may post more, or close the channel. */
	weft_shm_tend_all(rail);
	weft_loop_attend(rail->rail.poller.loop);
	weft_shm_tend_all(rail);
	rail->visiting = false;
}
