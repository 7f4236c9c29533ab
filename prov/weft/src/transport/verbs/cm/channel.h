/* Channels and listeners that connect through rdma_cm, for struct weft_transport. */
#ifndef WEFT_TRANSPORT_VERBS_CM_CHANNEL_H
#define WEFT_TRANSPORT_VERBS_CM_CHANNEL_H

#include "transport/transport.h"

int weft_verbs_bind(struct weft_listener **listener, union weft_addr *name);
int weft_verbs_listen(struct weft_listener *listener, struct weft_rail *rail, int tclass);
void weft_verbs_unbind(struct weft_listener *listener);

int weft_verbs_open(struct weft_channel **channel, struct weft_rail *rail,
		    const struct weft_channel_attr *attr);
int weft_verbs_connect(struct weft_channel *channel, const union weft_addr *source,
		       const union weft_addr *dest, const void *data, size_t len);
int weft_verbs_accept(struct weft_channel *channel, void *request, const void *data, size_t len);
int weft_verbs_reject(void *request, const void *data, size_t len);
void weft_verbs_knock(struct weft_channel *channel, const union weft_addr *source,
		      const union weft_addr *dest);
void weft_verbs_close(struct weft_channel *channel);

#endif
