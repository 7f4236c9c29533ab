# From the tarball that `make dist` writes: rpmbuild -tb weft-VERSION.tar.gz
# Add "--without isal" where ISA-L is not packaged; protected transfers are then left out.
%bcond_without isal

Name:           weft
Version:        0.1.0
Release:        1%{?dist}
Summary:        libfabric provider for InfiniBand, RoCE and iWARP
License:        BSD-2-Clause
Source0:        %{name}-%{version}.tar.gz

# Other systems have rpmbuild but keep no RPM database. There configure names what is missing.
%if 0%{?fedora} || 0%{?rhel} || 0%{?suse_version}
BuildRequires:  gcc
BuildRequires:  make
BuildRequires:  pkgconfig(jansson)
BuildRequires:  pkgconfig(libfabric) >= 1.17
BuildRequires:  pkgconfig(libibverbs)
BuildRequires:  pkgconfig(librdmacm)
%if %{with isal}
BuildRequires:  pkgconfig(libisal)
%endif
%endif
Requires:       libfabric >= 1.17
Recommends:     rdma-core

# The plug-ins are for libfabric to load, and no other package can link them.
%global __provides_exclude_from ^%{_libdir}/(libfabric|%{name})/.*\\.so$

%description
weft gives libfabric programs and MPI connected, reliable-datagram and
datagram endpoints straight on libibverbs. Choose it with FI_PROVIDER=weft.

The package also has the header of weft's extensions, an environment module and
three programs: weft-run starts a job over weft, weft-doctor checks a host, and
weft-perf measures latency and bandwidth.

%prep
%setup -q

%build
%configure --docdir=%{_docdir}/%{name} --with%{!?with_isal:out}-isal
%make_build

%install
%make_install
find %{buildroot} -name '*.la' -delete

%files
%license LICENSE
%{_bindir}/weft-doctor
%{_bindir}/weft-perf
%{_bindir}/weft-run
%dir %{_libdir}/libfabric
%{_libdir}/libfabric/libweft-fi.so
%{_libdir}/%{name}/
%{_libdir}/pkgconfig/weft.pc
%{_includedir}/rdma/fi_ext_weft.h
%{_datadir}/%{name}/
%dir %{_datadir}/modulefiles
%{_datadir}/modulefiles/%{name}/
%{_docdir}/%{name}/
%{_mandir}/man[137]/*weft*
