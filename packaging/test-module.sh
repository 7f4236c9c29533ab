#!/usr/bin/env bash
# The environment module, under Environment Modules. Needs no device.
# shellcheck disable=SC2317,SC2016 # tap_main calls the cases, and inner shells expand the scripts.
: "${src:?}" "${build:?}"
# shellcheck source=fabtests/driver/tap.sh
. "$src/fabtests/driver/tap.sh"

init=/usr/share/modules/init/bash
weft_run=$build/util/run/weft-run

# write_module PROVIDER_DIR PROGRAM_DIR
write_module() {
	[[ -e $init ]] || skip "environment-modules is not installed"
	mkdir -p modules/weft
	"$src/packaging/write-modulefile" 1.0 "$@" >modules/weft/1.0
}

# The folders are those that the build's weft-run adds.
write_module_for_the_build() {
	local path

	path=$(env -i PATH=/usr/bin:/bin bash -c 'eval "$("$0" --print-env)"; echo "$PATH"' "$weft_run")
	write_module "$build/prov/weft/.libs" "${path%:/usr/bin:/bin}"
}

# after SCRIPT [NAME=VALUE]...: the environment that it leaves to a user who had those variables.
after() {
	env -i PATH=/home/user/bin:/usr/bin:/bin HOME="$PWD" "${@:2}" \
		bash -ec '. "$0"; module use "$PWD/modules"; eval "$1"; env' "$init" "$1" |
		grep -E '^[A-Z][A-Za-z0-9_]*=' | grep -vE '^(LOADEDMODULES|MODULE|SHLVL)' | sort
}

test_module_gives_the_environment_of_weft_run() {
	local own=(FI_PROVIDER=verbs FI_PROVIDER_PATH=/home/user/providers OMPI_MCA_pml=ucx
		'OMPI_MCA_osc=^ucx,monitoring' 'PMIX_MCA_pmdl_ompi_include_envars=MINE_*')

	write_module_for_the_build
	after 'module load weft' >loaded
	expect_match loaded '^FI_PROVIDER=weft$'
	after "eval \"\$('$weft_run' --print-env)\"" | diff - loaded
	after 'module load weft' "${own[@]}" >loaded
	expect_match loaded '^FI_PROVIDER_PATH=.*:/home/user/providers$'
	after "eval \"\$('$weft_run' --print-env)\"" "${own[@]}" | diff - loaded
}

test_unloading_leaves_the_environment_as_it_was() {
	local own=(FI_PROVIDER_PATH=/home/user/providers OMPI_MCA_osc=pt2pt
		'PMIX_MCA_pmdl_ompi_include_envars=MINE_*')

	write_module_for_the_build
	after 'module load weft; module unload weft' | diff <(after true) -
	after 'module load weft; module unload weft' "${own[@]}" | diff <(after true "${own[@]}") -
}

test_module_holds_nothing_of_who_built_it() {
	write_module /opt/weft/lib/libfabric /opt/weft/bin
	env PATH="/home/builder/bin:$PATH" FI_PROVIDER='weft;ofi_rxm' FI_PROVIDER_PATH=/home/builder \
		FI_LOG_LEVEL=debug OMPI_MCA_osc=rdma OMPI_MCA_mca_base_env_list_internal=BUILDER \
		"$src/packaging/write-modulefile" 1.0 /opt/weft/lib/libfabric /opt/weft/bin |
		diff modules/weft/1.0 -
	after 'module load weft' >loaded
	expect_match loaded '^PATH=/opt/weft/bin:/home/user/bin:/usr/bin:/bin$'
	expect_match loaded '^FI_PROVIDER_PATH=/opt/weft/lib/libfabric$'
}

test_folders_may_have_any_name() {
	local prefix='/opt/Zürich [a] {b $c "d" \e'

	write_module "$prefix/lib" "$prefix/bin"
	after 'module load weft' LC_ALL=C.UTF-8 >loaded
	grep -Fx "FI_PROVIDER_PATH=$prefix/lib" loaded
}

tap_main "$@"
