/* Checks the copying, resolving, comparing and printing of addresses. */
#include "ports.h"
#include <string.h>

static void copies_leave_out_padding_and_flow_labels(void **state)
{
	union weft_addr v4 = address("192.0.2.1", "80"), v6 = address("2001:db8::1", "80");
	union weft_addr dirty = v4, copy;

	memset(dirty.in.sin_zero, 0xff, sizeof(dirty.in.sin_zero));
	assert_int_equal(weft_addr_set(&copy, &dirty, sizeof(dirty.in)), 0);
	assert_memory_equal(&copy, &v4, sizeof(copy));
	dirty = v6;
	dirty.in6.sin6_flowinfo = 7;
	assert_int_equal(weft_addr_set(&copy, &dirty, SIZE_MAX), 0);
	assert_memory_equal(&copy, &v6, sizeof(copy));
}

static void short_and_foreign_addresses_are_refused(void **state)
{
	union weft_addr v6 = address("2001:db8::1", "80"), foreign = v6, copy;

	foreign.any.sa_family = AF_UNIX;
	assert_int_equal(weft_addr_set(&copy, &v6, sizeof(v6.in6) - 1), -FI_EINVAL);
	assert_int_equal(weft_addr_set(&copy, &v6, 1), -FI_EINVAL);
	assert_int_equal(weft_addr_set(&copy, &foreign, SIZE_MAX), -FI_EINVAL);
	assert_int_equal(weft_addr_set(&copy, NULL, SIZE_MAX), -FI_EINVAL);
}

static void a_small_buffer_gets_a_prefix_and_the_length(void **state)
{
	union weft_addr addr = address("192.0.2.1", "80");
	char buf[6] = { [5] = 'x' };
	size_t len = 5;

	assert_int_equal(weft_addr_get(&addr, buf, &len), -FI_ETOOSMALL);
	assert_int_equal(len, sizeof(addr.in));
	assert_memory_equal(buf, &addr, 5);
	assert_int_equal(buf[5], 'x');
	len = 0;
	assert_int_equal(weft_addr_get(&addr, NULL, &len), -FI_ETOOSMALL);
	assert_int_equal(len, sizeof(addr.in));
}

static void every_form_of_node_resolves(void **state)
{
	static const char *const cases[][3] = {
		{ "192.0.2.1", "80", "192.0.2.1:80" },
		{ "2001:db8::1", NULL, "[2001:db8::1]:0" },
		{ NULL, "65535", "0.0.0.0:65535" },
		{ "fi_sockaddr_in://192.0.2.1:80", NULL, "192.0.2.1:80" },
		{ "fi_sockaddr_in://192.0.2.1", "81", "192.0.2.1:81" },
		{ "fi_sockaddr_in://:80", NULL, "0.0.0.0:80" },
		{ "fi_sockaddr://192.0.2.1:80/more?key=1", NULL, "192.0.2.1:80" },
		{ "fi_sockaddr_in6://[2001:db8::1]:80", NULL, "[2001:db8::1]:80" },
	};

	for (size_t i = 0; i < weft_count(cases); i++) {
		union weft_addr addr = address(cases[i][0], cases[i][1]);

		assert_string_equal(weft_addr_str(&addr), cases[i][2]);
	}
}

static void malformed_nodes_and_services_do_not(void **state)
{
	static const char *const cases[][2] = {
		{ "192.0.2.1", "65536" },
		{ "192.0.2.1", "-1" },
		{ "192.0.2.256", "80" },
		{ "a-name", "80" },
		{ "http://192.0.2.1:80", NULL },
		{ "fi_sockaddr_in://192.0.2.1:70000", NULL },
		{ "fi_sockaddr_in://[2001:db8::1]:80", NULL },
		{ "fi_sockaddr_in6://[2001:db8::1", NULL },
		{ "fi_sockaddr_in6://[2001:db8::1]80", NULL },
	};
	union weft_addr addr;

	for (size_t i = 0; i < weft_count(cases); i++)
		assert_int_equal(
			weft_addr_resolve(&addr, cases[i][0], cases[i][1], AF_UNSPEC, true),
			-FI_ENODATA);
}

static void the_order_is_total_and_leaves_out_the_scope(void **state)
{
	union weft_addr sorted[] = { address("192.0.2.1", "255"), address("192.0.2.1", "256"),
				     address("198.51.100.0", "1"), address("2001:db8::1", "1"),
				     address("fe80::1", "1") };
	union weft_addr scoped = sorted[4];

	for (size_t i = 0; i < weft_count(sorted); i++)
		for (size_t j = 0; j < weft_count(sorted); j++) {
			int order = weft_addr_compare(&sorted[i], &sorted[j]);

			assert_int_equal((order > 0) - (order < 0), (i > j) - (i < j));
		}
	scoped.in6.sin6_scope_id = 3;
	assert_int_equal(weft_addr_compare(&scoped, &sorted[4]), 0);
	assert_int_equal(weft_addr_hash(&scoped), weft_addr_hash(&sorted[4]));
}

static void subnets_may_end_inside_a_byte(void **state)
{
	union weft_addr a = address("192.0.2.1", "1"), b = address("192.0.2.65", "2");
	union weft_addr v6 = address("c000:201::", "1");

	assert_true(weft_addr_shares(&a, &b, 25));
	assert_false(weft_addr_shares(&a, &b, 26));
	assert_false(weft_addr_same_host(&a, &b));
	assert_true(weft_addr_same_host(&a, &a));
	assert_false(weft_addr_shares(&a, &v6, 8));
}

static void wildcards_and_loopbacks_are_told_apart(void **state)
{
	union weft_addr unset = { 0 }, any = address("::", "1");
	union weft_addr v4 = address("127.0.1.1", "1"), v6 = address("::1", "1");

	assert_true(weft_addr_is_any(&unset) && weft_addr_is_any(&any));
	assert_false(weft_addr_is_any(&v4) || weft_addr_is_any(&v6));
	assert_true(weft_addr_is_loopback(&v4) && weft_addr_is_loopback(&v6));
	assert_false(weft_addr_is_loopback(&unset) || weft_addr_is_loopback(&any));
}

UNIT_MAIN(cmocka_unit_test(copies_leave_out_padding_and_flow_labels),
	  cmocka_unit_test(short_and_foreign_addresses_are_refused),
	  cmocka_unit_test(a_small_buffer_gets_a_prefix_and_the_length),
	  cmocka_unit_test(every_form_of_node_resolves),
	  cmocka_unit_test(malformed_nodes_and_services_do_not),
	  cmocka_unit_test(the_order_is_total_and_leaves_out_the_scope),
	  cmocka_unit_test(subnets_may_end_inside_a_byte),
	  cmocka_unit_test(wildcards_and_loopbacks_are_told_apart))
