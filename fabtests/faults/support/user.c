/* Gives up being root. */
#include <grp.h>
#include <sys/prctl.h>

#include "support.h"

enum { NOBODY = 65534 };

void become_nobody(void)
{
	struct fi_param *params;
	int count;

	/* The provider's file may be root's alone to read, so have it loaded now. */
	CHECK_OK(fi_getparams(&params, &count));
	fi_freeparams(params);
	if (geteuid())
		return;
	CHECK_EQ(setgroups(0, NULL), 0);
	CHECK_EQ(setgid(NOBODY), 0);
	CHECK_EQ(setuid(NOBODY), 0);
	CHECK_EQ(prctl(PR_SET_DUMPABLE, 1), 0);
}
