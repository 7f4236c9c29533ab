/* Checks of our own rules, compiled only in sanitizer builds and with -DWEFT_ASSERTS. */
#ifndef WEFT_BASE_ASSERT_H
#define WEFT_BASE_ASSERT_H

#if defined(WEFT_ASSERTS) || defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#undef NDEBUG
#include <assert.h>
#define weft_assert(condition) assert(condition)
#else
#define weft_assert(condition) ((void)sizeof(!(condition)))
#endif

#endif
