/* Builds a second pair of Soft-RoCE devices inside the guest, joined by a link that can fail. */
#include <spawn.h>
#include <sys/wait.h>

#include "support.h"

void need_guest(void)
{
	if (!getenv("WEFT_RUN_GUEST"))
		test_skip("it needs weft-run's guest, whose network is its own");
}

static int run_shell(const char *command)
{
	char *arguments[] = { "sh", "-ec", (char *)command, NULL };
	char *environment[] = { "PATH=/usr/bin:/usr/sbin:/bin:/sbin", NULL };
	int status;
	pid_t pid;

	CHECK_EQ(posix_spawn(&pid, "/bin/sh", NULL, NULL, arguments, environment), 0);
	CHECK_EQ(waitpid(pid, &status, 0), pid);
	return status;
}

void shell(const char *command)
{
	if (run_shell(command))
		FAIL("this failed: %s", command);
}

static void remove_devices(void)
{
	shell("for d in rxe1 rxe2; do [ ! -e /sys/class/infiniband/$d ] || rdma link del $d; done\n"
	      "[ ! -e /sys/class/net/va ] || ip link del va");
}

static void add_devices(void)
{
	shell("ip link add va mtu 9000 type veth peer name vb mtu 9000\n"
	      "ip addr add " ADDRESS_A "/24 dev va\n"
	      "ip addr add " ADDRESS_B "/24 dev vb\n"
	      "for link in va vb; do\n"
	      "  echo 1 >/proc/sys/net/ipv4/conf/$link/accept_local\n"
	      "  echo 1 >/proc/sys/net/ipv6/conf/$link/disable_ipv6\n"
	      "  ip link set $link up\n"
	      "done\n"
	      "rdma link add rxe1 type rxe netdev va\n"
	      "rdma link add rxe2 type rxe netdev vb");
	WAIT_UNTIL(!run_shell("cd /sys/class/infiniband\n"
			      "for d in rxe1 rxe2; do\n"
			      "  grep -q ACTIVE $d/ports/1/state\n"
			      "  grep -q :ffff: $d/ports/1/gids/1\n"
			      "done"));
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
