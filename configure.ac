AC_PREREQ([2.69])
AC_INIT([weft], [0.1.0])
AC_CONFIG_AUX_DIR([config])
AC_CONFIG_MACRO_DIRS([m4])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([1.16 foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])
AC_DEFINE([WEFT_VERSION_MAJOR], m4_bpatsubst(AC_PACKAGE_VERSION, [\..*]), [For fi_info.])
AC_DEFINE([WEFT_VERSION_MINOR], m4_bpatsubst(AC_PACKAGE_VERSION, [^[0-9]*\.\([0-9]*\).*], [\1]),
	[For fi_info.])

AC_PROG_CC
AM_PROG_AR
LT_INIT([disable-static])

AC_ARG_WITH([libfabric],
	[AS_HELP_STRING([--with-libfabric=DIR], [use the libfabric installed under DIR])],
	[AS_CASE([$withval], [yes|no], [],
		[CPPFLAGS="-I$withval/include $CPPFLAGS"
		 LDFLAGS="-L$withval/lib $LDFLAGS"])])

dnl WEFT_NEED(header, library, function, Debian package): note a missing package and go on.
weft_missing=
AC_DEFUN([WEFT_NEED],
	[AC_CHECK_HEADER([$1],
		[AC_CHECK_LIB([$2], [$3], [:], [weft_missing="$weft_missing $4"])],
		[weft_missing="$weft_missing $4"])])
WEFT_NEED([rdma/providers/fi_prov.h], [fabric], [fi_getinfo], [libfabric-dev])
WEFT_NEED([infiniband/verbs.h], [ibverbs], [ibv_is_fork_initialized], [libibverbs-dev])
AS_IF([test "$ac_cv_header_infiniband_verbs_h" = yes],
	[AC_CHECK_HEADER([infiniband/mlx5dv.h], [], [weft_missing="$weft_missing libibverbs-dev"])])
WEFT_NEED([rdma/rdma_cma.h], [rdmacm], [rdma_establish], [librdmacm-dev])
AS_IF([test -n "$weft_missing"],
	[AC_MSG_ERROR([missing packages (Debian's names):$weft_missing])])

dnl libfabric searches the folder libfabric/ beside its own library, unless told otherwise.
AC_ARG_WITH([provider-dir],
	[AS_HELP_STRING([--with-provider-dir@<:@=DIR@:>@],
		[install the plug-in in DIR or, with no DIR, in the folder that libfabric searches
		 @<:@LIBDIR/libfabric@:>@])], [], [with_provider_dir=no])
AS_CASE([$with_provider_dir],
	[no], [providerdir='${libdir}/libfabric'],
	[yes], [AS_CASE([$with_libfabric],
			[""|yes|no], [providerdir=$(pkg-config --variable=libdir libfabric)],
			[providerdir=$with_libfabric/lib])
		AS_IF([test -z "$providerdir"],
			[AC_MSG_ERROR([cannot find libfabric's folder: install pkg-config, or give --with-provider-dir=DIR])])
		providerdir=$providerdir/libfabric],
	[/*], [providerdir=$with_provider_dir],
	[AC_MSG_ERROR([--with-provider-dir needs an absolute path, not $with_provider_dir])])
AC_SUBST([providerdir])

AC_ARG_WITH([modulefiles-dir],
	[AS_HELP_STRING([--with-modulefiles-dir=DIR],
		[install the environment module under DIR @<:@DATADIR/modulefiles@:>@])],
	[AS_CASE([$withval], [/*], [modulefilesdir=$withval],
		[AC_MSG_ERROR([--with-modulefiles-dir needs an absolute path, not $withval])])],
	[modulefilesdir='${datadir}/modulefiles'])
AC_SUBST([modulefilesdir])

AC_ARG_WITH([isal],
	[AS_HELP_STRING([--without-isal], [leave out protected transfers, which need ISA-L])])
have_isal=no
AS_IF([test "$with_isal" != no],
	[AC_CHECK_HEADER([isa-l/crc.h], [AC_CHECK_LIB([isal], [crc16_t10dif], [have_isal=yes])])])
AS_IF([test "$have_isal" = yes],
	[AC_DEFINE([HAVE_ISAL], [1], [ISA-L is available.])
	 AC_SUBST([ISAL_LIBS], [-lisal])],
	[test "$with_isal" = yes], [AC_MSG_ERROR([missing package: libisal-dev])],
	[AC_MSG_NOTICE([no ISA-L (libisal-dev): protected transfers will answer -FI_ENOSYS])])
AM_CONDITIONAL([HAVE_ISAL], [test "$have_isal" = yes])

have_jansson=no
AC_CHECK_HEADER([jansson.h], [AC_CHECK_LIB([jansson], [json_sprintf], [have_jansson=yes])])
AS_IF([test "$have_jansson" = no],
	[AC_MSG_NOTICE([no Jansson (libjansson-dev): weft-perf will not be built])])
AM_CONDITIONAL([HAVE_JANSSON], [test "$have_jansson" = yes])

have_cmocka=no
AC_CHECK_LIB([cmocka], [_cmocka_run_group_tests], [have_cmocka=yes],
	[AC_MSG_NOTICE([no cmocka (libcmocka-dev): the unit tests will not be built])])
AM_CONDITIONAL([HAVE_CMOCKA], [test "$have_cmocka" = yes])

AC_CONFIG_FILES([Makefile weft.pc])
AC_OUTPUT
