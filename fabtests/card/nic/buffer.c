/* Moves data, from the first byte to the last. */
#include "nic/buffer.h"

#include <string.h>

static bool move(const struct span *span, uint64_t offset, void *data, size_t length, bool writing)
{
	uint64_t address = span->address + offset;

	if (span->process)
		return writing ? process_write(span->process, address, data, length) :
				 process_read(span->process, address, data, length);
	memcpy(writing ? (void *)address : data, writing ? data : (void *)address, length);
	return true;
}

static bool walk(const struct buffer *buffer, uint64_t offset, uint8_t *data, size_t length,
		 bool writing)
{
	for (const struct span *span = buffer->spans; length; span++) {
		size_t part;

		if (offset >= span->length) {
			offset -= span->length;
			continue;
		}
		part = MIN(length, span->length - offset);
		if (!move(span, offset, data, part, writing))
			return false;
		offset = 0;
		data += part;
		length -= part;
	}
	return true;
}

bool buffer_read(const struct buffer *buffer, uint64_t offset, void *data, size_t length)
{
	return walk(buffer, offset, data, length, false);
}

bool buffer_write(const struct buffer *buffer, uint64_t offset, const void *data, size_t length)
{
	return walk(buffer, offset, (uint8_t *)data, length, true);
}

bool buffer_copy(const struct buffer *to, uint64_t offset, const struct buffer *from)
{
	static uint8_t piece[64 * 1024];

	for (uint64_t done = 0; done < from->length; done += sizeof(piece)) {
		size_t length = MIN(sizeof(piece), from->length - done);

		if (!buffer_read(from, done, piece, length) ||
		    !buffer_write(to, offset + done, piece, length))
			return false;
	}
	return true;
}
