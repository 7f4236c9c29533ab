/* The arithmetic of libfabric's atomic operations, for every datatype. */
#include "base/arith.h"
#include "base/compat.h"
#include "base/hostlock.h"
#include <stdatomic.h>
#include <string.h>

#define OP(op) (1U << (op))
#define COMPARING_OPS \
	(OP(FI_CSWAP) | OP(FI_CSWAP_NE) | OP(FI_CSWAP_LE) | OP(FI_CSWAP_LT) | OP(FI_CSWAP_GE) | \
	 OP(FI_CSWAP_GT) | OP(FI_MSWAP))
#define COMPLEX_OPS \
	(OP(FI_SUM) | OP(WEFT_DIFF) | OP(FI_PROD) | OP(FI_LOR) | OP(FI_LAND) | OP(FI_LXOR) | \
	 OP(FI_ATOMIC_READ) | OP(FI_ATOMIC_WRITE) | OP(FI_CSWAP) | OP(FI_CSWAP_NE))
#define REAL_OPS (COMPLEX_OPS | OP(FI_MIN) | OP(FI_MAX) | (COMPARING_OPS & ~OP(FI_MSWAP)))
#define INTEGER_OPS (REAL_OPS | OP(FI_BOR) | OP(FI_BAND) | OP(FI_BXOR) | OP(FI_MSWAP))

/*
 * Each case turns the target `t` into its new value, given the operand `a` and the comparand `c`.
 * An element that keeps its value is not written.
 */
// clang-format off
#define SWAP_IF(condition) if (!(condition)) continue; t = a; break

#define COMMON_CASES \
	case FI_LOR:		t = t || a; break; \
	case FI_LAND:		t = t && a; break; \
	case FI_LXOR:		t = !t != !a; break; \
	case FI_ATOMIC_WRITE:	t = a; break; \
	case FI_CSWAP:		SWAP_IF(c == t); \
	case FI_CSWAP_NE:	SWAP_IF(c != t);

#define ORDER_CASES \
	case FI_MIN:		SWAP_IF(a < t); \
	case FI_MAX:		SWAP_IF(a > t); \
	case FI_CSWAP_LE:	SWAP_IF(c <= t); \
	case FI_CSWAP_LT:	SWAP_IF(c < t); \
	case FI_CSWAP_GE:	SWAP_IF(c >= t); \
	case FI_CSWAP_GT:	SWAP_IF(c > t);

#define COMPLEX_CASES COMMON_CASES \
	case FI_SUM:		t += a; break; \
	case WEFT_DIFF:		t -= a; break; \
	case FI_PROD:		t *= a; break;

#define REAL_CASES COMPLEX_CASES ORDER_CASES

/* The built-ins wrap around, where the operators would be undefined on signed types. */
#define INTEGER_CASES COMMON_CASES ORDER_CASES \
	case FI_SUM:		(void)__builtin_add_overflow(t, a, &t); break; \
	case WEFT_DIFF:		(void)__builtin_sub_overflow(t, a, &t); break; \
	case FI_PROD:		(void)__builtin_mul_overflow(t, a, &t); break; \
	case FI_BOR:		t |= a; break; \
	case FI_BAND:		t &= a; break; \
	case FI_BXOR:		t ^= a; break; \
	case FI_MSWAP:		t = (a & c) | (t & ~c); break;

#ifdef __SIZEOF_INT128__
#define WIDE_TYPES(X) X(WEFT_INT128, __int128_t, INTEGER) X(WEFT_UINT128, __uint128_t, INTEGER)
#else
#define WIDE_TYPES(X)
#endif

#define TYPES(X) \
	X(FI_INT8, int8_t, INTEGER)		X(FI_UINT8, uint8_t, INTEGER) \
	X(FI_INT16, int16_t, INTEGER)		X(FI_UINT16, uint16_t, INTEGER) \
	X(FI_INT32, int32_t, INTEGER)		X(FI_UINT32, uint32_t, INTEGER) \
	X(FI_INT64, int64_t, INTEGER)		X(FI_UINT64, uint64_t, INTEGER) \
	X(FI_FLOAT, float, REAL)		X(FI_FLOAT_COMPLEX, float _Complex, COMPLEX) \
	X(FI_DOUBLE, double, REAL)		X(FI_DOUBLE_COMPLEX, double _Complex, COMPLEX) \
	X(FI_LONG_DOUBLE, long double, REAL) \
	X(FI_LONG_DOUBLE_COMPLEX, long double _Complex, COMPLEX) \
	WIDE_TYPES(X)
// clang-format on

#define DEFINE_COMBINE(datatype, type, family) \
	static void combine_##datatype(unsigned op, char *target, const char *operand, \
				       const char *compare, size_t len) \
	{ \
		for (size_t at = 0; at < len; at += sizeof(type)) { \
			type t, a, c; \
\
			memcpy(&t, target + at, sizeof(t)); \
			memcpy(&a, operand + at, sizeof(a)); \
			memcpy(&c, compare + at, sizeof(c)); \
			switch (op) { \
			default: \
				continue; \
				family##_CASES \
			} \
			memcpy(target + at, &t, sizeof(t)); \
		} \
	}

TYPES(DEFINE_COMBINE)

#define DESCRIBE(datatype, type, family) \
	[datatype] = { sizeof(type), \
		       { family##_OPS & ~(COMPARING_OPS | OP(FI_ATOMIC_READ)), \
			 family##_OPS & ~COMPARING_OPS, family##_OPS & COMPARING_OPS } },

const struct weft_datatype weft_datatypes[WEFT_DATATYPES] = { TYPES(DESCRIBE) };

typedef void combiner(unsigned op, char *target, const char *operand, const char *compare,
		      size_t len);

#define LIST_COMBINE(datatype, type, family) [datatype] = combine_##datatype,

static combiner *const combiners[] = { TYPES(LIST_COMBINE) };

void weft_arith_combine(unsigned datatype, unsigned op, void *target, const void *operand,
			size_t count)
{
	combiners[datatype](op, target, operand, operand, count * weft_datatypes[datatype].size);
}

enum { BATCH_BYTES = 4096 };

struct job {
	combiner *combine;
	unsigned op;
	char *target, *result;
	const char *operand, *compare;
};

/* Turns a copy of the target into its new value, and returns whether that is another. */
WEFT_INLINE bool compute(const struct job *job, size_t at, const void *old, void *new, size_t len)
{
	if (job->op == FI_ATOMIC_READ)
		return false;
	memcpy(new, old, len);
	job->combine(job->op, new, job->operand + at, job->compare + at, len);
	return memcmp(new, old, len) != 0;
}

#define DEFINE_SWAP(word) \
	static void swap_##word(const struct job *job, size_t total) \
	{ \
		for (size_t at = 0; at < total; at += sizeof(word)) { \
			_Atomic(word) *target = (void *)(job->target + at); \
			word old = atomic_load(target), new; \
\
			while (compute(job, at, &old, &new, sizeof(word)) && \
			       !atomic_compare_exchange_weak(target, &old, new)) \
				; \
			if (job->result) \
				memcpy(job->result + at, &old, sizeof(word)); \
		} \
	}

DEFINE_SWAP(uint8_t)
DEFINE_SWAP(uint16_t)
DEFINE_SWAP(uint32_t)
DEFINE_SWAP(uint64_t)

WEFT_NOINLINE static void apply_locked(const struct job *job, size_t size, size_t total)
{
	char old[BATCH_BYTES], new[BATCH_BYTES];
	size_t most = BATCH_BYTES / size * size;

	for (size_t at = 0; at < total; at += most) {
		size_t len = weft_min(total - at, most);

		do {
			weft_hostlock_take(job->target + at, len);
			memcpy(old, job->target + at, len);
		} while (!weft_hostlock_commit(compute(job, at, old, new, len) ? new : NULL));
		if (job->result)
			memcpy(job->result + at, old, len);
	}
}

/* An element is aligned alike in every mapping of its page, so all who reach it go the same way. */
void weft_arith_apply(unsigned datatype, unsigned op, void *target, const void *operand,
		      const void *compare, void *result, size_t count)
{
	static void (*const swap[])(const struct job *job, size_t total) = {
		[1] = swap_uint8_t, [2] = swap_uint16_t, [4] = swap_uint32_t, [8] = swap_uint64_t
	};
	const void *comparand = OP(op) & COMPARING_OPS ? compare : operand;
	struct job job = { combiners[datatype], op, target, result, operand, comparand };
	size_t size = weft_datatypes[datatype].size;

	if (size < weft_count(swap) && !((uintptr_t)target & (size - 1)))
		swap[size](&job, count * size);
	else
		apply_locked(&job, size, count * size);
}
