/* Fuzzes the decoders of greetings: what they accept is in range, and survives encoding. */
#include "fuzz.h"
#include "wire/datagram.h"

static void check_introduction(const uint8_t *data, size_t len)
{
	struct weft_introduction first, second;
	uint8_t out[WEFT_GREETING_MAX];

	if (weft_introduction_decode(&first, data, len))
		return;
	REQUIRE(first.qp_number < 1 << 24 && first.port);
	REQUIRE(!weft_introduction_decode(&second, out, weft_introduction_encode(&first, out)));
	REQUIRE(!memcmp(&first, &second, sizeof(first)));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
	uint8_t first[WEFT_GREETING_MAX], second[WEFT_GREETING_MAX];
	struct weft_greeting greeting;
	const struct weft_terms *terms = &greeting.terms;
	size_t size;

	check_introduction(data, len);
	if (weft_greeting_decode(&greeting, data, len))
		return 0;
	if (greeting.kind == WEFT_GREETING_FRAMED || greeting.kind == WEFT_GREETING_RDM) {
		REQUIRE(terms->packet_size >= WEFT_PACKET_MIN &&
			terms->packet_size <= WEFT_PACKET_MAX);
		REQUIRE(terms->eager_size >= WEFT_EAGER_MIN && terms->eager_size <= WEFT_EAGER_MAX);
		REQUIRE(terms->credits >= WEFT_CREDITS_MIN && terms->credits <= WEFT_CREDITS_MAX);
	}
	REQUIRE(*weft_refusal_text(greeting.reason));
	size = weft_greeting_encode(&greeting, first);
	REQUIRE(size <= len);
	REQUIRE(!weft_greeting_decode(&greeting, first, size));
	REQUIRE(weft_greeting_encode(&greeting, second) == size && !memcmp(first, second, size));
	return 0;
}
