/* The high half of an RMA key, which is 0 but for GPU memory. See docs/wire.md. */
#ifndef WEFT_WIRE_KEYS_H
#define WEFT_WIRE_KEYS_H

#include "base/util.h"

/* The low half is a key of the target's card. */
#define WEFT_KEY_CARD (1ULL << 32)

WEFT_INLINE bool weft_key_is_gpus(uint64_t key)
{
	return key >> 32;
}

static inline bool weft_key_is_cards(uint64_t key)
{
	return key >> 32 == 1;
}

/* The key of a region that only the target's CPU can serve. No card takes its low half, 0. */
static inline uint64_t weft_key_served(uint32_t serial)
{
	return (uint64_t)(serial | 1U << 31) << 32;
}

#endif
