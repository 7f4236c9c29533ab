/* A ring's laps, and how much room its writer has. */
#include "transport/shm/ring.h"

#ifdef __SANITIZE_THREAD__
atomic_uint weft_ring_order;
#endif

void weft_cursor_start(struct weft_cursor *cursor, struct weft_ring *ring)
{
	*cursor = (struct weft_cursor){ .origin = (uintptr_t)ring->records,
					.last_line = WEFT_RING_BYTES - WEFT_LINE,
					.ring = ring };
}

void weft_cursor_wrap(struct weft_cursor *cursor)
{
	cursor->position = cursor->last_line + WEFT_LINE;
	cursor->last_line += WEFT_RING_BYTES;
	cursor->origin -= WEFT_RING_BYTES;
}

bool weft_writer_refresh(struct weft_writer *writer)
{
	uint64_t tail = atomic_load_explicit(&writer->at.ring->tail, memory_order_acquire);

	if (tail < writer->tail || tail > writer->at.position)
		return false;
	weft_ring_show_order();
	writer->tail = tail;
	return true;
}

/* The line after the last record is kept free, so that it can always be cleared, or take a SKIP. */
bool weft_writer_make_room(struct weft_writer *writer, size_t len)
{
	uint64_t free_until = writer->tail + WEFT_RING_BYTES - WEFT_LINE;
	struct weft_cursor *at = &writer->at;

	if (at->position + weft_record_span(len) > at->last_line) {
		atomic_store_explicit(weft_cursor_header(at),
				      weft_record_header(at->position, WEFT_RECORD_SKIP, 0),
				      memory_order_release);
		/* Old data in the lines that are skipped lasts for another lap. */
		if (at->position < at->last_line && at->position < writer->data_until)
			writer->data_until = at->last_line + WEFT_RING_BYTES;
		weft_cursor_wrap(at);
	}
	writer->limit = free_until < at->last_line ? free_until : at->last_line;
	return weft_writer_fits(writer, len);
}
