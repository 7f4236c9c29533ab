/* A bare ring of cache lines in each direction, for 8-byte messages that are taken in order. */
#include "host.h"

#include <stdatomic.h>
#include <string.h>

/* More than a window, so a sender never laps its receiver. */
enum { LINES = 256 };

static struct line {
	_Alignas(64) _Atomic uint64_t number;
	uint64_t data;
} (*rings)[LINES]; /* by receiver */

static uint64_t sent, posted, taken;
static void *buffers[LINES];

static void ring_send(struct stack *stack, void *buf, size_t len, int tag)
{
	struct line *line = &rings[!rank][sent++ % LINES];

	memcpy(&line->data, buf, sizeof(line->data));
	atomic_store_explicit(&line->number, sent, memory_order_release);
}

static void ring_receive(struct stack *stack, void *buf, size_t len, int tag)
{
	buffers[posted++ % LINES] = buf;
	stack->outstanding++;
}

static void ring_poll(struct stack *stack)
{
	struct line *line = &rings[rank][taken % LINES];

	if (taken == posted ||
	    atomic_load_explicit(&line->number, memory_order_acquire) != taken + 1)
		return;
	memcpy(buffers[taken++ % LINES], &line->data, sizeof(line->data));
	stack->outstanding--;
}

struct stack *ring_create(void)
{
	static struct stack stack = {
		.send = ring_send,
		.receive = ring_receive,
		.poll = ring_poll,
		.time = pair_time,
		.max_size = sizeof(uint64_t),
		.max_window = MAX_WINDOW,
	};

	rings = pair_share(2 * sizeof(*rings));
	return &stack;
}
