/* Holds an application's hints against an offer: whether they can be met, and with what. */
#ifndef WEFT_API_INFO_HINTS_H
#define WEFT_API_INFO_HINTS_H

#include "api/info/attrs.h"

/* Which hint can't be met, for the log. */
struct weft_reason {
	char text[256];
};

/* Whether the capabilities, orders and sizes in `asked` are within the offer. */
bool weft_hints_within(const struct fi_info *asked, const struct weft_attrs *attrs,
		       struct weft_reason *reason);

/*
 * Makes the info that answers `hints` (which may be NULL, as may their parts), with no addresses.
 * Returns -FI_ENODATA, with a reason, if there is none.
 */
int weft_hints_answer(const struct fi_info *hints, uint32_t version, const struct weft_attrs *attrs,
		      struct fi_info **info, struct weft_reason *reason);

/* Lowers each size and count of an info that is over the offer's. */
void weft_hints_lower(struct fi_info *info, const struct weft_attrs *attrs);

#endif
