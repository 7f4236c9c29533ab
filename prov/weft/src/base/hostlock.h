/*
 * One lock for all of a user's processes on this host, for changes to memory that they may share.
 * A holder that dies or is stopped loses it after a second, and its store is then refused, however
 * late it comes. Where there is no shared memory, it excludes only this process's threads.
 */
#ifndef WEFT_BASE_HOSTLOCK_H
#define WEFT_BASE_HOSTLOCK_H

#include "base/util.h"

/* Takes the lock, for one store to these bytes. */
void weft_hostlock_take(void *target, size_t len);

/*
 * Stores `bytes` there, unless that is NULL, and gives the lock back. Returns false, with nothing
 * stored, if the lock was lost: what was read under it is then worthless.
 */
bool weft_hostlock_commit(const void *bytes);

/* Frees what the lock uses, until it is next taken. */
void weft_hostlock_close(void);

#endif
