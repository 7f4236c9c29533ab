# shellcheck shell=bash disable=SC2154 # image_apt is image.sh's.
# Builds Soft-iWARP's module for the guest's kernel, since Debian's packages leave it out.

siw_need() {
	image_need make:make gcc:gcc objcopy:binutils
}

# The kernel's headers and its build tools, unpacked beside it, and the one folder of its source.
# siw_download RELEASE VERSION
siw_download() {
	local series package packages=("linux-headers-$1")

	series=$(cut -d. -f1,2 <<<"$1")
	mapfile -t -O 1 packages < <(LC_ALL=C apt-cache "${image_apt[@]}" depends "linux-headers-$1" |
		awk '/Depends: linux-(headers|kbuild)-/ { print $2 }')
	packages+=("linux-source-$series")
	apt-get "${image_apt[@]}" -qq -o Acquire::Retries=3 download "${packages[@]/%/=$2}" &>apt.log ||
		die "apt cannot fetch the source and headers of Linux $1 ($(tail -n 1 apt.log));" \
			"run apt-get update"
	for package in linux-{headers,kbuild}-*.deb; do
		dpkg -x "$package" kernel
	done
	mkdir siw
	dpkg --fsys-tarfile linux-source-*.deb | tar xO --wildcards '*.tar.xz' | xz -dc -T0 |
		tar x -C siw --strip-components=5 "linux-source-$series/drivers/infiniband/sw/siw" ||
		die "cannot unpack Soft-iWARP from linux-source-$series; check the free space in $PWD"
}

# Add the module to the kernel that is unpacked in the current folder.
# siw_build RELEASE VERSION
siw_build() {
	local headers=$PWD/kernel/usr/src/linux-headers-$1 common

	say "building Soft-iWARP from Debian's kernel source (once; about 170 MB to fetch)"
	siw_download "$@"
	common=$(compgen -G "$PWD/kernel/usr/src/linux-headers-*-common")
	# The caller's flags and compiler are not the kernel's.
	env -i PATH="$PATH" make -j "$(nproc)" -C "$common" O="$headers" M="$PWD/siw" CC=gcc \
		CONFIG_RDMA_SIW=m CONFIG_DEBUG_INFO_BTF_MODULES= KCFLAGS=-g0 modules &>make.log || {
		tail -n 20 make.log >&2
		die "cannot build Soft-iWARP for Linux $1; it needs: apt-get install gcc make libelf1"
	}
	install -D -m 644 siw/siw.ko "kernel/lib/modules/$1/extra/siw.ko"
}
