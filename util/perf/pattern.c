/* Writes and checks the data of --verify. */
#include "pattern.h"

#include "fail.h"

#include <endian.h>
#include <inttypes.h>
#include <string.h>

/* Word 0 is the serial number. The odd multiplier makes every other word differ by place. */
static uint64_t word_at(uint64_t serial, size_t offset)
{
	return htole64(offset ? (serial * 0x10001 + offset) * UINT64_C(0x9e3779b97f4a7c15) :
				serial);
}

static size_t word_size(size_t size, size_t offset)
{
	return size - offset < 8 ? size - offset : 8;
}

void pattern_fill(void *data, size_t size, uint64_t serial)
{
	for (size_t offset = 0; offset < size; offset += 8) {
		uint64_t word = word_at(serial, offset);

		memcpy((char *)data + offset, &word, word_size(size, offset));
	}
}

uint64_t pattern_clip(uint64_t serial, size_t size)
{
	return size < 8 ? serial & ((UINT64_C(1) << 8 * size) - 1) : serial;
}

uint64_t pattern_serial(const void *data, size_t size)
{
	uint64_t word = 0;

	memcpy(&word, data, word_size(size, 0));
	return le64toh(word);
}

void pattern_check(const void *data, size_t size, uint64_t serial)
{
	const uint8_t *found = data;

	for (size_t offset = 0; offset < size; offset += 8) {
		uint64_t word = word_at(serial, offset);
		const uint8_t *due = (const uint8_t *)&word;

		for (size_t i = 0; i < word_size(size, offset); i++)
			if (found[offset + i] != due[i])
				fail("wrong data: byte %zu of %zu in transfer %" PRIu64
				     " is 0x%02x, not 0x%02x",
				     offset + i, size, serial, found[offset + i], due[i]);
	}
}
