/* Reads and writes little-endian integers at any alignment, moving a cursor past each. */
#ifndef WEFT_WIRE_BYTES_H
#define WEFT_WIRE_BYTES_H

#include "base/util.h"
#include <endian.h>
#include <string.h>

/* `size` is 1 to 8. */
WEFT_INLINE void weft_put(uint8_t **at, uint64_t value, size_t size)
{
	value = htole64(value);
	memcpy(*at, &value, size);
	*at += size;
}

WEFT_INLINE uint64_t weft_get(const uint8_t **at, size_t size)
{
	uint64_t value = 0;

	memcpy(&value, *at, size);
	*at += size;
	return le64toh(value);
}

#endif
