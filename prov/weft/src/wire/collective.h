/* What the members of a collective group must agree on: its tags, and each message's first word. */
#ifndef WEFT_WIRE_COLLECTIVE_H
#define WEFT_WIRE_COLLECTIVE_H

#include "base/addr.h"
#include <endian.h>

#define WEFT_GROUP_HASH_START 0xcbf29ce484222325ULL

/* In place of the length of the data, from a member whose operation has failed. No data follows. */
#define WEFT_COLLECTIVE_FAILED UINT64_MAX

/* 64-bit FNV-1a. */
static inline uint64_t weft_group_hash_bytes(uint64_t hash, const void *bytes, size_t len)
{
	for (size_t i = 0; i < len; i++)
		hash = (hash ^ ((const uint8_t *)bytes)[i]) * 0x100000001b3ULL;
	return hash;
}

/* Adds the next member: its IP address, then its port, both in network order. */
static inline uint64_t weft_group_hash(uint64_t hash, const union weft_addr *member)
{
	uint16_t port = htobe16(weft_addr_port(member));
	size_t len;
	const void *host = weft_addr_host(member, &len);

	hash = weft_group_hash_bytes(hash, host, len);
	return weft_group_hash_bytes(hash, &port, sizeof(port));
}

/* The tag of a join, after `earlier` joins of the same members. Each operation has the next. */
static inline uint64_t weft_group_first_tag(uint64_t hash, uint64_t earlier)
{
	return hash + (earlier << 40);
}

static inline uint64_t weft_collective_encode(uint64_t len)
{
	return htole64(len);
}

static inline uint64_t weft_collective_decode(uint64_t word)
{
	return le64toh(word);
}

#endif
