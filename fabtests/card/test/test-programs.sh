#!/usr/bin/env bash
# Under with-card: programs that know nothing of the model, or of weft, run on it unmodified.
here=$(dirname "$(realpath "$0")")
# shellcheck source=fabtests/driver/tap.sh
. "$here/../../driver/tap.sh"
unset FI_PROVIDER

is_listening() {
	! kill -0 "$1" || [[ $(ss -Hltnp) == *"pid=$1,"* ]]
}

# serve_and_call COMMAND...: start it as a server, and then run it as the client of that.
serve_and_call() {
	type -P "$1" >/dev/null || skip "no $1"
	"$@" &>server &
	trap 'kill $! 2>/dev/null || true' EXIT
	wait_until is_listening $!
	expect_status 0 "$@" 192.0.2.1
}

both_ends() {
	serve_and_call "$@"
	wait $! || fail "the server failed: $(<server)"
}

# perftest PROGRAM OPTION...
perftest() {
	both_ends "$@" -F -n 100
	expect_match out '^ *[0-9]+ +100 '
}

test_perftest_sends() {
	perftest ib_send_bw
	perftest ib_send_bw -c UD -s 1000
	perftest ib_send_bw --use-srq --use_old_post_send -q 1
	perftest ib_send_lat
}

test_perftest_writes_and_reads() {
	perftest ib_write_bw --post_list 10
	perftest ib_write_lat
	perftest ib_read_bw
	perftest ib_read_lat
}

test_perftest_does_atomics() {
	perftest ib_atomic_bw -A FETCH_AND_ADD
	perftest ib_atomic_lat -A CMP_AND_SWAP
}

test_rdma_core_examples_check_their_data() {
	both_ends ibv_rc_pingpong -c -n 50
	both_ends ibv_rc_pingpong -c -n 50 -N -e
	both_ends ibv_srq_pingpong -c -n 50
	both_ends ibv_ud_pingpong -c -n 50
}

# pingpong OPTION...
pingpong() {
	both_ends fi_pingpong -c -I 10 "$@"
	expect_match out ' 10 +=10 '
}

# ofi_rxm drops the completions that it has not read when the peer disconnects, so a slow server may
# never end. The client succeeds only after the server has checked each message and sent its last.
rxm_pingpong() {
	serve_and_call fi_pingpong -c -I 10 -p 'verbs;ofi_rxm' -e rdm -m tagged "$@"
	expect_match out ' 10 +=10 '
	kill $! 2>/dev/null || true
	wait $! || true
}

test_upstream_verbs_provider() {
	pingpong -p verbs -e msg -S 100000
	pingpong -p verbs -e dgram -S 1000
	rxm_pingpong -S 8
	rxm_pingpong -S 1000000
}

# ucx TRANSPORTS
ucx() {
	local test

	# Without DEVX, UCX 1.22 makes a strong fence from a read with a key that it knows is invalid.
	export UCX_FENCE_MODE=weak
	for test in 'tag_bw -s 8' 'tag_bw -s 300000' 'ucp_put_bw -s 100' 'ucp_get -s 5000' \
		'ucp_fadd -s 8'; do
		# shellcheck disable=SC2086 # The options are words.
		UCX_TLS=$1 both_ends "${WEFT_CONDA:-WEFT_CONDA}/bin/ucx_perftest" -n 100 -w 10 -t $test
		expect_match out '^Final: +100 '
	done
}

test_ucx_on_rc_verbs() {
	ucx rc_verbs,ud_verbs
}

test_ucx_on_rc_mlx5() {
	ucx rc_mlx5,ud_mlx5
}

tap_main "$@"
