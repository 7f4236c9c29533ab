#!/usr/bin/env bash
# weft-run as a user meets it: options, environment, the guest, and MPI jobs across two guests.
# shellcheck disable=SC2016 # Quoted scripts are for the shell that weft-run starts.
here=$(dirname "$(realpath "$0")")
# shellcheck source=fabtests/driver/tap.sh
. "$here/../../fabtests/driver/tap.sh"
: "${build:?}"
launch=$here/../../fabtests/mpi/launch
expected=() # What else across_guests asks of launch.

test_bad_usage_gets_one_clear_line() {
	expect_status 125 weft-run
	expect_match err 'no command given'
	expect_status 125 weft-run --timeuot 3 true
	expect_match err 'unknown option --timeuot'
	expect_status 125 weft-run --guests=3 true
	expect_match err "from 1 to 2, not '3'"
	expect_status 125 weft-run --device mlx5_0 true
	expect_match err "takes rxe or siw, not 'mlx5_0'"
	expect_status 125 weft-run --local --device=siw true
	expect_match err "can't go with .*--device"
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

test_layering_can_be_asked_for() {
	FI_PROVIDER='weft;ofi_rxm' expect_status 0 weft-run --print-env
	eval "$(<out)"
	[[ ! -s err && ${OMPI_MCA_mtl_ofi_provider_include-} == 'weft;ofi_rxm' ]]
}

test_plugin_folder_comes_first() {
	local folder=$build/prov/weft/.libs

	eval "$(FI_PROVIDER_PATH=/intel:$folder:/last weft-run --print-env)"
	[[ $FI_PROVIDER_PATH == "$folder:/intel:/last" ]]
	eval "$(weft-run --as-verbs --print-env)"
	[[ $FI_PROVIDER_PATH == "$folder":*/alias/.libs:/intel:/last ]]
}

test_second_weft_run_changes_nothing() {
	expect_status 0 weft-run --print-env
	mv out first
	eval "$(<first)"
	expect_status 0 weft-run --print-env
	diff first out
	[[ ! -s err ]] || fail "$(<err)"
}

# expect_btl VALUE [OPTION]...: what Open MPI 4's mpirun gives its ranks.
expect_btl() {
	(
		eval "$(weft-run --print-env mpirun.openmpi "${@:2}")"
		expect_status 0 mpirun.openmpi --allow-run-as-root "${@:2}" -n 1 printenv OMPI_MCA_btl
	)
	expect_match out "^$1\$"
}

test_open_mpi_4_opens_btl_ofi_only_when_asked() {
	type -P mpirun.openmpi >/dev/null || skip "no mpirun.openmpi"
	expect_btl self
	expect_btl ofi,self --mca btl ofi,self
	eval "$(weft-run --print-env)"
	OMPI_MCA_osc=rdma expect_btl self,ofi
}

test_mpich_without_libfabric_is_refused() {
	printf '#!/bin/sh\necho "MPICH Device: ch3:nemesis"\n' >mpichversion
	printf '#!/bin/sh\n' >mpiexec.hydra
	chmod +x mpichversion mpiexec.hydra
	ln -s mpiexec.hydra mpiexec
	expect_status 125 weft-run ./mpiexec -n 2 true
	expect_match err 'built for ch3:nemesis'
}

# fake_qemu SCRIPT: count each start of QEMU in "boots", and run SCRIPT in its place.
fake_qemu() {
	mkdir bin
	printf '#!/bin/bash\nqemu=%q boots=%q\necho >>"$boots"\n%s\n' \
		"$(type -P qemu-system-x86_64)" "$PWD/boots" "$1" >bin/qemu-system-x86_64
	chmod +x bin/qemu-system-x86_64
	PATH=$PWD/bin:$PATH
}

test_guest_that_dies_in_booting_boots_again_and_loses_no_input() {
	# The first kernel panics, for its first process ends at once.
	fake_qemu '(($(wc -l <"$boots") > 1)) || set -- "${@/#console=/rdinit=/bin/busybox console=}"
		exec "$qemu" "$@"'
	head -c 300000 /dev/urandom >input
	expect_status 0 weft-run -t 300 --guest --cpus 1 cat < <(cat input)
	cmp input out
	expect_match err 'died before the command started: booting it again'
}

test_guest_that_never_boots_is_given_up() {
	fake_qemu 'echo "no memory for a guest"; exit 1'
	expect_status 125 weft-run --guests 2 true
	expect_match err '^no memory for a guest$'
	expect_match err 'died 3 times before the command started'
}

test_command_is_not_repeated_when_its_guest_dies() {
	expect_status 125 weft-run -t 300 --guest --cpus 1 bash -c 'echo ran >>runs; sync
		echo c >/proc/sysrq-trigger'
	expect_match err 'Kernel panic'
	expect_match err 'stopped before the command finished'
	[[ $(<runs) == ran ]]
}

test_guest_passes_on_streams_files_and_status() {
	mkdir 'a, b' shared
	head -c 300000 /dev/urandom >input
	WORD=$'two\nlines' expect_status 7 env -C 'a, b' weft-run -t 300 -d ../shared --guest bash -c '
		cat
		echo "$WORD $1" >here
		ls /sys/class/infiniband >../shared/devices
		nproc >../shared/processors
		touch /usr/weft-run-test
		sleep 1000 &
		exit 7' - "it's \$x" <input
	cmp input out
	expect_match err 'Read-only file system'
	expect_match shared/devices '^rxe0$'
	expect_match shared/processors '^2$'
	[[ $(<'a, b/here') == $'two\nlines it\'s $x' ]]
}

test_siw_names_the_tools_that_its_build_lacks() {
	local program

	mkdir bin
	for program in bash cat cksum flock mkdir realpath uname qemu-system-x86_64 apt-get busybox cpio \
		xz ldd; do
		ln -s "$(type -P "$program")" bin
	done
	ln -s "$(PATH=$PATH:/usr/sbin:/sbin type -P rdma)" bin
	expect_status 125 env PATH="$PWD/bin" WEFT_RUN_CACHE="$PWD/cache" "$(type -P weft-run)" \
		--device siw cat
	expect_match err 'apt-get install make gcc binutils$'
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

# This one needs a guest of weft-run --device siw.
test_soft_iwarp_is_the_only_device() {
	[[ $(ls /sys/class/infiniband) == siw0 ]]
	expect_status 0 weft-run fi_info
	[[ $(awk '$1 == "domain:" { print $2 }' out | sort -u) == siw0 ]]
}

test_job_that_cannot_use_weft_fails() {
	local mpi status

	for mpi in openmpi mpich openmpi5 intel; do
		status=0
		FI_WEFT_DEVICE=absent0 weft-run "$launch" --as-is "$mpi" 2 ring &>out || status=$?
		((status != 77)) || skip "$(tail -n 1 out)"
		if ((status == 0)) || grep 'the token made' out; then fail "$mpi ran without weft"; fi
	done
}

# across_guests MPI LAUNCHER [OPTION]...: with two guests up, run two ranks on each.
across_guests() {
	local report='echo "$HOSTNAME $FI_PROVIDER $FI_WEFT_PEER_TIMEOUT $OWN"'
	# The working folder must be one that both guests have.
	local shared=(env -C "$build" FI_WEFT_PEER_TIMEOUT=33 OWN=word)

	type -P "$2" >/dev/null || skip "no $2"
	expect_status 0 "${shared[@]}" weft-run "${@:2}" -n 4 bash -c "$report"
	[[ $(grep -c '^guest1 weft 33 word$' out) == 2 && $(grep -c '^guest2 weft 33 word$' out) == 2 ]] ||
		fail "$(<out)"

	# As a batch script would. Ranks that share a guest may use shared memory.
	expect_status 0 "${shared[@]}" bash -c 'eval "$(weft-run --print-env)"; exec "$@"' - \
		"$launch" --as-is "${expected[@]}" --saw received --saw rendezvous "$1" 4 "${@:3}" suite host \
		every_size_goes_round_the_ring put_and_get_between_fences compare_and_swap_has_one_winner \
		accumulates_apply_in_order allocated_window_takes_requests
	expect_match out '^ok 7 '
}

test_open_mpi_runs_across_two_guests() {
	expected=(--both)
	across_guests openmpi mpirun.openmpi -x OWN
}

test_open_mpi_5_runs_across_two_guests() {
	expected=(--both --saw write --saw read)
	across_guests openmpi5 "${WEFT_CONDA-}/envs/openmpi5/bin/mpirun" -x OWN
}

test_mpich_runs_across_two_guests() {
	across_guests mpich "${WEFT_CONDA-}/bin/mpiexec"
	expect_status 0 env -C "$build" "$launch" --both mpich 4 suite all_to_all_reaches_every_pair
}

test_intel_mpi_runs_across_two_guests() {
	across_guests intel "${WEFT_CONDA-}/envs/intel/bin/mpiexec"
}

case ${1-} in
--host) set -- bad_usage_gets_one_clear_line another_provider_is_overruled_aloud \
	layering_can_be_asked_for plugin_folder_comes_first second_weft_run_changes_nothing \
	open_mpi_4_opens_btl_ofi_only_when_asked mpich_without_libfabric_is_refused \
	guest_that_dies_in_booting_boots_again_and_loses_no_input guest_that_never_boots_is_given_up \
	guest_passes_on_streams_files_and_status ctrl_c_reaches_the_command \
	time_limit_stops_the_command siw_names_the_tools_that_its_build_lacks ;;
--device) set -- device_is_used_without_a_guest job_that_cannot_use_weft_fails ;;
--two-guests) set -- open_mpi_runs_across_two_guests open_mpi_5_runs_across_two_guests \
	mpich_runs_across_two_guests intel_mpi_runs_across_two_guests ;;
esac
tap_main "$@"
