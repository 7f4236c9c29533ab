/* Unix sockets in the abstract namespace, named after endpoints' addresses. None of them blocks. */
#ifndef WEFT_TRANSPORT_SHM_SOCKET_H
#define WEFT_TRANSPORT_SHM_SOCKET_H

#include "base/addr.h"
#include "transport/shm/private.h"
#include "wire/ring.h"

/* Gives -FI_EADDRINUSE if another has the name. */
int weft_shm_take_name(struct weft_private *socket, const union weft_addr *name);

/* Gives -FI_ECONNREFUSED if nobody is listening, and -FI_EACCES if another user is. */
int weft_shm_dial(struct weft_private *socket, const union weft_addr *name);

/* Takes a listener's next caller. Gives -FI_EAGAIN for none, and -FI_EACCES for another user. */
int weft_shm_pick_up(struct weft_private *socket, const struct weft_private *listener);

/* Sets the note's version, and sends it with `fds`, which may be NULL. */
int weft_shm_say(const struct weft_private *socket, struct weft_note *note, const int fds[2]);

/*
 * Reads a note. With success, `fds` are both the caller's to close, or both -1. It gives -FI_EAGAIN
 * if there is none, -FI_ECONNRESET if the peer has hung up, and -FI_EIO for anything malformed.
 */
int weft_shm_hear(const struct weft_private *socket, struct weft_note *note, int fds[2]);

void weft_shm_close_fds(int fds[2]);

bool weft_shm_has_hung_up(const struct weft_private *socket);

#endif
