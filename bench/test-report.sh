#!/usr/bin/env bash
# The benchmark's saved files, the verdicts that it draws from them, and its host part.
# Needs no device.
here=$(dirname "$(realpath "$0")")
# shellcheck source=fabtests/driver/tap.sh
. "$here/../fabtests/driver/tap.sh"

suite=(python3 -B "$here/suite")

# Made-up samples in format version 1. Users keep such files, so it must always open.
write_run() {
	cat >run.json <<-'JSON'
		{"format": "weft-bench", "version": 1, "samples": {
		 "instructions/fetch-add": {"raw verbs": [200], "weft MSG": [360]},
		 "instructions/send": {"raw verbs": [400], "weft MSG": [700, 600]},
		 "instructions/write": {"raw verbs": [200], "weft MSG": [280]},
		 "bandwidth/8": {"weft RDM": [1, 2, 3], "verbs;ofi_rxm": [2.5, 4, 5]},
		 "bandwidth/16": {"weft RDM": [1, 2, 3], "verbs;ofi_rxm": [3.5, 4, 5]}}}
	JSON
}

test_report_gives_ratios_spreads_and_verdicts() {
	write_run
	expect_status 0 "${suite[@]}" report run.json
	expect_match out '^\| send +\| 400 +\| 600 \(1\.50x\)'
	expect_match out '^\| 8 +\| 2 ±50% +\| 4 ±31% \(2\.00x\)'
	expect_match out 'MSG fetch-add, .* 1\.8 +\| MISSED'
	expect_match out 'MSG write, .* 1\.4 +\| met'
	expect_match out 'beyond the spread +\| at most 0 +\| 1 +\| MISSED'
}

# Made-up counts. The guard works on a copy of the suite, beside which it keeps its ratios.
test_the_mix_is_judged_against_ucx_and_guarded() {
	jq -n '{format: "weft-bench", version: 1, samples: {
		"mix/mpi/put-8": {"weft RDM": [500, 400], "UCX": [500]},
		"mix/shmem/put-8": {"weft RDM": [550], "UCX": [500]},
		"card-instructions/inject": {"raw libmlx5": [700]},
		"card-mix/mpi/put-8": {"RDM, direct": [350], "RDM, portable": [700],
			"UCX rc_mlx5": [280]}}}' >run.json
	expect_status 0 "${suite[@]}" report run.json
	expect_match out '^\| mpi/put-8 +\| 400 \(0\.80x\) +\| 500 '
	expect_match out '^\| mpi/put-8 +\| 350 \(1\.25x\) +\| 700 +\| 280 '
	expect_match out 'RDM mpi/put-8, .* 0\.8 +\| met'
	expect_match out 'RDM shmem/put-8, .* 1\.1 +\| MISSED'
	expect_match out 'put-8: RDM, direct against RDM, portable .* 0\.5 +\| met'
	cp -r "$here/suite" .
	PYTHONPATH=suite python3 -B - <<-'PYTHON'
		import guard, pathlib, results
		run = results.Results()
		run.load(pathlib.Path("run.json"))
		guard.MIX.record(run)
		for counts, verdicts in [({"RDM, direct": [384], "RDM, portable": [771]}, [True, False]),
		                         ({"RDM, portable": [100]}, [False, True])]:
		    run.samples["card-mix/mpi/put-8"] = counts
		    assert [passed for passed, _ in guard.MIX.compare(run)] == verdicts
	PYTHON
}

test_labels_are_shown_as_typed_in_any_locale() {
	cat >'Zürich <&>.json' <<-'JSON'
		{"format": "weft-bench", "version": 1, "samples": {
		 "instructions/東京": {"raw verbs": [0], "Zürich": [5]},
		 "instructions/a|b\n\ud800": {"Zürich": [7]},
		 "Größe": {"weft RDM": [9]}}}
	JSON
	expect_status 0 env LC_ALL=C PYTHONUTF8=0 "${suite[@]}" report 'Zürich <&>.json'
	grep -Fx '|        | raw verbs | Zürich |' out
	grep -Fx '| 東京   | 0         | 5      |' out
	grep -Fx '| a\|b�� |           | 7      |' out
	grep -Fx '| Größe | 9        |' out
}

# same_report COMMAND...: it prints the run in another form.
same_report() {
	"$@" <run.json >again.json
	expect_status 0 "${suite[@]}" report again.json
	"${suite[@]}" report run.json | cmp - out
}

test_a_run_that_was_saved_again_gives_the_same_report() {
	write_run
	same_report sed 's/"version": 1/&.0/; s/400/4.0E2/'
	same_report sed '1s/^/\xef\xbb\xbf/; s/$/\r/'
	same_report iconv -t UTF-16
	same_report jq --sort-keys '.note = "Zürich" | .samples["instructions/send"].UCX = []'
}

# refuses EXTENDED_REGEX ARGUMENT...: with exactly one line.
refuses() {
	expect_refusal 1 "^bench: .*$1" "${suite[@]}" "${@:2}"
}

test_bad_input_gets_one_line() {
	write_run
	sed 's/"version": 1/"version": 2/' run.json >newer.json
	sed 's/\[400\]/400/' run.json >damaged.json
	echo '[]' >other.json
	refuses 'not version 1' report newer.json
	refuses 'not saved by make bench' report damaged.json
	refuses 'not saved by make bench' report other.json
	refuses 'cannot read absent.json' report absent.json
	refuses 'from 1, not 0' run --repeats 0
}

# names JQ_FILTER EXTENDED_REGEX
names() {
	jq "$1" run.json >edited.json
	refuses "$2" report edited.json
}

test_a_missing_or_mistyped_field_is_named() {
	write_run
	names 'del(.format)' '"format" is missing'
	names '.version = "1"' '"version" is "1"; it must be a number'
	names 'del(.samples)' '"samples" is missing'
	names '.samples["bandwidth/8"] = [1]' '"bandwidth/8" is \[1\]; it must be an object'
	names '.samples["bandwidth/8k"] = {}' '"bandwidth/8k"; it must be bandwidth/ and a number'
	names '.samples["bandwidth/8"].UCX = "400"' '"UCX" of "bandwidth/8" is "400"'
	names '.samples["bandwidth/8"].UCX = [1, null]' '"UCX" of "bandwidth/8" is \[1, null\]'
}

# Made-up times, whose ratios turn by turn differ from the ratio of their medians.
test_host_ratios_are_taken_turn_by_turn() {
	jq -n '{format: "weft-bench", version: 1, samples: {
		"host-ns/latency-8/near": {"weft RDM": [range(3) | 80, 160, 900],
			"UCX": [range(3) | 100, 400, 1000], "bare ring": [range(9) | 70]},
		"host-ns/stream-8/near": {"weft RDM": [range(9) | 30], "UCX": [range(9) | 40]},
		"host-ns/stream-8/far": {"weft RDM": [50], "UCX": [100]},
		"host-ns/Größe": {"Zürich": [5], "weft RDM": [6, 8], "UCX": [0]},
		"host-mpi-ns/latency-8/far": {"Open MPI, weft": [300],
			"Open MPI, own": [200]}}}' >run.json
	expect_status 0 "${suite[@]}" report run.json
	expect_match out '^\| latency-8/near +\| 160 \(0\.80x\) +\| 400 +\| 70 +\| +\| 9 '
	expect_match out '^\| latency-8/far +\| 300 \(1\.50x\) +\| 200 +\| 1 '
	expect_match out '^\| Größe +\| 7 +\| 0 +\| +\| 5 '
	expect_match out 'latency-8/near, .* 0\.8 +\| met'
	expect_match out 'stream-8/near, .* 0\.75 +\| MISSED'
	! grep 'stream-8/far, ' out || fail "one turn gave a verdict"
}

test_host_turns_are_grouped_by_placement_or_left_out() {
	PYTHONPATH=$here/suite python3 -B - <<-'PYTHON'
		import host
		lines = [f"turn {case} 80 300 1 2" for case in host.CASES] + [
		    "turn stream-8 25 30 3 4", "turn stream-8 70 90 5 6", "turn stream-8 90 70 7 8",
		    "turn stream-1m 300 280 9 -", "turn stream-1m 25 80 10 -"]
		samples = host.read_turns("\n".join(lines), [host.WEFT_RDM, host.RING])
		assert samples == {"host-turns-left-out": {"bare ring": [7]},
		                   "host-ns/stream-8/siblings": {"weft RDM": [3], "bare ring": [4]},
		                   "host-ns/stream-8/near": {"weft RDM": [5, 7], "bare ring": [6, 8]},
		                   "host-ns/stream-1m/far": {"weft RDM": [9]}}, samples
	PYTHON
}

# Make this folder look like the build folder, so that nothing is written there.
borrow_host_probes() {
	[[ -x ${build-}/bench/probe-host${WEFT_CONDA:+-ucx} ]] ||
		skip "\$build has no host probe; run make test-programs"
	(($(nproc) > 1)) || skip "the host part needs two cores"
	mkdir bench
	ln -s "$build"/bench/probe-host* bench
	ln -s "$build/util" .
}

# On a busy machine any turn may be left out, so each is only accounted for.
test_host_part_runs_every_stack_and_reports() {
	local stacks=('weft RDM' 'libfabric shm' 'bare ring' ${WEFT_CONDA:+UCX}) stack

	borrow_host_probes
	[[ ! -e bench/probe-host-mpi ]] || stacks+=('Open MPI, weft' 'Open MPI, own')
	expect_status 0 "${suite[@]}" run --part host --brief
	for stack in "${stacks[@]}"; do
		expect_match err "^measured host on $stack$"
	done
	! grep guest err || fail "it booted a guest"
	jq -e '.samples | .["host-turns-left-out"]["bare ring"][0] + ([to_entries[] |
		select(.key | startswith("host-ns/")) | .value["weft RDM"][]] | length) == 6' \
		bench/results.json
	"${suite[@]}" report bench/results.json | cmp - out
}

test_host_part_ends_when_one_of_its_programs_fails() {
	borrow_host_probes
	expect_status 1 taskset -c "$(awk -F '[-,\t]' '/^Cpus_allowed_list/ { print $2 }' \
		/proc/self/status)" "${suite[@]}" run --part host --brief
	expect_match out '^host failed: '
}

tap_main "$@"
