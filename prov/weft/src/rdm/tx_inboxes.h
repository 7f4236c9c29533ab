/*
 * The inboxes of a scalable endpoint's transmit contexts, which receive only the answers to their
 * own operations. Each has pinned buffers, descriptors and a lock, so their number is bounded: once
 * all are taken, contexts share them. Outside any gate.
 */
#ifndef WEFT_RDM_TX_INBOXES_H
#define WEFT_RDM_TX_INBOXES_H

#include "core/ep.h"

enum { WEFT_TX_INBOXES = 64 };

struct weft_tx_inboxes {
	pthread_mutex_t lock;
	struct weft_ep *holders[WEFT_TX_INBOXES]; /* hidden shared receive contexts, or NULL */
	bool at_limit; /* the process could not pin or open enough for one more */
};

void weft_tx_inboxes_init(struct weft_tx_inboxes *inboxes);
void weft_tx_inboxes_destroy(struct weft_tx_inboxes *inboxes);

/* Sets ep->srx to a new holder or, if there can be no more, to the one with the fewest users. */
int weft_tx_inboxes_join(struct weft_tx_inboxes *inboxes, struct weft_ep *ep);

/* Closes those that no context uses any more. */
void weft_tx_inboxes_trim(struct weft_tx_inboxes *inboxes);

#endif
