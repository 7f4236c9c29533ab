#!/usr/bin/env bash
# Ports of the card model that share a subnet, on a host whose kernel settings are made up.
# shellcheck disable=SC2317 # tap_main calls the cases.
: "${src:?}" "${build:?}"
# shellcheck source=fabtests/driver/tap.sh
. "$src/fabtests/driver/tap.sh"

# configure INTERFACE ACCEPT_LOCAL ARP_IGNORE ARP_ANNOUNCE RP_FILTER
configure() {
	local folder=conf/$1 name

	mkdir -p "$folder"
	for name in accept_local arp_ignore arp_announce rp_filter; do
		shift
		echo "$1" >"$folder/$name"
	done
}

# on_ports COUNT [NAME=VALUE]... COMMAND...: the settings are seen only in this run's namespaces.
on_ports() {
	expect_status 0 "$build/fabtests/card/with-card" --ports "$1" \
		unshare --map-root-user --mount \
		sh -c 'mount --bind conf /proc/sys/net/ipv4/conf && exec env "$@"' sh "${@:2}"
}

doctor() {
	on_ports "$1" PATH=/nonexistent "$build/util/doctor/weft-doctor"
	grep -A1 -E '^[a-z]+ +subnet ' out >found || true
}

test_doctor_is_silent_about_one_port() {
	configure ib0 0 0 0 1
	doctor 1
	expect_match out '^ok +address .* on ib0'
	[[ ! -s found ]] || fail "$(<found)"
}

test_doctor_gives_the_cure_for_each_setting() {
	configure all 0 0 0 0
	configure ib0 1 2 2 2
	configure ib1 0 0 0 1
	doctor 3
	expect_match found '^ok +subnet +ib0 is set up to share a subnet with ib[12]'
	expect_match found '^warning +subnet +ib1 shares .* its accept_local is 0'
	expect_match found '^skipped +subnet +ib2 .* cannot be read'
	sed -n "s,.*cure: run 'sysctl -w net/ipv4/conf/\(.*\)' as root.*,\1,p" found >cures
	printf 'ib1/%s\n' accept_local=1 arp_ignore=1 arp_announce=2 rp_filter=2 | diff - cures
}

test_doctor_heeds_the_settings_for_all_interfaces() {
	configure all 1 8 2 2
	configure ib0 0 0 0 1
	configure ib1 0 0 0 1
	doctor 2
	[[ $(grep -c '^warning  *subnet' found) == 2 ]] || fail "$(<found)"
	expect_match found 'conf/ib1/arp_ignore=1 net/ipv4/conf/all/arp_ignore=0'
}

tap_main "$@"
