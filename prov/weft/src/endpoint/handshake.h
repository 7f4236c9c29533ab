/* Handshakes and refusals as any transport carries them. Under the lock. */
#ifndef WEFT_ENDPOINT_HANDSHAKE_H
#define WEFT_ENDPOINT_HANDSHAKE_H

#include "transport/transport.h"
#include "wire/handshake.h"

/* `refusal` needs no kind. */
int weft_handshake_refuse(const struct weft_transport *transport, void *request,
			  struct weft_handshake refusal);

/* Reads a request's handshake. If it is of another kind, logs why, refuses and returns false. */
bool weft_handshake_read_request(const struct weft_transport *transport,
				 const struct weft_cm_event *event, enum weft_handshake_kind kind,
				 struct weft_handshake *handshake);

/* Reads the handshake that accepted ours. If it is not of this kind, logs why and returns false. */
bool weft_handshake_read_answer(const struct weft_cm_event *event, enum weft_handshake_kind kind,
				const union weft_addr *peer, struct weft_handshake *handshake);

/* Whether an event is a refusal by a weft listener. */
bool weft_handshake_read_refusal(const struct weft_cm_event *event, struct weft_handshake *refusal);

/* Of an event that holds no refusal of weft's: whether another kind of program refused. Logs it. */
bool weft_handshake_refused_by_stranger(const struct weft_cm_event *event,
					const union weft_addr *peer);

#endif
