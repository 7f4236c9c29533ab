/* Computes atomic operations in the widest types, and narrows the results. */
#include "atomic_model.h"

#include <complex.h>

enum family { SIGNED, UNSIGNED, REAL, COMPLEX };

/* Integers use bits, sign-extended; the other families use number. */
struct value {
	unsigned __int128 bits;
	long double complex number;
};

static const struct {
	enum family family;
	size_t size;
} datatypes[DATATYPE_COUNT] = {
	[FI_INT8] = { SIGNED, 1 },
	[FI_UINT8] = { UNSIGNED, 1 },
	[FI_INT16] = { SIGNED, 2 },
	[FI_UINT16] = { UNSIGNED, 2 },
	[FI_INT32] = { SIGNED, 4 },
	[FI_UINT32] = { UNSIGNED, 4 },
	[FI_INT64] = { SIGNED, 8 },
	[FI_UINT64] = { UNSIGNED, 8 },
	[FI_INT128] = { SIGNED, 16 },
	[FI_UINT128] = { UNSIGNED, 16 },
	[FI_FLOAT] = { REAL, sizeof(float) },
	[FI_DOUBLE] = { REAL, sizeof(double) },
	[FI_LONG_DOUBLE] = { REAL, sizeof(long double) },
	[FI_FLOAT_COMPLEX] = { COMPLEX, sizeof(float complex) },
	[FI_DOUBLE_COMPLEX] = { COMPLEX, sizeof(double complex) },
	[FI_LONG_DOUBLE_COMPLEX] = { COMPLEX, sizeof(long double complex) },
};

#define EACH_DATATYPE(integer, floating) \
	integer(FI_INT8, int8_t); \
	integer(FI_UINT8, uint8_t); \
	integer(FI_INT16, int16_t); \
	integer(FI_UINT16, uint16_t); \
	integer(FI_INT32, int32_t); \
	integer(FI_UINT32, uint32_t); \
	integer(FI_INT64, int64_t); \
	integer(FI_UINT64, uint64_t); \
	integer(FI_INT128, __int128); \
	integer(FI_UINT128, unsigned __int128); \
	floating(FI_FLOAT, float); \
	floating(FI_DOUBLE, double); \
	floating(FI_LONG_DOUBLE, long double); \
	floating(FI_FLOAT_COMPLEX, float complex); \
	floating(FI_DOUBLE_COMPLEX, double complex); \
	floating(FI_LONG_DOUBLE_COMPLEX, long double complex)

#define LOAD_BITS(name, type) \
	if (datatype == (name)) \
	value.bits = (unsigned __int128)*(const type *)from
#define LOAD_NUMBER(name, type) \
	if (datatype == (name)) \
	value.number = *(const type *)from
#define STORE_BITS(name, type) \
	if (datatype == (name)) \
	*(type *)to = (type)value.bits
#define STORE_NUMBER(name, type) \
	if (datatype == (name)) \
	*(type *)to = (type)value.number

static struct value load(enum fi_datatype datatype, const void *from)
{
	struct value value = { 0 };

	EACH_DATATYPE(LOAD_BITS, LOAD_NUMBER);
	return value;
}

static void store(enum fi_datatype datatype, void *to, struct value value)
{
	EACH_DATATYPE(STORE_BITS, STORE_NUMBER);
}

size_t datatype_size(enum fi_datatype datatype)
{
	return datatypes[datatype].size;
}

bool model_defines(enum fi_datatype datatype, enum fi_op op)
{
	bool bitwise = op == FI_BOR || op == FI_BAND || op == FI_BXOR || op == FI_MSWAP;
	bool ordering = op == FI_MIN || op == FI_MAX || (op >= FI_CSWAP_LE && op <= FI_CSWAP_GT);
	enum family family = datatypes[datatype].family;

	return !(bitwise && family >= REAL) && !(ordering && family == COMPLEX);
}

void model_draw(enum fi_datatype datatype, void *value, uint64_t *random)
{
	int small = (int)(random_next(random) % 3) - 1;
	struct value drawn = { (unsigned __int128)small, small };

	if (random_next(random) % 3 == 0) {
		drawn.bits = (unsigned __int128)random_next(random) << 64;
		drawn.bits |= random_next(random);
		drawn.number = (int8_t)drawn.bits / 4.0L + (int8_t)(drawn.bits >> 8) * I;
	}
	store(datatype, value, drawn);
}

static bool equal(struct value a, struct value b)
{
	return a.bits == b.bits && a.number == b.number;
}

static bool less(enum family family, struct value a, struct value b)
{
	if (family == SIGNED)
		return (__int128)a.bits < (__int128)b.bits;
	return family == UNSIGNED ? a.bits < b.bits : creall(a.number) < creall(b.number);
}

static bool is_true(struct value value)
{
	return value.bits || value.number != 0;
}

static struct value truth(bool holds)
{
	return (struct value){ holds, holds };
}

static struct value outcome(enum family family, enum fi_op op, struct value old, struct value new,
			    struct value compare)
{
	switch (op) {
	case FI_MIN:
		return less(family, new, old) ? new : old;
	case FI_MAX:
		return less(family, old, new) ? new : old;
	case FI_SUM:
		return (struct value){ old.bits + new.bits, old.number + new.number };
	case FI_PROD:
		return (struct value){ old.bits * new.bits, old.number *new.number };
	case FI_LOR:
		return truth(is_true(old) || is_true(new));
	case FI_LAND:
		return truth(is_true(old) && is_true(new));
	case FI_LXOR:
		return truth(is_true(old) != is_true(new));
	case FI_BOR:
		return (struct value){ .bits = old.bits | new.bits };
	case FI_BAND:
		return (struct value){ .bits = old.bits & new.bits };
	case FI_BXOR:
		return (struct value){ .bits = old.bits ^ new.bits };
	case FI_MSWAP:
		return (struct value){ .bits = (new.bits &compare.bits) |
					       (old.bits & ~compare.bits) };
	case FI_CSWAP:
		return equal(compare, old) ? new : old;
	case FI_CSWAP_NE:
		return equal(compare, old) ? old : new;
	case FI_CSWAP_LE:
		return less(family, old, compare) ? old : new;
	case FI_CSWAP_LT:
		return less(family, compare, old) ? new : old;
	case FI_CSWAP_GE:
		return less(family, compare, old) ? old : new;
	case FI_CSWAP_GT:
		return less(family, old, compare) ? new : old;
	default:
		return op == FI_ATOMIC_WRITE ? new : old;
	}
}

void model_apply(enum fi_datatype datatype, enum fi_op op, void *target, const void *operand,
		 const void *compare)
{
	store(datatype, target,
	      outcome(datatypes[datatype].family, op, load(datatype, target),
		      load(datatype, operand), load(datatype, compare)));
}

bool model_equal(enum fi_datatype datatype, const void *a, const void *b)
{
	return equal(load(datatype, a), load(datatype, b));
}
