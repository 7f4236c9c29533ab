#!/usr/bin/env bash
# weft-run as a user meets it: options, environment, the guest, and MPI jobs across two guests.
# shellcheck disable=SC2016 # Quoted scripts are for the shell that weft-run starts.
here=$(dirname "$(realpath "$0")")
# shellcheck source=fabtests/driver/tap.sh
. "$here/../../fabtests/driver/tap.sh"
: "${build:?}"
launch=$here/../../fabtests/mpi/launch

test_bad_usage_gets_one_clear_line() {
	expect_status 125 weft-run
	expect_match err 'no command given'
	expect_status 125 weft-run --timeuot 3 true
	expect_match err 'unknown option --timeuot'
	expect_status 125 weft-run --guests=3 true
	expect_match err "from 1 to 2, not '3'"
	expect_status 125 weft-run -t
	expect_match err 'needs a value'
	expect_status 125 weft-run -d nowhere true
	expect_match err 'nowhere: it is not a folder'
	expect_status 127 weft-run no-such-program
	expect_match err 'no-such-program: command not found'
	touch plain
	expect_status 126 weft-run ./plain
}

test_another_provider_is_overruled_aloud() {
	FI_PROVIDER=tcp OMPI_MCA_pml=ob1 FI_PROVIDER_PATH='/a b' expect_status 0 weft-run --print-env
	expect_match err 'FI_PROVIDER=weft in place of tcp'
	expect_match err 'OMPI_MCA_pml=cm in place of ob1'
	eval "$(<out)"
	[[ $FI_PROVIDER == weft && ${OMPI_MCA_pml-} == cm && $FI_PROVIDER_PATH == */.libs:'/a b' ]]
}

test_layering_and_shared_memory_can_be_asked_for() {
	FI_PROVIDER='weft;ofi_rxm' MPIR_CVAR_NOLOCAL=0 expect_status 0 weft-run --print-env
	eval "$(<out)"
	[[ ! -s err && ${OMPI_MCA_mtl_ofi_provider_include-} == 'weft;ofi_rxm' && $MPIR_CVAR_NOLOCAL == 0 ]]
}

test_mpich_without_libfabric_is_refused() {
	printf '#!/bin/sh\necho "MPICH Device: ch3:nemesis"\n' >mpichversion
	printf '#!/bin/sh\n' >mpiexec.hydra
	chmod +x mpichversion mpiexec.hydra
	ln -s mpiexec.hydra mpiexec
	expect_status 125 weft-run ./mpiexec -n 2 true
	expect_match err 'built for ch3:nemesis'
}

test_guest_passes_on_streams_files_and_status() {
	mkdir 'a, b' shared
	head -c 300000 /dev/urandom >input
	WORD=$'two\nlines' expect_status 7 env -C 'a, b' weft-run -t 300 -d ../shared --guest bash -c '
		cat
		echo "$WORD $1" >here
		ls /sys/class/infiniband >../shared/devices
		touch /usr/weft-run-test
		sleep 1000 &
		exit 7' - "it's \$x" <input
	cmp input out
	expect_match err 'Read-only file system'
	expect_match shared/devices '^rxe0$'
	[[ $(<'a, b/here') == $'two\nlines it\'s $x' ]]
}

test_ctrl_c_reaches_the_command() {
	local status=0 job

	# One process both speaks and waits: a child that is still being started would miss the signal.
	echo waiting >word
	set -m
	weft-run -t 300 bash -c 'trap "echo caught; exit 9" INT; tail -f word' >out 2>err &
	job=$!
	wait_until grep -q waiting out
	kill -INT -- "-$job"
	wait "$job" || status=$?
	((status == 9)) || fail "status $status"
	expect_match out '^caught$'
	[[ -e /dev/infiniband/uverbs0 ]] || expect_match err 'no RDMA device: booting a Soft-RoCE guest'
}

test_time_limit_stops_the_command() {
	expect_status 124 weft-run -t 1 sleep 300
}

# These two need a device.
test_device_is_used_without_a_guest() {
	expect_status 0 weft-run bash -c 'echo "$PPID"; fi_info'
	expect_match out "^$BASHPID\$"
	[[ ! -s err && $(grep '^provider:' out | sort -u) == 'provider: weft' ]]
}

test_job_that_cannot_use_weft_fails() {
	local mpi status

	for mpi in openmpi mpich; do
		status=0
		FI_WEFT_DEVICE=absent0 weft-run "$launch" "$mpi" 2 ring &>out || status=$?
		((status != 77)) || skip "$(tail -n 1 out)"
		if ((status == 0)) || grep 'the token made' out; then fail "$mpi ran without weft"; fi
	done
}

# across_guests MPI OPTION...: with two guests up, run ranks on both.
across_guests() {
	# The working folder must be one that both guests have.
	local status=0 shared=(env -C "$build")

	"${shared[@]}" "$launch" "$1" 4 ring &>out || status=$?
	((status != 77)) || skip "$(tail -n 1 out)"
	((status == 0)) || fail "$(<out)"
	expect_match out '^rank 0 of 4 on guest1$'
	expect_match out '^rank 3 of 4 on guest2$'
	expect_match out 'made 40 hops'

	FI_WEFT_PEER_TIMEOUT=33 expect_status 0 "${shared[@]}" weft-run "${@:2}" \
		-host guest2 -n 1 printenv
	expect_match out '^FI_WEFT_PEER_TIMEOUT=33$'
	expect_status 0 "${shared[@]}" "${@:2}" -host guest1,guest2 -n 2 \
		"$build/fabtests/mpi/suite.$1" every_size_goes_round_the_ring put_and_get_between_fences
}

test_open_mpi_runs_across_two_guests() {
	across_guests openmpi mpirun.openmpi -x HOME
}

test_mpich_runs_across_two_guests() {
	across_guests mpich "${WEFT_CONDA-}/bin/mpiexec"
}

case ${1-} in
--host) set -- bad_usage_gets_one_clear_line another_provider_is_overruled_aloud \
	layering_and_shared_memory_can_be_asked_for mpich_without_libfabric_is_refused \
	guest_passes_on_streams_files_and_status ctrl_c_reaches_the_command \
	time_limit_stops_the_command ;;
--device) set -- device_is_used_without_a_guest job_that_cannot_use_weft_fails ;;
--two-guests) set -- open_mpi_runs_across_two_guests mpich_runs_across_two_guests ;;
esac
tap_main "$@"
