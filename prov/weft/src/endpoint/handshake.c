/* Sends and reads the handshakes of connected and reliable-datagram endpoints. */
#include "endpoint/handshake.h"
#include "base/log.h"

#define NOT_REAL_RXM \
	"libfabric's own verbs;ofi_rxm can't talk to weft: start such a peer with " \
	"weft-run --as-verbs"

int weft_handshake_refuse(const struct weft_transport *transport, void *request,
			  struct weft_handshake refusal)
{
	uint8_t data[WEFT_HANDSHAKE_MAX];

	refusal.kind = WEFT_HANDSHAKE_REFUSAL;
	return transport->reject(request, data, weft_handshake_encode(&refusal, data));
}

/* Returns 0, or the reason to refuse. */
static enum weft_refusal check(const struct weft_cm_event *event, enum weft_handshake_kind kind,
			       const union weft_addr *peer, struct weft_handshake *handshake)
{
	const char *fault = weft_handshake_decode(handshake, event->data, event->len);

	if (fault) {
		weft_warn("dropping the connection to %s, which sent %s; both ends must run "
			  "releases of weft that share a protocol version. " NOT_REAL_RXM,
			  weft_addr_str(peer), fault);
		return WEFT_REFUSED_MALFORMED;
	}
	if (handshake->kind != kind) {
		weft_warn("dropping the connection to %s: %s", weft_addr_str(peer),
			  weft_refusal_text(WEFT_REFUSED_KIND));
		return WEFT_REFUSED_KIND;
	}
	return 0;
}

bool weft_handshake_read_request(const struct weft_transport *transport,
				 const struct weft_cm_event *event, enum weft_handshake_kind kind,
				 struct weft_handshake *handshake)
{
	enum weft_refusal reason = check(event, kind, &event->from, handshake);

	if (reason)
		weft_handshake_refuse(transport, event->request,
				      (struct weft_handshake){ .reason = reason });
	return !reason;
}

bool weft_handshake_read_answer(const struct weft_cm_event *event, enum weft_handshake_kind kind,
				const union weft_addr *peer, struct weft_handshake *handshake)
{
	return !check(event, kind, peer, handshake);
}

bool weft_handshake_read_refusal(const struct weft_cm_event *event, struct weft_handshake *refusal)
{
	return event->kind == WEFT_CM_REJECTED &&
	       !weft_handshake_decode(refusal, event->data, event->len) &&
	       refusal->kind == WEFT_HANDSHAKE_REFUSAL;
}

bool weft_handshake_refused_by_stranger(const struct weft_cm_event *event,
					const union weft_addr *peer)
{
	const uint8_t *data = event->data;
	size_t blank = 0;

	/* A kernel's own refusal, as for a listener that is closing, is empty or all zeros. */
	while (blank < event->len && !data[blank])
		blank++;
	if (event->kind != WEFT_CM_REJECTED || blank == event->len)
		return false;
	weft_warn("%s refused to connect, and does not speak weft's protocol; " NOT_REAL_RXM,
		  weft_addr_str(peer));
	return true;
}
