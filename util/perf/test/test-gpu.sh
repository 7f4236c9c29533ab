#!/usr/bin/env bash
# weft-perf with its buffers on the stand-in GPU, which faults if the CPU touches them.
: "${src:?}" "${build:?}"
# shellcheck source=fabtests/driver/tap.sh
. "$src/fabtests/driver/tap.sh"

perf=("$src/fabtests/gpu/with-gpu" timeout 120 "$build/util/perf/weft-perf" --local)

test_each_operation_moves_device_buffers() {
	for op in send tagged write read; do
		expect_status 0 "${perf[@]}" bandwidth -m cuda -o $op -v -n 4 -w 2 -s 4:256k
		expect_match out 'buffers on cuda:0.*verified'
		expect_match out '^ +262144 +4 '
	done
}

test_the_saved_run_names_the_gpu_and_is_still_version_1() {
	expect_status 0 "${perf[@]}" latency --memory CUDA:1 -v -n 5 -j run.json
	jq -e '.version == 1 and .memory == "cuda:1"' run.json
	expect_status 0 "$build/util/perf/weft-perf" plot run.json
	expect_status 0 "${perf[@]}" latency --memory host -n 5 -j run.json
	jq -e 'has("memory") | not' run.json
}

test_what_cannot_be_done_is_refused_with_its_cause() {
	expect_refusal 2 'host, cuda or cuda:NUMBER' "${perf[@]}" latency -m cuda:x
	expect_refusal 2 'fetch-add goes with --memory host' "${perf[@]}" latency -m cuda -o fetch-add
	expect_refusal 1 'no cuda:2; this process sees 2 GPUs' "${perf[@]}" latency -m cuda:2
	WEFT_GPU=devices=0 expect_refusal 1 'cuda:0: .*NO_DEVICE' "${perf[@]}" latency -m cuda
	FI_WEFT_HMEM=no expect_refusal 1 'no provider .* with GPU memory' "${perf[@]}" latency -m cuda
}

tap_main "$@"
