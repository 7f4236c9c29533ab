/* Checks each record's bounds, and passes it on. Its header is read once, since it could change. */
#include "transport/shm/read.h"
#include "transport/shm/send.h"
#include "transport/shm/serve.h"

/* The writer gets its room back after each batch, and so can fill it while we copy the next. */
enum { BATCH = 32, BATCH_BYTES = WEFT_RING_PIECE };

enum { STREAM_SPAN = 4 * WEFT_LINE, REST_NS = 700 };

WEFT_INLINE bool is_in_bounds(const struct weft_cursor *in, size_t len)
{
	return len <= WEFT_RING_PACKET && in->position + weft_record_span(len) <= in->last_line;
}

static void take_other(struct weft_shm_channel *shm, uint64_t header)
{
	const uint8_t *body = weft_cursor_body(&shm->in);
	unsigned kind = weft_record_kind(header);
	size_t len = weft_record_len(header);

	if (kind == WEFT_RECORD_SKIP) {
		weft_cursor_wrap(&shm->in);
		return;
	}
	if (!is_in_bounds(&shm->in, len) || kind > WEFT_RECORD_REFUSAL)
		weft_shm_nonsense(shm, "a record of no known kind or length");
	else if (kind == WEFT_RECORD_ANSWER)
		weft_shm_on_answer(shm, body, len);
	else if (kind == WEFT_RECORD_REFUSAL)
		weft_shm_on_refusal(shm);
	else
		weft_shm_serve(shm, kind, body, len);
	if (!shm->deaf)
		shm->in.position += weft_record_span(len);
}

WEFT_INLINE bool is_packet(const struct weft_cursor *in, uint64_t header)
{
	return weft_record_kind(header) == WEFT_RECORD_PACKET &&
	       is_in_bounds(in, weft_record_len(header));
}

static WEFT_NOINLINE int take_others(struct weft_shm_channel *shm, uint64_t header)
{
	uint64_t end = shm->in.position + BATCH_BYTES;
	int count = 0;

	do {
		take_other(shm, header);
		count++;
	} while (count < BATCH && shm->in.position < end && !shm->deaf &&
		 weft_cursor_peek(&shm->in, &header) && !is_packet(&shm->in, header));
	weft_cursor_release(&shm->in);
	if (!shm->answer_count)
		return count;
	weft_shm_pump(shm);
	if (shm->answer_count) {
		weft_shm_enlist(shm);
		weft_loop_park(shm->channel.loop, &shm->rail->parked);
	}
	return count;
}

/*
 * Whether we have caught up with a stream of records of several lines each. Reading just behind
 * their writer, our processor would keep fetching the lines that it is about to write.
 */
WEFT_INLINE bool treads_on_writer(const struct weft_shm_channel *shm, size_t bytes, size_t count)
{
	return bytes > count * STREAM_SPAN && bytes < BATCH_BYTES &&
	       shm->out.at.position == shm->out.turn;
}

int weft_shm_read(struct weft_shm_channel *shm)
{
	struct weft_arrival arrivals[BATCH];
	struct weft_cursor in = shm->in;
	uint64_t header, end = in.position + BATCH_BYTES;
	size_t count = 0;

	if (unlikely(shm->deaf) || !weft_cursor_peek(&in, &header))
		return 0;
	if (unlikely(!is_packet(&in, header)))
		return take_others(shm, header);
	do {
		size_t len = weft_record_len(header);

		arrivals[count++] =
			(struct weft_arrival){ weft_cursor_body(&in), len, &shm->channel };
		in.position += WEFT_LINE;
		/* As a branch, this lets the processor fetch the next record early. */
		if (len > WEFT_LINE - WEFT_RECORD_HEADER) {
			__asm__ volatile("");
			in.position += weft_record_span(len) - WEFT_LINE;
		}
	} while (count < BATCH && in.position < end && weft_cursor_peek(&in, &header) &&
		 is_packet(&in, header));
	if (unlikely(treads_on_writer(shm, in.position - shm->in.position, count)))
		shm->rest_until = weft_now_ns() + REST_NS;
	shm->in.position = in.position;
	shm->rail->rail.deliver(arrivals, count);
	weft_writer_take_turn(&shm->out);
	weft_cursor_release(&shm->in);
	return (int)count;
}

int weft_shm_drain(struct weft_shm_channel *shm)
{
	uint64_t end = shm->in.position + WEFT_RING_BYTES;
	int count = 0, taken;

	do {
		taken = weft_shm_read(shm);
		count += taken;
	} while (taken && shm->in.position < end);
	return count;
}
