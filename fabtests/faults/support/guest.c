/* Builds a second pair of devices inside the guest, of its own kind, joined by a link that can
 * fail. */
#include <spawn.h>
#include <sys/wait.h>

#include "support.h"

void need_guest(void)
{
	if (!getenv("WEFT_RUN_GUEST"))
		test_skip("it needs weft-run's guest, whose network is its own");
}

void shell(const char *command)
{
	char *arguments[] = { "sh", "-ec", (char *)command, NULL };
	char *environment[] = { "PATH=/usr/bin:/usr/sbin:/bin:/sbin", NULL };
	int status;
	pid_t pid;

	CHECK_EQ(posix_spawn(&pid, "/bin/sh", NULL, NULL, arguments, environment), 0);
	CHECK_EQ(waitpid(pid, &status, 0), pid);
	if (status)
		FAIL("this failed: %s", command);
}

static void remove_devices(void)
{
	shell("for d in rxe1 rxe2; do [ ! -e /sys/class/infiniband/$d ] || rdma link del $d; done\n"
	      "for l in va vb switch; do [ ! -e /sys/class/net/$l ] || ip link del $l; done");
}

void await_ports(void)
{
	shell("cd /sys/class/infiniband\n"
	      "for port in rxe1/ports/1 rxe2/ports/1; do\n"
	      "  until grep -q ACTIVE $port/state &&\n"
	      "    grep -qsE 'RNIC|0000:ffff:' $port/../../node_type $port/gids/[0-3]; do\n"
	      "    sleep 0.1\n"
	      "  done\n"
	      "done");
}

/* TCP between two of the machine's own addresses would otherwise stay inside it. */
#define TAKE_THE_LINK \
	"if ip rule del pref 0 2>/dev/null; then\n" \
	"  ip rule add pref 100 lookup local\n" \
	"  ip rule add pref 1 iif lo from " ADDRESS_A " to " ADDRESS_B " lookup 1\n" \
	"  ip rule add pref 2 iif lo from " ADDRESS_B " to " ADDRESS_A " lookup 2\n" \
	"fi\n" \
	"ip route add default dev va table 1\n" \
	"ip route add default dev vb table 2\n" \
	"ip neigh replace " ADDRESS_B " dev va lladdr $(cat /sys/class/net/vb/address)\n" \
	"ip neigh replace " ADDRESS_A " dev vb lladdr $(cat /sys/class/net/va/address)\n"

static void add_devices(void)
{
	shell("ip link add switch up type bridge forward_delay 0 mcast_snooping 0\n"
	      "for link in va vb; do\n"
	      "  ip link add $link mtu 9000 type veth peer name to-$link mtu 9000\n"
	      "  echo 1 >/proc/sys/net/ipv4/conf/$link/accept_local\n"
	      "  ip link set to-$link master switch up\n"
	      "  ip link set $link up\n"
	      "done\n"
	      "ip addr add " ADDRESS_A "/24 dev va\n"
	      "ip addr add " ADDRESS_B "/24 dev vb");
	if (device_is_iwarp())
		shell(TAKE_THE_LINK "rdma link add rxe1 type siw netdev va\n"
				    "rdma link add rxe2 type siw netdev vb");
	else
		shell("rdma link add rxe1 type rxe netdev va\n"
		      "rdma link add rxe2 type rxe netdev vb");
	await_ports();
}

static void run_body(struct peer *parent, void *arg)
{
	(*(void (**)(void))arg)();
}

/* A device can't be removed while a process has it open, and librdmacm never closes one. */
void with_two_devices(void (*body)(void))
{
	siginfo_t ending;
	struct peer *child;

	need_guest();
	remove_devices();
	add_devices();
	child = peer_fork(run_body, (void *)&body);
	CHECK_EQ(waitid(P_PID, (id_t)child->pid, &ending, WEXITED | WNOWAIT), 0);
	remove_devices();
	peer_join(child);
}
