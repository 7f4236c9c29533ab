/* The body of a RAIL packet: the name of a listener on a further port. See docs/wire.md. */
#ifndef WEFT_WIRE_RAIL_H
#define WEFT_WIRE_RAIL_H

#include "base/addr.h"
#include "wire/bytes.h"

enum { WEFT_RAIL_PORT_BYTES = 2, WEFT_RAIL_NAME_MAX = WEFT_RAIL_PORT_BYTES + 16 };

/* Returns the length. */
static inline size_t weft_rail_name_encode(const union weft_addr *name,
					   uint8_t out[WEFT_RAIL_NAME_MAX])
{
	size_t len;
	const uint8_t *host = weft_addr_host(name, &len);

	weft_put(&out, weft_addr_port(name), WEFT_RAIL_PORT_BYTES);
	memcpy(out, host, len);
	return WEFT_RAIL_PORT_BYTES + len;
}

/* Returns whether it is one. */
static inline bool weft_rail_name_decode(union weft_addr *name, const uint8_t *at, size_t len)
{
	memset(name, 0, sizeof(*name));
	if (len == WEFT_RAIL_PORT_BYTES + sizeof(name->in.sin_addr)) {
		name->any.sa_family = AF_INET;
		memcpy(&name->in.sin_addr, at + WEFT_RAIL_PORT_BYTES, sizeof(name->in.sin_addr));
	} else if (len == WEFT_RAIL_NAME_MAX) {
		name->any.sa_family = AF_INET6;
		memcpy(&name->in6.sin6_addr, at + WEFT_RAIL_PORT_BYTES,
		       sizeof(name->in6.sin6_addr));
	} else {
		return false;
	}
	weft_addr_set_port(name, (uint16_t)weft_get(&at, WEFT_RAIL_PORT_BYTES));
	return weft_addr_port(name) && !weft_addr_is_any(name);
}

#endif
