/* Asks a silent peer's host whether it is alive. */
#include "transport/verbs/cm/wait.h"
#include "transport/verbs/cm/tcp.h"

/* Nothing can listen on port 0. A datagram request names no queue pair, so it disturbs none. */
void weft_cm_knock(struct weft_cm *knock, struct weft_cm_channel *channel, union weft_addr source,
		   union weft_addr peer, weft_cm_handler *handler)
{
	weft_cm_close(knock);
	weft_addr_set_port(&source, 0);
	weft_addr_set_port(&peer, 0);
	if (channel->iwarp)
		weft_tcp_knock(knock, channel, &source, &peer, handler);
	else if (weft_cm_open(knock, channel, true, handler) ||
		 weft_cm_connect(knock, NULL, &source, &peer, "", 0))
		weft_cm_close(knock);
}

void weft_cm_wait_rest(struct weft_cm_wait *wait)
{
	weft_cm_close(&wait->knock);
	weft_patience_rest(&wait->patience);
}

static void on_answer(struct weft_cm *cm, const struct weft_cm_event *event)
{
	if (event->err == -FI_ECONNREFUSED)
		weft_patience_hear(&weft_container(cm, struct weft_cm_wait, knock)->patience);
	weft_cm_close(cm);
}

bool weft_cm_wait_lost(struct weft_cm_wait *wait, struct weft_cm_channel *channel,
		       const union weft_addr *source, const union weft_addr *peer, int err)
{
	enum weft_verdict verdict = weft_patience_check(&wait->patience, peer, err);

	if (verdict == WEFT_KNOCK)
		weft_cm_knock(&wait->knock, channel, *source, *peer, on_answer);
	return verdict == WEFT_GIVE_UP;
}
