#!/usr/bin/env bash
# with-card, as its user meets it.
# shellcheck disable=SC2016 # The inner shells expand these.
here=$(dirname "$(realpath "$0")")
# shellcheck source=fabtests/driver/tap.sh
. "$here/../../driver/tap.sh"
export card=${build:?}/fabtests/card/with-card

test_status_is_that_of_the_command() {
	expect_status 3 "$card" sh -c 'exit 3'
	expect_status 137 "$card" sh -c 'kill -KILL $$'
	expect_refusal 127 'cannot run no-such-program' "$card" no-such-program
}

test_bad_options_are_explained() {
	expect_refusal 2 'no command' "$card"
	expect_refusal 2 "from 0 to 100, not '5%'" "$card" --lose 5% true
	expect_refusal 2 'room for 254 ports' "$card" --hosts 200 --ports 2 true
	expect_refusal 2 'within a run' "$card" --counts
	expect_refusal 2 'no host 1' "$card" "$card" --host 1 true
	expect_refusal 2 'no port has the address' "$card" "$card" --link-down 192.0.2.2
}

test_signal_reaches_the_command() {
	local status=0

	"$card" bash -c 'trap "exit 9" TERM; : >ready; while :; do sleep 0.05; done' &
	wait_until test -e ready
	kill $!
	wait $! || status=$?
	((status == 9))
}

test_run_has_no_way_to_a_real_network() {
	expect_status 0 "$card" ip -o link show up
	[[ $(cut -d' ' -f2 out) == lo: ]]
	expect_status 0 "$card" ip route get 192.0.2.1
	expect_match out '^local '
}

test_runs_do_not_see_each_other() {
	"$card" bash -c '$card --link-down 192.0.2.1 && : >ready && exec sleep 300' &
	wait_until test -e ready
	"$card" ibv_devinfo >out
	kill $!
	expect_match out PORT_ACTIVE
}

test_nothing_is_left_behind_even_when_killed() {
	local before

	before=$(ls /sys/class)
	mkdir tmp
	TMPDIR=$PWD/tmp "$card" bash -c 'ibv_devinfo && echo $$ >pid && exec sleep 300' &
	wait_until test -s pid
	kill -KILL $!
	wait_until bash -c '[[ $(ps -o stat= -p "$(<pid)") != [RSD]* ]]'
	[[ -z $(ls -A tmp) && $(ls /sys/class) == "$before" ]]
}

test_it_runs_unprivileged() {
	local as_nobody=()

	((EUID)) || as_nobody=(setpriv --reuid 65534 --regid 65534 --clear-groups)
	mkdir .libs
	cp "$card" . && cp "${card%/*}/.libs/libweft-card.so" .libs && chmod -R a+rX ..
	"${as_nobody[@]}" unshare --user true || skip 'users may not make namespaces here'
	expect_status 0 "${as_nobody[@]}" ./with-card bash -c \
		'ibv_rc_pingpong -n 10 & until ibv_rc_pingpong -n 10 127.0.0.1; do sleep 0.1; done
		wait $! && ulimit -l 64 && ! ibv_rc_pingpong -s 1000000'
	expect_match out '^10 iters'
	expect_match err "Couldn't register MR"
}

test_trace_shows_each_request() {
	expect_status 0 "$card" --trace bash -c \
		'ibv_rc_pingpong -n 3 & until ibv_rc_pingpong -n 3 127.0.0.1; do sleep 0.1; done; wait'
	[[ $(grep -c 'opcode 0x0a, 4096 bytes, signalled, syndrome 0$' err) == 6 ]]
}

test_each_host_has_its_own_ports() {
	expect_status 0 "$card" --hosts 3 --ports 2 "$card" --host 2 fi_info -p weft -t FI_EP_RDM -v
	expect_match out 'src_addr: fi_sockaddr_in://192.0.2.5:'
	expect_match out 'src_addr: fi_sockaddr_in://192.0.2.6:'
	expect_match out 'name: mlx5_1'
	! grep -E '192.0.2.[1-4]:' out || fail "it sees another host's address"
}

test_hosts_reach_each_other() {
	expect_status 0 "$card" --hosts 2 bash -c 'pingpong=(fi_pingpong -p weft -e rdm -c -I 10 -S 100000)
		$card --host 1 "${pingpong[@]}" &
		until [[ $(ss -Hltn) ]]; do sleep 0.1; done
		"${pingpong[@]}" 192.0.2.2 && wait $!'
	expect_match out ' 10 +=10 '
}

tap_main "$@"
