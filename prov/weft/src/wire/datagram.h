/* How datagram endpoints introduce themselves, in a resolution request and in its reply. */
#ifndef WEFT_WIRE_DATAGRAM_H
#define WEFT_WIRE_DATAGRAM_H

#include "wire/handshake.h"

enum {
	WEFT_INTRODUCTION_BYTES = 8,
	WEFT_RESOLUTION_LIFE_MS = 60000, /* how long a sender may rely on a reply */
};

struct weft_introduction {
	uint32_t qp_number;
	uint16_t port; /* of the sender's name */
	uint16_t lid; /* 0 on Ethernet */
};

/* Writes a whole handshake, and returns its length. */
size_t weft_introduction_encode(const struct weft_introduction *introduction,
				uint8_t out[WEFT_HANDSHAKE_MAX]);

/* The input may be padded. Returns NULL, or else what is wrong with it. */
const char *weft_introduction_decode(struct weft_introduction *introduction, const void *data,
				     size_t len);

#endif
