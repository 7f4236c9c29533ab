/*
 * The two ends of a ring. The reader finds a record by its stamp alone, so a short one crosses in
 * one cache line, and a writer that dies in the middle of one has written nothing. Each end keeps
 * its place in its own memory.
 */
#ifndef WEFT_TRANSPORT_SHM_RING_H
#define WEFT_TRANSPORT_SHM_RING_H

#include "wire/ring.h"

enum { WEFT_CLAIM_BYTES = 8 * WEFT_LINE, WEFT_CLAIM_MAX = 4096 + WEFT_LINE };

/* ThreadSanitizer can't tell that the two ends of a ring in one process are the same memory. */
#ifdef __SANITIZE_THREAD__
extern atomic_uint weft_ring_order;
#define weft_ring_show_order() ((void)atomic_fetch_add(&weft_ring_order, 1))
#else
#define weft_ring_show_order() ((void)0)
#endif

struct weft_cursor {
	uint64_t position;
	uintptr_t origin; /* the address that position 0 would have, on this lap */
	uint64_t last_line; /* of this lap, where only a SKIP may be */
	struct weft_ring *ring;
};

struct weft_writer {
	uint64_t limit; /* records may end here without another look; 0 is always safe */
	struct weft_cursor at;
	uint64_t tail; /* as last seen */
	uint64_t turn; /* the position when packets last came the other way */
	uint64_t data_until; /* before this position, a line may still start with old data */
};

void weft_cursor_start(struct weft_cursor *cursor, struct weft_ring *ring);

/* Moves to the start of the next lap. */
void weft_cursor_wrap(struct weft_cursor *cursor);

/* Looks at how far the reader has come. Returns false if that can't be true. */
bool weft_writer_refresh(struct weft_writer *writer);

/* Whether a body of `len` bytes fits behind the last tail seen. It may write a SKIP. */
bool weft_writer_make_room(struct weft_writer *writer, size_t len);

WEFT_INLINE _Atomic uint64_t *weft_cursor_header(const struct weft_cursor *cursor)
{
	return (_Atomic uint64_t *)(cursor->origin + (uintptr_t)cursor->position);
}

WEFT_INLINE uint8_t *weft_cursor_body(const struct weft_cursor *cursor)
{
	return (uint8_t *)weft_cursor_header(cursor) + WEFT_RECORD_HEADER;
}

/* For the reader: whether a record is there. */
WEFT_INLINE bool weft_cursor_peek(const struct weft_cursor *cursor, uint64_t *header)
{
	*header = atomic_load_explicit(weft_cursor_header(cursor), memory_order_acquire);
	if ((uint32_t)*header != weft_record_stamp(cursor->position))
		return false;
	weft_ring_show_order();
	return true;
}

WEFT_INLINE bool weft_cursor_has_news(const struct weft_cursor *cursor)
{
	uint64_t header;

	return weft_cursor_peek(cursor, &header);
}

/* For the reader: lets the writer reuse all before the cursor. */
WEFT_INLINE void weft_cursor_release(const struct weft_cursor *cursor)
{
	weft_ring_show_order();
	atomic_store_explicit(&cursor->ring->tail, cursor->position, memory_order_release);
}

WEFT_INLINE bool weft_writer_fits(const struct weft_writer *writer, size_t len)
{
	return writer->at.position + weft_record_span(len) <= writer->limit;
}

/*
 * Takes free lines back from the reader's cache before they are needed: those from `from` to `to`
 * bytes past the cursor. A prefetch does not.
 */
WEFT_INLINE void weft_writer_claim_part(const struct weft_writer *writer, size_t from, size_t to)
{
	uintptr_t start = (uintptr_t)weft_cursor_header(&writer->at);

	if (writer->at.position + to > writer->limit)
		return;
	for (uintptr_t line = start + from; line != start + to; line += WEFT_LINE)
		atomic_store_explicit((_Atomic uint64_t *)line, 0, memory_order_relaxed);
}

WEFT_INLINE void weft_writer_claim(const struct weft_writer *writer, size_t bytes)
{
	weft_writer_claim_part(writer, 0, bytes);
}

/* Hands over the record whose body has been written at the cursor. */
WEFT_INLINE void weft_writer_publish(struct weft_writer *writer, enum weft_record_kind kind,
				     size_t len)
{
	uint64_t position = writer->at.position, next = position + weft_record_span(len);
	_Atomic uint64_t *header = (_Atomic uint64_t *)(writer->at.origin + (uintptr_t)position);
	_Atomic uint64_t *after = (_Atomic uint64_t *)(writer->at.origin + (uintptr_t)next);

	/*
	 * Data from an earlier lap must not pass for the next record. In a stream it is quicker to
	 * clear that line than to look, and otherwise the reader had better keep it cached.
	 */
	if (next < writer->data_until &&
	    (position != writer->turn ||
	     (uint32_t)atomic_load_explicit(after, memory_order_relaxed) ==
		     weft_record_stamp(next)))
		atomic_store_explicit(after, 0, memory_order_relaxed);
	if (next - position > WEFT_LINE)
		writer->data_until = next + WEFT_RING_BYTES;
	weft_ring_show_order();
	atomic_store_explicit(header, weft_record_header(position, kind, len),
			      memory_order_release);
	writer->at.position = next;
	/*
	 * The next record is likely to be as long. Its first line is the one that the
	 * reader polls.
	 */
	if (next - position > WEFT_LINE && next - position <= WEFT_CLAIM_MAX)
		weft_writer_claim_part(writer, WEFT_LINE, next - position);
	/* The stores between short records would keep their cache misses from overlapping. */
	if (next - position == WEFT_LINE && unlikely(!(next % WEFT_CLAIM_BYTES)) &&
	    position != writer->turn)
		weft_writer_claim(writer, WEFT_CLAIM_BYTES);
}

/*
 * For when the peer's packets have been delivered. If we also answered its last ones, the line for
 * this answer is fetched while the application works that out.
 */
WEFT_INLINE void weft_writer_take_turn(struct weft_writer *writer)
{
	if (writer->at.position - writer->turn == WEFT_LINE)
		weft_writer_claim(writer, WEFT_LINE);
	writer->turn = writer->at.position;
}

#endif
