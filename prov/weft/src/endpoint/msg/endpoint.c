/* Opens, enables and closes a connected endpoint of either class. */
#include "endpoint/msg/class.h"
#include "endpoint/msg/msg.h"
#include "endpoint/msg/request.h"
#include <stdlib.h>

/* A server has an endpoint for each client. They share their CQ's loop, so a read polls once. */
int weft_msg_loop(struct weft_ep *ep, struct weft_loop **loop)
{
	struct weft_cq *cq = ep->rx_cq ? ep->rx_cq : ep->tx_cq;

	return cq ? weft_cq_loop(cq, loop) : weft_domain_loop(ep->domain, 0, loop);
}

int weft_msg_finish_enable(struct weft_msg *msg, int (*open_queues)(struct weft_msg *msg),
			   void (*stop)(struct weft_msg *msg))
{
	struct weft_ep *ep = &msg->ep;
	int err;

	weft_lock_enter(ep->lock);
	err = open_queues(msg);
	weft_lock_leave(ep->lock);
	if (!err)
		err = weft_msg_attach(msg);
	if (err) {
		stop(msg);
		weft_ep_stop(ep);
	}
	return err;
}

void weft_msg_close(struct weft_msg *msg, void (*stop)(struct weft_msg *msg))
{
	weft_msg_linger(msg);
	if (msg->ep.enabled)
		stop(msg);
	else
		weft_msg_detach(msg);
	weft_ep_destroy(&msg->ep);
	if (msg->request)
		weft_connreq_release(msg->request);
	free(msg);
}

int weft_msg_open(struct weft_domain *domain, struct fi_info *info, struct fid_ep **fid,
		  void *context)
{
	static const struct weft_ep_class *const classes[] = {
		[WEFT_MSG_PLAIN] = &weft_plain_class,
		[WEFT_MSG_FRAMED] = &weft_msg_framed_class,
		[WEFT_MSG_EMULATED] = &weft_msg_emulated_class,
	};
	struct weft_msg *msg = calloc(1, sizeof(*msg));
	int err;

	if (!msg)
		return -FI_ENOMEM;
	weft_list_init(&msg->sharers);
	err = weft_ep_init(&msg->ep, classes[weft_info_flavor(info)], domain, info, FI_CLASS_EP,
			   context);
	if (err) {
		free(msg);
		return err;
	}
	err = weft_msg_take_name(msg, info);
	if (err)
		weft_ep_close(&msg->ep);
	else
		*fid = &msg->ep.handle.fid;
	return err;
}
