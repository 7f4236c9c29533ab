ACLOCAL_AMFLAGS = -I m4
AM_CPPFLAGS = -D_GNU_SOURCE -I$(top_srcdir)/include
AM_CFLAGS = -std=gnu11 -Wall -Wextra -Wno-unused-parameter -pthread

include_rdmadir = $(includedir)/rdma
include_rdma_HEADERS = include/rdma/fi_ext_weft.h

pkgconfigdir = $(libdir)/pkgconfig
pkgconfig_DATA = weft.pc

# Each folder's Makefile.include adds to these.
bin_PROGRAMS =
bin_SCRIPTS =
check_PROGRAMS =
check_LTLIBRARIES =
noinst_PROGRAMS =
noinst_LTLIBRARIES =
EXTRA_PROGRAMS =
dist_man_MANS =
TESTS =
CLEANFILES =
EXTRA_DIST = LICENSE autogen.sh

dist_man_MANS += man/fi_weft.7 man/fi_weft_keys.3 man/fi_weft_protect.3 man/fi_weft_stats.3
dist_doc_DATA = $(wildcard $(srcdir)/README.md $(srcdir)/docs/*.md)

include prov/weft/Makefile.include
include prov/weft/test/Makefile.include
include util/Makefile.include
include fabtests/Makefile.include
include examples/Makefile.include
include bench/Makefile.include
include packaging/Makefile.include
