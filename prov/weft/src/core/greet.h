/* Greetings and refusals over a connection identifier. Inside the gate of its channel. */
#ifndef WEFT_CORE_GREET_H
#define WEFT_CORE_GREET_H

#include "nic/cm.h"
#include "wire/greeting.h"

int weft_greet_connect(struct weft_cm *cm, struct weft_qp *qp, const union weft_addr *source,
		       const union weft_addr *dest, const struct weft_greeting *greeting);
int weft_greet_accept(struct weft_cm *cm, struct weft_qp *qp, const struct weft_greeting *greeting);

/* `refusal` needs no kind. */
int weft_greet_refuse(struct weft_cm *cm, struct weft_greeting refusal);

/* Reads a request's greeting. If it is not of this kind, logs why, refuses it and returns false. */
bool weft_greet_read_request(const struct weft_cm_event *event, enum weft_greeting_kind kind,
			     struct weft_greeting *greeting);

/* Reads the greeting that accepted ours. If it is not of this kind, logs why and returns false. */
bool weft_greet_read_answer(const struct weft_cm_event *event, enum weft_greeting_kind kind,
			    const union weft_addr *peer, struct weft_greeting *greeting);

/* Whether an event is a refusal by a weft listener. */
bool weft_greet_read_refusal(const struct weft_cm_event *event, struct weft_greeting *refusal);

/* Of an event that holds no refusal of weft's: whether another kind of program refused. Logs it. */
bool weft_greet_refused_by_stranger(const struct weft_cm_event *event, const union weft_addr *peer);

#endif
