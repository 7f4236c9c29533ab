#!/usr/bin/env bash
# Hold the manual to what the plug-in, libfabric and the headers really have.
# shellcheck disable=SC2317 # tap_main calls the cases.
: "${src:?}" "${build:?}"
# shellcheck source=fabtests/driver/tap.sh
. "$src/fabtests/driver/tap.sh"

# settings NAME_REGEX: those that `fi_info -e` lists.
settings() {
	FI_PROVIDER_PATH=$build/prov/weft/.libs env -u FI_PROVIDER fi_info -e |
		sed -nE "s/^# (($1)[A-Z0-9_]+):.*/\\1/p" | sort
}

test_fi_weft_lists_exactly_the_settings() {
	settings FI_WEFT_ >defined
	expect_match defined FI_WEFT_DEVICE
	sed -nE '/^\.TP/ { n; s/^\.BR? (FI_WEFT_[A-Z0-9_]+).*/\1/p }' "$src/man/fi_weft.7" | sort >listed
	diff -u defined listed
}

test_every_setting_that_a_page_names_exists() {
	{
		settings FI_WEFT_
		grep -oE 'FI_WEFT_[A-Z0-9_]+' "$src/include/rdma/fi_ext_weft.h"
	} | sort -u >known
	grep -rhv '^\.TH' "$src"/{README.md,docs,man} >pages
	grep -oE 'FI_WEFT_[A-Z0-9_]+' pages | sort -u | comm -23 - known >unknown
	[[ ! -s unknown ]] || fail "no such setting: $(<unknown)"
}

test_migration_table_has_each_setting_of_verbs_and_rxm() {
	settings 'FI_VERBS_|FI_OFI_RXM_' >theirs
	expect_match theirs FI_OFI_RXM_
	while read -r name; do
		expect_match "$src/docs/migrating.md" "^\\|[^|]*\`$name\`"
	done <theirs
}

test_each_statistic_is_described() {
	sed -nE '/^struct fi_weft_stats \{/,/^\}/s/^\t[a-z0-9_ ]* ([a-z_]+);.*/\1/p' \
		"$src/include/rdma/fi_ext_weft.h" >fields
	expect_match fields pinned_bytes
	while read -r name; do
		expect_match "$src/man/fi_weft_stats.3" "^\\.IR? .*\\b$name\\b"
	done <fields
}

test_pages_are_well_formed() {
	type -P mandoc || skip "mandoc is not installed"
	mandoc -T lint -W error "$src"/man/*.[1-7]
}

tap_main "$@"
