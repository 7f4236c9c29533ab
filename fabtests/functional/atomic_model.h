/* What fi_atomic(3) says that each operation does to each datatype. */
#ifndef FUNCTIONAL_ATOMIC_MODEL_H
#define FUNCTIONAL_ATOMIC_MODEL_H

#include "harness.h"

enum { DATATYPE_COUNT = FI_UINT128 + 1, OPERATION_COUNT = FI_MSWAP + 1, LARGEST_DATATYPE = 32 };

size_t datatype_size(enum fi_datatype datatype);
/* Whether the operation means anything for the datatype. */
bool model_defines(enum fi_datatype datatype, enum fi_op op);
/* A value drawn so that zeros, ties, signs and overflow all occur, and floating point is exact. */
void model_draw(enum fi_datatype datatype, void *value, uint64_t *random);
void model_apply(enum fi_datatype datatype, enum fi_op op, void *target, const void *operand,
		 const void *compare);
bool model_equal(enum fi_datatype datatype, const void *a, const void *b);

#endif
