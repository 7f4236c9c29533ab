/*
 * Keeps the meaning of loopback addresses where a host's processes are spread over several ports,
 * called siblings here. "127.0.0.1 and a service" must still reach the process that has the
 * service, so each endpoint on a sibling puts up a sign that the host's other processes can see.
 * With no siblings these calls make no system call. Any thread may use them.
 */
#ifndef WEFT_API_INFO_SIBLINGS_H
#define WEFT_API_INFO_SIBLINGS_H

#include "base/addr.h"

enum { WEFT_SIBLINGS_MAX = 32 };

/* `hosts` are in the kernel's order. `moved_to`, unless NULL, was listed first in place of that. */
void weft_siblings_note(const union weft_addr *hosts, size_t count,
			const union weft_addr *moved_to);

bool weft_siblings_exist(void);

/* Says that `owner` answers at `name`, and no longer at any other. NULL is for no name. */
void weft_siblings_sign(const void *owner, const union weft_addr *name);

/* What a loopback address with this service stands for, to an endpoint on the host `own`. */
union weft_addr weft_siblings_resolve(const union weft_addr *own, uint16_t service);

#endif
