/* Checks that every operation ends exactly once. */
#include "support.h"

static void end(struct outcomes *outcomes, size_t number, int err)
{
	if (!number || number > outcomes->posted)
		FAIL("an entry for operation %zu, of %zu posted", number, outcomes->posted);
	if (outcomes->over[number])
		FAIL("operation %zu ended twice: \"%s\", then \"%s\"", number,
		     fi_strerror(outcomes->err[number]), fi_strerror(err));
	outcomes->over[number] = true;
	outcomes->err[number] = err;
	outcomes->ended++;
	outcomes->failed += err != 0;
}

void outcomes_add(struct outcomes *outcomes, ssize_t result)
{
	CHECK(outcomes->posted < MAX_OPERATIONS);
	outcomes->posted++;
	if (result)
		end(outcomes, outcomes->posted, (int)-result);
}

void outcomes_poll(struct outcomes *outcomes, struct fid_cq *cq)
{
	struct entry entry;

	while (cq_take(cq, &entry)) {
		CHECK(entry.flags & (FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC));
		end(outcomes, CONTEXT_NUMBER(entry.context), entry.err);
	}
}

void outcomes_wait(struct outcomes *outcomes, struct fid_cq *cq)
{
	WAIT_UNTIL((outcomes_poll(outcomes, cq), outcomes->ended == outcomes->posted));
	wait_quiet(cq);
}
