/* Starts a thread with its signals blocked, whatever the caller's scheduling policy. */
#include "base/thread.h"
#include "base/util.h"
#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The argument of sched_setattr, which older C libraries lack. */
struct scheduling {
	uint32_t size, policy;
	uint64_t flags;
	int32_t nice;
	uint32_t priority;
	uint64_t runtime, deadline, period;
};

enum { RESET_ON_FORK = 1 };

/* A SCHED_DEADLINE thread may start another only if that one is to be an ordinary thread. */
static int start_from_deadline(pthread_t *thread, void *(*run)(void *), void *arg)
{
	struct scheduling ours, resetting;
	int err;

	if (syscall(SYS_sched_getattr, 0, &ours, sizeof(ours), 0))
		return errno;
	resetting = ours;
	resetting.flags |= RESET_ON_FORK;
	if (syscall(SYS_sched_setattr, 0, &resetting, 0))
		return errno;
	err = pthread_create(thread, NULL, run, arg);
	syscall(SYS_sched_setattr, 0, &ours, 0);
	return err;
}

int weft_thread_start(pthread_t *thread, void *(*run)(void *), void *arg)
{
	sigset_t all, before;
	int err;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	if (sched_getscheduler(0) == SCHED_DEADLINE)
		err = start_from_deadline(thread, run, arg);
	else
		err = pthread_create(thread, NULL, run, arg);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return err ? -FI_ENOMEM : 0;
}
