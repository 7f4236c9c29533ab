/* AV sets: ordered lists of an address vector's entries, from which collective groups are made. */
#ifndef WEFT_API_AV_AV_SET_H
#define WEFT_API_AV_AV_SET_H

#include "api/av/av.h"
#include <rdma/fi_collective.h>

int weft_av_set_open(struct fid_av *av, struct fi_av_set_attr *attr, struct fid_av_set **set,
		     void *context);

/* Copies the members of a set, which must be of `av`. The caller frees *members. */
int weft_av_set_copy(const struct fid_av_set *set, const struct weft_av *av, fi_addr_t **members,
		     size_t *count);

#endif
