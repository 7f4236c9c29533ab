/* Checks what the kernel allows this process: pinning memory, watching it, and reading a peer's. */
#include "checks.h"
#include "report.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/userfaultfd.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#ifndef UFFD_USER_MODE_ONLY
#define UFFD_USER_MODE_ONLY 1
#endif

/* Above this, the limit is unlikely to be what keeps a message from being pinned. */
#define AMPLE (1UL << 30)

static bool may_pin_without_limit(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct data[_LINUX_CAPABILITY_U32S_3] = { 0 };

	return !syscall(SYS_capget, &header, data) && (data[0].effective & (1U << CAP_IPC_LOCK));
}

/* weft adapts to a low limit, so only the transfer can tell that one is too low. */
void check_locked_memory(void)
{
	struct rlimit limit = { 0 };
	unsigned long long kib;

	getrlimit(RLIMIT_MEMLOCK, &limit);
	kib = limit.rlim_cur >> 10;
	if (limit.rlim_cur == RLIM_INFINITY) {
		report(STATUS_OK, "memlock", "locked memory is unlimited");
		return;
	}
	if (limit.rlim_cur >= AMPLE || may_pin_without_limit()) {
		report(STATUS_OK, "memlock", "the locked-memory limit is %llu KiB%s", kib,
		       limit.rlim_cur >= AMPLE ? "" : ", but does not bind this privileged user");
		return;
	}
	report(STATUS_WARNING, "memlock",
	       "the locked-memory limit is %llu KiB; messages that do not fit are copied, "
	       "and larger regions cannot be registered",
	       kib);
	if (limit.rlim_max == RLIM_INFINITY)
		report_cure("run 'ulimit -l unlimited' before the job");
	else
		report_cure("put '* - memlock unlimited' in /etc/security/limits.conf and log in "
			    "again; for a service such as slurmd, set LimitMEMLOCK=infinity");
}

/* Returns 0 or an errno. Kernels before 5.11 don't know the flag. */
static int try_userfaultfd(void)
{
	struct uffdio_api api = {
		.api = UFFD_API,
		.features = UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMOVE |
			    UFFD_FEATURE_EVENT_REMAP | UFFD_FEATURE_PAGEFAULT_FLAG_WP,
	};
	int fd = (int)syscall(SYS_userfaultfd, O_CLOEXEC | UFFD_USER_MODE_ONLY), error;

	if (fd < 0 && errno == EINVAL)
		fd = (int)syscall(SYS_userfaultfd, O_CLOEXEC);
	if (fd < 0)
		return errno;
	error = ioctl(fd, UFFDIO_API, &api) ? errno : 0;
	close(fd);
	return error;
}

void check_userfaultfd(void)
{
	int error = try_userfaultfd();

	if (!error) {
		report(STATUS_OK, "userfaultfd", "available: registrations are cached");
		return;
	}
	report(STATUS_WARNING, "userfaultfd",
	       "not available (%s): every long message registers its memory anew", strerror(error));
	report_cure("%s", error == EPERM || error == EACCES ?
				  "allow the userfaultfd call in the container's seccomp profile; "
				  "before Linux 5.11, set vm.unprivileged_userfaultfd=1" :
				  "use Linux 5.11 or later, built with CONFIG_USERFAULTFD");
}

/* Returns 0 or an errno. Yama lets only an ancestor read, so a child stands in for another rank. */
static int try_cross_memory_attach(void)
{
	char byte = 0;
	struct iovec iov = { &byte, 1 };
	pid_t child = fork();
	int status;

	if (!child)
		_exit(process_vm_readv(getppid(), &iov, 1, &iov, 1, 0) < 0 ? errno : 0);
	if (child < 0 || waitpid(child, &status, 0) < 0)
		return errno;
	return WIFEXITED(status) ? WEXITSTATUS(status) : EPERM;
}

void check_cross_memory_attach(void)
{
	int error = try_cross_memory_attach();

	if (!error) {
		report(STATUS_OK, "cma",
		       "cross-memory attach works: long local messages take one copy");
		return;
	}
	report(STATUS_WARNING, "cma",
	       "cross-memory attach is not available (%s): long local messages take two copies",
	       strerror(error));
	report_cure("set kernel.yama.ptrace_scope=0 on hosts that only run jobs, and allow "
		    "process_vm_readv and process_vm_writev in a container's seccomp profile");
}
