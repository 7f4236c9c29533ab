/* Counts system calls by tracing, which unlike valgrind leaves the registration cache on. */
#include "card.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

enum { SYSCALL_STOP = SIGTRAP | 0x80 };

static _Noreturn void trace(pid_t child, _Atomic long *calls)
{
	long pending = 0, stops = 0;
	int status;

	MUST(waitpid(child, &status, 0) < 0 || !WIFSTOPPED(status));
	MUST(ptrace(PTRACE_SETOPTIONS, child, 0L,
		    (long)(PTRACE_O_TRACESYSGOOD | PTRACE_O_EXITKILL)));
	for (;;) {
		MUST(ptrace(PTRACE_SYSCALL, child, 0L, pending));
		MUST(waitpid(child, &status, 0) < 0);
		if (!WIFSTOPPED(status))
			_exit(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
		pending = WSTOPSIG(status) == SYSCALL_STOP ? 0 : WSTOPSIG(status);
		/* A call stops twice: on its way in and on its way out. */
		if (!pending)
			*calls = ++stops / 2;
	}
}

const _Atomic long *syscalls_watch(void)
{
	_Atomic long *calls = mmap(NULL, sizeof(*calls), PROT_READ | PROT_WRITE,
				   MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	long before;
	pid_t child;

	MUST(calls == MAP_FAILED);
	MUST((child = fork()) < 0);
	if (child)
		trace(child, calls);
	MUST(ptrace(PTRACE_TRACEME, 0, 0L, 0L));
	raise(SIGSTOP);
	/* A count of 0 means something only if the counter works. */
	before = *calls;
	getppid();
	MUST(*calls != before + 1);
	return calls;
}
