/* The addresses of an AV, found by index or by value; a named table lives in shared memory. */
#ifndef WEFT_API_AV_AV_TABLE_H
#define WEFT_API_AV_AV_TABLE_H

#include "base/addr.h"

struct weft_av_table;

/* `name` is NULL for a private table, which grows. `count` is how many addresses to expect. */
int weft_av_table_open(struct weft_av_table **table, const char *name, size_t count,
		       bool must_exist);
void weft_av_table_close(struct weft_av_table *table);

/* Where a named table's entries are mapped. Each starts with its own fi_addr_t. */
void *weft_av_table_base(const struct weft_av_table *table);

/* Takes the lowest free index, or counts one more insertion of an address that is there. */
int weft_av_table_insert(struct weft_av_table *table, const union weft_addr *addr,
			 fi_addr_t *index);

/* Undoes one insertion. Returns how many are left, or -FI_EINVAL. */
int weft_av_table_remove(struct weft_av_table *table, fi_addr_t index);

int weft_av_table_get(struct weft_av_table *table, fi_addr_t index, union weft_addr *addr);
fi_addr_t weft_av_table_find(struct weft_av_table *table, const union weft_addr *addr);

/* No index in use is as high as this. */
fi_addr_t weft_av_table_end(struct weft_av_table *table);

#endif
