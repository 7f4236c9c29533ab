/* Decodes bytes with iconv, replacing what is not text. */
#include "text.h"

#include "fail.h"

#include <errno.h>
#include <iconv.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

enum { REPLACEMENT = 0xfffd, LONGEST_UTF8 = 4 };

/* Converts up to the first bad byte. Returns the bytes written, and moves *in and *left on. */
static size_t convert(const char *to, const char *from, char **in, size_t *left, void *out,
		      size_t room)
{
	iconv_t converter = iconv_open(to, from);
	char *end = out;

	if (converter == (iconv_t)-1)
		fail("cannot convert text from %s: %s", from, strerror(errno));
	iconv(converter, in, left, &end, &room);
	iconv_close(converter);
	return (size_t)(end - (char *)out);
}

static bool xml_allows(wchar_t c)
{
	return c < ' ' ? c == '\t' || c == '\n' || c == '\r' :
			 c != 0xfffe && c != 0xffff && c <= 0x10ffff;
}

char *text_decode(const char *bytes, size_t len, const char *encoding)
{
	wchar_t *wide = must_allocate(len + 1, sizeof(*wide));
	char *text = must_allocate(len + 1, LONGEST_UTF8), *in = (char *)bytes;
	size_t count = 0, left = len;

	while (left) {
		count += convert("WCHAR_T", encoding, &in, &left, wide + count,
				 (len - count) * sizeof(*wide)) /
			 sizeof(*wide);
		if (left) {
			wide[count++] = REPLACEMENT;
			in++;
			left--;
		}
	}
	for (size_t i = 0; i < count; i++)
		if (!xml_allows(wide[i]))
			wide[i] = REPLACEMENT;
	in = (char *)wide;
	left = count * sizeof(*wide);
	convert("UTF-8", "WCHAR_T", &in, &left, text, len * LONGEST_UTF8);
	free(wide);
	return text;
}

char *text_repair(const char *string)
{
	return text_decode(string, strlen(string), "UTF-8");
}
