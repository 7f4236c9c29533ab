/* Fuzzes the decoders of handshakes: what they accept is in range, and survives encoding. */
#include "fuzz.h"
#include "wire/datagram.h"

static void check_introduction(const uint8_t *data, size_t len)
{
	struct weft_introduction first, second;
	uint8_t out[WEFT_HANDSHAKE_MAX];

	if (weft_introduction_decode(&first, data, len))
		return;
	REQUIRE(first.qp_number < 1 << 24 && first.port);
	REQUIRE(!weft_introduction_decode(&second, out, weft_introduction_encode(&first, out)));
	REQUIRE(!memcmp(&first, &second, sizeof(first)));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
	uint8_t first[WEFT_HANDSHAKE_MAX], second[WEFT_HANDSHAKE_MAX];
	struct weft_handshake handshake;
	const struct weft_params *params = &handshake.params;
	size_t size;

	check_introduction(data, len);
	if (weft_handshake_decode(&handshake, data, len))
		return 0;
	if (handshake.kind == WEFT_HANDSHAKE_FRAMED || handshake.kind == WEFT_HANDSHAKE_RDM ||
	    handshake.kind == WEFT_HANDSHAKE_EMULATED) {
		REQUIRE(params->packet_size >= WEFT_PACKET_MIN &&
			params->packet_size <= WEFT_PACKET_MAX);
		REQUIRE(params->eager_size >= WEFT_EAGER_MIN &&
			params->eager_size <= WEFT_EAGER_MAX);
		REQUIRE(params->credits >= WEFT_CREDITS_MIN && params->credits <= WEFT_CREDITS_MAX);
	}
	REQUIRE(*weft_refusal_text(handshake.reason));
	size = weft_handshake_encode(&handshake, first);
	REQUIRE(size <= len);
	REQUIRE(!weft_handshake_decode(&handshake, first, size));
	REQUIRE(weft_handshake_encode(&handshake, second) == size && !memcmp(first, second, size));
	return 0;
}
