/* Sends and reads the greetings of connected and reliable-datagram endpoints. */
#include "core/greet.h"
#include "base/log.h"

#define NOT_REAL_RXM \
	"libfabric's own verbs;ofi_rxm can't talk to weft: start such a peer with " \
	"weft-run --as-verbs"

int weft_greet_connect(struct weft_cm *cm, struct weft_qp *qp, const union weft_addr *source,
		       const union weft_addr *dest, const struct weft_greeting *greeting)
{
	uint8_t data[WEFT_GREETING_MAX];

	return weft_cm_connect(cm, qp, source, dest, data, weft_greeting_encode(greeting, data));
}

int weft_greet_accept(struct weft_cm *cm, struct weft_qp *qp, const struct weft_greeting *greeting)
{
	uint8_t data[WEFT_GREETING_MAX];

	return weft_cm_accept(cm, qp, data, weft_greeting_encode(greeting, data));
}

int weft_greet_refuse(struct weft_cm *cm, struct weft_greeting refusal)
{
	uint8_t data[WEFT_GREETING_MAX];

	refusal.kind = WEFT_GREETING_REFUSAL;
	return weft_cm_reject(cm, data, weft_greeting_encode(&refusal, data));
}

/* Returns 0, or the reason to refuse. */
static enum weft_refusal check(const struct weft_cm_event *event, enum weft_greeting_kind kind,
			       const union weft_addr *peer, struct weft_greeting *greeting)
{
	const char *fault = weft_greeting_decode(greeting, event->data, event->len);

	if (fault) {
		weft_warn("dropping the connection to %s, which sent %s; both ends must run "
			  "releases of weft that share a protocol version. " NOT_REAL_RXM,
			  weft_addr_str(peer), fault);
		return WEFT_REFUSED_MALFORMED;
	}
	if (greeting->kind != kind) {
		weft_warn("dropping the connection to %s: %s", weft_addr_str(peer),
			  weft_refusal_text(WEFT_REFUSED_KIND));
		return WEFT_REFUSED_KIND;
	}
	return 0;
}

bool weft_greet_read_request(const struct weft_cm_event *event, enum weft_greeting_kind kind,
			     struct weft_greeting *greeting)
{
	enum weft_refusal reason;
	union weft_addr peer;

	weft_cm_peer(event->request, &peer);
	reason = check(event, kind, &peer, greeting);
	if (reason)
		weft_greet_refuse(event->request, (struct weft_greeting){ .reason = reason });
	return !reason;
}

bool weft_greet_read_answer(const struct weft_cm_event *event, enum weft_greeting_kind kind,
			    const union weft_addr *peer, struct weft_greeting *greeting)
{
	return !check(event, kind, peer, greeting);
}

bool weft_greet_read_refusal(const struct weft_cm_event *event, struct weft_greeting *refusal)
{
	return event->kind == WEFT_CM_REJECTED &&
	       !weft_greeting_decode(refusal, event->data, event->len) &&
	       refusal->kind == WEFT_GREETING_REFUSAL;
}

bool weft_greet_refused_by_stranger(const struct weft_cm_event *event, const union weft_addr *peer)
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
