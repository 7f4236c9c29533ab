/*
 * An RDM endpoint, or one context of a scalable endpoint. Peers know it by its name and its context
 * index: 0 for an ordinary endpoint, a receive context's index, or WEFT_FIRST_TX_INDEX and up.
 */
#ifndef WEFT_ENDPOINT_RDM_ENDPOINT_H
#define WEFT_ENDPOINT_RDM_ENDPOINT_H

#include "endpoint/rdm/backoff.h"
#include "endpoint/rdm/bound.h"
#include "endpoint/rdm/listeners.h"
#include "proto/framed.h"

enum { WEFT_FIRST_TX_INDEX = 128 };

struct weft_rdm {
	struct weft_framed framed;
	union weft_addr name;
	uint16_t ctx_index;
	uint64_t instance;
	uint32_t attempts; /* connection requests made */
	struct weft_listeners listeners; /* none on a transmit context */
	struct weft_hash directory; /* current and stopping peers, by name and context index */
	struct weft_list peers; /* those and the rest */
	struct weft_peer *far_end; /* of its connection to itself, which is not in the directory */
	uint8_t *contacted; /* for each route, whether it has led to a connection before */
	struct weft_bound bound;
	struct weft_backoffs backoffs;
	struct weft_av_user av_user;
	struct weft_scalable *parent; /* of a context */
};

extern const struct weft_ep_class weft_rdm_class;

/* Allocates one with neither name nor listener. */
int weft_rdm_alloc(struct weft_rdm **rdm, const struct weft_ep_class *class,
		   struct weft_domain *domain, const struct fi_info *info, size_t fclass,
		   void *context);

static inline struct weft_rdm *weft_rdm_of(struct weft_ep *ep)
{
	return weft_container(ep, struct weft_rdm, framed.ep);
}

#endif
