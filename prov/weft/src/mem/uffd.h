/*
 * What the monitor asks of a userfaultfd. A mapping belongs to at most one of them, and whoever has
 * one can release any mapping, ours too, with no event. Spans are whole pages.
 */
#ifndef WEFT_MEM_UFFD_H
#define WEFT_MEM_UFFD_H

#include "mem/maps.h"

/* Returns a descriptor that reports unmapping and never a fault, or a negated errno. */
int weft_uffd_open(void);

/* Whether the process has another open. It looks only at its first few hundred descriptors. */
bool weft_uffd_has_rival(int fd);

/* Returns a negated errno: -EBUSY if some of the span belongs to another. */
int weft_uffd_claim(int fd, struct weft_span span);
void weft_uffd_release(int fd, struct weft_span span);

/*
 * Whether all of a span of anonymous memory belongs to this descriptor. Before Linux 5.13, a span
 * that belongs to none passes too, and is claimed.
 */
bool weft_uffd_holds(int fd, struct weft_span span);

/* Whether every change that has been made to the mappings has had its event read. */
bool weft_uffd_is_quiet(int fd);

#endif
