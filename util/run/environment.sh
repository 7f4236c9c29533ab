# shellcheck shell=bash
# The environment that makes libfabric, Open MPI and MPICH use weft, or fail.

environment_names=()

# Set a variable that keeps the job on weft, and say so if that overrules the user.
environment_force() {
	[[ -z ${!1-} || ${!1} == "$2" ]] || say "using $1=$2 in place of ${!1}"
	export "$1=$2"
	environment_names+=("$1")
}

# Set a variable unless the user has.
environment_default() {
	environment_force "$1" "${!1:-$2}"
}

# environment_prepend NAME SEPARATOR ITEM: put ITEM at the head of a list, unless it is there.
environment_prepend() {
	local list=${!1-}

	[[ $2$list$2 == *"$2$3$2"* ]] || export "$1=$3${list:+$2$list}"
	[[ " ${environment_names[*]} " == *" $1 "* ]] || environment_names+=("$1")
}

# osc/rdma, over btl/ofi, is only for those who ask: see weft-run(1).
environment_set_one_sided() {
	environment_default OMPI_MCA_osc sm,pt2pt
	if [[ ,${OMPI_MCA_osc-}, != *,rdma,* ]]; then
		environment_force OMPI_MCA_btl self
		return
	fi
	environment_force OMPI_MCA_btl self,ofi
	environment_force OMPI_MCA_btl_ofi_provider_include "$FI_PROVIDER"
	environment_force OMPI_MCA_osc_rdma_btls ofi
	# Open MPI 4.1 would pass it accumulates that it has no atomic for, and then abort.
	environment_default OMPI_MCA_osc_rdma_acc_use_amo 0
}

environment_set_open_mpi() {
	local name

	environment_force OMPI_MCA_pml cm
	environment_force OMPI_MCA_mtl ofi
	environment_force OMPI_MCA_mtl_ofi_provider_include "$FI_PROVIDER"
	environment_set_one_sided

	# mpirun hands only OMPI_* to other hosts. This is the list that its --tune files fill:
	# unlike mca_base_env_list, it doesn't make the user's own -x an error.
	for name in "${!FI_@}"; do
		environment_prepend OMPI_MCA_mca_base_env_list_internal ';' "$name"
	done
}

# MPICH's launcher hands the whole environment to other hosts.
environment_set_mpich() {
	environment_force MPIR_CVAR_CH4_NETMOD ofi
	environment_default MPIR_CVAR_NOLOCAL 1
}

# environment_set PROVIDER_DIR PROGRAM_PATH
environment_set() {
	local provider=weft

	[[ ${FI_PROVIDER-} != 'weft;'* || $FI_PROVIDER == *,* ]] || provider=$FI_PROVIDER
	environment_force FI_PROVIDER "$provider"
	environment_prepend FI_PROVIDER_PATH : "$1"
	environment_prepend PATH : "$2"
	environment_set_open_mpi
	environment_set_mpich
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
