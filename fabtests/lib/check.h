/* Assertions. A failed one prints a TAP comment and ends the process, from any thread. */
#ifndef HARNESS_CHECK_H
#define HARNESS_CHECK_H

#include <stdbool.h>
#include <stdint.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define MIN_OF(a, b) ((a) < (b) ? (a) : (b))
#define KIB ((size_t)1024)
#define MIB (KIB * KIB)

#define FAIL(...) check_fail(__FILE__, __LINE__, __VA_ARGS__)
#define CHECK(condition) ((condition) ? (void)0 : FAIL("%s is false", #condition))

/* Integers or pointers; a failure shows both values. */
#define CHECK_EQ(a, b) CHECK_RELATION(a, b, a_ == b_, #a " == " #b)
#define CHECK_NE(a, b) CHECK_RELATION(a, b, a_ != b_, #a " != " #b)
#define CHECK_LE(a, b) CHECK_RELATION(a, b, a_ <= b_, #a " <= " #b)
#define CHECK_GE(a, b) CHECK_RELATION(a, b, a_ >= b_, #a " >= " #b)
#define CHECK_HAS(flags, bits) CHECK_RELATION(flags, bits, !(~a_ & b_), #flags " has " #bits)
#define CHECK_LACKS(flags, bits) CHECK_RELATION(flags, bits, !(a_ & b_), #flags " lacks " #bits)

/* A libfabric call returns 0; returns -code; returns any error but -FI_EAGAIN. */
#define CHECK_OK(call) check_result(__FILE__, __LINE__, #call, call, 0)
#define CHECK_ERR(call, code) check_result(__FILE__, __LINE__, #call, call, -(code))
#define CHECK_REFUSED(call) check_refused(__FILE__, __LINE__, #call, call)

#define CHECK_RELATION(a, b, holds, text) \
	do { \
		int64_t a_ = (int64_t)(a), b_ = (int64_t)(b); \
		if (!(holds)) \
			check_fail_values(__FILE__, __LINE__, text, a_, b_); \
	} while (0)

/* Evaluates call so that a failure inside it also names the line of the test. */
#define TRACED(call) (check_mark(__FILE__, __LINE__), call)

/* Says what a loop is working on; the latest note is printed with a failure. */
void test_note(const char *format, ...) __attribute__((format(printf, 1, 2)));

_Noreturn void check_fail(const char *file, int line, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
_Noreturn void check_fail_values(const char *file, int line, const char *text, int64_t a,
				 int64_t b);
void check_result(const char *file, int line, const char *text, int64_t result, int64_t wanted);
void check_refused(const char *file, int line, const char *text, int64_t result);
void check_mark(const char *file, int line);

#endif
