/* Streaming stores on x86-64. Sanitizers can't see those, so their builds go without. */
#include "base/handover.h"
#include <string.h>

#if defined(__x86_64__) && !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
#include <emmintrin.h>

enum { LINE = 64, STREAM_MIN = 6 << 10 };

void weft_hand_over(void *to, const void *from, size_t len)
{
	size_t head = -(uintptr_t)to % LINE, tail = head + (len - head) / LINE * LINE;

	if (len < STREAM_MIN) {
		memcpy(to, from, len);
		return;
	}
	memcpy((char *)to + tail, (const char *)from + tail, len - tail);
	for (size_t at = head; at < tail; at += sizeof(__m128i))
		_mm_stream_si128((void *)((char *)to + at),
				 _mm_loadu_si128((const void *)((const char *)from + at)));
	memcpy(to, from, head);
	_mm_sfence();
}
#else
void weft_hand_over(void *to, const void *from, size_t len)
{
	memcpy(to, from, len);
}
#endif
