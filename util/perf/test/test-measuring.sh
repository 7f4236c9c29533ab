#!/usr/bin/env bash
# Each kind of weft-perf run over FI_PROVIDER, with its data verified and its figures consistent.
# shellcheck source=fabtests/driver/tap.sh
. "$(dirname "$0")/../../../fabtests/driver/tap.sh"

# measures ROWS ARGUMENT...
measures() {
	expect_status 0 timeout 120 "${build:?}/util/perf/weft-perf" --local --verify "${@:2}"
	expect_match out "over ${FI_PROVIDER:?} .*verified"
	awk -v rows="$1" -v test="$2" 'NR > 2 {
			if (test == "latency" ? !(0 < $3 && $3 <= $4 && $4 <= $5 && $5 <= $6) \
					      : !($3 >= $4 && $5 > 0)) exit 1
			rows--
		}
		END { if (rows) exit 1 }' out || fail "inconsistent figures:"$'\n'"$(cat out)"
}

test_message_latency_on_each_endpoint_type() {
	measures 3 latency -n 20 -e msg -s 256:1k
	measures 3 latency -n 20 -e rdm -o tagged -s 32k:128k --wait sleep
	measures 1 latency -n 20 -e dgram
}

test_one_sided_latency() {
	measures 1 latency -n 20 -e msg -o write
	measures 1 latency -n 20 -e rdm -o read --wait sleep
}

test_atomic_latency_checks_its_results() {
	measures 1 latency -n 20 -e msg -o compare-swap
	measures 1 latency -n 20 -e rdm -o fetch-add
}

test_bandwidth_at_all_sizes() {
	measures 23 bandwidth -n 3 -o tagged -s all
}

test_datagram_sizes_stop_at_the_limit() {
	expect_status 0 "$build/util/perf/weft-perf" bandwidth -l -v -n 40 -w 8 -e dgram -s 256:1M
	expect_match out '^ +256 +40 '
	(($(tail -n 1 out | awk '{ print $1 }') <= 4096)) || fail "$(cat out)"
}

test_bandwidth_both_ways() {
	measures 1 bandwidth -n 40 -w 8 -b -e msg -s 4k
	measures 1 bandwidth -n 40 -w 8 -b -o write -s 4k
}

test_rate_with_chains() {
	measures 1 rate -n 200 -c 16 -e msg -o read
	measures 1 rate -n 200 -c 16 -w 16 -o tagged
}

test_many_peers_share_one_receive_context() {
	measures 1 rate -n 200 --peers 4 -e msg
	measures 1 rate -n 200 --peers 4 -e rdm
}

# expect_transport WORD PHRASE
expect_transport() {
	measures 1 latency -n 20 -o tagged -j run.json
	expect_match out ", through $2, "
	jq -e --arg word "$1" '.version == 1 and .transport == $word' run.json
}

test_says_that_shared_memory_carried_it() {
	expect_transport shm 'shared memory'
	measures 1 rate -n 200 --peers 4 -o tagged
	measures 1 rate -n 200 -o write
	measures 1 latency -n 20 -o fetch-add --wait sleep
	measures 23 bandwidth -n 3 -o tagged -s all
}

test_says_that_the_device_carried_it() {
	FI_WEFT_SHM=no expect_transport device 'the device'
}

if [[ ${1-} == --device ]]; then
	mapfile -t names < <(compgen -A function test_ | cut -c6- | grep -v shared_memory)
	set -- "${names[@]}"
fi
tap_main "$@"
