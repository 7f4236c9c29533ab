/* Port number N of the fabric has LID N and the addresses 192.0.2.N and 2001:db8::N. */
#ifndef CARD_ADDRESS_H
#define CARD_ADDRESS_H

#include <netinet/in.h>
#include <stdbool.h>
#include <string.h>

enum { LID_MAX = 254, HOST_PORTS_MAX = 8 };

union address {
	struct sockaddr any;
	struct sockaddr_in in;
	struct sockaddr_in6 in6;
};

static inline unsigned int lid_of(unsigned int host, unsigned int host_ports, unsigned int port)
{
	return 1 + host * host_ports + port;
}

static inline union address address_of_lid(int family, unsigned int lid)
{
	union address address = { .in6 = { .sin6_family = family } };

	if (family == AF_INET)
		memcpy(&address.in.sin_addr, (uint8_t[]){ 192, 0, 2, lid }, 4);
	else
		memcpy(&address.in6.sin6_addr, (uint8_t[16]){ 0x20, 1, 0xd, 0xb8, [15] = lid }, 16);
	return address;
}

static inline bool address_same_host(const union address *a, const union address *b)
{
	if (a->any.sa_family != b->any.sa_family)
		return false;
	return a->any.sa_family == AF_INET ?
		       a->in.sin_addr.s_addr == b->in.sin_addr.s_addr :
		       IN6_ARE_ADDR_EQUAL(&a->in6.sin6_addr, &b->in6.sin6_addr);
}

/* Returns 0 for an address outside the fabric's subnets. */
static inline unsigned int address_lid(const union address *address)
{
	int family = address->any.sa_family;
	union address expected;
	unsigned int lid;

	if (family != AF_INET && family != AF_INET6)
		return 0;
	lid = family == AF_INET ? ntohl(address->in.sin_addr.s_addr) & 0xff :
				  address->in6.sin6_addr.s6_addr[15];
	expected = address_of_lid(family, lid);
	return address_same_host(address, &expected) ? lid : 0;
}

static inline bool address_is_any(const union address *address)
{
	return address->any.sa_family == AF_INET6 ?
		       IN6_IS_ADDR_UNSPECIFIED(&address->in6.sin6_addr) :
		       !address->in.sin_addr.s_addr;
}

static inline bool address_is_loopback(const union address *address)
{
	return address->any.sa_family == AF_INET6 ?
		       IN6_IS_ADDR_LOOPBACK(&address->in6.sin6_addr) :
		       ntohl(address->in.sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
}

#endif
