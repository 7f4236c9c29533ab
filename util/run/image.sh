# shellcheck shell=bash disable=SC2154 # script_dir and device are weft-run's.
# Makes the guest's kernel and initramfs from Debian's kernel package, once, and caches them.

image_modules=(virtio_pci virtio_console virtio_net 9pnet_virtio 9p overlay dummy veth bridge
	sch_netem crc32_generic rdma_rxe rdma_ucm ib_uverbs)
image_apt=() # The options with which apt has found the kernel.

# Name the Debian package of each missing program; arguments are PROGRAM:PACKAGE.
image_need() {
	local pair missing=()

	for pair; do
		type -P "${pair%:*}" >/dev/null || missing+=("${pair#*:}")
	done
	((${#missing[@]} == 0)) || die "the guest needs more packages: apt-get install ${missing[*]}"
}

# image_try_download [APT_OPTION]...
# Soft-RoCE is sound from Linux 6.12, which Debian 12 has under a name of its own.
image_try_download() {
	local meta package

	# shellcheck disable=SC2034 # siw.sh reads it.
	image_apt=("$@")
	for meta in linux-image-6.12-amd64 linux-image-amd64; do
		package=$(LC_ALL=C apt-cache "$@" depends "$meta" |
			awk '/Depends: linux-image/ && !found++ { print $2 }') || continue
		dpkg --compare-versions "${package#linux-image-}" ge 6.12 || continue
		apt-get "$@" -qq -o Acquire::Retries=3 download "$package" && return
	done
	return 1
}

# The machine's package lists may be stale, or lack the security updates in which Debian 12 has that
# kernel. Then fetch that one list, from the machine's own mirror, without changing its set-up.
image_download_kernel() {
	local own_list=(-o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD/lists"
		-o "Dir::Etc::SourceList=$PWD/sources.list" -o Dir::Etc::SourceParts=/dev/null)

	say "fetching Debian's kernel for the guest (once)"
	if ! image_try_download &>apt.log; then
		mkdir -p lists/partial
		# shellcheck disable=SC2016 # These are apt's variables.
		apt-get indextargets --no-release-info --format '$(REPO_URI)' |
			sed -nE 's,(.*/debian)(-security)?/$,deb \1-security bookworm-security main,p' |
			sort -u >sources.list
		apt-get "${own_list[@]}" -qq update &>>apt.log || true
		image_try_download "${own_list[@]}" &>>apt.log ||
			die "apt cannot fetch Linux 6.12 for the guest ($(tail -n 1 apt.log));" \
				"enable Debian's security updates, then run apt-get update"
	fi
	dpkg -x ./*.deb kernel
	[[ -d kernel/lib ]] || ln -s usr/lib kernel/lib
}

# An emulated processor takes seconds to decompress a kernel, so try that here. The boot header has
# the count of set-up sectors, then the offset and length of the payload, which ends with its size.
image_unpack_kernel() {
	local sectors offset length

	sectors=$(od -An -tu1 -j497 -N1 "$1")
	read -r offset length < <(od -An -tu4 -j584 -N8 "$1")
	dd if="$1" of=payload bs=1M skip=$(((sectors + 1) * 512 + offset)) count=$((length - 4)) \
		iflag=skip_bytes,count_bytes status=none
	zstd -dc payload >"$2" 2>/dev/null || cp "$1" "$2"
}

image_pack_initramfs() {
	local module file

	mkdir -p root/{bin,modules,proc,host}
	depmod -b kernel "$1"
	for module in "${image_modules[@]}"; do
		modprobe -C /dev/null -d "$PWD/kernel" -S "$1" --show-depends "$module" 2>/dev/null || true
	done | awk '$1 == "insmod" && !seen[$0]++ { sub(/^insmod /, ""); print }' |
		while read -r file; do
			module=$(basename "${file%.xz}")
			xz -dcf "$file" >"root/modules/$module"
			echo "$module" >>root/modules/order
		done
	cp "$(type -P busybox)" root/bin/busybox
	install -m 755 "$script_dir/guest-init" root/init
	(cd root && find . | cpio -o -H newc -R 0:0 --quiet) >"$2"
}

# Build the image in a scratch folder, and move it to its place in one step.
image_build() (
	local stage=$1.new release

	image_need apt-get:apt busybox:busybox-static depmod:kmod cpio:cpio xz:xz-utils
	[[ $device != siw ]] || siw_need
	! ldd "$(type -P busybox)" &>/dev/null ||
		die "the guest needs a static busybox: apt-get install busybox-static"
	rm -rf "$stage"
	trap 'rm -rf "$stage"' EXIT
	mkdir -p "$stage/image"
	cd "$stage" || exit
	image_download_kernel
	release=$(ls kernel/lib/modules)
	image_unpack_kernel "kernel/boot/vmlinuz-$release" image/kernel
	if [[ $device == siw ]]; then
		siw_build "$release" "$(dpkg -f linux-image-*.deb Version)"
		image_modules+=(crc32c_generic siw)
	fi
	image_pack_initramfs "$release" image/initramfs
	mv image "$1"
)

# Set $image to the folder that holds "kernel" and "initramfs". Its name follows its recipe.
image_find() {
	local cache=${WEFT_RUN_CACHE:-${XDG_CACHE_HOME:-${HOME:-/tmp}/.cache}/weft} recipe lock
	local steps=(image.sh guest-init)

	[[ $device != siw ]] || steps+=(siw.sh)
	recipe=$(cat "${steps[@]/#/$script_dir/}" | cksum)
	image=$(realpath -m "$cache/guest-$device-${recipe%% *}")
	[[ ! -d $image ]] || return 0
	mkdir -p "$cache" 2>/dev/null || true
	[[ -w $cache ]] || die "cannot write to $cache; name another folder in WEFT_RUN_CACHE"
	exec {lock}>"$cache/lock-$device"
	flock "$lock"
	[[ -d $image ]] || image_build "$image"
	exec {lock}>&-
}
