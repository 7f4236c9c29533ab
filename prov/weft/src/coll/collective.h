/* The collective calls, and the query of what they can do. */
#ifndef WEFT_COLL_COLLECTIVE_H
#define WEFT_COLL_COLLECTIVE_H

#include <rdma/fi_endpoint.h>

#include <rdma/fi_collective.h>

extern struct fi_ops_collective weft_collective_ops; /* for any handle */

int weft_collective_query(struct fid_domain *domain, enum fi_collective_op kind,
			  struct fi_collective_attr *attr, uint64_t flags);

#endif
