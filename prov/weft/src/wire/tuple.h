/* T10-DIF tuples: guard, application tag and reference tag, big-endian as storage has them. */
#ifndef WEFT_WIRE_TUPLE_H
#define WEFT_WIRE_TUPLE_H

#include "base/util.h"
#include <rdma/fi_ext_weft.h>

struct weft_tuple {
	uint16_t guard, app_tag;
	uint32_t ref_tag;
};

/* Both look only at msg's data, block size, tags and check mask. Each block has a tuple. */
void weft_tuples_make(const struct fi_weft_protected_msg *msg, struct weft_tuple *tuples);

/* Returns false, with *error filled in, at the first field of msg->check that differs. */
bool weft_tuples_check(const struct fi_weft_protected_msg *msg, const struct weft_tuple *tuples,
		       struct fi_weft_protect_error *error);

#endif
