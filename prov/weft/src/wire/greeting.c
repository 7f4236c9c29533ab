/* Encodes, decodes and checks greetings. */
#include "wire/greeting.h"
#include "wire/bytes.h"

enum { MAGIC = 'w', DEVICE_ATOMICS = 1 << 0, RMA_EVENTS = 1 << 1 };

/* On the wire, the kind of an RDM greeting whose identity is followed by its lane's high byte. */
enum { KIND_WIDE_RDM = 6 };

static bool has_terms(enum weft_greeting_kind kind)
{
	return kind == WEFT_GREETING_FRAMED || kind == WEFT_GREETING_RDM;
}

static size_t fixed_size(enum weft_greeting_kind kind)
{
	return WEFT_GREETING_BYTES + (has_terms(kind) ? WEFT_TERMS_BYTES : 0) +
	       (kind == WEFT_GREETING_RDM ? WEFT_IDENTITY_BYTES : 0) +
	       (kind == WEFT_GREETING_REFUSAL ? WEFT_REFUSAL_BYTES : 0);
}

size_t weft_greeting_room(enum weft_greeting_kind kind)
{
	/* A refusal must carry as much as the request that it answers; rejects have the room. */
	if (kind == WEFT_GREETING_REFUSAL)
		kind = WEFT_GREETING_PLAIN;
	return WEFT_REQUEST_MAX - fixed_size(kind);
}

size_t weft_greeting_encode(const struct weft_greeting *greeting, uint8_t out[WEFT_GREETING_MAX])
{
	const struct weft_identity *identity = &greeting->identity;
	bool wide = greeting->kind == WEFT_GREETING_RDM && identity->lane > UINT8_MAX;
	size_t user_len = weft_min(greeting->user_len, weft_greeting_room(greeting->kind) - wide);
	const struct weft_terms *terms = &greeting->terms;
	uint8_t *at = out;

	weft_put(&at, MAGIC, 1);
	weft_put(&at, WEFT_WIRE_OLDEST << 4 | WEFT_WIRE_NEWEST, 1);
	weft_put(&at, wide ? KIND_WIDE_RDM : greeting->kind, 1);
	weft_put(&at, user_len, 1);
	if (has_terms(greeting->kind)) {
		weft_put(&at, terms->packet_size, 4);
		weft_put(&at, terms->eager_size, 4);
		weft_put(&at, terms->credits, 2);
		weft_put(&at,
			 (terms->device_atomics ? DEVICE_ATOMICS : 0) |
				 (terms->rma_events ? RMA_EVENTS : 0),
			 2);
	}
	if (greeting->kind == WEFT_GREETING_RDM) {
		weft_put(&at, identity->instance, 8);
		weft_put(&at, identity->attempt, 4);
		weft_put(&at, identity->port, 2);
		weft_put(&at, identity->lane & UINT8_MAX, 1);
		weft_put(&at, identity->target_lane, 1);
	}
	if (wide)
		weft_put(&at, identity->lane >> 8, 1);
	if (greeting->kind == WEFT_GREETING_REFUSAL) {
		weft_put(&at, greeting->reason, 2);
		weft_put(&at, greeting->other_port, 2);
	}
	if (user_len)
		memcpy(at, greeting->user, user_len);
	return (size_t)(at - out) + user_len;
}

static const char *decode_terms(struct weft_terms *terms, const uint8_t **at)
{
	uint64_t flags;

	terms->packet_size = (uint32_t)weft_get(at, 4);
	terms->eager_size = (uint32_t)weft_get(at, 4);
	terms->credits = (uint16_t)weft_get(at, 2);
	flags = weft_get(at, 2); /* unknown flags are offers that we don't take up */
	terms->device_atomics = flags & DEVICE_ATOMICS;
	terms->rma_events = flags & RMA_EVENTS;
	if (terms->packet_size < WEFT_PACKET_MIN || terms->packet_size > WEFT_PACKET_MAX)
		return "a packet size out of range";
	if (terms->eager_size < WEFT_EAGER_MIN || terms->eager_size > WEFT_EAGER_MAX)
		return "an eager size out of range";
	if (terms->credits < WEFT_CREDITS_MIN || terms->credits > WEFT_CREDITS_MAX)
		return "a number of credits out of range";
	return NULL;
}

const char *weft_greeting_decode(struct weft_greeting *greeting, const void *data, size_t len)
{
	struct weft_identity *identity = &greeting->identity;
	const uint8_t *at = data;
	const char *fault = NULL;
	uint64_t versions, kind;
	bool wide;

	*greeting = (struct weft_greeting){ 0 };
	if (len < WEFT_GREETING_BYTES || weft_get(&at, 1) != MAGIC)
		return "no weft greeting";
	versions = weft_get(&at, 1);
	if (!(versions >> 4) || versions >> 4 > WEFT_WIRE_NEWEST ||
	    (versions & 15) < WEFT_WIRE_OLDEST)
		return "no protocol version that we speak";
	kind = weft_get(&at, 1);
	wide = kind == KIND_WIDE_RDM;
	if (wide)
		kind = WEFT_GREETING_RDM;
	if (kind < WEFT_GREETING_PLAIN || kind > WEFT_GREETING_REFUSAL)
		return "an unknown kind of greeting";
	greeting->kind = (enum weft_greeting_kind)kind;
	greeting->user_len = weft_get(&at, 1);
	if (greeting->user_len > weft_greeting_room(greeting->kind) - wide ||
	    fixed_size(greeting->kind) + wide + greeting->user_len > len)
		return "a greeting with a wrong length";
	if (has_terms(greeting->kind))
		fault = decode_terms(&greeting->terms, &at);
	if (kind == WEFT_GREETING_RDM) {
		identity->instance = weft_get(&at, 8);
		identity->attempt = (uint32_t)weft_get(&at, 4);
		identity->port = (uint16_t)weft_get(&at, 2);
		identity->lane = (uint8_t)weft_get(&at, 1);
		identity->target_lane = (uint8_t)weft_get(&at, 1);
	}
	if (wide) {
		identity->lane |= (uint16_t)(weft_get(&at, 1) << 8);
		if (identity->lane <= UINT8_MAX)
			return "a low lane in the long form";
	}
	if (kind == WEFT_GREETING_REFUSAL) {
		greeting->reason = (enum weft_refusal)weft_get(&at, 2);
		greeting->other_port = (uint16_t)weft_get(&at, 2);
	}
	greeting->user = at;
	return fault;
}

const char *weft_refusal_text(enum weft_refusal reason)
{
	switch (reason) {
	case WEFT_REFUSED_BY_USER:
		return "its application rejected the request";
	case WEFT_REFUSED_MALFORMED:
		return "it did not understand us; install releases of weft that share a protocol";
	case WEFT_REFUSED_KIND:
		return "it is another kind of endpoint; give both ends the same type, caps and "
		       "mr_mode";
	case WEFT_REFUSED_NO_LANE:
		return "it has no such receive context; check the index given to fi_rx_addr";
	case WEFT_REFUSED_CROSSED:
	case WEFT_REFUSED_ELSEWHERE:
	case WEFT_REFUSED_BUSY:
		return "it is not ready or is short of resources; see its log";
	case WEFT_REFUSED_UNANSWERED:
		return "its application did not answer in time; have it accept sooner, or raise "
		       "its "
		       "FI_WEFT_PEER_TIMEOUT";
	default:
		return "of a reason that this release doesn't know; see its log";
	}
}
