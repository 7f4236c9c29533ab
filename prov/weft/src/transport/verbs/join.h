/* Connects two queue pairs of one host without rdma_cm, for struct weft_transport. */
#ifndef WEFT_TRANSPORT_VERBS_JOIN_H
#define WEFT_TRANSPORT_VERBS_JOIN_H

#include "transport/transport.h"

int weft_verbs_locate(struct weft_channel *channel, uint8_t locator[WEFT_LOCATOR_BYTES]);
int weft_verbs_join(struct weft_channel *channel, const uint8_t locator[WEFT_LOCATOR_BYTES]);

#endif
