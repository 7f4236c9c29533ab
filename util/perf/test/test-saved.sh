#!/usr/bin/env bash
# Saved runs as people name them, and as editors and other tools save them again. Needs no device.
here=$(dirname "$(realpath "$0")")
# shellcheck source=fabtests/driver/tap.sh
. "$here/../../../fabtests/driver/tap.sh"

perf=${build:?}/util/perf/weft-perf
saved=$here/saved-v1.json

# expect_label LABEL FILE...: the plot is well-formed XML, and one of its texts is exactly LABEL.
expect_label() {
	expect_status 0 "$perf" plot -- "${@:2}"
	python3 -X utf8 - "$1" <<-'PYTHON'
		import sys, xml.etree.ElementTree
		texts = [text.text for text in xml.etree.ElementTree.parse("out").iterfind("{*}text")]
		assert sys.argv[1] in texts, texts
	PYTHON
}

# edited JQ_FILTER: into run.json.
edited() {
	jq "$1" "$saved" >run.json
}

# Users keep such files, so this one never changes.
test_plot_opens_a_run_of_format_version_1() {
	expect_status 0 "$perf" plot "$saved"
	expect_match out '>1024 bytes: 5\.80'
	expect_match out '>4096 bytes: 11\.26'
	expect_match out 'saved-v1\.json: weft, rdm, tagged'
}

test_labels_are_shown_as_typed() {
	local name long

	long=$(printf 'ü%.0s' {1..120})
	# shellcheck disable=SC2016 # No shell may expand it.
	for name in Zürich 東京 'Ελλάδα 🚀' $'Zu\xcc\x88rich' '<a> & "b" ]]> &amp;' "-it's  %s%n" \
		'$(x) `y` \;*' "$long"; do
		cp "$saved" "./$name.json"
		LC_ALL=C expect_label "$name.json: weft, rdm, tagged" "$name.json"
	done
	edited '.provider = "Zürich <🚀>"'
	expect_label 'run.json: Zürich <🚀>, rdm, tagged' run.json
	jq --ascii-output . run.json >escaped.json
	expect_label 'escaped.json: Zürich <🚀>, rdm, tagged' escaped.json
}

test_what_is_not_text_is_replaced_and_the_rest_kept() {
	local bad

	for bad in $'\xfc' $'\xe6' $'\x01' $'\xef\xbf\xbf'; do
		cp "$saved" "é${bad}é"
		expect_label 'é�é: weft, rdm, tagged' "é${bad}é"
	done
	# A surrogate, and a number beyond Unicode.
	for bad in $'\xed\xa0\x80' $'\xf7\xbf\xbf\xbf'; do
		cp "$saved" "$bad"
		expect_label 'saved-v1.json: weft, rdm, tagged' "$bad" "$saved"
	done
	LC_ALL=C sed $'s/"weft"/"Z\xfcrich\\\\u0007"/' "$saved" >latin1.json
	expect_label 'latin1.json: Z�rich�, rdm, tagged' latin1.json
}

test_files_of_one_name_are_told_apart_by_their_folders() {
	mkdir Zürich Genève
	cp "$saved" Zürich/run.json
	cp "$saved" Genève/run.json
	expect_label 'Genève/run.json: weft, rdm, tagged' Zürich/run.json Genève/run.json
}

# same_plot COMMAND...: it prints the saved run in another form.
same_plot() {
	"$@" <"$saved" >saved-v1.json
	! cmp -s "$saved" saved-v1.json || fail "$* changed nothing"
	expect_status 0 "$perf" plot saved-v1.json
	"$perf" plot "$saved" | cmp - out
}

test_a_run_that_was_saved_again_gives_the_same_plot() {
	same_plot sed 's/"version": 1/&.0/'
	same_plot sed -E 's/: ([0-9]+)(,?)$/: \1.0\2/; s/1024\.0/1.024E+3/'
	same_plot sed 's/\.0,$/,/'
	same_plot sed '1s/^/\xef\xbb\xbf/; s/$/\r/'
	same_plot iconv -t UTF-16
	same_plot jq --compact-output --sort-keys '.results |= reverse | .note = "Zürich"'
	same_plot jq 'del(.release, .domain, .results[].iterations) | .test = "Bandwidth"'
}

# names JQ_FILTER EXTENDED_REGEX
names() {
	edited "$1"
	expect_refusal 1 "^weft-perf: run.json.*$2" "$perf" plot run.json
}

test_a_missing_or_mistyped_field_is_named() {
	local field

	for field in format version test provider endpoint op results; do
		names "del(.$field)" "\"$field\" is missing"
		names ".$field = null" "\"$field\" is null"
	done
	names '.version = "1"' '"version" is "1"; it must be a number'
	names '.version = 1.5' 'format version 1\.5,'
	names '.test = "bandwith"' '"test" is "bandwith"; it must be latency, bandwidth or rate'
	names '.results = []' '"results" is an empty list'
	names '.results |= .[0]' '"results" is an object'
	names '.results[1].bytes = "2k"' 'result 2 has no usable "bytes": it is "2k"'
	names 'del(.results[2].average_bytes_per_s)' 'result 3 .*"average_bytes_per_s": it is missing'
	sed 's/7602926.0/NaN/' "$saved" >run.json
	expect_refusal 1 "run.json as JSON: line 31: .*NaN" "$perf" plot run.json
	expect_refusal 1 'cannot read \.: Is a directory' "$perf" plot .
}

tap_main "$@"
