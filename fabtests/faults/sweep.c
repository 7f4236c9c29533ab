/* Fails each allocation and each device call in turn, from fi_getinfo to the last fi_close. */
#include <errno.h>
#include <stdio.h>

#include "support/support.h"

/* What a process keeps for good after one clean life: the most that a failed life may leave. */
static void measure_residue(struct peer *parent, void *arg)
{
	struct usage usage;

	CHECK_OK(lifecycle_run());
	progress_for(0.2);
	usage = usage_now();
	peer_put(parent, &usage, sizeof(usage));
}

static void sweep(enum shim_class class)
{
	struct peer *clean = peer_fork(measure_residue, NULL);
	unsigned long nth = 0, refused = 0;
	struct usage residue;

	peer_get(clean, &residue, sizeof(residue));
	peer_join(clean);
	for (;;) {
		int ret;

		shim_fail(class, ++nth, ENOMEM);
		test_note("number %lu failing", nth);
		ret = lifecycle_run();
		if (!shim_failed(class)) {
			CHECK_OK(ret);
			break;
		}
		test_note("number %lu, %s, failing, which gave %d", nth, shim_failed(class), ret);
		CHECK_NE(ret, -FI_EAGAIN);
		CHECK_NO_GROWTH(&residue, 0);
		refused += ret != 0;
	}
	shim_fail(class, 0, 0);
	printf("# %lu failed in turn: %lu gave an error, the rest were worked round\n", nth - 1,
	       refused);
	CHECK(refused > 0);
}

TEST(each_failed_allocation_gives_an_error_and_leaks_nothing, .kinds = EVERY_KIND, .seconds = 600)
{
	sweep(SHIM_ALLOCATION);
}

TEST(each_failed_call_gives_an_error_and_leaks_nothing, .kinds = EVERY_KIND, .seconds = 600)
{
	sweep(SHIM_CALL);
}
