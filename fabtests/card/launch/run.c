/* Starts the command as a child, which lets the card reach its memory, and waits for its end. */
#include <errno.h>
#include <libgen.h>
#include <signal.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/protocol.h"
#include "base/report.h"
#include "base/settings.h"
#include "base/watch.h"
#include "kernel/server.h"
#include "launch/launch.h"

static pid_t child;
static int child_status = -1;

static void set_variable(const char *name, bool overwrite, const char *first, const char *second)
{
	char *value;

	if (asprintf(&value, "%s%s", first, second) < 0 || setenv(name, value, overwrite))
		err(STATUS_BROKEN, "cannot set %s", name);
	free(value);
}

static void prepare_environment(void)
{
	char *program = realpath("/proc/self/exe", NULL), *folder = dirname(program);
	const char *preloaded = getenv("LD_PRELOAD");
	char library[PATH_MAX], ports[16];

	snprintf(library, sizeof(library), "%s/.libs/libweft-card.so", folder);
	if (access(library, R_OK))
		err(STATUS_BROKEN, "run 'make card': %s", library);
	set_variable("LD_PRELOAD", true, preloaded ?: "", preloaded ? ":" : "");
	set_variable("LD_PRELOAD", true, getenv("LD_PRELOAD"), library);
	set_variable("FI_PROVIDER_PATH", false, dirname(dirname(folder)), "/prov/weft/.libs");
	snprintf(ports, sizeof(ports), "%u", settings.host_ports);
	setenv(CARD_PORTS_VARIABLE, ports, 1);
	setenv(CARD_HOST_VARIABLE, "0", 1);
	unsetenv("SYSFS_PATH");
	free(program);
}

void execute(char **command)
{
	execvp(command[0], command);
	err(errno == ENOENT ? 127 : 126, "cannot run %s", command[0]);
}

static void on_signal(struct watch *watch)
{
	struct signalfd_siginfo signal;
	int status;
	pid_t pid;

	if (read(watch->fd, &signal, sizeof(signal)) != sizeof(signal))
		return;
	/* A signal from the terminal has reached the command too. */
	if (signal.ssi_signo != SIGCHLD && signal.ssi_code != SI_KERNEL)
		kill(child, signal.ssi_signo);
	while ((pid = waitpid(-1, &status, WNOHANG)) > 0)
		if (pid == child)
			child_status =
				WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

static void start(char **command)
{
	static const int caught[] = { SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM };
	static struct watch signals;
	sigset_t set, before;

	sigemptyset(&set);
	for (size_t i = 0; i < COUNT_OF(caught); i++)
		sigaddset(&set, caught[i]);
	signal(SIGCHLD, SIG_DFL);
	sigprocmask(SIG_BLOCK, &set, &before);
	/* Orphans must stay descendants, or Yama would keep the card from their memory. */
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	child = fork();
	if (child < 0)
		err(STATUS_BROKEN, "cannot start %s", command[0]);
	if (!child) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		sigprocmask(SIG_SETMASK, &before, NULL);
		execute(command);
	}
	watch_start(&signals, signalfd(-1, &set, SFD_CLOEXEC), EPOLLIN, on_signal);
}

/* These would be inherited, so they come after the command has started. */
static void prepare_to_serve(void)
{
	struct rlimit files;

	signal(SIGPIPE, SIG_IGN);
	prctl(PR_SET_TIMERSLACK, 1);
	getrlimit(RLIMIT_NOFILE, &files);
	files.rlim_cur = files.rlim_max;
	setrlimit(RLIMIT_NOFILE, &files);
}

int run(char **command)
{
	prepare_environment();
	server_listen();
	start(command);
	prepare_to_serve();
	while (child_status < 0)
		server_step();
	if (!counts.misuses)
		return child_status;
	warnx("the card's rules were broken %ju times", (uintmax_t)counts.misuses);
	return child_status ?: STATUS_MISUSED;
}
