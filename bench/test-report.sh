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

tap_main "$@"
