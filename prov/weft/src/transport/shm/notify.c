/* Rings a peer's bell, and decides when to call it. */
#include "transport/shm/notify.h"
#include "transport/shm/socket.h"

/* A peer that polls has moved within this time. */
enum { STALL_NS = 50000 };

/* The reader clears the summary first. A writer that dies between the two delays only itself. */
bool weft_bell_ring(struct weft_bell *bell, unsigned bit)
{
	_Atomic uint64_t *word = &bell->words[bit / 64];
	uint64_t in_word = 1ULL << bit % 64, in_summary = 1ULL << bit / 64;

	if (atomic_load(word) & in_word)
		return false;
	atomic_fetch_or(word, in_word);
	if (!(atomic_load(&bell->summary) & in_summary))
		atomic_fetch_or(&bell->summary, in_summary);
	return true;
}

void weft_shm_call(struct weft_shm_channel *shm, unsigned what)
{
	struct weft_note note = { .kind = WEFT_NOTE_CALL };
	int err;

	if (atomic_fetch_or(&shm->out.at.ring->called, what) || !shm->source.socket.held)
		return;
	err = weft_shm_say(&shm->source.socket, &note, NULL);
	/* With no note on its way, the peer would never clear it, and so never be called again. */
	if (err && err != -FI_ECONNREFUSED) {
		atomic_store(&shm->out.at.ring->called, 0);
		shm->wait.calls = 0;
	}
}

void weft_shm_ring(struct weft_shm_channel *shm)
{
	weft_full_fence();
	if (atomic_load(&shm->out.at.ring->attention) == WEFT_ATTENTION_CLOSED)
		shm->gone = true;
	else if (weft_bell_ring(shm->bell, shm->bit) && atomic_load(&shm->bell->sleeping))
		weft_shm_call(shm, WEFT_CALL_LOOK);
}

void weft_shm_chase(struct weft_shm_channel *shm)
{
	uint64_t mark = shm->out.at.position + shm->out.tail + shm->in.position;
	int64_t now = weft_now_ns();
	/* We won't be here to see the peer move, so it must tell our service thread. */
	bool absent = shm->rail->armed || shm->rail->visiting ||
		      (weft_shm_queued(shm) && shm->wait.looked_at &&
		       now - shm->wait.looked_at >= STALL_NS);
	unsigned what = WEFT_CALL_LOOK | (absent ? WEFT_CALL_BACK : 0);

	shm->wait.looked_at = now;
	if (mark != shm->wait.mark) {
		shm->wait.mark = mark;
		shm->wait.moved_at = now;
		shm->wait.calls = 0;
	}
	if ((what & ~shm->wait.calls) &&
	    (absent || now - shm->wait.moved_at >= STALL_NS ||
	     atomic_load_explicit(&shm->bell->unattended, memory_order_relaxed))) {
		shm->wait.calls |= what;
		weft_shm_call(shm, what);
	}
}
