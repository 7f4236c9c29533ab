/* Makes and checks T10-DIF tuples, with ISA-L's CRC. */
#include "config.h"

#include "wire/tuple.h"
#include <endian.h>

_Static_assert(sizeof(struct weft_tuple) == FI_WEFT_TUPLE_SIZE, "a tuple has no padding");

#ifdef HAVE_ISAL
#include <isa-l/crc.h>

static uint16_t guard_of(const struct fi_weft_protected_msg *msg, size_t block)
{
	return crc16_t10dif(0, (unsigned char *)msg->buf + block * msg->block_size,
			    msg->block_size);
}

void weft_tuples_make(const struct fi_weft_protected_msg *msg, struct weft_tuple *tuples)
{
	for (size_t block = 0; block < msg->len / msg->block_size; block++)
		tuples[block] = (struct weft_tuple){
			.guard = htobe16(guard_of(msg, block)),
			.app_tag = htobe16(msg->app_tag),
			.ref_tag = htobe32(msg->ref_tag + (uint32_t)block),
		};
}

static bool differs(struct fi_weft_protect_error *error, enum fi_weft_field field,
		    uint32_t expected, uint32_t found)
{
	error->field = field;
	error->expected = expected;
	error->found = found;
	return expected != found;
}

bool weft_tuples_check(const struct fi_weft_protected_msg *msg, const struct weft_tuple *tuples,
		       struct fi_weft_protect_error *error)
{
	for (size_t block = 0; block < msg->len / msg->block_size; block++) {
		const struct weft_tuple *tuple = &tuples[block];

		error->block = block;
		if ((msg->check & FI_WEFT_GUARD) &&
		    differs(error, FI_WEFT_GUARD, guard_of(msg, block), be16toh(tuple->guard)))
			return false;
		if ((msg->check & FI_WEFT_APP_TAG) &&
		    differs(error, FI_WEFT_APP_TAG, msg->app_tag, be16toh(tuple->app_tag)))
			return false;
		if ((msg->check & FI_WEFT_REF_TAG) &&
		    differs(error, FI_WEFT_REF_TAG, msg->ref_tag + (uint32_t)block,
			    be32toh(tuple->ref_tag)))
			return false;
	}
	return true;
}
#endif
