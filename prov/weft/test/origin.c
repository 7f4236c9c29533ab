/* Checks that a datagram's origin is its sender's, in each form that devices give its header. */
#include "transport/verbs/ud.h"
#include "unit.h"
#include <arpa/inet.h>

enum { QP_NUMBER = 0x123456 };

static union weft_addr parse(int family, const char *host)
{
	union weft_addr addr = { .any.sa_family = (sa_family_t)family };

	inet_pton(family, host,
		  family == AF_INET ? (void *)&addr.in.sin_addr : &addr.in6.sin6_addr);
	return addr;
}

static void expect_origin(const uint8_t *grh, union weft_addr sender, uint16_t lid)
{
	struct ibv_wc wc = { .src_qp = QP_NUMBER, .slid = lid ? lid : 0xdead };
	struct weft_ud_origin expected, found;

	weft_ud_origin_of_sender(&expected, &sender, lid, QP_NUMBER);
	weft_ud_origin_of_datagram(&found, &wc, grh, sender.any.sa_family, lid ? 1 : 0);
	assert_memory_equal(&found, &expected, sizeof(found));
	wc.src_qp++;
	weft_ud_origin_of_datagram(&found, &wc, grh, sender.any.sa_family, lid ? 1 : 0);
	assert_memory_not_equal(&found, &expected, sizeof(found));
}

static void roce_v2_over_ipv4_ends_in_an_ip_header(void **state)
{
	uint8_t grh[WEFT_GRH_BYTES] = { 0x60, [20] = 0x45, [32] = 192, 0, 2, 7, 192, 0, 2, 1 };

	expect_origin(grh, parse(AF_INET, "192.0.2.7"), 0);
}

static void roce_v1_has_mapped_addresses(void **state)
{
	uint8_t grh[WEFT_GRH_BYTES] = { 0x60 };

	inet_pton(AF_INET6, "::ffff:192.0.2.7", grh + 8);
	inet_pton(AF_INET6, "::ffff:192.0.2.1", grh + 24);
	expect_origin(grh, parse(AF_INET, "192.0.2.7"), 0);
}

static void ipv6_has_whole_addresses(void **state)
{
	uint8_t grh[WEFT_GRH_BYTES] = { 0x60 };

	inet_pton(AF_INET6, "2001:db8::7", grh + 8);
	inet_pton(AF_INET6, "2001:db8::1", grh + 24);
	expect_origin(grh, parse(AF_INET6, "2001:db8::7"), 0);
}

static void infiniband_needs_no_header(void **state)
{
	expect_origin(NULL, parse(AF_INET, "192.0.2.7"), 42);
}

UNIT_MAIN(cmocka_unit_test(roce_v2_over_ipv4_ends_in_an_ip_header),
	  cmocka_unit_test(roce_v1_has_mapped_addresses),
	  cmocka_unit_test(ipv6_has_whole_addresses), cmocka_unit_test(infiniband_needs_no_header))
