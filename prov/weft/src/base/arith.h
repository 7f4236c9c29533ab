/* The arithmetic of libfabric's atomic operations, for every datatype. */
#ifndef WEFT_BASE_ARITH_H
#define WEFT_BASE_ARITH_H

#include "base/util.h"
#include <rdma/fi_domain.h>

enum weft_atomic_form { WEFT_ATOMIC_PLAIN, WEFT_ATOMIC_FETCH, WEFT_ATOMIC_COMPARE };

enum { WEFT_DATATYPES = 16, WEFT_ARITH_OPS = 32 };

struct weft_datatype {
	uint32_t size;
	uint32_t ops[WEFT_ATOMIC_COMPARE + 1]; /* for each form of call, a bit for each operation */
};

extern __attribute__((visibility("hidden")))
const struct weft_datatype weft_datatypes[WEFT_DATATYPES];

/* The size of one element, or 0 for a datatype that we don't know. */
static inline size_t weft_arith_size(unsigned datatype)
{
	return datatype < WEFT_DATATYPES ? weft_datatypes[datatype].size : 0;
}

/* Whether the manual defines this operation on this datatype, for this form of call. */
static inline bool weft_arith_valid(unsigned datatype, unsigned op, enum weft_atomic_form form)
{
	return datatype < WEFT_DATATYPES && op < WEFT_ARITH_OPS &&
	       (weft_datatypes[datatype].ops[form] >> op & 1);
}

/*
 * Applies a valid operation to `count` elements of `target`, each atomically with respect to every
 * thread in this function, in any of the user's processes. The old values go to `result` unless it
 * is NULL. No pointer need be aligned. `operand` is unused by FI_ATOMIC_READ, and `compare` by all
 * but the comparing operations. `result` overlaps nothing else.
 */
void weft_arith_apply(unsigned datatype, unsigned op, void *target, const void *operand,
		      const void *compare, void *result, size_t count);

/* The same for a plain operation on memory that no other thread touches. */
void weft_arith_combine(unsigned datatype, unsigned op, void *target, const void *operand,
			size_t count);

#endif
