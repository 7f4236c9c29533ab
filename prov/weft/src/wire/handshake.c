/* Encodes, decodes and checks handshakes. */
#include "wire/handshake.h"
#include "wire/bytes.h"

enum { MAGIC = 'w' };

enum {
	DEVICE_ATOMICS = 1 << 0,
	RMA_EVENTS = 1 << 1,
	REVOKES = 1 << 2,
	CLOSES = 1 << 3,
	JOINS_REPLIES = 1 << 4,
	RESUMES = 1 << 5,
	COUNTS_BUFFERS = 1 << 6,
	GPU = 1 << 9,
	COPIES_GPU = 1 << 11,
	RAILS = 1 << 8,
	BUFFERS_SHIFT = 12, /* the bits from here up hold the logarithm of `buffers`, or 0 */
};

/* The kind of an RDM handshake whose identity is followed by its context index's high byte. */
enum { KIND_WIDE_RDM = 6 };

static bool has_params(enum weft_handshake_kind kind)
{
	return kind == WEFT_HANDSHAKE_FRAMED || kind == WEFT_HANDSHAKE_RDM ||
	       kind == WEFT_HANDSHAKE_EMULATED;
}

static size_t fixed_size(enum weft_handshake_kind kind)
{
	return WEFT_HANDSHAKE_BYTES + (has_params(kind) ? WEFT_PARAMS_BYTES : 0) +
	       (kind == WEFT_HANDSHAKE_RDM ? WEFT_IDENTITY_BYTES : 0) +
	       (kind == WEFT_HANDSHAKE_REFUSAL ? WEFT_REFUSAL_BYTES : 0) +
	       (kind == WEFT_HANDSHAKE_BRANCH ? WEFT_BRANCH_BYTES : 0);
}

size_t weft_handshake_room(enum weft_handshake_kind kind)
{
	/* A refusal must carry as much as the request that it answers; rejects have the room. */
	if (kind == WEFT_HANDSHAKE_REFUSAL || kind == WEFT_HANDSHAKE_EMULATED)
		kind = WEFT_HANDSHAKE_PLAIN;
	return WEFT_REQUEST_MAX - fixed_size(kind);
}

static unsigned flags_of(const struct weft_params *params)
{
	unsigned flags = params->buffers ? __builtin_ctz(params->buffers) << BUFFERS_SHIFT : 0;

	flags |= params->device_atomics ? DEVICE_ATOMICS : 0;
	flags |= params->rma_events ? RMA_EVENTS : 0;
	flags |= params->revokes ? REVOKES : 0;
	flags |= params->closes ? CLOSES : 0;
	flags |= params->joins_replies ? JOINS_REPLIES : 0;
	flags |= params->resumes ? RESUMES : 0;
	flags |= params->counts_buffers ? COUNTS_BUFFERS : 0;
	flags |= params->gpu ? GPU : 0;
	flags |= params->copies_gpu ? COPIES_GPU : 0;
	flags |= params->rails ? RAILS : 0;
	return flags;
}

size_t weft_handshake_encode(const struct weft_handshake *handshake,
			     uint8_t out[WEFT_HANDSHAKE_MAX])
{
	const struct weft_identity *identity = &handshake->identity;
	bool wide = handshake->kind == WEFT_HANDSHAKE_RDM && identity->ctx_index > UINT8_MAX;
	size_t user_len =
		weft_min(handshake->user_len, weft_handshake_room(handshake->kind) - wide);
	const struct weft_params *params = &handshake->params;
	uint8_t *at = out;

	weft_put(&at, MAGIC, 1);
	weft_put(&at, WEFT_WIRE_OLDEST << 4 | WEFT_WIRE_NEWEST, 1);
	weft_put(&at, wide ? KIND_WIDE_RDM : handshake->kind, 1);
	weft_put(&at, user_len, 1);
	if (has_params(handshake->kind)) {
		weft_put(&at, params->packet_size, 4);
		weft_put(&at, params->eager_size, 4);
		weft_put(&at, params->credits, 2);
		weft_put(&at, flags_of(params), 2);
	}
	if (handshake->kind == WEFT_HANDSHAKE_RDM) {
		weft_put(&at, identity->instance, 8);
		weft_put(&at, identity->attempt, 4);
		weft_put(&at, identity->port, 2);
		weft_put(&at, identity->ctx_index & UINT8_MAX, 1);
		weft_put(&at, identity->target_index, 1);
	}
	if (wide)
		weft_put(&at, identity->ctx_index >> 8, 1);
	if (handshake->kind == WEFT_HANDSHAKE_REFUSAL) {
		weft_put(&at, handshake->reason, 2);
		weft_put(&at, handshake->other_port, 2);
	}
	if (handshake->kind == WEFT_HANDSHAKE_BRANCH) {
		weft_put(&at, handshake->ticket, 8);
		weft_put(&at, handshake->serial, 4);
	}
	if (user_len)
		memcpy(at, handshake->user, user_len);
	return (size_t)(at - out) + user_len;
}

static const char *decode_params(struct weft_params *params, const uint8_t **at)
{
	uint64_t flags;

	params->packet_size = (uint32_t)weft_get(at, 4);
	params->eager_size = (uint32_t)weft_get(at, 4);
	params->credits = (uint16_t)weft_get(at, 2);
	flags = weft_get(at, 2); /* unknown flags are offers that we don't take up */
	params->joins_replies = flags & JOINS_REPLIES;
	params->device_atomics = flags & DEVICE_ATOMICS;
	params->rma_events = flags & RMA_EVENTS;
	params->revokes = flags & REVOKES;
	params->closes = flags & CLOSES;
	params->resumes = flags & RESUMES;
	params->rails = flags & RAILS;
	params->gpu = flags & GPU;
	params->copies_gpu = flags & COPIES_GPU;
	params->counts_buffers = flags & COUNTS_BUFFERS;
	params->buffers = flags >> BUFFERS_SHIFT ? (uint16_t)(1 << (flags >> BUFFERS_SHIFT)) : 0;
	if (params->packet_size < WEFT_PACKET_MIN || params->packet_size > WEFT_PACKET_MAX)
		return "a packet size out of range";
	if (params->eager_size < WEFT_EAGER_MIN || params->eager_size > WEFT_EAGER_MAX)
		return "an eager size out of range";
	if (params->credits < WEFT_CREDITS_MIN || params->credits > WEFT_CREDITS_MAX)
		return "a number of credits out of range";
	if (params->buffers && params->buffers < WEFT_BUFFERS_MIN)
		return "too few buffers";
	return NULL;
}

const char *weft_handshake_decode(struct weft_handshake *handshake, const void *data, size_t len)
{
	struct weft_identity *identity = &handshake->identity;
	const uint8_t *at = data;
	const char *fault = NULL;
	uint64_t versions, kind;
	bool wide;

	*handshake = (struct weft_handshake){ 0 };
	if (len < WEFT_HANDSHAKE_BYTES || weft_get(&at, 1) != MAGIC)
		return "no weft greeting";
	versions = weft_get(&at, 1);
	if (!(versions >> 4) || versions >> 4 > WEFT_WIRE_NEWEST ||
	    (versions & 15) < WEFT_WIRE_OLDEST)
		return "no protocol version that we speak";
	kind = weft_get(&at, 1);
	wide = kind == KIND_WIDE_RDM;
	if (wide)
		kind = WEFT_HANDSHAKE_RDM;
	if (kind < WEFT_HANDSHAKE_PLAIN || kind > WEFT_HANDSHAKE_EMULATED)
		return "an unknown kind of greeting";
	handshake->kind = (enum weft_handshake_kind)kind;
	handshake->user_len = weft_get(&at, 1);
	if (handshake->user_len > weft_handshake_room(handshake->kind) - wide ||
	    fixed_size(handshake->kind) + wide + handshake->user_len > len)
		return "a greeting with a wrong length";
	if (has_params(handshake->kind))
		fault = decode_params(&handshake->params, &at);
	if (kind == WEFT_HANDSHAKE_RDM) {
		identity->instance = weft_get(&at, 8);
		identity->attempt = (uint32_t)weft_get(&at, 4);
		identity->port = (uint16_t)weft_get(&at, 2);
		identity->ctx_index = (uint8_t)weft_get(&at, 1);
		identity->target_index = (uint8_t)weft_get(&at, 1);
	}
	if (wide) {
		identity->ctx_index |= (uint16_t)(weft_get(&at, 1) << 8);
		if (identity->ctx_index <= UINT8_MAX)
			return "a low lane in the long form";
	}
	if (kind == WEFT_HANDSHAKE_REFUSAL) {
		handshake->reason = (enum weft_refusal)weft_get(&at, 2);
		handshake->other_port = (uint16_t)weft_get(&at, 2);
	}
	if (kind == WEFT_HANDSHAKE_BRANCH) {
		handshake->ticket = weft_get(&at, 8);
		handshake->serial = (uint32_t)weft_get(&at, 4);
	}
	handshake->user = at;
	return fault;
}

void weft_beacon_encode(struct weft_beacon beacon, uint8_t out[WEFT_BEACON_BYTES])
{
	uint8_t *at = out;

	weft_put(&at, beacon.addr, 8);
	weft_put(&at, beacon.key, 4);
}

struct weft_beacon weft_beacon_decode(const uint8_t in[WEFT_BEACON_BYTES])
{
	const uint8_t *at = in;
	uint64_t addr = weft_get(&at, 8);

	return (struct weft_beacon){ addr, (uint32_t)weft_get(&at, 4) };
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
		       "mr_mode, and on a device with no SRQs the same rx_ctx_cnt";
	case WEFT_REFUSED_NO_CONTEXT:
		return "it has no such receive context; check the index given to fi_rx_addr";
	case WEFT_REFUSED_CROSSED:
	case WEFT_REFUSED_ELSEWHERE:
	case WEFT_REFUSED_BUSY:
		return "it is not ready or is short of resources; see its log";
	case WEFT_REFUSED_FULL:
		return "it must first close other connections; raise its FI_WEFT_MAX_CONNECTIONS";
	case WEFT_REFUSED_SHORT:
		return "it is short of resources for another connection; raise its locked-memory "
		       "limit (ulimit -l), and see its log";
	case WEFT_REFUSED_UNANSWERED:
		return "its application did not answer in time; have it accept sooner, or raise "
		       "its "
		       "FI_WEFT_PEER_TIMEOUT";
	default:
		return "of a reason that this release doesn't know; see its log";
	}
}
