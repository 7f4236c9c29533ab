/*
 * Fuzzes address parsing, taking the input both as a socket address and as a node and a service on
 * two lines. Nodes must be numeric, so no name server is asked.
 */
#include "base/addr.h"
#include "fuzz.h"

static void check_printed_form(const union weft_addr *addr)
{
	union weft_addr again;
	char url[128];

	snprintf(url, sizeof(url), "fi_sockaddr://%s", weft_addr_str(addr));
	REQUIRE(!weft_addr_resolve(&again, url, NULL, AF_UNSPEC, true));
	REQUIRE(!weft_addr_compare(addr, &again));
	REQUIRE(weft_addr_hash(addr) == weft_addr_hash(&again));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
	static const int families[] = { AF_UNSPEC, AF_INET, AF_INET6 };
	int family = families[len % weft_count(families)];
	char *text = strndup((const char *)data, len), *service = text;
	const char *node = strsep(&service, "\n");
	union weft_addr addr;

	if (!weft_addr_set(&addr, data, len))
		check_printed_form(&addr);
	if (!weft_addr_resolve(&addr, node, service, family, true)) {
		REQUIRE(family == AF_UNSPEC || addr.any.sa_family == family);
		check_printed_form(&addr);
	}
	free(text);
	return 0;
}
