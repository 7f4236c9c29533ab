#!/usr/bin/env bash
# Whole MPI jobs under weft-run: other people's programs, the layered provider, an ordinary user.
here=$(dirname "$(realpath "$0")")
# shellcheck source=fabtests/driver/tap.sh
. "$here/../driver/tap.sh"

# job COMMAND...: run it with its output in "out", and pass on a skip.
job() {
	local status=0

	"$@" &>out || status=$?
	((status != 77)) || skip "$(tail -n 1 out)"
	((status == 0)) || fail "status $status from $*:"$'\n'"$(tail -n 40 out)"
}

# ring_over_rxm USE_SRX
ring_over_rxm() {
	FI_PROVIDER='weft;ofi_rxm' FI_OFI_RXM_USE_SRX=$1 job weft-run "$here/launch" openmpi 4 ring
	expect_match out 'made 40 hops.*sum to 6$'
}

test_ring_over_rxm() {
	ring_over_rxm 0
}

test_ring_over_rxm_with_shared_receive_context() {
	ring_over_rxm 1
}

# Without compare-and-swap: see OMPI_MCA_osc in weft-run(1).
test_one_sided_operations_run_over_btl_ofi() {
	OMPI_MCA_osc=rdma job weft-run "$here/launch" --saw write --saw read openmpi 2 suite \
		shared_window_shows_each_neighbours_store put_and_get_between_fences \
		strided_put_between_post_and_wait exclusive_lock_guards_a_read_and_write \
		accumulate_loses_no_update accumulates_apply_in_order \
		fetch_and_add_gives_each_ticket_once allocated_window_takes_requests \
		dynamic_window_reaches_attached_memory
	expect_match out '^ok 9 '
}

# As under srun, where no mpirun takes btl/ofi away from Open MPI 4.
test_open_mpi_4_keeps_to_messages_beside_btl_ofi() {
	job env -u OMPI_MCA_mca_base_env_list_internal "$here/launch" openmpi 2 suite \
		compare_and_swap_has_one_winner
}

test_each_mpi_runs_beside_the_alias() {
	local mpi

	for mpi in openmpi mpich openmpi5 intel; do
		job weft-run --as-verbs "$here/launch" "$mpi" 2 suite every_size_goes_round_the_ring \
			put_and_get_between_fences
	done
}

test_hpcc_passes_its_own_checks() {
	type -P hpcc >/dev/null || skip "no hpcc"
	# Its input is by position: one problem of order 200 in blocks of 20, on a grid of 1 by 2.
	printf '%s\n' title title HPL.out 8 1 200 1 20 0 1 1 2 16.0 1 2 1 4 1 2 1 1 1 1 1 1 2 64 0 0 1 8 \
		separator 0 200 0 20 >hpccinf.txt
	job "$here/launch" openmpi 2 hpcc
	expect_match hpccoutf.txt '^Success=1$'
	expect_match hpccoutf.txt '^MPIRandomAccess_Errors=0$'
	expect_match hpccoutf.txt '\.\.\. PASSED$'
	if grep -E 'FAILED|\(failed\)|[1-9][0-9]* tests completed and failed' hpccoutf.txt; then
		fail "hpcc reports a failure"
	fi
}

test_netpipe_finds_every_size_intact() {
	type -P NPopenmpi >/dev/null || skip "no NetPIPE"
	job "$here/launch" openmpi 2 NPopenmpi -i -n 2 -u 1100000
	expect_match out '786433 bytes.*Integrity check passed'
	if grep -i 'check failed' out; then fail "NetPIPE found damage"; fi
}

test_mpi4py_exchanges_objects() {
	/usr/bin/python3 -c 'import mpi4py' 2>/dev/null || skip "no mpi4py"
	job "$here/launch" openmpi 2 /usr/bin/python3 "$here/objects.py"
	expect_match out '^mpi4py: 2 ranks sum to 3$'
}

# unprivileged MPI GROUP...: run as nobody, or as the ordinary user we are, who may lock 8 MiB.
unprivileged() {
	local drop=()

	chmod a+w .
	# Nobody may read the trees wherever they are, and has no other privilege.
	((EUID)) || drop=(setpriv --reuid=65534 --regid=65534 --clear-groups
		--inh-caps=+dac_read_search --ambient-caps=+dac_read_search)
	ulimit -l 8192
	HOME=$PWD job "${drop[@]}" "$here/launch" "$1" 2 suite "${@:2}" large
	expect_match out '^ok .*message_of_64_mib_arrives'
}

test_open_mpi_runs_unprivileged_with_8_mib_locked() {
	unprivileged openmpi pt2pt collective onesided
}

test_open_mpi_5_runs_unprivileged_with_8_mib_locked() {
	unprivileged openmpi5 pt2pt collective
	# Its two endpoints leave no room for a window of 1 MiB: see weft-run(1).
	FI_WEFT_RX_BUFFERS=64 unprivileged openmpi5 onesided
}

test_mpich_runs_unprivileged_with_8_mib_locked() {
	unprivileged mpich pt2pt collective onesided
}

tap_main "$@"
