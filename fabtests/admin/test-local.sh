#!/usr/bin/env bash
# weft-run --local and weft-doctor, as a user with no RDMA device meets them.
# shellcheck disable=SC2016,SC2317 # Quoted scripts are for inner shells; tap_main calls the cases.
: "${src:?}" "${build:?}"
# shellcheck source=fabtests/driver/tap.sh
. "$src/fabtests/driver/tap.sh"

test_command_runs_on_this_host_with_only_the_shm_domain() {
	expect_status 0 weft-run --local bash -c 'echo "$PPID"; weft-run fi_info'
	expect_match out "^$BASHPID\$"
	[[ ! -s err && $(awk '/domain:|type:/ { print $2 }' out | sort -u | xargs) == 'FI_EP_RDM shm' ]]
}

test_settings_that_would_defeat_it_are_overruled_aloud() {
	FI_WEFT_DEVICE=mlx5_0 FI_WEFT_SHM=no expect_status 0 weft-run --local fi_info
	expect_match err 'FI_WEFT_DEVICE=shm in place of mlx5_0'
	expect_match err 'FI_WEFT_SHM=yes in place of no'
	expect_status 0 weft-run --local --print-env
	expect_match out '^export FI_WEFT_DEVICE=shm$'
}

test_guest_is_refused_and_the_time_limit_holds() {
	expect_refusal 125 "can't go with --guest" weft-run --local --guests 2 true
	expect_status 124 weft-run --local -t 1 sleep 300
}

test_fi_pingpong_runs() {
	expect_status 0 weft-run --local "$src/util/run/pingpong" -e rdm -m tagged -c -I 10 -S 100000
	expect_match out ' 10 +=10 '
}

test_doctor_tries_shared_memory_and_open_mpi() {
	expect_status 0 weft-run --local weft-doctor
	expect_match out '^skipped +device +none is needed'
	expect_match out '^ok +shm +.*through shared memory'
	type -P ompi_info >/dev/null || skip "no Open MPI"
	expect_match out '^ok +mpi +Open MPI .* can use weft'
}

tap_main "$@"
