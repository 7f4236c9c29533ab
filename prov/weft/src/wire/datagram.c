/* Encodes, decodes and checks the introductions of datagram endpoints. */
#include "wire/datagram.h"
#include "wire/bytes.h"

enum { QP_NUMBER_MAX = 0xffffff };

size_t weft_introduction_encode(const struct weft_introduction *introduction,
				uint8_t out[WEFT_HANDSHAKE_MAX])
{
	uint8_t body[WEFT_INTRODUCTION_BYTES], *at = body;
	struct weft_handshake handshake = { .kind = WEFT_HANDSHAKE_DGRAM,
					    .user = body,
					    .user_len = sizeof(body) };

	weft_put(&at, introduction->qp_number, 4);
	weft_put(&at, introduction->port, 2);
	weft_put(&at, introduction->lid, 2);
	return weft_handshake_encode(&handshake, out);
}

const char *weft_introduction_decode(struct weft_introduction *introduction, const void *data,
				     size_t len)
{
	struct weft_handshake handshake;
	const char *fault = weft_handshake_decode(&handshake, data, len);
	const uint8_t *at;

	if (fault)
		return fault;
	if (handshake.kind != WEFT_HANDSHAKE_DGRAM || handshake.user_len < WEFT_INTRODUCTION_BYTES)
		return "a greeting that is not a datagram endpoint's";
	at = handshake.user;
	introduction->qp_number = (uint32_t)weft_get(&at, 4);
	introduction->port = (uint16_t)weft_get(&at, 2);
	introduction->lid = (uint16_t)weft_get(&at, 2);
	if (introduction->qp_number > QP_NUMBER_MAX || !introduction->port)
		return "a queue pair number or a port out of range";
	return NULL;
}
