#!/usr/bin/env bash
# The choice between the direct and the portable path, as an administrator meets it.
# shellcheck disable=SC2317 # tap_main calls the cases.
: "${src:?}" "${build:?}"
# shellcheck source=fabtests/driver/tap.sh
. "$src/fabtests/driver/tap.sh"
card=$build/fabtests/card/with-card
plugin=$build/prov/weft/.libs/libweft-fi.so
export FI_WEFT_MLX5=yes

# expect_queues STATUS EXTENDED_REGEX: weft-doctor has this finding, and its transfer works.
expect_queues() {
	"$card" "$build/util/doctor/weft-doctor" --json >out || true
	jq -r '.findings[] | "\(.status) \(.check) \(.message)"' out >findings
	expect_match findings "^$1 queues .*$2"
	expect_match findings '^ok transfer mlx5_0'
}

test_doctor_shows_the_direct_path_once() {
	expect_queues ok 'mlx5_0: direct'
	[[ $(grep -c '^[a-z]* queues' findings) == 1 ]]
}

test_doctor_shows_the_portable_path() {
	FI_WEFT_MLX5=no expect_queues ok 'mlx5_0: portable'
	! grep '^warning queues' findings || fail 'it warns of what was asked for'
}

test_doctor_explains_a_failed_self_check() {
	MLX5_CQE_SIZE=128 expect_queues warning 'failed the self-check.*not of 64 bytes'
	expect_match findings '^ok queues mlx5_0: portable'
}

test_plugin_loads_without_libmlx5() {
	ldd "$plugin" >needed
	expect_match needed libibverbs
	readelf --wide --dynamic --dyn-syms "$plugin" >imports
	expect_match imports ibv_create_qp
	! grep -i mlx5 imports || fail 'the plug-in links to libmlx5'
}

tap_main "$@"
