/* Socket addresses, kept with their padding zeroed so that they compare and hash as bytes. */
#ifndef WEFT_BASE_ADDR_H
#define WEFT_BASE_ADDR_H

#include "base/util.h"
#include <netinet/in.h>

union weft_addr {
	struct sockaddr any;
	struct sockaddr_in in;
	struct sockaddr_in6 in6;
};

struct weft_addr_text {
	char text[80];
};

/*
 * Copies an IPv4 or IPv6 address, reading no more than its family's size and no more than `len`
 * (SIZE_MAX when the caller was given no length). Returns -FI_EINVAL for anything else.
 */
int weft_addr_set(union weft_addr *addr, const void *from, size_t len);

/* Answers a call in the manner of fi_getname: copies what fits, and may return -FI_ETOOSMALL. */
int weft_addr_get(const union weft_addr *addr, void *to, size_t *len);

/*
 * Resolves a node (a name, a number, libfabric's fi_sockaddr_in:// form, or NULL for the wildcard)
 * and a service, or returns -FI_ENODATA. With AF_UNSPEC, IPv4 is preferred.
 */
int weft_addr_resolve(union weft_addr *addr, const char *node, const char *service, int family,
		      bool numeric);

size_t weft_addr_len(const union weft_addr *addr);
uint16_t weft_addr_port(const union weft_addr *addr); /* host order */
void weft_addr_set_port(union weft_addr *addr, uint16_t port);
bool weft_addr_is_any(const union weft_addr *addr); /* unset, or the wildcard host */
bool weft_addr_is_loopback(const union weft_addr *addr);

/* The bytes of the host part, in network order. *len is 0 for an unset address. */
const uint8_t *weft_addr_host(const union weft_addr *addr, size_t *len);

/* Whether they are of one family and their hosts agree in the first `bits` bits, at most all. */
bool weft_addr_shares(const union weft_addr *a, const union weft_addr *b, unsigned bits);
#define weft_addr_same_host(a, b) weft_addr_shares(a, b, 128)

/* A total order that both ends of a connection agree on: it leaves out the IPv6 scope. */
int weft_addr_compare(const union weft_addr *a, const union weft_addr *b);
uint64_t weft_addr_hash(const union weft_addr *addr);

/* "192.0.2.1:80" or "[::1]:80". The result lives to the end of the calling expression. */
struct weft_addr_text weft_addr_format(const union weft_addr *addr);
#define weft_addr_str(addr) (weft_addr_format(addr).text)

#endif
