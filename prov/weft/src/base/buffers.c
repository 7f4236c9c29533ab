/* Checks a list of buffers, and copies to and from it. */
#include "base/buffers.h"
#include "base/handover.h"
#include <string.h>

int weft_buffers_set(struct weft_buffers *buffers, const struct iovec *iov, void **desc,
		     size_t count)
{
	if (count > WEFT_IOV_LIMIT || (count && !iov))
		return -FI_EINVAL;
	weft_buffers_one(buffers, NULL, 0, NULL);
	for (size_t i = 0; i < count; i++) {
		if (!iov[i].iov_len)
			continue;
		if (!iov[i].iov_base ||
		    __builtin_add_overflow(buffers->len, iov[i].iov_len, &buffers->len))
			return -FI_EINVAL;
		buffers->iov[buffers->count] = iov[i];
		buffers->desc[buffers->count++] = desc ? desc[i] : NULL;
	}
	return 0;
}

size_t weft_buffers_seek(const struct weft_buffers *buffers, size_t *offset)
{
	size_t i = 0;

	while (*offset >= buffers->iov[i].iov_len)
		*offset -= buffers->iov[i++].iov_len;
	return i;
}

enum way { GATHER, HAND_OVER, SCATTER };

static inline void copy(const struct weft_buffers *buffers, size_t offset, char *flat, size_t len,
			enum way way)
{
	if (offset >= buffers->len)
		return;
	for (size_t i = weft_buffers_seek(buffers, &offset); len && i < buffers->count; i++) {
		char *part = (char *)buffers->iov[i].iov_base + offset;
		size_t size = weft_min(len, buffers->iov[i].iov_len - offset);

		if (way == HAND_OVER)
			weft_hand_over(flat, part, size);
		else
			memcpy(way == GATHER ? flat : part, way == GATHER ? part : flat, size);
		flat += size;
		len -= size;
		offset = 0;
	}
}

void weft_buffers_gather(const struct weft_buffers *buffers, size_t offset, void *to, size_t len)
{
	copy(buffers, offset, to, len, GATHER);
}

void weft_buffers_hand_over(const struct weft_buffers *buffers, size_t offset, void *to, size_t len)
{
	copy(buffers, offset, to, len, HAND_OVER);
}

void weft_buffers_scatter(const struct weft_buffers *buffers, size_t offset, const void *from,
			  size_t len)
{
	copy(buffers, offset, (char *)from, len, SCATTER);
}
