/* Changes to address vectors, with what they mean for the sources of messages. For api/av/av.c. */
#ifndef WEFT_API_AV_AV_SOURCE_H
#define WEFT_API_AV_AV_SOURCE_H

#include "api/av/av.h"

/* As weft_av_table_insert. With `id` it also sets the user ID. */
int weft_av_source_insert(struct weft_av *av, const union weft_addr *addr, const fi_addr_t *id,
			  fi_addr_t *index);

/* As weft_av_table_remove. Also gives the address. */
int weft_av_source_remove(struct weft_av *av, fi_addr_t index, union weft_addr *addr);

int weft_av_source_set_id(struct weft_av *av, fi_addr_t index, fi_addr_t id);

#endif
