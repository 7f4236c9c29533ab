/* Copies, resolves, compares and prints socket addresses. */
#include "base/addr.h"
#include "base/hash.h"
#include <arpa/inet.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int weft_addr_set(union weft_addr *addr, const void *from, size_t len)
{
	union weft_addr copy;
	sa_family_t family;

	if (!from || len < sizeof(copy.in))
		return -FI_EINVAL;
	memcpy(&family, from, sizeof(family));
	memset(&copy, 0, sizeof(copy));
	if (family == AF_INET) {
		memcpy(&copy, from, offsetof(struct sockaddr_in, sin_zero));
	} else if (family == AF_INET6 && len >= sizeof(copy.in6)) {
		memcpy(&copy, from, sizeof(copy.in6));
		copy.in6.sin6_flowinfo = 0;
		if (!IN6_IS_ADDR_LINKLOCAL(&copy.in6.sin6_addr))
			copy.in6.sin6_scope_id = 0;
	} else {
		return -FI_EINVAL;
	}
	memcpy(addr, &copy, sizeof(copy));
	return 0;
}

int weft_addr_get(const union weft_addr *addr, void *to, size_t *len)
{
	size_t room;

	if (!len || (*len && !to))
		return -FI_EINVAL;
	room = *len;
	*len = weft_addr_len(addr);
	if (room)
		memcpy(to, addr, weft_min(room, *len));
	return room < *len ? -FI_ETOOSMALL : 0;
}

/* getaddrinfo would take 65537 for 1, and -1 for 65535. */
static bool service_valid(const char *service)
{
	char *end;
	long number = strtol(service, &end, 10);

	return *end || (number >= 0 && number <= UINT16_MAX);
}

static int look_up(union weft_addr *addr, const char *node, const char *service, int family,
		   bool numeric)
{
	const struct addrinfo *best;
	struct addrinfo *list;
	struct addrinfo hints = {
		.ai_flags = AI_PASSIVE | (numeric ? AI_NUMERICHOST : 0),
		.ai_family = family,
		.ai_socktype = SOCK_STREAM,
	};
	int err;

	if (!service || !*service)
		service = "0";
	if (!service_valid(service))
		return -FI_ENODATA;
	err = getaddrinfo(node && *node ? node : NULL, service, &hints, &list);
	if (err)
		return err == EAI_MEMORY ? -FI_ENOMEM : -FI_ENODATA;
	best = list;
	for (const struct addrinfo *at = list->ai_next; at; at = at->ai_next)
		if (at->ai_family == AF_INET && best->ai_family != AF_INET)
			best = at;
	err = weft_addr_set(addr, best->ai_addr, best->ai_addrlen);
	freeaddrinfo(list);
	return err ? -FI_ENODATA : 0;
}

/* The family that the part before "://" stands for, or -1. */
static int url_family(const char *url)
{
	static const struct {
		const char *start;
		int family;
	} schemes[] = {
		{ "fi_sockaddr://", AF_UNSPEC },
		{ "fi_sockaddr_ip://", AF_UNSPEC },
		{ "fi_sockaddr_in://", AF_INET },
		{ "fi_sockaddr_in6://", AF_INET6 },
	};

	for (size_t i = 0; i < weft_count(schemes); i++)
		if (!strncmp(url, schemes[i].start, strlen(schemes[i].start)))
			return schemes[i].family;
	return -1;
}

/* scheme://host:port or scheme://[host]:port. Either part may be missing, and more may follow. */
static int resolve_url(union weft_addr *addr, const char *url, const char *service, int family,
		       bool numeric)
{
	const char *rest = strstr(url, "://") + 3;
	int named = url_family(url);
	char copy[NI_MAXHOST], *host = copy, *end;
	size_t len = strcspn(rest, "/?");

	if (named < 0 || (named && family && named != family) || len >= sizeof(copy))
		return -FI_ENODATA;
	memcpy(copy, rest, len);
	copy[len] = '\0';
	if (*host == '[') {
		end = strchr(++host, ']');
		if (!end || (end[1] && end[1] != ':'))
			return -FI_ENODATA;
		*end++ = '\0';
	} else {
		end = host + strcspn(host, ":");
	}
	if (*end) {
		*end = '\0';
		service = end + 1;
	}
	return look_up(addr, host, service, named ? named : family, numeric);
}

int weft_addr_resolve(union weft_addr *addr, const char *node, const char *service, int family,
		      bool numeric)
{
	if (node && strstr(node, "://"))
		return resolve_url(addr, node, service, family, numeric);
	return look_up(addr, node, service, family, numeric);
}

size_t weft_addr_len(const union weft_addr *addr)
{
	return addr->any.sa_family == AF_INET6 ? sizeof(addr->in6) : sizeof(addr->in);
}

_Static_assert(offsetof(struct sockaddr_in, sin_port) == offsetof(struct sockaddr_in6, sin6_port),
	       "both families keep the port in one place");

uint16_t weft_addr_port(const union weft_addr *addr)
{
	return ntohs(addr->in.sin_port);
}

void weft_addr_set_port(union weft_addr *addr, uint16_t port)
{
	addr->in.sin_port = htons(port);
}

const uint8_t *weft_addr_host(const union weft_addr *addr, size_t *len)
{
	if (addr->any.sa_family == AF_INET6) {
		*len = sizeof(addr->in6.sin6_addr);
		return addr->in6.sin6_addr.s6_addr;
	}
	*len = addr->any.sa_family == AF_INET ? sizeof(addr->in.sin_addr) : 0;
	return (const uint8_t *)&addr->in.sin_addr;
}

bool weft_addr_is_any(const union weft_addr *addr)
{
	size_t len;
	const uint8_t *host = weft_addr_host(addr, &len);

	return !memcmp(host, &in6addr_any, len);
}

bool weft_addr_is_loopback(const union weft_addr *addr)
{
	if (addr->any.sa_family == AF_INET6)
		return IN6_IS_ADDR_LOOPBACK(&addr->in6.sin6_addr);
	return addr->any.sa_family == AF_INET &&
	       ntohl(addr->in.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

bool weft_addr_shares(const union weft_addr *a, const union weft_addr *b, unsigned bits)
{
	size_t len, whole;
	const uint8_t *host_a = weft_addr_host(a, &len), *host_b = weft_addr_host(b, &len);

	whole = weft_min(bits / 8, len);
	if (a->any.sa_family != b->any.sa_family || memcmp(host_a, host_b, whole) != 0)
		return false;
	return whole == len || !((host_a[whole] ^ host_b[whole]) >> (8 - bits % 8));
}

int weft_addr_compare(const union weft_addr *a, const union weft_addr *b)
{
	size_t len;
	const uint8_t *host_a = weft_addr_host(a, &len), *host_b = weft_addr_host(b, &len);
	int order = a->any.sa_family - b->any.sa_family;

	if (!order)
		order = memcmp(host_a, host_b, len);
	return order ? order : weft_addr_port(a) - weft_addr_port(b);
}

uint64_t weft_addr_hash(const union weft_addr *addr)
{
	if (addr->any.sa_family == AF_INET6)
		return weft_hash_bytes(addr, offsetof(struct sockaddr_in6, sin6_scope_id));
	return (uint64_t)ntohl(addr->in.sin_addr.s_addr) << 16 | weft_addr_port(addr);
}

struct weft_addr_text weft_addr_format(const union weft_addr *addr)
{
	struct weft_addr_text out = { "(no address)" };
	char host[INET6_ADDRSTRLEN];
	size_t len;

	if (inet_ntop(addr->any.sa_family, weft_addr_host(addr, &len), host, sizeof(host)))
		snprintf(out.text, sizeof(out.text),
			 addr->any.sa_family == AF_INET6 ? "[%s]:%u" : "%s:%u", host,
			 weft_addr_port(addr));
	return out;
}
