/* Starts the probe's other processes. Their standard input is the board. */
#include "card.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>

static int board_fd = STDIN_FILENO;

void *board_attach(void)
{
	struct stat status;
	void *board;

	MUST(fstat(board_fd, &status));
	board = mmap(NULL, status.st_size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE,
		     board_fd, 0);
	MUST(board == MAP_FAILED);
	return board;
}

void *board_create(size_t size)
{
	MUST((board_fd = memfd_create("board", MFD_CLOEXEC)) < 0);
	MUST(ftruncate(board_fd, (off_t)size));
	return board_attach();
}

/* The parent would otherwise wait for its messages without end. The shell of popen exits with 0. */
static void on_child_end(int number, siginfo_t *child, void *context)
{
	static const char line[] = "a process of the peers has failed\n";

	if (child->si_code == CLD_EXITED && !child->si_status)
		return;
	(void)!write(STDERR_FILENO, line, sizeof(line) - 1);
	_exit(1);
}

/* A fresh exec, because valgrind follows a fork but not that. */
void child_start(char *const *command)
{
	struct sigaction action = { .sa_sigaction = on_child_end,
				    .sa_flags = SA_SIGINFO | SA_RESTART | SA_NOCLDSTOP };
	pid_t pid;

	MUST(sigaction(SIGCHLD, &action, NULL));
	MUST((pid = fork()) < 0);
	if (pid)
		return;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	dup2(board_fd, STDIN_FILENO);
	MUST(!freopen("/dev/null", "w", stdout));
	MUST(execvp(command[0], command));
}
