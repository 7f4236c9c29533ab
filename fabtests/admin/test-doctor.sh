#!/usr/bin/env bash
# Cause each problem that weft-doctor knows, and look for its finding, cure and exit status.
# The cases take devices away, so they run only in a guest, and each puts back what it took.
# shellcheck disable=SC2317 # tap_main calls the cases.
: "${src:?}" "${build:?}"
# shellcheck source=fabtests/driver/tap.sh
. "$src/fabtests/driver/tap.sh"

if [[ -z ${WEFT_RUN_GUEST-} ]]; then
	echo "this test changes the network: run it with weft-run --guest"
	exit 77
fi

program=$build/util/doctor/weft-doctor
# Cases name the MPIs that they want found; asking the real ones takes seconds in a guest.
mpi_path=/nonexistent

# doctor STATUS [NAME=VALUE]... [WRAPPER]...
doctor() {
	expect_status "$1" env "${@:2}" "$(type -P env)" PATH="$mpi_path" "$program"
}

# expect_finding STATE CHECK MESSAGE_REGEX [CURE_REGEX]
expect_finding() {
	expect_match out "^$1 +$2 +.*$3"
	[[ -n ${4-} ]] || return 0
	grep -aE -A1 "^$1 +$2 +.*$3" out >finding
	expect_match finding "^ +cure: .*$4"
}

# shimmed STATUS TROUBLE
shimmed() {
	doctor "$1" HOST_SHIM="$2" LD_PRELOAD="$build/fabtests/admin/.libs/host_shim.so" \
		ASAN_OPTIONS=verify_asan_link_order=0
}

# ordinary_user STATUS MEMLOCK_KIB [NAME=VALUE]...: the build may be in a private folder.
ordinary_user() {
	cp "$program" "$build/prov/weft/.libs/libweft-fi.so" .
	chmod a+rx .. . weft-doctor libweft-fi.so
	program=$PWD/weft-doctor doctor "$1" FI_PROVIDER_PATH="$PWD" "${@:3}" \
		prlimit --memlock=$(($2 * 1024)) setpriv --reuid=65534 --regid=65534 --clear-groups
}

# covered STATUS DIR: with an empty folder in place of DIR.
covered() {
	# shellcheck disable=SC2016 # For the inner shell.
	doctor "$1" unshare --mount sh -c 'mount -t tmpfs none "$0" && exec "$@"' "$2"
}

port_is_active() {
	grep -q ACTIVE "/sys/class/infiniband/$1/ports/1/state"
}

# After its interface has been down, Soft-RoCE no longer reaches itself, so make the device anew.
restore_device() {
	ip addr replace 192.0.2.1/24 dev d0
	ip link set d0 up
	[[ ! -e /sys/class/infiniband/rxe0 ]] || rdma link delete rxe0
	rdma link add rxe0 type rxe netdev d0
	chmod 666 /dev/infiniband/*
	wait_until port_is_active rxe0
}

test_healthy_host_passes_every_check() {
	doctor 0
	for check in libfabric plug-in permissions device port address memlock userfaultfd; do
		expect_finding ok "$check" .
	done
	if [[ -e /sys/class/infiniband/siw0 ]]; then
		expect_finding ok port 'siw0 port 1 is active: iWARP'
	else
		expect_finding ok gid .
	fi
	expect_finding ok transfer '(rxe|siw)0 at 192.0.2.1.* through the device'
	expect_finding ok shm 'through shared memory'
	expect_finding skipped mpi 'neither'
	expect_match out '^weft will work here: 0 problems, 0 warnings'
	[[ ! -s err ]] || fail "it wrote to standard error: $(<err)"
}

test_shared_memory_turned_off() {
	doctor 0 FI_WEFT_SHM=no
	expect_finding skipped shm 'peers on this host use the device'
}

test_json_is_valid_whatever_it_quotes() {
	expect_status 1 env FI_PROVIDER=$'a"b\\c\n\xc3\xa9\xff' PATH=$mpi_path "$program" --json
	jq -e '.format == 1 and .works == false and
		(.findings | map(select(.status == "problem")) | length == 1 and
			.[0].check == "settings" and .[0].cure == "export FI_PROVIDER=weft" and
			(.[0].message | contains("a\"b\\c\n\u00e9\ufffd")))' out
	expect_status 0 env PATH=$mpi_path "$program" --json
	jq -e '.works and any(.findings[]; .check == "transfer" and .status == "ok")' out
}

test_bad_command_line_and_full_disk_are_errors() {
	expect_status 2 "$program" --jsno
	expect_match err "unknown argument '--jsno'"
	expect_status 0 "$program" --help
	expect_match out '^Usage: weft-doctor'
	PATH=$mpi_path "$program" >/dev/full 2>err && fail "a lost report counted as success"
	expect_match err 'cannot write'
}

test_libfabric_too_old_or_newer_than_tested() {
	shimmed 1 old-libfabric
	expect_finding problem libfabric 'version 1.11' '1.17 or later'
	shimmed 0 new-libfabric
	expect_finding warning libfabric 'version 2.99' 'update weft'
}

test_plugin_missing_broken_or_refused() {
	doctor 1 FI_PROVIDER_PATH="$PWD"
	expect_finding problem plug-in '(is in neither|does not look)' FI_PROVIDER_PATH
	expect_finding skipped transfer 'needs the plug-in'
	echo 'not a library' >libweft-fi.so
	doctor 1 FI_PROVIDER_PATH="/nonexistent:$PWD"
	expect_finding problem plug-in "does not load: $PWD/libweft-fi.so" 'install weft again'
	cp "$build/fabtests/admin/.libs/host_shim.so" libweft-fi.so
	doctor 1 FI_PROVIDER_PATH="$PWD"
	expect_finding problem plug-in 'libfabric refuses' 'install weft again'
}

test_provider_setting_that_shuts_weft_out() {
	doctor 1 FI_PROVIDER=tcp,wefts
	expect_finding problem settings 'shuts weft out' 'FI_PROVIDER=weft'
	doctor 1 FI_PROVIDER=^tcp,weft
	expect_finding problem settings 'shuts weft out'
	doctor 0 FI_PROVIDER=tcp,weft
}

test_misspelt_senseless_and_foreign_settings() {
	doctor 0 FI_WEFT_RX_BUFERS=64 FI_WEFT_EAGER_SIZE=lots FI_VERBS_IFACE=d0
	expect_finding warning settings 'FI_WEFT_RX_BUFERS is not a setting' spelling
	expect_finding warning settings 'FI_WEFT_EAGER_SIZE.*lots' 'unset it'
	expect_finding warning settings 'does not read FI_VERBS_IFACE' migrating.md
}

test_settings_that_leave_no_port() {
	doctor 1 FI_WEFT_DEVICE=mlx5_9
	expect_finding problem transfer 'no endpoint with FI_WEFT_DEVICE=mlx5_9' 'name a device'
	doctor 1 FI_WEFT_GID_INDEX=200
	expect_finding problem gid 'has no such GID' 'unset FI_WEFT_GID_INDEX'
}

test_no_device() {
	trap restore_device EXIT
	rdma link delete rxe0
	doctor 1
	expect_finding problem device 'no RDMA device' 'rdma link add'
	expect_finding skipped transfer 'needs a usable port'
}

test_no_driver_or_wrong_kind_of_device() {
	covered 1 /etc/libibverbs.d
	expect_finding problem device 'libibverbs has no driver' ibverbs-providers
	shimmed 1 usnic
	expect_finding problem device 'rxe0 is neither InfiniBand, RoCE nor iWARP' 'another provider'
}

test_device_files_missing() {
	covered 1 /dev/infiniband
	expect_finding problem permissions 'does not exist' modprobe
}

test_device_files_closed_to_the_user() {
	trap 'chmod 666 /dev/infiniband/*' EXIT
	chmod 600 /dev/infiniband/uverbs*
	ordinary_user 1 8192
	expect_finding problem permissions 'cannot open /dev/infiniband/uverbs' 'chmod 666'
	chmod 666 /dev/infiniband/*
	chmod 600 /dev/infiniband/rdma_cm
	ordinary_user 1 8192
	expect_finding problem permissions 'cannot open /dev/infiniband/rdma_cm' 'chmod 666'
}

test_only_port_is_down() {
	trap restore_device EXIT
	ip link set d0 down
	doctor 1
	expect_finding problem port 'rxe0 port 1 is down' 'ip link set'
}

test_second_port_down_is_a_warning() {
	trap 'rdma link delete rxe9; ip link delete d9' EXIT
	ip link add d9 type dummy
	rdma link add rxe9 type rxe netdev d9
	doctor 0
	expect_finding warning port 'rxe9 port 1 is down' 'ip link set'
	expect_finding ok transfer rxe0
}

test_port_has_no_address() {
	trap restore_device EXIT
	ip addr flush dev d0 scope global
	doctor 1
	expect_finding problem address 'no IP address' 'ip addr add'
}

test_no_routable_gid() {
	shimmed 0 roce-v1
	expect_finding warning gid 'no routable' 'one Ethernet segment'
}

test_locked_memory_low_or_too_low() {
	ordinary_user 0 8192
	expect_finding warning memlock '8192 KiB' limits.conf
	expect_finding ok transfer rxe0
	ordinary_user 1 64
	expect_finding problem transfer 'weft says: .*locked-memory limit is 64 KiB' 'ulimit -l'
	ordinary_user 0 1024
	expect_finding warning transfer 'weft says: could pin only' .
}

test_userfaultfd_forbidden() {
	shimmed 0 no-userfaultfd
	expect_finding warning userfaultfd 'not permitted' seccomp
	expect_finding ok transfer rxe0
}

test_transfer_that_dies_is_reported() {
	shimmed 1 crash
	expect_finding problem transfer 'opening an endpoint failed: Killed' rping
}

# fake_mpi FOLDER PROGRAM OUTPUT_LINE...
fake_mpi() {
	mkdir "$1"
	printf '%s\n' '#!/bin/sh' "${@:3}" | sed '2,$s/.*/echo "&"/' >"$1/$2"
	chmod +x "$1/$2"
	mpi_path+=:$PWD/$1
}

test_mpis_with_and_without_libfabric() {
	mkdir tools && ln -s "$(type -P timeout)" tools && mpi_path=$PWD/tools
	fake_mpi "it's open" ompi_info ompi:version:full:4.1.4 mca:mtl:ofi:version:mca:2.1.0
	fake_mpi psm ompi_info ompi:version:full:5.0.1 mca:mtl:psm2:version option:profiling:c:yes
	fake_mpi ch4 mpichversion 'MPICH Version: 5.0.2' 'MPICH Device: ch4:ucx ofi'
	fake_mpi ucx mpichversion 'MPICH Version: 4.0.2' 'MPICH Device: ch4:ucx'
	fake_mpi broken mpichversion 'error while loading shared libraries'
	doctor 0
	expect_finding skipped mpi "Open MPI 4.1.4 in .*/it's open was built with libfabric, but not tried"
	expect_finding warning mpi 'Open MPI 5.0.1 .* without libfabric' --with-ofi
	expect_finding skipped mpi 'MPICH 5.0.2 .* with libfabric, but not tried'
	expect_finding warning mpi 'MPICH 4.0.2 .* without libfabric' ch4:ofi
	expect_finding warning mpi 'broken/mpichversion does not give its version' 'run it'
}

# real_mpi FOLDER: let the doctor find that MPI, and Debian's Open MPI only if it is the one.
real_mpi() {
	local tool

	[[ -e $1/mpiexec ]] || skip "no MPI in $1"
	mkdir tools
	for tool in bash env ldd realpath sed timeout; do
		ln -s "$(type -P "$tool")" tools
	done
	mpi_path=$1:$PWD/tools:$build/util/run
}

test_open_mpi_4_is_tried() {
	real_mpi /usr/bin
	doctor 0
	expect_finding ok mpi 'Open MPI 4.* can use weft'
}

test_open_mpi_5_is_usable_only_if_it_runs() {
	real_mpi "${WEFT_CONDA-}/envs/openmpi5/bin"
	doctor 0
	expect_finding ok mpi 'Open MPI 5.* can use weft'
	expect_match out ' 0 warnings'
	doctor 0 OMPI_MCA_osc=pt2pt
	expect_finding warning mpi 'Open MPI 5.* does not run on weft: .*component' weft-run
	if grep 'can use weft' out; then fail "it is also called usable"; fi
}

test_mpich_is_tried_even_inside_a_job() {
	real_mpi "${WEFT_CONDA-}/bin"
	doctor 0 "$WEFT_CONDA/bin/mpiexec" -n 2
	[[ $(grep -c 'MPICH .* can use weft' out) == 2 ]] || fail "$(<out)"
	doctor 1 FI_WEFT_DEVICE=absent0
	expect_finding skipped mpi 'MPICH .* not tried'
}

test_intel_mpi_is_usable_only_if_it_takes_weft() {
	real_mpi "${WEFT_CONDA-}/envs/intel/bin"
	doctor 0
	expect_finding ok mpi 'Intel MPI 2021.* can use weft'
	doctor 0 I_MPI_FABRICS=shm
	expect_finding warning mpi 'Intel MPI .* does not run on weft' weft-run
}

tap_main "$@"
