/* Copies bytes that another core will read next. */
#ifndef WEFT_BASE_HANDOVER_H
#define WEFT_BASE_HANDOVER_H

#include "base/util.h"

/*
 * Like memcpy, but a long copy goes around the caches where the processor allows. Taking each line
 * back from its last reader is several times slower than that between cores that share no cache.
 */
void weft_hand_over(void *to, const void *from, size_t len);

#endif
