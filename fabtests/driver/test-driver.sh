#!/usr/bin/env bash
# The driver's counting: nothing but a case that ran and passed is a pass.
here=$(dirname "$(realpath "$0")")
# shellcheck source=fabtests/driver/tap.sh
. "$here/tap.sh"

# expect_count STATUS COUNT LINE...: a job that printed those lines and exited so.
expect_count() {
	printf '%s\n' "${@:3}" >log
	awk -v name=job -v status="$1" -v limit=10 -v seconds="${seconds:-1}" -f "$here/count.awk" log >out
	expect_match out "^$2\$"
}

test_skips_are_not_passes() {
	expect_count 0 '1 0 1' 1..2 'ok 1 - a' 'ok 2 - b # SKIP no device'
	expect_count 77 '0 0 1' 'no device'
}

test_job_without_tap_is_one_case() {
	expect_count 0 '1 0 0' okay
	expect_count 3 '0 1 0'
}

test_job_that_stops_early_fails() {
	expect_count 0 '1 1 0' 1..2 'ok 1 - a'
	expect_count 139 '1 1 0' 1..1 'ok 1 - a'
	seconds=10 expect_count 124 '1 2 0' 1..3 'ok 1 - a' 'not ok 2 - b'
}

test_sanitizer_report_fails_the_job() {
	expect_count 0 '1 1 0' 1..1 '==7==ERROR: AddressSanitizer: heap-use-after-free' 'ok 1 - a'
}

tap_main "$@"
