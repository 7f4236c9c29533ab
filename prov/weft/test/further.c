/* The choice of further ports. */
#include "transport/further.h"
#include "ports.h"
#include <string.h>

static struct weft_port ports[8];
static size_t count;

static struct weft_port *add(const char *device, const char *host)
{
	ports[count] = made_up_port(device, host);
	return &ports[count++];
}

static int forget_ports(void **state)
{
	count = 0;
	return 0;
}

/* `expected` has the last letter of each device's name. */
static void assert_chosen(size_t first, size_t most, const char *expected)
{
	struct weft_port chosen[weft_count(ports)];
	char letters[weft_count(ports) + 1] = "";
	size_t found = weft_further_choose(ports, count, &ports[first], chosen, most);

	for (size_t i = 0; i < found; i++)
		letters[i] = chosen[i].device[strlen(chosen[i].device) - 1];
	assert_string_equal(letters, expected);
}

static void the_order_goes_round_from_the_first_and_prefers_its_subnet(void **state)
{
	add("a", "192.0.2.1");
	add("b", "192.0.2.2");
	add("c", "198.51.100.1");
	add("d", "192.0.2.3");
	assert_chosen(0, 7, "bdc");
	assert_chosen(1, 7, "dac");
	assert_chosen(2, 7, "dab");
	assert_chosen(3, 1, "a");
	assert_chosen(0, 0, "");
}

static void a_port_counts_once_however_many_addresses_it_has(void **state)
{
	add("a", "192.0.2.1");
	add("a", "192.0.2.2");
	assert_chosen(0, 7, "");
	add("b", "198.51.100.1");
	add("b", "192.0.2.3");
	add("a", "192.0.2.4")->number = 2;
	assert_chosen(0, 7, "ba");
}

static void only_a_port_of_the_same_kind_that_is_no_slower_serves(void **state)
{
	add("a", "192.0.2.1")->speed = 100;
	add("b", "192.0.2.2")->speed = 25;
	add("c", "2001:db8::1")->speed = 100;
	add("d", "192.0.2.3")->speed = 100;
	ports[3].ethernet = true;
	add("e", "192.0.2.4")->speed = 100;
	ports[4].limits.iwarp = true;
	add("f", "192.0.2.5")->speed = 200;
	assert_chosen(0, 7, "f");
}

#define fresh_test(name) cmocka_unit_test_setup(name, forget_ports)

UNIT_MAIN(fresh_test(the_order_goes_round_from_the_first_and_prefers_its_subnet),
	  fresh_test(a_port_counts_once_however_many_addresses_it_has),
	  fresh_test(only_a_port_of_the_same_kind_that_is_no_slower_serves))
