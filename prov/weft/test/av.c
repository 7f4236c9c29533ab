/* Checks address vectors, on a made-up domain. */
#include "api/av/av.h"
#include "base/compat.h"
#include "ports.h"
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static struct weft_domain domain;
static struct fid_av *av;
static char shared_name[32];

static int open_av(struct fi_av_attr attr, struct fid_av **opened)
{
	return weft_av_open(&domain.fid, &attr, opened, NULL);
}

static int set_up(void **state)
{
	snprintf(shared_name, sizeof(shared_name), "unit/%d", (int)getpid());
	domain.port = made_up_port("dev0", "192.0.2.1");
	return open_av((struct fi_av_attr){ .rx_ctx_bits = 2 }, &av);
}

static int tear_down(void **state)
{
	return fi_close(&av->fid) || domain.users;
}

static fi_addr_t insert(struct fid_av *into, uint16_t port)
{
	union weft_addr addr = address("192.0.2.9", NULL);
	fi_addr_t index;
	int count;

	weft_addr_set_port(&addr, port);
	count = fi_av_insert(into, &addr, 1, &index, 0, NULL);
	assert_int_equal(count, index != FI_ADDR_NOTAVAIL);
	return index;
}

static struct weft_addr_text look_up(struct fid_av *in, fi_addr_t index)
{
	union weft_addr addr = { 0 };
	size_t len = sizeof(addr);
	int err = fi_av_lookup(in, index, &addr, &len);

	assert_true(!err || err == -FI_EINVAL);
	return err ? (struct weft_addr_text){ "nothing" } : weft_addr_format(&addr);
}

#define assert_holds(in, index, expected) assert_string_equal(look_up(in, index).text, expected)

static void indices_agree_with_a_model_as_the_table_grows(void **state)
{
	enum { PORTS = 1000 };
	static uint16_t model[PORTS]; /* the port at each index */
	struct weft_av *inner = weft_container(av, struct weft_av, fid);
	union weft_addr addr = address("192.0.2.9", NULL);
	uint64_t seed = 1;

	for (int step = 0; step < 10000; step++) {
		uint16_t port = (uint16_t)(1 + unit_random(&seed, PORTS));
		fi_addr_t at = 0, lowest = 0;

		while (at < PORTS && model[at] != port)
			at++;
		weft_addr_set_port(&addr, port);
		assert_int_equal(weft_av_find(inner, &addr), at < PORTS ? at : FI_ADDR_NOTAVAIL);
		if (at < PORTS) {
			assert_holds(av, at, weft_addr_str(&addr));
			assert_int_equal(fi_av_remove(av, &at, 1, 0), 0);
			assert_holds(av, at, "nothing");
			model[at] = 0;
			continue;
		}
		while (model[lowest])
			lowest++;
		assert_int_equal(insert(av, port), lowest);
		model[lowest] = port;
	}
}

static fi_addr_t forgotten;

static void forget(struct weft_av_user *user, fi_addr_t index)
{
	forgotten = index;
}

static void an_address_stays_until_each_insertion_is_removed(void **state)
{
	struct weft_av *inner = weft_container(av, struct weft_av, fid);
	struct weft_av_user user = { .forget = forget };
	fi_addr_t index = insert(av, 80);
	unsigned generation = weft_av_generation;

	forgotten = FI_ADDR_NOTAVAIL;
	weft_av_attach(inner, &user);
	assert_int_equal(fi_close(&av->fid), -FI_EBUSY);
	assert_int_equal(insert(av, 80), index);
	assert_int_equal(fi_av_remove(av, &index, 1, 0), 0);
	assert_int_equal(forgotten, FI_ADDR_NOTAVAIL);
	assert_int_equal(fi_av_remove(av, &index, 1, 0), 0);
	assert_int_equal(forgotten, index);
	assert_int_not_equal(weft_av_generation, generation);
	assert_int_equal(fi_av_remove(av, &index, 1, 0), -FI_EINVAL);
	weft_av_detach(inner, &user);
}

static void each_change_is_recorded_with_its_address(void **state)
{
	const struct weft_ops_av *ops = (const struct weft_ops_av *)av->ops;
	struct weft_av *inner = weft_container(av, struct weft_av, fid);
	unsigned generation = weft_av_generation;
	fi_addr_t index = insert(av, 80);
	union weft_addr addr;
	uint32_t key;

	assert_int_equal(weft_av_get(inner, index, &addr), 0);
	assert_int_equal(ops->set_user_id(av, index, 77, 0), 0);
	assert_int_equal(ops->set_user_id(av, index + 1, 77, 0), -FI_EINVAL);
	assert_int_equal(weft_av_source(inner, &addr).id, 77);
	assert_int_equal(fi_av_remove(av, &index, 1, 0), 0);
	assert_int_equal(weft_av_source(inner, &addr).id, FI_ADDR_NOTAVAIL);
	for (unsigned i = 0; i < 3; i++) {
		assert_true(weft_av_change(generation + i, &key));
		assert_int_equal(key, weft_av_key(&addr));
	}
	assert_false(weft_av_change(generation + 3, &key));
	for (uint16_t port = 1; port < 5000; port++)
		insert(av, port);
	assert_false(weft_av_change(generation, &key));
}

static void bad_addresses_fail_alone(void **state)
{
	struct sockaddr_in addrs[] = { address("192.0.2.9", "1").in,
				       { 0 },
				       address("0.0.0.0", "1").in,
				       address("192.0.2.9", "0").in,
				       address("127.0.0.1", "2").in };
	int errors[5], expected[] = { 0, FI_EINVAL, FI_EADDRNOTAVAIL, FI_EADDRNOTAVAIL, 0 };

	assert_int_equal(fi_av_insert(av, addrs, 5, NULL, FI_SYNC_ERR, errors), 2);
	assert_memory_equal(errors, expected, sizeof(errors));
	assert_holds(av, 1, "192.0.2.1:2");
	assert_int_equal(fi_av_insert(av, addrs, 1, NULL, FI_SYNC_ERR, NULL), -FI_EINVAL);
	assert_int_equal(fi_av_insert(av, addrs, 1, NULL, FI_AV_USER_ID, NULL), -FI_EINVAL);
	assert_int_equal(fi_av_insert(av, addrs, 1, NULL, FI_PEEK, NULL), -FI_EBADFLAGS);
	assert_int_equal(fi_av_insert(av, NULL, 1, NULL, 0, NULL), -FI_EINVAL);
}

static void ranges_step_through_services_then_nodes(void **state)
{
	fi_addr_t indices[4];

	assert_int_equal(fi_av_insertsym(av, "192.0.2.255", 2, "5000", 2, indices, 0, NULL), 4);
	assert_holds(av, indices[1], "192.0.2.255:5001");
	assert_holds(av, indices[2], "192.0.3.0:5000");
	assert_int_equal(fi_av_insertsym(av, "192.0.2.9", 1, "65535", 2, indices, 0, NULL), 1);
	assert_int_equal(indices[1], FI_ADDR_NOTAVAIL);
	assert_int_equal(fi_av_insertsym(av, "192.0.2.9", SIZE_MAX, "1", 2, NULL, 0, NULL),
			 -FI_EINVAL);
}

static void printed_addresses_can_be_inserted(void **state)
{
	union weft_addr addr = address("2001:db8::9", "80");
	char text[64];
	size_t len = 8;
	fi_addr_t index;

	domain.port = made_up_port("dev0", "2001:db8::1");
	assert_string_equal(fi_av_straddr(av, &addr, text, &len), "fi_sock");
	assert_string_equal(fi_av_straddr(av, &addr, text, &len),
			    "fi_sockaddr_in6://[2001:db8::9]:80");
	assert_int_equal(fi_av_insertsvc(av, text, NULL, &index, 0, NULL), 1);
	assert_holds(av, fi_rx_addr(index, 3, 2), "[2001:db8::9]:80");
	assert_int_equal(insert(av, 80), FI_ADDR_NOTAVAIL);
}

static void senseless_attributes_are_refused(void **state)
{
	char name[300] = "";
	struct fid_av *other;

	memset(name, 'x', sizeof(name) - 1);
	assert_int_equal(open_av((struct fi_av_attr){ .flags = FI_READ }, &other), -FI_EINVAL);
	assert_int_equal(open_av((struct fi_av_attr){ .flags = FI_EVENT }, &other), -FI_ENOSYS);
	assert_int_equal(open_av((struct fi_av_attr){ .rx_ctx_bits = 64 }, &other), -FI_EINVAL);
	assert_int_equal(open_av((struct fi_av_attr){ .name = name }, &other), -ENAMETOOLONG);
}

/* Another process inserts port 81 into the named vector, and exits without closing it. */
static void insert_and_vanish(void)
{
	pid_t child = fork();
	int status;

	if (!child) {
		struct fid_av *own;

		_exit(open_av((struct fi_av_attr){ .name = shared_name }, &own) ||
		      insert(own, 81) == FI_ADDR_NOTAVAIL);
	}
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);
}

static void a_named_vector_is_shared_while_anyone_has_it(void **state)
{
	struct fi_av_attr reading = { .name = shared_name, .flags = FI_READ };
	struct fid_av *writer, *reader;
	fi_addr_t index = 0;

	assert_int_equal(open_av(reading, &reader), -FI_ENOENT);
	assert_int_equal(open_av((struct fi_av_attr){ .name = shared_name }, &writer), 0);
	assert_int_equal(open_av(reading, &reader), 0);
	assert_int_equal(insert(writer, 80), 0);
	assert_int_equal(fi_close(&writer->fid), 0);
	insert_and_vanish();
	assert_holds(reader, 0, "192.0.2.9:80");
	assert_holds(reader, 1, "192.0.2.9:81");
	assert_int_equal(fi_av_remove(reader, &index, 1, 0), -FI_EACCES);
	assert_int_equal(fi_close(&reader->fid), 0);
	assert_int_equal(open_av(reading, &reader), -FI_ENOENT);
}

static void what_a_crash_left_behind_is_not_inherited(void **state)
{
	struct fid_av *fresh;

	insert_and_vanish();
	assert_int_equal(open_av((struct fi_av_attr){ .name = shared_name }, &fresh), 0);
	assert_holds(fresh, 0, "nothing");
	assert_int_equal(fi_close(&fresh->fid), 0);
}

static void a_named_vector_holds_its_count_and_then_refuses(void **state)
{
	struct fid_av *named;

	assert_int_equal(open_av((struct fi_av_attr){ .name = shared_name, .count = 8192 }, &named),
			 0);
	assert_int_equal(fi_av_insertsym(named, "192.0.2.9", 1, "1", 8193, NULL, 0, NULL), 8192);
	assert_holds(named, 8191, "192.0.2.9:8192");
	assert_int_equal(fi_close(&named->fid), 0);
}

UNIT_MAIN(unit_with_fixture(indices_agree_with_a_model_as_the_table_grows),
	  unit_with_fixture(an_address_stays_until_each_insertion_is_removed),
	  unit_with_fixture(each_change_is_recorded_with_its_address),
	  unit_with_fixture(bad_addresses_fail_alone),
	  unit_with_fixture(ranges_step_through_services_then_nodes),
	  unit_with_fixture(printed_addresses_can_be_inserted),
	  unit_with_fixture(senseless_attributes_are_refused),
	  unit_with_fixture(a_named_vector_is_shared_while_anyone_has_it),
	  unit_with_fixture(what_a_crash_left_behind_is_not_inherited),
	  unit_with_fixture(a_named_vector_holds_its_count_and_then_refuses))
