#!/usr/bin/env bash
# The benchmark's saved files, and the verdicts that it draws from them. Needs no device.
here=$(dirname "$(realpath "$0")")
# shellcheck source=fabtests/driver/tap.sh
. "$here/../fabtests/driver/tap.sh"

suite=(python3 -B "$here/suite")

# Made-up samples in format version 1. Users keep such files, so it must always open.
write_run() {
	cat >run.json <<-'JSON'
		{"format": "weft-bench", "version": 1, "samples": {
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
	expect_match out 'MSG send, .* 1\.5 +\| MISSED'
	expect_match out 'MSG write, .* 1\.4 +\| met'
	expect_match out 'beyond the spread +\| at most 0 +\| 1 +\| MISSED'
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

tap_main "$@"
