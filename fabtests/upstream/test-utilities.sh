#!/usr/bin/env bash
# libfabric's own fi_info and fi_pingpong over weft, on whichever libfabric the pass has chosen.
here=$(dirname "$(realpath "$0")")
# shellcheck source=fabtests/driver/tap.sh
. "$here/../driver/tap.sh"

test_library_is_the_one_meant() {
	expect_status 0 fi_info --version
	[[ ${pass-} != libfabric2 ]] || expect_match out '^libfabric: 2\.'
	expect_match out '^libfabric api: '
}

test_fi_info_lists_native_rdm_first() {
	expect_status 0 fi_info -p weft
	[[ $(grep -m 1 'provider:' out) == 'provider: weft' && $(grep -m 1 'type:' out) == *FI_EP_RDM ]]
	expect_match out 'type: FI_EP_MSG'
	expect_match out 'type: FI_EP_DGRAM'
}

# pingpong SIZE OPTION...
pingpong() {
	expect_status 0 "$here/../../util/run/pingpong" -p weft -c -I 10 -S "$@"
	expect_match out ' 10 +=10 '
}

test_fi_pingpong_on_msg() {
	pingpong 100000 -e msg
}

test_fi_pingpong_on_rdm() {
	pingpong 100000 -e rdm -m tagged
}

test_fi_pingpong_on_dgram() {
	pingpong 512 -e dgram
}

tap_main "$@"
