#!/usr/bin/env bash
# Run each example and look at what it prints.
# shellcheck disable=SC2317 # tap_main calls the cases.
: "${src:?}" "${build:?}"
# shellcheck source=fabtests/driver/tap.sh
. "$src/fabtests/driver/tap.sh"

# example NAME OUTPUT_REGEX
example() {
	FI_WEFT_STATS=yes FI_LOG_LEVEL=warn FI_LOG_PROV=weft expect_status 0 "$build/examples/$1"
	expect_match out "$2"
	if [[ $1 == srq_server || ${FI_WEFT_SHM-} == no ]]; then
		expect_match err 'stats: posts: [1-9]'
		if grep 'stats: shared memory' err; then fail "the device was to carry the data"; fi
	else
		expect_match err 'stats: shared memory'
		if grep 'stats: posts: [1-9]' err; then fail "shared memory was to carry the data"; fi
	fi
}

test_srq_server() {
	example srq_server '^16 buffers served 160 requests from 8 clients$'
}

test_tagged() {
	example tagged '^"warp and weft", page 7, 1048576 bytes$'
}

test_counter() {
	example counter '^3 workers drew 150 tickets$'
}

test_protect() {
	grep -q 'define HAVE_ISAL' "$build/config.h" || skip "built without ISA-L"
	example protect '^block 5 is spoiled'
}

test_keys() {
	example keys 'refused once revoked$'
}

test_stats() {
	example stats '^eager +3 messages, 1016 bytes$'
}

# srq_server has MSG endpoints, which need a device.
[[ $# != 0 || ${FI_WEFT_DEVICE-} != shm ]] || set -- tagged counter protect keys stats
tap_main "$@"
