/* Checks that settings are understood in their usual spellings, and senseless ones named. */
#include "base/settings.h"
#include "base/spelling.h"
#include "log.h"
#include <stdlib.h>

static void load(const char *name, const char *value)
{
	log_clear();
	setenv(name, value, 1);
	weft_settings_load();
	unsetenv(name);
}

static void defaults_hold_when_nothing_is_set(void **state)
{
	load("FI_WEFT_EAGER_SIZE", "  ");
	assert_null(strstr(log_text, "ignoring"));
	assert_null(weft_settings.device);
	assert_int_equal(weft_settings.gid_index, -1);
	assert_int_equal(weft_settings.eager_size, 65536);
	assert_int_equal(weft_settings.unexpected_max, 256 << 20);
	assert_int_equal(weft_peer_timeout_ms(), 15000);
	assert_false(weft_settings.layering);
}

static void sizes_take_every_usual_spelling(void **state)
{
	static const char *const spellings[] = { "32768",  "32k",   "32K",	   "32KiB",
						 "32 kb",  " 32k ", "\t32 Ki\n",   "0x8000",
						 "+32768", "032k",  "32768 bytes", "0.03125M" };

	for (size_t i = 0; i < weft_count(spellings); i++) {
		load("FI_WEFT_EAGER_SIZE", spellings[i]);
		assert_int_equal(weft_settings.eager_size, 32768);
	}
	load("FI_WEFT_UNEXPECTED_MAX", "1.5G");
	assert_int_equal(weft_settings.unexpected_max, 3U << 29);
}

static void pasted_and_quoted_values_read_like_clean_ones(void **state)
{
	static const char *const spellings[] = {
		"\"32k\"",
		"'32k'",
		"32k\r",
		u8"\u201c32 KiB\u201d",
		u8"32\u00a0KiB",
		u8"\ufeff32k",
		"32,768",
		"32_768",
		"32 768",
		"32'768",
		u8"32\u202f768 bytes",
		"32,768.0",
		"32768.00000000",
		".03125M",
		"0,03125 MB",
		"32 kilobytes",
	};

	for (size_t i = 0; i < weft_count(spellings); i++) {
		load("FI_WEFT_EAGER_SIZE", spellings[i]);
		assert_int_equal(weft_settings.eager_size, 32768);
	}
	load("FI_WEFT_UNEXPECTED_MAX", "1,5 GB");
	assert_int_equal(weft_settings.unexpected_max, 3U << 29);
	load("FI_WEFT_UNEXPECTED_MAX", "1,048,576k");
	assert_int_equal(weft_settings.unexpected_max, 1U << 30);
	load("FI_WEFT_STATS", "\"true\"\r");
	assert_true(weft_settings.stats);
}

static void a_comma_that_could_be_either_is_not_guessed_at(void **state)
{
	load("FI_WEFT_MR_CACHE_SIZE", "1,024M");
	assert_logged("ignoring FI_WEFT_MR_CACHE_SIZE=\"1,024M\"");
	load("FI_WEFT_PEER_TIMEOUT", "1,500");
	assert_logged("ignoring FI_WEFT_PEER_TIMEOUT");
}

static void words_stand_for_the_default_no_limit_and_off(void **state)
{
	static const char *const defaults[] = { "default", "\"\"", "Unset" };

	for (size_t i = 0; i < weft_count(defaults); i++) {
		load("FI_WEFT_RX_BUFFERS", defaults[i]);
		assert_int_equal(weft_settings.rx_buffers, 160);
		assert_null(strstr(log_text, "ignoring"));
	}
	load("FI_WEFT_DEVICE", "all");
	assert_null(weft_settings.device);
	load("FI_WEFT_MR_CACHE_SIZE", "unlimited");
	assert_true(weft_settings.mr_cache_size > 1ULL << 60);
	load("FI_WEFT_MR_CACHE_COUNT", "off");
	assert_int_equal(weft_settings.mr_cache_count, 0);
	load("FI_WEFT_RX_BUFFERS", "off");
	assert_logged("ignoring FI_WEFT_RX_BUFFERS");
	load("FI_WEFT_EAGER_SIZE", "unlimited");
	assert_logged("ignoring FI_WEFT_EAGER_SIZE");
}

static void senseless_sizes_are_named_with_their_range(void **state)
{
	static const char *const values[] = {
		"big",	  "-1",	   "4095", "257k", "8k8",	  "8 k b",
		"8192.5", "8k,9k", "1e4",  "0x",   "16777216TiB", "99999999999999999999"
	};

	for (size_t i = 0; i < weft_count(values); i++) {
		load("FI_WEFT_EAGER_SIZE", values[i]);
		assert_int_equal(weft_settings.eager_size, 65536);
		assert_logged("ignoring FI_WEFT_EAGER_SIZE");
		assert_logged(values[i]);
		assert_logged("4 KiB to 256 KiB");
	}
}

static void switches_take_every_usual_spelling(void **state)
{
	static const char *const yes[] = { "1", "Yes", " ON ", "true", "y" };
	static const char *const no[] = { "0", "No", "off", " FALSE", "n" };

	for (size_t i = 0; i < weft_count(yes); i++) {
		load("FI_WEFT_STATS", yes[i]);
		assert_true(weft_settings.stats);
		load("FI_WEFT_STATS", no[i]);
		assert_false(weft_settings.stats);
		assert_null(strstr(log_text, "ignoring"));
	}
	load("FI_WEFT_STATS", "perhaps");
	assert_false(weft_settings.stats);
	assert_logged("yes or no");
}

static void times_are_in_seconds_unless_they_say_otherwise(void **state)
{
	load("FI_WEFT_PEER_TIMEOUT", "3");
	assert_int_equal(weft_settings.peer_timeout, 3);
	load("FI_WEFT_PEER_TIMEOUT", "30 s");
	assert_int_equal(weft_settings.peer_timeout, 30);
	load("FI_WEFT_PEER_TIMEOUT", "2m");
	assert_int_equal(weft_settings.peer_timeout, 120);
	load("FI_WEFT_PEER_TIMEOUT", "30000 ms");
	assert_int_equal(weft_settings.peer_timeout, 30);
	load("FI_WEFT_PEER_TIMEOUT", "2.5");
	assert_int_equal(weft_settings.peer_timeout, 3);
	load("FI_WEFT_PEER_TIMEOUT", "500ms");
	assert_int_equal(weft_settings.peer_timeout, 15);
	assert_logged("1 s to 86400 s");
}

static void choices_may_be_left_open(void **state)
{
	load("FI_WEFT_TCLASS", "0");
	assert_int_equal(weft_settings.tclass, 0);
	load("FI_WEFT_TCLASS", "-1");
	assert_int_equal(weft_settings.tclass, -1);
	assert_null(strstr(log_text, "ignoring"));
	load("FI_WEFT_TCLASS", "256");
	assert_int_equal(weft_settings.tclass, -1);
	assert_logged("0 to 255");
}

static void names_are_lists_that_outlive_the_environment(void **state)
{
	load("FI_WEFT_DEVICE", " mlx5_0 , rxe1");
	assert_true(weft_spelling_lists(weft_settings.device, "mlx5_0"));
	assert_true(weft_spelling_lists(weft_settings.device, "rxe1"));
	assert_false(weft_spelling_lists(weft_settings.device, "rxe10"));
	assert_false(weft_spelling_lists(weft_settings.device, "mlx5"));
	assert_null(weft_settings.iface);

	load("FI_WEFT_IFACE", "'ib0' \"ib1\";eth0.100:1\r");
	assert_true(weft_spelling_lists(weft_settings.iface, "ib0"));
	assert_true(weft_spelling_lists(weft_settings.iface, "ib1"));
	assert_true(weft_spelling_lists(weft_settings.iface, "eth0.100:1"));
	assert_false(weft_spelling_lists(weft_settings.iface, "eth0"));
}

static void a_place_is_a_word_or_a_pci_address(void **state)
{
	static const char *const good[] = { "3b:1f.7", "0000:3b:1f.7", "'00000000:3B:1F.7'" };
	static const char *const bad[] = { "3b:20.0", "3b:00", "3b:00.0x", "10000:3b:00.0",
					   ":0.0" };

	for (size_t i = 0; i < weft_count(good); i++) {
		load("FI_WEFT_NEAR", good[i]);
		assert_int_equal(weft_settings.near.kind, WEFT_NEAR_DEVICE);
		assert_int_equal(weft_settings.near.pci.bus_id, 0x3b);
		assert_int_equal(weft_settings.near.pci.device_id, 31);
		assert_int_equal(weft_settings.near.pci.function_id, 7);
	}
	for (size_t i = 0; i < weft_count(bad); i++) {
		load("FI_WEFT_NEAR", bad[i]);
		assert_int_equal(weft_settings.near.kind, WEFT_NEAR_AUTO);
		assert_logged("a PCI address");
	}
	load("FI_WEFT_NEAR", "CUDA:3");
	assert_true(weft_settings.near.cuda && weft_settings.near.gpu == 3);
	load("FI_WEFT_NEAR", "cuda");
	assert_true(weft_settings.near.cuda && weft_settings.near.gpu == -1);
	load("FI_WEFT_NEAR", "cuda:");
	assert_logged("cuda:N");
	load("FI_WEFT_NEAR", "Off");
	assert_int_equal(weft_settings.near.kind, WEFT_NEAR_NOTHING);
}

UNIT_MAIN(cmocka_unit_test(a_place_is_a_word_or_a_pci_address),
	  cmocka_unit_test(defaults_hold_when_nothing_is_set),
	  cmocka_unit_test(sizes_take_every_usual_spelling),
	  cmocka_unit_test(pasted_and_quoted_values_read_like_clean_ones),
	  cmocka_unit_test(a_comma_that_could_be_either_is_not_guessed_at),
	  cmocka_unit_test(words_stand_for_the_default_no_limit_and_off),
	  cmocka_unit_test(senseless_sizes_are_named_with_their_range),
	  cmocka_unit_test(switches_take_every_usual_spelling),
	  cmocka_unit_test(times_are_in_seconds_unless_they_say_otherwise),
	  cmocka_unit_test(choices_may_be_left_open),
	  cmocka_unit_test(names_are_lists_that_outlive_the_environment))
