/* The memory that one request gathers from or scatters to. */
#ifndef CARD_BUFFER_H
#define CARD_BUFFER_H

#include "base/process.h"

enum { SPANS_MAX = 64 };

struct span {
	struct process *process; /* NULL for the card's own memory */
	uint64_t address, length;
};

struct buffer {
	unsigned int count;
	uint64_t length;
	struct span spans[SPANS_MAX];
};

static inline void buffer_clear(struct buffer *buffer)
{
	buffer->count = buffer->length = 0;
}

static inline void buffer_add(struct buffer *buffer, struct span span)
{
	buffer->spans[buffer->count++] = span;
	buffer->length += span.length;
}

/* These return false if a process is gone. The caller has checked the lengths. */
bool buffer_read(const struct buffer *buffer, uint64_t offset, void *data, size_t length);
bool buffer_write(const struct buffer *buffer, uint64_t offset, const void *data, size_t length);
bool buffer_copy(const struct buffer *to, const struct buffer *from, uint64_t offset,
		 uint64_t length);

#endif
