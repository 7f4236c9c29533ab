#!/usr/bin/env bash
# The release's examples, built from its sources and header, on this tree's plug-in.
# shellcheck disable=SC2317 # tap_main calls the cases.
: "${src:?}" "${release:?}" "${WEFT_TEST_CURRENT:?}"
# shellcheck source=fabtests/driver/tap.sh
. "$src/fabtests/driver/tap.sh"

# The release's own test judges what they print, and the dynamic loader says what they loaded.
test_released_examples_run_unchanged_on_this_plug_in() {
	expect_status 0 env src="$release" build="$release" FI_PROVIDER_PATH="$WEFT_TEST_CURRENT" \
		LD_DEBUG=files LD_DEBUG_OUTPUT="$PWD/loader" "$release/fabtests/admin/test-examples.sh"
	[[ $(grep -c '^ok ' out) == 6 ]] || fail "not all six ran: $(<out)"
	sed -n 's/.*calling init: \(.*libweft-fi.so\)$/\1/p' loader.* | sort -u >loaded
	[[ $(<loaded) == "$WEFT_TEST_CURRENT/libweft-fi.so" ]] || fail "they loaded: $(<loaded)"
}

tap_main "$@"
