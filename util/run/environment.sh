# shellcheck shell=bash disable=SC2154 # The folders and options are weft-run's variables.
# The environment that makes libfabric and each MPI use weft, or fail.
#
# A script may start any launcher, so one environment serves them all, Open MPI 4 and 5 included.

environment_names=()

# environment_export NAME VALUE: set it, and note it for --print-env.
environment_export() {
	export "$1=$2"
	[[ " ${environment_names[*]} " == *" $1 "* ]] || environment_names+=("$1")
}

# Set a variable that keeps the job on weft, and say so if that overrules the user.
environment_force() {
	[[ -z ${!1-} || ${!1} == "$2" ]] || say "using $1=$2 in place of ${!1}"
	environment_export "$1" "$2"
}

# Set a variable unless the user has.
environment_default() {
	environment_force "$1" "${!1:-$2}"
}

# environment_prepend NAME SEPARATOR ITEM: put ITEM at the head of a list, unless it is there.
environment_prepend() {
	local list=${!1-}

	[[ $2$list$2 == *"$2$3$2"* ]] || list=$3${list:+$2$list}
	environment_export "$1" "$list"
}

# environment_remove NAME SEPARATOR ITEM: take ITEM off a list.
environment_remove() {
	local list=$2${!1-}$2

	[[ $list == *"$2$3$2"* ]] || return 0
	list=${list//"$2$3$2"/$2}
	list=${list#"$2"}
	environment_export "$1" "${list%"$2"}"
}

# Open MPI 4's mpirun gives its ranks each NAME or NAME=VALUE on this list, which its --tune files
# fill. Open MPI 5 ignores it. Unlike mca_base_env_list, it doesn't make the user's own -x an error.
environment_for_open_mpi_4() {
	environment_prepend OMPI_MCA_mca_base_env_list_internal ';' "$1"
}

# Open MPI 5 has only osc/rdma, over btl/ofi. In Open MPI 4 that crashes in compare-and-swap, so
# there osc/pt2pt is the default. osc/sm makes the shared windows of both.
# environment_set_one_sided PROVIDER COMMAND...
environment_set_one_sided() {
	local without_btl=OMPI_MCA_btl=self

	# An outer weft-run may have chosen otherwise.
	environment_remove OMPI_MCA_mca_base_env_list_internal ';' "$without_btl"
	# An exclusion, since naming a component that is not there is an error.
	environment_default OMPI_MCA_osc ^ucx
	if [[ ${OMPI_MCA_osc-} == ^* ]]; then
		environment_default OMPI_MCA_osc_rdma_mtls ofi
		# An idle btl/ofi would still cost each rank an endpoint, and a second at its end.
		[[ " ${*:2} " == *' btl '* ]] || environment_for_open_mpi_4 "$without_btl"
	elif [[ ,$OMPI_MCA_osc, == *,rdma,* ]]; then
		environment_prepend OMPI_MCA_osc , sm
		environment_force OMPI_MCA_osc_rdma_btls ofi
		# Open MPI 4.1 would pass it accumulates that it has no atomic for, and then abort.
		environment_default OMPI_MCA_osc_rdma_acc_use_amo 0
	else
		environment_force OMPI_MCA_btl self
		return
	fi
	environment_force OMPI_MCA_btl self,ofi
	environment_force OMPI_MCA_btl_ofi_provider_include "$1"
}

# environment_set_open_mpi PROVIDER COMMAND...
environment_set_open_mpi() {
	local name

	environment_force OMPI_MCA_pml cm
	environment_force OMPI_MCA_mtl ofi
	environment_force OMPI_MCA_mtl_ofi_provider_include "$1"

	# By default, mpirun hands no FI_* variable to other hosts. Open MPI 5 leaves that to PMIx.
	for name in "${!FI_@}"; do
		environment_for_open_mpi_4 "$name"
	done
	environment_default PMIX_MCA_pmdl_ompi_include_envars 'OMPI_*,OPAL_*'
	environment_prepend PMIX_MCA_pmdl_ompi_include_envars , 'FI_*'
	environment_set_one_sided "$@"
}

# The launchers of MPICH and Intel MPI hand the whole environment to other hosts.
# environment_set_mpich PROVIDER
environment_set_mpich() {
	environment_force MPIR_CVAR_CH4_NETMOD ofi
	environment_force I_MPI_OFI_PROVIDER "$1"
}

# The domain that needs no device. Call it first, so that launchers pass these on.
environment_set_local() {
	environment_force FI_WEFT_DEVICE shm
	[[ -z ${FI_WEFT_SHM-} ]] || environment_force FI_WEFT_SHM yes
}

# environment_set COMMAND...
environment_set() {
	local provider=weft with_alias='weft,verbs;ofi_rxm'

	[[ ${FI_PROVIDER-} != 'weft;'* || $FI_PROVIDER == *,* ]] || provider=$FI_PROVIDER
	if $as_verbs || [[ ${FI_PROVIDER-} == "$with_alias" && ${FI_PROVIDER_PATH-} == *"$alias_dir"* ]]; then
		[[ -e $alias_dir/libweft-verbs-fi.so ]] ||
			die "the plug-in $alias_dir/libweft-verbs-fi.so is missing; build or install weft first"
		# MPI keeps to weft's own name: Open MPI's btl/ofi refuses any with ofi_rxm in it.
		provider=weft
		[[ ${FI_PROVIDER-} != weft ]] || unset FI_PROVIDER
		environment_force FI_PROVIDER "$with_alias"
		environment_prepend FI_PROVIDER_PATH : "$alias_dir"
	else
		environment_force FI_PROVIDER "$provider"
	fi
	# Intel MPI's libfabric searches only the first folder.
	environment_remove FI_PROVIDER_PATH : "$provider_dir"
	environment_prepend FI_PROVIDER_PATH : "$provider_dir"
	environment_prepend PATH : "$program_path"
	environment_set_open_mpi "$provider" "$@"
	environment_set_mpich "$provider"
}

environment_print() {
	local name

	for name in "${environment_names[@]}"; do
		printf 'export %s=%q\n' "$name" "${!name}"
	done
}

# Refuse the launcher of an MPICH built without libfabric, which would ignore all of the above.
environment_check_launcher() {
	local launcher device

	launcher=$(realpath "$1")
	[[ $launcher == */mpiexec.hydra && -x ${launcher%/*}/mpichversion ]] || return 0
	device=$("${launcher%/*}/mpichversion" --device) || return 0
	device=${device##*[[:space:]]}
	[[ $device == *ofi* || $device == ch4 ]] ||
		die "$1 belongs to an MPICH built for $device, which cannot use weft;" \
			"use one built for ch4:ofi, or Open MPI"
}
