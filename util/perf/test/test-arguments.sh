#!/usr/bin/env bash
# weft-perf's command line, its two ends, its files and its plots. Needs no device: the traffic
# goes over libfabric's tcp provider on the loopback address.
here=$(dirname "$(realpath "$0")")
# shellcheck source=fabtests/driver/tap.sh
. "$here/../../../fabtests/driver/tap.sh"

unset FI_PROVIDER FI_PROVIDER_PATH
perf=${build:?}/util/perf/weft-perf
tcp=(--provider tcp --endpoint msg --source 127.0.0.1 --wait sleep)

# refuses STATUS EXTENDED_REGEX ARGUMENT...: with exactly one line.
refuses() {
	expect_refusal "$1" "^weft-perf: .*$2" "$perf" "${@:3}"
}

free_port() {
	python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])'
}

# start_server ARGUMENT...: sets $port and $server.
start_server() {
	port=$(free_port)
	"$perf" "$@" --port "$port" --source 127.0.0.1 >server.out 2>server.err &
	server=$!
	trap 'kill "$server" 2>/dev/null || true' EXIT
	wait_until grep -q . server.err
}

server_ends_with() {
	local status=0

	wait "$server" || status=$?
	((status == $1)) || fail "the server's status is $status: $(cat server.err)"
}

test_mistyped_options_get_one_line() {
	refuses 2 'name a test'
	refuses 2 "latency, bandwidth or rate, not 'latncy'" latncy
	refuses 2 'unknown option --sise' latency --sise 8
	refuses 2 'unknown option -Z' latency -Z
	refuses 2 '--size needs a value' latency --size
	refuses 2 "--op must be send, .*not 'put'" latency --op put
	refuses 2 'not both' latency --local 127.0.0.1
	refuses 2 "unexpected 'extra'" latency 127.0.0.1 extra
	for number in 0 -1 8x '' 2G 99999999999999999999999; do
		refuses 2 '--size takes a whole number from 1' latency --size "$number"
	done
}

test_settings_that_contradict_get_one_line() {
	refuses 2 'smaller size first' bandwidth -l -s 1M:1k
	refuses 2 'does not fit in --window 4' rate -l -w 4 -c 8
	refuses 2 'latency test only' bandwidth -l -o fetch-add
	refuses 2 'works on 8 bytes' latency -l -o compare-swap -s 16
	refuses 2 '--both-ways goes with' latency -l -b
	refuses 2 'with --op send only' latency -l -e dgram -o write
	refuses 2 '--peers goes with' rate -l --peers 2 -o read
}

test_missing_server_provider_or_folder_gets_one_line() {
	refuses 1 'no server at 127.0.0.1 port' latency --port "$(free_port)" 127.0.0.1
	refuses 1 'no provider named nonesuch' latency --local --provider nonesuch
	refuses 1 'cannot write absent/run.json' latency --local "${tcp[@]}" --json absent/run.json
}

test_server_takes_its_settings_from_the_client() {
	start_server bandwidth --provider tcp
	expect_status 0 "$perf" bandwidth "${tcp[@]}" -s 1k:4KiB -n 50 -v --port "$port" 127.0.0.1
	server_ends_with 0
	expect_match out '^ +4096 +50 '
	cmp out server.out
}

test_ends_that_disagree_both_say_so() {
	local line='disagree: --size is 64 on the server and 8 on the client'

	start_server latency --size 64
	refuses 1 "$line" latency --port "$port" 127.0.0.1
	server_ends_with 1
	expect_match server.err "$line"

	rm server.err
	start_server latency --provider sockets
	refuses 1 'the provider is sockets on the server and tcp on the client' \
		latency "${tcp[@]}" --port "$port" 127.0.0.1
	server_ends_with 1
}

test_long_run_shows_progress_and_notices_a_killed_server() {
	local client status=0

	start_server latency --provider tcp
	"$perf" latency "${tcp[@]}" -n 50M --port "$port" 127.0.0.1 >out 2>err &
	client=$!
	wait_until grep -q . err
	expect_match err '^8 bytes: [0-9]+ of 52428800 done'
	kill -KILL "$server"
	wait "$client" || status=$?
	((status == 1)) || fail "status $status"
	expect_match err '^weft-perf: '
}

test_plot_draws_a_line_for_each_saved_run() {
	"$perf" latency -l "${tcp[@]}" -s 8:64 -n 20 --json 'a&b.json'
	"$perf" latency -l "${tcp[@]}" -s 16 -n 20 --json - >c.json
	"$perf" plot -o plot.svg 'a&b.json' c.json
	python3 - <<-'PYTHON'
		import json, xml.dom.minidom
		run = json.load(open("a&b.json"))
		assert (run["format"], run["version"], run["provider"]) == ("weft-perf", 1, "tcp")
		plot = xml.dom.minidom.parse("plot.svg")
		lines = [line.getAttribute("points").split() for line in plot.getElementsByTagName("polyline")]
		assert [len(line) for line in lines] == [4, 1], lines
		assert any("a&b.json" in text.firstChild.data for text in plot.getElementsByTagName("text"))
		heights = [-float(point.split(",")[1]) for point in lines[0]]
		assert heights[max(range(4), key=lambda i: run["results"][i]["median_us"])] == max(heights)
	PYTHON
}

test_plot_refuses_what_it_cannot_compare() {
	"$perf" latency -l "${tcp[@]}" -n 20 --json latency.json
	"$perf" rate -l "${tcp[@]}" -n 20 --json rate.json
	sed 's/"version": 1/"version": 2/' rate.json >newer.json
	sed 's/"bytes": 8/"bytes": -8/' rate.json >negative.json
	head -c 100 rate.json >cut.json
	echo '[]' >other.json
	refuses 2 'at least one file' plot
	refuses 1 'different tests' plot latency.json rate.json
	refuses 1 'format version 2' plot newer.json
	refuses 1 'result 1 has no usable' plot negative.json
	refuses 1 'cannot read cut.json' plot cut.json
	refuses 1 'not saved by weft-perf' plot other.json
	refuses 1 'cannot read absent.json' plot absent.json
}

tap_main "$@"
