/* Shared memory that has no name in any file system, and whose size nobody can change. */
#ifndef WEFT_TRANSPORT_SHM_MEMORY_H
#define WEFT_TRANSPORT_SHM_MEMORY_H

#include "transport/shm/private.h"

/* Makes and maps `len` zeroed bytes. Returns a descriptor to pass to peers, or an error. */
int weft_shm_create(struct weft_private *memory, const char *name, size_t len);

/* Maps what a peer has made. Gives -FI_EIO unless it is `len` bytes long, and can't shrink. */
int weft_shm_attach(struct weft_private *memory, int fd, size_t len);

#endif
