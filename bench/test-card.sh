#!/usr/bin/env bash
# The benchmark's parts on the card model run, at a small size, and give figures that make sense.
here=$(dirname "$(realpath "$0")")
# shellcheck source=fabtests/driver/tap.sh
. "$here/../fabtests/driver/tap.sh"

# run_part PART: this folder is made to look like the build folder, so that nothing is written there.
run_part() {
	[[ -x ${build-}/bench/probe-card ]] || skip "\$build has no probe-card; run make test-programs"
	mkdir bench
	ln -s "$build/bench/probe-card" bench
	ln -s "$build/fabtests" .
	expect_status 0 python3 -B "$here/suite" run --brief --part "$1"
}

# holds FIGURE JQ_CONDITION: on every stack.
holds() {
	jq -e --arg figure "$1" ".samples[\$figure] | length > 0 and all(.[][]; $2)" \
		bench/results.json || fail "$1 is not $2: $(<out)"
}

test_traffic_is_counted_for_each_message() {
	run_part card-traffic
	holds card-traffic/short-8/requests '. >= 1 and . < 1.5'
	holds card-traffic/short-8/doorbells '. >= 1 and . < 1.5'
	holds card-traffic/short-8/system-calls '. < 0.5'
	holds card-traffic/rendezvous-256k-registered/requests '. >= 3'
	holds card-traffic/rendezvous-256k-registered/verbs-commands '. == 0'
}

test_every_message_comes_back_from_more_peers_than_connections() {
	run_part card-rounds
	holds card-scale/echoes-in-order '. == 3 * 4 * 400'
	holds card-scale/connections-kept '. < 200'
	holds card-scale/most-pinned-kib '. > 0 and . <= 8192'
	holds card-scale/pinned-bytes-for-each-connection '. > 0 and . <= 16384'
}

test_a_small_storm_connects_every_rank() {
	run_part card-storm
	holds card-storm/failed-operations '. == 0'
	holds card-storm/connection-messages '. >= 3 * 28'
	! grep 'ranks connect at once: ' out || fail "a brief run got a verdict"
}

tap_main "$@"
