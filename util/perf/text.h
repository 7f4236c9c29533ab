/* Turns file names and the bytes of files into text that JSON and XML can hold. */
#ifndef PERF_TEXT_H
#define PERF_TEXT_H

#include <stddef.h>

/*
 * Returns UTF-8, which the caller frees. `encoding` is a name that iconv(3) knows. Bytes that are
 * not in it, and characters that XML forbids, become U+FFFD.
 */
char *text_decode(const char *bytes, size_t len, const char *encoding);

/* The same for a string that ought to be UTF-8 already. */
char *text_repair(const char *string);

#endif
