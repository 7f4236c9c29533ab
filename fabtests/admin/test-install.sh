#!/usr/bin/env bash
# Install weft each way that docs/install.md gives, delete its source, and run the main job.
# Builds are unoptimised, to save time. Nothing is installed outside a scratch folder or a guest.
# shellcheck disable=SC2317 # tap_main calls the cases.
: "${src:?}" "${build:?}"
# shellcheck source=fabtests/driver/tap.sh
. "$src/fabtests/driver/tap.sh"

version=$(sed -n 's/^#define PACKAGE_VERSION "\(.*\)"/\1/p' "$build/config.h")
release=weft-$version
modules_init=/usr/share/modules/init/bash
unset FI_PROVIDER FI_PROVIDER_PATH MAKEFLAGS MAKELEVEL

run() {
	expect_status 0 "$@"
}

# Cases run side by side, and `make dist` works in the build tree.
unpack_release() {
	(
		flock 9
		run make -C "$build" dist
		mv "$build/$release.tar.gz" .
	) 9<"$build/config.status"
	tar xzf "$release.tar.gz"
}

# configure SOURCE_DIR OPTION...: into ./objects, for ./prefix.
configure() {
	mkdir -p objects
	run env -C objects "$PWD/$1/configure" --prefix="$PWD/prefix" CFLAGS=-O0 "${@:2}"
}

# Writes ./job: a check-up, a ping-pong and an MPI job.
prepare_job() {
	type -P mpicc.openmpi || skip "Open MPI is not installed"
	run mpicc.openmpi -o ring "$src/fabtests/mpi/ring.c"
	cp "$src/util/run/pingpong" .
	cat >job <<-'JOB'
		set -e
		weft-doctor
		./pingpong -p weft -e rdm -m tagged -I 10 -S 64
		OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 \
			weft-run mpirun.openmpi --oversubscribe -n 2 ./ring
	JOB
}

# expect_job_done PROVIDER_DIR
expect_job_done() {
	expect_match out "^ok +plug-in +libfabric loads $1/libweft-fi.so"
	expect_match out '^64 +10 +=10 '
	expect_match out '^ring: the token made 20 hops'
}

# expect_package_files LIST_FILE LIBDIR MODULEFILES_DIR
expect_package_files() {
	local file

	for file in /usr/bin/weft-{run,doctor,perf} "$2"/{libfabric/libweft-fi.so,pkgconfig/weft.pc} \
		"$2"/weft/{as-verbs/libweft-verbs-fi.so,weft-try-mpi} "$3/weft/$version" \
		/usr/include/rdma/fi_ext_weft.h /usr/share/weft/run/environment.sh \
		/usr/share/man/man7/fi_weft.7 /usr/share/doc/weft/{clients.md,examples/tagged.c}; do
		grep -qxF -e "$file" -e "$file.gz" "$1" || fail "the package lacks $file"
	done
	! grep '\.la$' "$1" || fail "the package has libtool's files"
}

# build_example NAME: from the installed sources, header and pkg-config file.
build_example() {
	local examples=prefix/share/doc/weft/examples flags

	read -ra flags < <(PKG_CONFIG_PATH=prefix/lib/pkgconfig pkg-config --cflags --libs weft)
	run cc -pthread -o "$1" "$examples/$1.c" "$examples/common.c" "${flags[@]}"
}

test_tarball_installs_and_runs() {
	prepare_job
	unpack_release
	configure "$release"
	run make -C objects -j2 install

	# A packager's staging folder gets the same files, and uninstalling leaves none.
	run make -C objects install DESTDIR="$PWD/stage"
	diff -r prefix "stage$PWD/prefix"
	run make -C objects uninstall DESTDIR="$PWD/stage"
	[[ -z $(find stage ! -type d) ]] || fail "uninstall left: $(find stage ! -type d)"
	rm -rf "$release" objects

	run nm -D --defined-only --format=just-symbols prefix/lib/libfabric/libweft-fi.so
	[[ $(<out) == fi_prov_ini ]] || fail "the plug-in exports: $(<out)"
	for program in prefix/bin/*; do
		run "$program" --version
		[[ -e prefix/share/man/man1/${program##*/}.1 ]] || fail "$program has no manual page"
	done
	[[ -e prefix/share/man/man7/fi_weft.7 && -e prefix/share/doc/weft/migrating.md ]]

	# libfabric does not search this prefix, and weft-doctor knows the cure.
	expect_status 1 env FI_PROVIDER_PATH=/nonexistent prefix/bin/weft-doctor
	expect_match out "cure: export FI_PROVIDER_PATH=$PWD/prefix/lib/libfabric"

	build_example stats
	echo ./stats >>job
	# From here on, the installed module alone must be enough.
	[[ ! -e $modules_init ]] || cat >>job <<-JOB
		env -i PATH=/usr/bin:/bin bash -ec '. $modules_init
			module use "$PWD/prefix/share/modulefiles"; module load weft; weft-doctor; ./stats'
	JOB
	run prefix/bin/weft-run -t 400 bash job
	expect_job_done "$PWD/prefix/lib/libfabric"
	expect_match out '^eager +3 messages'
}

test_clone_installs_and_runs_without_optional_packages() {
	git -C "$src" rev-parse --verify -q HEAD:./configure.ac || skip "not a git checkout"
	prepare_job
	run git clone "file://$src" clone
	run clone/autogen.sh
	configure clone --without-isal ac_cv_header_jansson_h=no \
		ac_cv_lib_cmocka__cmocka_run_group_tests=no
	expect_match out 'no cmocka'
	run make -C objects -j2 install
	rm -rf clone objects

	build_example protect
	echo '! ./protect 2>&1' >>job
	run prefix/bin/weft-run -t 400 bash job
	expect_job_done "$PWD/prefix/lib/libfabric"
	expect_match out 'FI_WEFT_PROTECT_OPS.*Function not implemented'
}

# The package goes into a guest's copy of the system, where FI_PROVIDER alone must be enough.
test_debian_package_installs_and_runs() {
	type -P dh || skip "debhelper is not installed"
	prepare_job
	unpack_release
	run env -C "$release" DEB_BUILD_OPTIONS='noopt nocheck parallel=2' dpkg-buildpackage -b -uc
	rm -rf "$release"
	dpkg-deb --fsys-tarfile "weft_${version}"_*.deb | tar t | cut -c2- >files
	expect_package_files files "$(pkg-config --variable=libdir libfabric)" /usr/share/modules/modulefiles
	cat >in-guest <<-JOB
		set -e
		for dir in /usr /var/lib/dpkg; do
			mkdir -p /run/layer\$dir/{upper,work}
			mount -t overlay -o lowerdir=\$dir,upperdir=/run/layer\$dir/upper,workdir=/run/layer\$dir/work layer \$dir
		done
		dpkg --log=/dev/null --no-triggers --install weft_${version}_*.deb
		FI_PROVIDER=weft bash job
	JOB
	run "$build/util/run/weft-run" --guest -t 500 \
		env -u FI_PROVIDER -u FI_PROVIDER_PATH PATH=/usr/sbin:/usr/bin bash in-guest
	expect_job_done "$(pkg-config --variable=libdir libfabric)/libfabric"
}

test_rpm_builds_and_has_every_file() {
	local libdir

	type -P rpmbuild || skip "rpm is not installed"
	unpack_release
	libdir=$(rpm --eval '%{_libdir}')
	run rpmbuild -tb --define "_topdir $PWD/rpm" --define "_dbpath $PWD/rpm/db" \
		--define 'optflags -O0' --define '_smp_mflags -j2' "$release.tar.gz"
	mv rpm/RPMS/*/"$release"-1*.rpm weft.rpm
	rpm --dbpath "$PWD/rpm/db" --query --list --package weft.rpm >files
	expect_package_files files "$libdir" /usr/share/modulefiles

	# libfabric loads the packaged plug-in, and no script names a folder of the build.
	mkdir root
	rpm2cpio weft.rpm | env -C root cpio --extract --make-directories --quiet
	run env FI_PROVIDER_PATH="$PWD/root$libdir/libfabric" fi_info -e
	expect_match out FI_WEFT_DEVICE
	expect_match "root/usr/share/modulefiles/weft/$version" "FI_PROVIDER_PATH \"$libdir/libfabric\""
	! grep -rIlF "$PWD" root || fail "those files name the build's folder"
}

test_distcheck_passes() {
	unpack_release
	configure "$release"
	run make -C objects -j2 distcheck DISTCHECK_CONFIGURE_FLAGS=CFLAGS=-O0
	expect_match out 'ready for distribution'
}

test_tarball_has_every_file_of_the_checkout() {
	git -C "$src" rev-parse --verify -q HEAD:./configure.ac || skip "not a git checkout"
	unpack_release
	git -C "$src" ls-files ':!:.*' | while read -r file; do
		[[ -e $release/$file ]] || echo "$file"
	done >missing
	[[ ! -s missing ]] || fail "add to EXTRA_DIST: $(<missing)"
}

test_configure_names_each_missing_package() {
	unpack_release
	expect_status 1 env -C "$release" ./configure ac_cv_header_rdma_providers_fi_prov_h=no \
		ac_cv_header_infiniband_verbs_h=no ac_cv_lib_rdmacm_rdma_establish=no
	expect_match err 'missing packages.*libfabric-dev libibverbs-dev librdmacm-dev'
	expect_status 1 env -C "$release" ./configure --with-isal ac_cv_header_isa_l_crc_h=no
	expect_match err 'missing package.*libisal-dev'
}

test_unit_tests_are_skipped_until_cmocka_is_found() {
	local run_tests=("$release/fabtests/driver/run-tests" --build objects)

	unpack_release
	ac_cv_lib_cmocka__cmocka_run_group_tests=no configure "$release"
	run make -C objects fabtests/unit.list
	expect_status 1 "${run_tests[@]}" unit
	expect_match out 'SKIP no cmocka: install libcmocka-dev'

	run env -C objects ./config.status --recheck
	run make -C objects fabtests/unit.list
	run "${run_tests[@]}" --list unit
	expect_match out '^unit\.match '
}

test_configure_finds_the_folder_that_libfabric_searches() {
	unpack_release
	configure "$release" --with-provider-dir
	folder=$(pkg-config --variable=providerdir objects/weft.pc)
	run fi_info -e
	expect_match out "\\(default: $folder\\)"
	expect_status 1 env -C "$release" ./configure --with-provider-dir=relative
	expect_match err 'needs an absolute path'
}

tap_main "$@"
