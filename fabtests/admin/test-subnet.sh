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

# expect_order DEVICE_NUMBERS [NAME=VALUE]... fi_info [OPTION]...
expect_order() {
	local order

	on_ports 2 "${@:2}" -p weft -t FI_EP_RDM -a FI_SOCKADDR_IN
	order=$(sed -n 's/^ *domain: mlx5_//p' out | tr -d '\n')
	[[ $order == "$1" ]] || fail "the order is $order, not $1, for: ${*:2}"
}

test_ranks_are_spread_once_the_host_is_set_up() {
	configure ib0 1 1 2 0
	configure ib1 0 0 0 0
	expect_order 01 MPI_LOCALRANKID=1 fi_info
	expect_order 10 MPI_LOCALRANKID=1 FI_WEFT_NEAR=cpu fi_info
	configure ib1 1 1 2 0
	expect_order 01 MPI_LOCALRANKID=0 fi_info
	expect_order 10 MPI_LOCALRANKID=1 fi_info
	expect_order 01 MPI_LOCALRANKID=1 FI_WEFT_NEAR=none fi_info
}

test_processes_with_no_rank_are_spread_too() {
	configure ib0 1 1 2 0
	configure ib1 1 1 2 0
	# shellcheck disable=SC2016 # For the inner shell.
	on_ports 2 sh -c 'for try in $(seq 100); do
		fi_info -p weft | grep -m 1 domain: >>firsts
		[ "$(sort -u firsts | wc -l)" != 2 ] || exit 0
	done; exit 1'
}

test_an_address_or_a_service_keeps_the_order() {
	configure ib0 1 1 2 0
	configure ib1 1 1 2 0
	expect_order 01 MPI_LOCALRANKID=1 fi_info -P 7000
	expect_order 01 MPI_LOCALRANKID=1 fi_info -n 127.0.0.1
	expect_order 01 MPI_LOCALRANKID=1 fi_info -s 0.0.0.0 -P 7000
}

test_open_mpi_is_left_to_spread_its_ranks() {
	configure ib0 1 1 2 0
	configure ib1 1 1 2 0
	cp "$build/fabtests/admin/.libs/host_shim.so" libopen-pal.so
	# shellcheck disable=SC2016 # For the inner shell.
	expect_order 01 OMPI_COMM_WORLD_LOCAL_RANK=1 \
		sh -c 'LD_PRELOAD="$LD_PRELOAD ./libopen-pal.so" exec "$@"' sh fi_info
	expect_order 10 OMPI_COMM_WORLD_LOCAL_RANK=1 fi_info
}

test_a_device_that_is_not_there_is_named() {
	configure ib0 1 1 2 0
	configure ib1 1 1 2 0
	expect_order 10 MPI_LOCALRANKID=1 FI_WEFT_NEAR=ffff:ff:1f.7 FI_LOG_LEVEL=warn fi_info
	expect_match err 'no PCI device ffff:ff:1f.7'
}

# near_gpus DEVICE_NUMBERS [NAME=VALUE]...: GPU 0 shares a switch with mlx5_1, and GPU 1 with mlx5_0.
near_gpus() {
	cat >made-up-host <<'EOF'
#!/bin/sh -e
mount -t tmpfs none /sys/bus
mkdir -p /sys/bus/pci/devices
for n in 0 1; do
	ln -s "../pci0000:00/switch$n/0000:a$((1 - n)):00.0" /sys/bus/pci/devices/
	ln -s "../pci0000:00/switch$n/0000:b$n:00.0" /sys/bus/pci/devices/
	ln -s "$(realpath /sys/class/infiniband/mlx5_$n/device)" /sys/bus/0000:b$n:00.0
	ln -sfn /sys/bus/0000:b$n:00.0 /sys/class/infiniband/mlx5_$n/device
done
exec "$@"
EOF
	chmod +x made-up-host
	configure ib0 0 0 0 1
	expect_order "$@" ./made-up-host "$src/fabtests/gpu/with-gpu" fi_info
}

test_the_port_nearest_a_gpu_comes_first() {
	near_gpus 10 FI_WEFT_NEAR=cuda:0
	near_gpus 01 FI_WEFT_NEAR=cuda:1
	near_gpus 10 FI_WEFT_NEAR=00000000:A0:00.0
	near_gpus 01 FI_WEFT_NEAR=cuda LOCAL_RANK=1
	near_gpus 10 FI_WEFT_NEAR=cuda LOCAL_RANK=2
	near_gpus 01 FI_WEFT_NEAR=cuda:2 FI_LOG_LEVEL=warn
	expect_match err 'no cuda:2 among the 2 GPUs'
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
