/* What two ends tell each other when they connect, in rdma_cm's private data. See docs/wire.md. */
#ifndef WEFT_WIRE_HANDSHAKE_H
#define WEFT_WIRE_HANDSHAKE_H

#include "base/util.h"

enum {
	WEFT_WIRE_OLDEST = 1, /* the versions that we speak */
	WEFT_WIRE_NEWEST = 1,
	WEFT_REQUEST_MAX = 56, /* what a connection request carries */
	WEFT_HANDSHAKE_MAX = 68, /* only iWARP, which has the room, gets a request so long */
	WEFT_HANDSHAKE_BYTES = 4,
	WEFT_PARAMS_BYTES = 12,
	WEFT_IDENTITY_BYTES = 16,
	WEFT_REFUSAL_BYTES = 4,
	WEFT_BRANCH_BYTES = 12,
	/*
	 * An RDM handshake's user data: credits that are held back, then attempts that have
	 * failed.
	 */
	WEFT_WITHHELD_BYTES = 2,
	WEFT_TRIES_BYTES = 1,
};

/* The range of each term. */
enum {
	WEFT_PACKET_MIN = 8 << 10,
	WEFT_PACKET_MAX = 1 << 20,
	WEFT_EAGER_MIN = 4 << 10,
	WEFT_EAGER_MAX = 256 << 10,
	WEFT_CREDITS_MIN = 128,
	WEFT_CREDITS_MAX = 32767,
	WEFT_BUFFERS_MIN = 4,
};

enum weft_handshake_kind {
	WEFT_HANDSHAKE_PLAIN = 1,
	WEFT_HANDSHAKE_FRAMED, /* with params */
	WEFT_HANDSHAKE_RDM, /* with params and an identity */
	WEFT_HANDSHAKE_DGRAM, /* its user data is an introduction: see datagram.h */
	WEFT_HANDSHAKE_REFUSAL, /* with a reason */
	WEFT_HANDSHAKE_BRANCH = 7, /* with a ticket and a serial number */
	WEFT_HANDSHAKE_EMULATED, /* plain MSG in packets: with params, and plain's user data */
};

enum weft_refusal {
	WEFT_REFUSED_BY_USER = 1,
	WEFT_REFUSED_MALFORMED, /* or of no version that both speak */
	WEFT_REFUSED_KIND, /* the listener is another kind of endpoint */
	WEFT_REFUSED_CROSSED, /* the listener's own request is the one that counts */
	WEFT_REFUSED_ELSEWHERE, /* that context index listens on another port */
	WEFT_REFUSED_NO_CONTEXT,
	WEFT_REFUSED_BUSY, /* not ready, or short of resources: try again */
	WEFT_REFUSED_UNANSWERED, /* by the listener's application, for the peer timeout */
	/* Only to a requester whose params have `closes`. */
	WEFT_REFUSED_FULL, /* it is closing other connections: try again soon */
	WEFT_REFUSED_SHORT, /* of resources, and it has nothing to close: try again */
	WEFT_REFUSED_BRANCH, /* to a request for one: its ticket is no good, or there is no room */
};

/* What the sender of a handshake can receive, and how. */
struct weft_params {
	uint32_t packet_size;
	uint32_t eager_size;
	uint16_t credits;
	uint16_t buffers; /* for this connection alone, a power of two; 0 if they are shared */
	bool counts_buffers; /* it keeps to its peer's `buffers`, and takes REPOSTED packets */
	bool device_atomics; /* its 64-bit integers are the device's to change */
	bool gpu; /* it has FI_HMEM: it takes GPU packets, and its keys may be a GPU's */
	bool copies_gpu; /* and wants no card to reach the memory of those */
	bool rma_events; /* it wants to hear of each remote access */
	bool revokes; /* its DONE can end the key of an offer */
	bool joins_replies; /* it takes several replies in one packet, and sends them so */
	bool rails; /* it has further ports, and takes RAIL and STRIPE packets */
	bool closes; /* it takes CLOSE packets */
	bool resumes; /* it has kept what was open when the last connection closed by agreement */
};

struct weft_identity {
	uint64_t instance; /* random, and new each time that the endpoint opens */
	uint32_t attempt; /* how many requests the sender has made */
	uint16_t port; /* of the sender's name */
	uint16_t ctx_index; /* one over 255 makes a handshake that 0.1.0 refuses */
	uint8_t target_index;
};

struct weft_handshake {
	enum weft_handshake_kind kind;
	struct weft_params params;
	struct weft_identity identity;
	enum weft_refusal reason;
	uint16_t other_port; /* with WEFT_REFUSED_ELSEWHERE */
	uint64_t ticket; /* from a RAIL packet */
	uint32_t serial; /* how many branches of that connection the requester has asked for */
	const void *user; /* after decoding, points into the input */
	size_t user_len;
};

/*
 * On iWARP this follows the handshake of a request or an accept: a byte of its sender's that means
 * nothing, and that the other end reads to have its requests acknowledged.
 */
struct weft_beacon {
	uint64_t addr;
	uint32_t key;
};

enum { WEFT_BEACON_BYTES = 12 };

void weft_beacon_encode(struct weft_beacon beacon, uint8_t out[WEFT_BEACON_BYTES]);
struct weft_beacon weft_beacon_decode(const uint8_t in[WEFT_BEACON_BYTES]);

/* How much user data fits after a handshake of this kind. */
size_t weft_handshake_room(enum weft_handshake_kind kind);

/* Returns the length. User data that doesn't fit is cut short. */
size_t weft_handshake_encode(const struct weft_handshake *handshake,
			     uint8_t out[WEFT_HANDSHAKE_MAX]);

/* The input may be padded. Returns NULL, or else what is wrong with it. */
const char *weft_handshake_decode(struct weft_handshake *handshake, const void *data, size_t len);

/* Why a peer refused, and the cure. */
const char *weft_refusal_text(enum weft_refusal reason);

#endif
