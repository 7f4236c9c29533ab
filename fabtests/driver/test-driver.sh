#!/usr/bin/env bash
# The driver: nothing but a case that ran and passed is a pass, and a lost job is repeated once.
# shellcheck disable=SC2016 # Quoted scripts are for the jobs' shells.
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

# drive STATUS JOB_LINE...: run the driver on those jobs alone, in a build folder that is ".".
drive() {
	mkdir -p fabtests
	printf '%s\n' "${@:2}" >fabtests/unit.list
	expect_status "$1" "$here/run-tests" --lanes 1 'trial*'
}

# A weft-run whose guest is the worker's process, and dies when a job runs $die.
fake_guest() {
	mkdir -p util/run
	printf '%s\n' '#!/bin/bash' 'bash -c '\''die="kill -KILL $$" exec "$@"'\'' - "${@: -2}" || exit 125' \
		>util/run/weft-run
	chmod +x util/run/weft-run
}

# For a job: note this run, and succeed unless it is the first.
again='{ echo >>$build/runs; (($(wc -l <$build/runs) > 1)); }'

expect_one_repeat() {
	expect_match out '^lost  trial +its guest died'
	expect_match out '^trial: repeated, because its guest died'
	[[ $(wc -l <runs) == 2 ]]
}

test_job_whose_guest_dies_is_repeated() {
	fake_guest
	drive 0 "trial device 20 main echo ok; $again || \$die" 'trial.next device 10 main true'
	expect_one_repeat
	expect_match out '^2 passed, 0 failed$'
}

test_job_whose_guest_dies_twice_fails() {
	fake_guest
	drive 1 "trial guest 20 main $again; \$die" 'trial.next guest 10 main true'
	expect_one_repeat
	expect_match out '^not ok - trial was lost to a dead guest twice$'
	expect_match out '^1 passed, 1 failed$'
}

test_job_that_merely_fails_is_not_repeated() {
	fake_guest
	drive 1 "trial device 20 main $again || exit 125"
	[[ $(wc -l <runs) == 1 ]]
}

test_job_whose_own_guest_dies_is_repeated() {
	drive 0 "trial host 20 main $again || ! echo 'weft-run: the guest stopped before the command finished'"
	expect_one_repeat
}

test_guest_that_never_boots_fails_its_jobs() {
	mkdir -p util/run
	ln -s /bin/false util/run/weft-run
	drive 1 'trial device 20 main true'
	expect_match out '^not ok - trial did not run to its end$'
}

# The only case that boots a guest.
test_job_is_repeated_after_a_kernel_panic() {
	mkdir -p util/run
	printf '#!/bin/bash\nexec %q --cpus 1 --share %q "$@"\n' "${build:?}/util/run/weft-run" "$PWD" \
		>util/run/weft-run
	chmod +x util/run/weft-run
	drive 0 "trial guest 200 main $again || { sync; echo c >/proc/sysrq-trigger; }"
	expect_one_repeat
	expect_match err 'Kernel panic'
}

test_two_passes_give_each_case_both_threading_models() {
	local setting

	for setting in mixed swapped domain safe both; do
		WEFT_TEST_THREADING=$setting expect_status 0 "${build:?}/fabtests/functional/functional" --list
		mv out "$setting"
	done
	diff <(sort -u mixed swapped) <(sort -u domain safe)
	diff <(sort both) <(sort -u domain safe)
	(($(grep -c '(domain)$' mixed) * 3 > $(wc -l <mixed)))
	(($(grep -c '(domain)$' swapped) * 3 > $(wc -l <swapped)))
	WEFT_TEST_THREADING=domian expect_refusal 2 "'domian'" "$build/fabtests/functional/functional" --list
}

# list_cases SETTING [OPTION]...
list_cases() {
	env -u WEFT_TEST_THREADING "$1" "${build:?}/fabtests/functional/functional" --list "${@:2}" | sort
}

test_each_transport_lists_the_cases_that_apply_to_it() {
	list_cases FI_WEFT_DEVICE=shm >shm
	list_cases FI_WEFT_SHM=no >verbs
	list_cases FI_WEFT_SHM=yes --shm >both
	expect_match shm 'long_streams_keep_their_order/rdm'
	expect_match both 'wildcard_receive_sees_local_and_remote'
	expect_match verbs 'mixed_chain_goes_down_in_one_post/rdm'
	if grep -E '/(plain|framed|dgram)$|in_one_post' shm both; then fail "those need verbs"; fi
	if grep local_and_remote shm verbs; then fail "those need both transports"; fi
}

test_samples_hold_each_case_once() {
	diff <(list_cases FI_WEFT_SHM=no) <(for part in 1 2 3; do
		list_cases FI_WEFT_SHM=no --sample $part/3
	done | sort)
}

test_line_gives_a_job_for_each_place_with_its_settings() {
	fake_guest
	drive 0 'trial verbs,device 20 main echo "${FI_WEFT_SHM-unset}"'
	expect_match test-results/main/trial.verbs/log '^no$'
	expect_match test-results/main/trial.device/log '^unset$'
	drive 2 'trial verbs,nowhere 20 main true'
}

test_job_for_siw_gets_a_guest_with_that_device() {
	fake_guest
	sed -i '1a export options="$*"' util/run/weft-run
	drive 0 'trial verbs,siw 20 main echo "$FI_WEFT_SHM $options"'
	expect_match test-results/main/trial.siw/log '^no .*--device siw '
	if grep -e --device test-results/main/trial.verbs/log; then fail "that one is for Soft-RoCE"; fi
}

if [[ ${1-} == --without-guests ]]; then
	mapfile -t names < <(compgen -A function test_ | cut -c6- | grep -v kernel_panic)
	set -- "${names[@]}"
fi
tap_main "$@"
