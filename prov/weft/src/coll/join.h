/* An endpoint's membership of collective groups. */
#ifndef WEFT_COLL_JOIN_H
#define WEFT_COLL_JOIN_H

#include "coll/group.h"

/* fi_join_collective. With no lock held. */
int weft_join(struct weft_ep *ep, const struct fid_av_set *set, struct fid_mc **mc, void *context);

/* The open group that has this address, or NULL. Under the lock. */
struct weft_group *weft_join_find(struct weft_ep *ep, fi_addr_t addr);

/* The rank of a member, or WEFT_NO_RANK. */
size_t weft_join_rank(const struct weft_group *group, fi_addr_t member);

/* Frees the remaining groups, once the endpoint can end no more transfers. With no lock held. */
void weft_join_destroy(struct weft_ep *ep);

#endif
