/* Checks what the kernel allows this process: pinning memory and watching it. */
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
