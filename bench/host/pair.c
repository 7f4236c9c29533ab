/* The two processes: starts them, keeps them in step, and ends them together. */
#include "host.h"

#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static struct {
	char address[2][ADDRESS_SIZE];
	atomic_uint arrivals;
} * board;

static pid_t child;

void *pair_share(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	MUST(memory == MAP_FAILED);
	return memory;
}

/* On SIGTERM, libfabric's shm removes its files. */
static void end_if_child_failed(int number, siginfo_t *info, void *context)
{
	if (info->si_pid == child && (info->si_code != CLD_EXITED || info->si_status))
		raise(SIGTERM);
}

void pair_start(void)
{
	struct sigaction action = { .sa_sigaction = end_if_child_failed,
				    .sa_flags = SA_SIGINFO | SA_NOCLDSTOP | SA_RESTART };
	pid_t parent = getpid();

	/* libfabric may link libpsm, whose handler calls exit, and can deadlock there. */
	signal(SIGTERM, SIG_DFL);
	board = pair_share(sizeof(*board));
	child = fork();
	MUST(child < 0);
	if (child) {
		MUST(sigaction(SIGCHLD, &action, NULL));
		MUST(waitpid(child, NULL, WNOHANG));
	} else {
		MUST(prctl(PR_SET_PDEATHSIG, SIGTERM));
		MUST(getppid() != parent);
	}
	rounds_prepare(!child);
}

/* Polls `stack`, if there is one, while it waits. */
static void barrier(struct stack *stack)
{
	static unsigned int passed;

	passed++;
	board->arrivals++;
	while (board->arrivals < 2 * passed) {
		if (stack)
			stack->poll(stack);
	}
}

void pair_swap(char address[ADDRESS_SIZE])
{
	memcpy(board->address[rank], address, ADDRESS_SIZE);
	barrier(NULL);
	memcpy(address, board->address[!rank], ADDRESS_SIZE);
	barrier(NULL);
}

double pair_time(struct stack *stack, const struct test_case *test, int rounds)
{
	double ns = rounds_time(stack, test, rounds);

	barrier(stack);
	return ns;
}

int pair_finish(void)
{
	int status;

	return child && (waitpid(child, &status, 0) < 0 || status);
}
