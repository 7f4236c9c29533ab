/*
 * Tells when the pages behind watched addresses have been released or replaced, by munmap, mremap,
 * madvise, brk or a fixed mmap. One thread for the process reads the kernel's userfaultfd events
 * while any reader is open. It never allocates, and shares no lock with code that does, since
 * whoever releases memory sleeps until it has read the event, and may hold any lock meanwhile.
 */
#ifndef WEFT_MEM_MONITOR_H
#define WEFT_MEM_MONITOR_H

#include "mem/maps.h"

/* In a forked child, the parent's readers never settle and can watch nothing. */
struct weft_monitor_reader {
	uint64_t cursor;
	unsigned epoch; /* 0 while closed */
};

/* Returns a negated errno if the kernel can't or won't report such events. */
int weft_monitor_open(struct weft_monitor_reader *reader);
void weft_monitor_close(struct weft_monitor_reader *reader); /* harmless on a zeroed one */

/*
 * Watches these pages until they are unmapped. Returns false unless all are writable, private and
 * anonymous: pages of any other kind can be replaced with no event. Where it is costly to find that
 * out, most calls return false without trying.
 */
bool weft_monitor_watch(const struct weft_monitor_reader *reader, struct weft_span span);

/*
 * Whether pages that were watched still are: the application can end a watch through a userfaultfd
 * of its own. If not, they are reported as changed. Only after weft_monitor_settle has said yes.
 */
bool weft_monitor_confirm(struct weft_span span);

/*
 * Whether weft_monitor_next can now give every change that any thread could have seen before this
 * call. It waits only briefly for that.
 */
bool weft_monitor_settle(const struct weft_monitor_reader *reader);

/*
 * Takes the next span that has changed, or returns false. A reader that has fallen behind is given
 * the whole address space. One thread at a time for each reader.
 */
bool weft_monitor_next(struct weft_monitor_reader *reader, struct weft_span *span);

#endif
