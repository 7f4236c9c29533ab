/* A short list of the application's buffers, read and written as one run of bytes. */
#ifndef WEFT_BASE_BUFFERS_H
#define WEFT_BASE_BUFFERS_H

#include "base/util.h"
#include <string.h>
#include <sys/uio.h>

struct weft_buffers {
	size_t len; /* of them all */
	size_t count;
	struct iovec iov[WEFT_IOV_LIMIT];
	void *desc[WEFT_IOV_LIMIT];
};

static inline void weft_buffers_one(struct weft_buffers *buffers, const void *buf, size_t len,
				    void *desc)
{
	buffers->len = len;
	buffers->count = len != 0;
	buffers->iov[0] = (struct iovec){ (void *)buf, len };
	buffers->desc[0] = desc;
}

/* memcpy, without a call for one or two words. */
WEFT_INLINE void weft_copy_short(void *to, const void *from, size_t len)
{
	if (likely(len - 8 <= 8)) {
		memcpy(to, from, 8);
		memcpy((char *)to + len - 8, (const char *)from + len - 8, 8);
	} else if (len) {
		/* Knowing a bound, GCC would inline a string move, which is slow to start. */
		__asm__("" : "+r"(len));
		memcpy(to, from, len);
	}
}

enum { WEFT_BRIEF = 32 }; /* a send of this many bytes, with every header, fits one cache line */

/* Copies `len` bytes, from `size` to twice that, as two moves that may overlap. */
WEFT_INLINE void weft_copy_ends(char *to, const char *from, size_t len, size_t size)
{
	memcpy(to, from, size);
	if (len != size)
		memcpy(to + len - size, from + len - size, size);
}

/* memcpy of up to WEFT_BRIEF bytes. It calls nothing, so its caller need save no registers. */
WEFT_INLINE void weft_copy_brief(void *to, const void *from, size_t len)
{
	if (likely(len == 8))
		memcpy(to, from, 8);
	else if (len >= 16)
		weft_copy_ends(to, from, len, 16);
	else if (len >= 8)
		weft_copy_ends(to, from, len, 8);
	else if (len >= 4)
		weft_copy_ends(to, from, len, 4);
	else if (len >= 2)
		weft_copy_ends(to, from, len, 2);
	else if (len)
		memcpy(to, from, 1);
}

/* Drops empty entries. Returns -FI_EINVAL for too many, a NULL buffer or lengths that overflow. */
int weft_buffers_set(struct weft_buffers *buffers, const struct iovec *iov, void **desc,
		     size_t count);

/* Finds the buffer that holds byte *offset (which must exist), and makes *offset relative to it. */
size_t weft_buffers_seek(const struct weft_buffers *buffers, size_t *offset);

/* These copy as much of `len` bytes as lies within the buffers. */
void weft_buffers_gather(const struct weft_buffers *buffers, size_t offset, void *to, size_t len);
void weft_buffers_hand_over(const struct weft_buffers *buffers, size_t offset, void *to,
			    size_t len);
void weft_buffers_scatter(const struct weft_buffers *buffers, size_t offset, const void *from,
			  size_t len);

/* Scatters `len` bytes, all of which fit, from the start. */
WEFT_INLINE void weft_buffers_fill(const struct weft_buffers *buffers, const void *from, size_t len)
{
	if (likely(buffers->count == 1))
		weft_copy_short(buffers->iov->iov_base, from, len);
	else
		weft_buffers_scatter(buffers, 0, from, len);
}

#endif
