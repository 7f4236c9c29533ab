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

bool buffer_copy(const struct buffer *to, const struct buffer *from, uint64_t offset,
		 uint64_t length)
{
	static uint8_t staging[64 * 1024];

	for (uint64_t end = offset + length; offset < end; offset += sizeof(staging)) {
		size_t part = MIN(sizeof(staging), end - offset);

		if (!buffer_read(from, offset, staging, part) ||
		    !buffer_write(to, offset, staging, part))
			return false;
	}
	return true;
}
