/* without-cma COMMAND...: runs it where cross-memory attach is forbidden, as on a stock Ubuntu. */
#include <err.h>
#include <errno.h>
#include <sys/uio.h>

#include "harness.h"

int main(int argc, char **argv)
{
	if (argc < 2)
		errx(2, "usage: without-cma COMMAND [ARGUMENT]...");
	refuse_call(SYS_process_vm_readv);
	refuse_call(SYS_process_vm_writev);
	CHECK(process_vm_readv(getpid(), NULL, 0, NULL, 0, 0) < 0 && errno == EPERM);
	execvp(argv[1], argv + 1);
	err(127, "%s", argv[1]);
}
