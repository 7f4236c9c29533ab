/* The steps of enabling and closing that plain and framed endpoints share. Outside any gate. */
#ifndef WEFT_MSG_CLASS_H
#define WEFT_MSG_CLASS_H

#include "msg/endpoint.h"

extern const struct weft_ep_class weft_msg_framed_class;

/*
 * What follows weft_ep_start. `open_queues` is called inside the gate. On error, `stop` is called
 * outside it and the start is undone.
 */
int weft_msg_finish_enable(struct weft_msg *msg, int (*open_queues)(struct weft_msg *msg),
			   void (*stop)(struct weft_msg *msg));

/* Lingers and calls `stop` if it was enabled, then frees it. */
void weft_msg_close(struct weft_msg *msg, void (*stop)(struct weft_msg *msg));

#endif
