/*
 * The rx contexts of a scalable endpoint's transmit contexts, which receive only the answers to
 * their own operations. Each has pinned buffers, descriptors and a lock, so their number is
 * bounded: once all are taken, contexts share them. With no lock held.
 */
#ifndef WEFT_ENDPOINT_RDM_TX_POOL_H
#define WEFT_ENDPOINT_RDM_TX_POOL_H

#include "api/ep/ep.h"

enum { WEFT_TX_POOL_SIZE = 64 };

struct weft_tx_pool {
	pthread_mutex_t lock;
	struct weft_ep *holders[WEFT_TX_POOL_SIZE]; /* hidden shared receive contexts, or NULL */
	bool at_limit; /* the process could not pin or open enough for one more */
};

void weft_tx_pool_init(struct weft_tx_pool *pool);
void weft_tx_pool_destroy(struct weft_tx_pool *pool);

/* Sets ep->srx to a new holder or, if there can be no more, to the one with the fewest users. */
int weft_tx_pool_join(struct weft_tx_pool *pool, struct weft_ep *ep);

/* Closes those that no context uses any more. */
void weft_tx_pool_trim(struct weft_tx_pool *pool);

#endif
