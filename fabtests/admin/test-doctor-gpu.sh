#!/usr/bin/env bash
# What weft-doctor says of GPUDirect, with the stand-in GPU on the card model.
# shellcheck disable=SC2317 # tap_main calls the cases.
: "${src:?}" "${build:?}"
# shellcheck source=fabtests/driver/tap.sh
. "$src/fabtests/driver/tap.sh"

# doctor WEFT_GPU [NAME=VALUE]...
doctor() {
	WEFT_GPU=$1 expect_status 0 "$build/fabtests/card/with-card" --ports 2 \
		"$src/fabtests/gpu/with-gpu" env "${@:2}" PATH=/nonexistent \
		"$build/util/doctor/weft-doctor"
	grep -A1 -E '^[a-z]+ +gpu ' out >found
}

test_each_gpu_is_tried_with_each_device() {
	doctor ''
	expect_match found '^ok +gpu +cuda:0 .*A0:00.0. with mlx5_0, mlx5_1: .*by dmabuf and by peer'
	expect_match found '^ok +gpu +cuda:1 .*A1:00.0. with mlx5_0, mlx5_1: GPUDirect works'
}

test_either_way_is_enough() {
	doctor devices=1,no-peer-memory
	expect_match found '^ok +gpu .*works, by dmabuf$'
	doctor devices=1,no-export
	expect_match found '^ok +gpu .*works, by peer memory$'
}

test_the_missing_part_is_named_with_its_cure() {
	doctor devices=1,no-peer-memory,no-export
	expect_match found '^warning +gpu .*no GPUDirect.* makes no dmabufs, .*peer memory fails'
	expect_match found 'cure: .*open kernel module.*nvidia-peermem'
	doctor devices=1,no-peer-memory,no-dmabuf
	expect_match found '^warning +gpu .*the card refuses a dmabuf .Operation not supported'
	expect_match found 'cure: .*driver takes dmabufs'
}

test_no_gpu_no_card_and_no_offer() {
	doctor devices=0
	expect_match found '^skipped +gpu .*no GPU'
	doctor devices=1 FI_WEFT_DEVICE=shm
	expect_match found '^ok +gpu .*copies through the host'
	doctor devices=1 FI_WEFT_HMEM=no
	expect_match found '^warning +gpu .*does not offer FI_HMEM'
}

tap_main "$@"
