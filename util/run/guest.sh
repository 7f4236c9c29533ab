# shellcheck shell=bash disable=SC2154 # The options are weft-run's variables.
# The host's side of a guest: starts QEMU, and passes on input, output, signals and exit status.

guest_pids=()
guest_stopped_by=
guest_most_boots=3

# KVM can be present and yet not work, inside a virtual machine whose processor doesn't offer it.
guest_processor() {
	if [[ -r /dev/kvm && -w /dev/kvm ]] && grep -qwE 'vmx|svm' /proc/cpuinfo; then
		echo -accel kvm -cpu host
	else
		# Emulation is slow at byte-wise string moves, five-level paging and access checks.
		echo -accel tcg,thread=multi -cpu max,erms=off,la57=off,smap=off,pku=off
	fi
}

# What the command finds in a guest, beyond the caller's environment.
guest_set_environment() {
	export WEFT_RUN_GUEST=$guests TMPDIR=/tmp
	export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
	# hwloc's plug-ins are slow to load, and look for hardware that the guest doesn't have.
	environment_default HWLOC_PLUGINS_PATH /nonexistent
	# Ranks usually outnumber the guest's processors.
	environment_default OMPI_MCA_rmaps_base_oversubscribe 1
	environment_default PRTE_MCA_rmaps_default_mapping_policy slot:oversubscribe
	environment_default OMPI_MCA_mpi_yield_when_idle 1
	environment_default MPIR_CVAR_CH4_PROGRESS_THROTTLE 1
	environment_default I_MPI_THREAD_YIELD 2
	if ((guests > 1)); then
		environment_prepend PATH : /run/weft/bin
		export OMPI_MCA_orte_default_hostfile=/run/weft/hosts.openmpi
		export PRTE_MCA_prte_default_hostfile=/run/weft/hosts.openmpi
		export I_MPI_HYDRA_HOST_FILE=/run/weft/hosts.mpich
		export HYDRA_HOST_FILE=/run/weft/hosts.mpich HYDRA_LAUNCHER_EXEC=/run/weft/bin/ssh
	fi
}

guest_write_job() {
	local dir

	# Parents come before their children, so that no mount hides another. The root stays read-only.
	mapfile -d '' shares < <(realpath -z -- "${shares[@]}" | grep -zvx / | LC_ALL=C sort -zu)
	for dir in "${shares[@]}"; do
		case $dir in
		/run | /dev | /proc | /proc/* | /sys | /sys/*)
			die "a guest cannot share $dir; start from another folder"
			;;
		esac
	done
	declare -p guests device cpus shares >"$job/settings"
	(
		guest_set_environment
		export -p
		printf 'cd %q || exit 125\nexec' "$PWD"
		printf ' %q' "$@"
		echo
	) >"$job/command"
	cp "$script_dir"/guest-{boot,shell} "$job"
	chmod +x "$job/guest-shell"
	touch "$job"/{stdout,stderr}
	mkfifo "$job"/signals.{in,out}
}

# guest_share TAG DIR [OPTION]: add a folder to the caller's QEMU arguments.
guest_share() {
	qemu+=(-virtfs "local,mount_tag=$1,path=${2//,/,,},security_model=none,multidevs=remap${3-}")
}

# Become guest number $1. It has a session of its own, so that Ctrl-C reaches the command and not
# QEMU, and it dies with weft-run.
guest_exec() {
	local number=$1 index qemu
	# With random addresses, the emulator would translate every library anew for every process.
	local kernel_options=(console=ttyS0 quiet oops=panic panic=-1 mitigations=off init_on_alloc=0
		norandmaps cryptomgr.notests no_timer_check audit=0 "weft_guest=$number")

	# When the kernel patches its code, QEMU before 8.1 may run the old code on another processor,
	# and the guest dies with "Oops: int3". So the guest boots on one processor, and guest-boot starts
	# the others last. Nor is the kernel to patch itself for them, or for a clock that it distrusts.
	kernel_options+=(maxcpus=1 noreplace-smp tsc=reliable)

	read -ra qemu < <(guest_processor)
	qemu+=(-nodefaults -display none -no-reboot -smp "$cpus" -m "$memory"
		-kernel "$image/kernel" -initrd "$image/initramfs" -append "${kernel_options[*]}"
		-serial "file:console.$number")
	guest_share root / ,readonly=on
	guest_share job "$job"
	for index in "${!shares[@]}"; do
		guest_share "share$index" "${shares[index]}"
	done
	if ((number == 1)); then
		qemu+=(-serial pipe:signals -device virtio-serial -chardev 'stdio,id=input,signal=off'
			-device 'virtserialport,chardev=input,nr=1')
	fi
	if ((guests > 1)); then
		qemu+=(-device "virtio-net-pci,netdev=link,mac=52:54:00:00:00:0$number,romfile="
			-netdev "stream,id=link,addr.type=unix,addr.path=link,server=$(
				((number == 1)) && echo on || echo off)")
	fi
	cd "$job" || exit
	exec setpriv --pdeathsig KILL setsid qemu-system-x86_64 "${qemu[@]}" &>"qemu.$number"
}

# Set $input to the descriptor of the command's input. QEMU reads none of it before the command starts.
guest_open_input() {
	# QEMU would change the modes of a descriptor that others share, so it gets a pipe.
	if [[ -t 0 || ! -e /dev/fd/0 ]]; then
		exec {input}</dev/null
	else
		exec {input}< <(exec setpriv --pdeathsig KILL cat 2>/dev/null)
	fi
}

guest_start() {
	rm -f "$job"/{link,ready.*,console.*}
	guest_exec 1 <&"$input" &
	guest_pids+=($!)
	((guests > 1)) || return 0
	while [[ ! -S $job/link ]] && kill -0 "${guest_pids[0]}" 2>/dev/null; do sleep 0.1; done
	guest_exec 2 </dev/null &
	guest_pids+=($!)
}

guest_kill() {
	((${#guest_pids[@]} == 0)) || kill -KILL "${guest_pids[@]}" 2>/dev/null || true
}

guest_signal() {
	echo "$1" 1<>"$job/signals.in"
}

# The first signal goes to the command. One that comes earlier or later ends the guest.
guest_interrupt() {
	if [[ -e $job/started && -z $guest_stopped_by ]]; then
		guest_signal "$1"
	else
		guest_kill
	fi
	guest_stopped_by=$1
}

# Copy a stream of the command's until the guest ends. If our reader leaves, the command hears of it.
guest_relay() {
	trap '' INT TERM HUP
	tail -c +1 -f -s 0.1 --pid="${guest_pids[0]}" "$job/$1" 2>/dev/null || guest_signal PIPE
}

guest_give_up() {
	# Without the guesses in a call trace, which would crowd out its cause.
	grep -ahv ']  ? ' "$job"/qemu.* "$job"/console.* 2>/dev/null | tail -n 80 >&2 || true
	die "$1; its last words are above"
}

# Wait until a guest ends, or the time limit does. The limit counts from the command's start.
guest_wait() {
	local deadline=$((SECONDS + 600)) started=false pid

	while :; do
		for pid in "${guest_pids[@]}"; do
			kill -0 "$pid" 2>/dev/null || return 0
		done
		if ! $started && [[ -e $job/started ]]; then
			started=true deadline=$((limit ? SECONDS + limit + 1 : 0))
		elif ((deadline && SECONDS >= deadline)); then
			$started || guest_give_up "the guest did not boot in 10 minutes"
			! $timed_out || return 0
			timed_out=true deadline=$((SECONDS + 10))
			guest_signal TERM
		fi
		# Bash can lose a SIGINT that comes just as a foreground command ends.
		sleep 0.2 &
		wait $! || true
	done
}

# One life of the guests, from their boot until the first of them ends.
guest_live() {
	local signal relays=()

	for signal in INT TERM HUP; do
		# shellcheck disable=SC2064 # The name is meant to expand now.
		trap "guest_interrupt $signal" "$signal"
	done
	guest_start
	disown -a
	guest_relay stdout &
	relays+=($!)
	guest_relay stderr >&2 &
	relays+=($!)
	guest_wait
	guest_kill
	guest_pids=()
	trap - INT TERM HUP
	wait "${relays[@]}"
}

# Run a command in the guest, and exit as it did.
guest_run() {
	local timed_out=false input boot

	[[ $(uname -m) == x86_64 ]] || die "the guest needs an x86-64 host; see rdma_rxe in rdma-link(8)"
	PATH=$PATH:/usr/sbin:/sbin
	image_need qemu-system-x86_64:qemu-system-x86 rdma:iproute2
	image_find
	job=$(realpath "$(mktemp -d -t weft-run.XXXXXX)")
	trap 'guest_kill; rm -rf "$job"' EXIT
	guest_write_job "$@"
	guest_open_input

	# A command that has started may have had effects, so it is never started twice.
	for ((boot = 1; ; boot++)); do
		guest_live
		[[ ! -e $job/started && -z $guest_stopped_by ]] || break
		((boot < guest_most_boots)) ||
			guest_give_up "the guest died $boot times before the command started"
		say "the guest died before the command started: booting it again"
	done

	if $timed_out; then
		say "stopped after $limit s"
		exit 124
	fi
	[[ ! -s $job/status ]] || exit "$(<"$job/status")"
	[[ -z $guest_stopped_by ]] || exit $((128 + $(kill -l "$guest_stopped_by")))
	guest_give_up "the guest stopped before the command finished"
}
