/* An atomic counter: workers draw tickets from rank 0's memory, and no two get the same. */
#include "common.h"

#include <inttypes.h>
#include <rdma/fi_atomic.h>
#include <stdio.h>

enum { WORKERS = 3, DRAWS = 50, TICKETS = WORKERS * DRAWS };

static void keep_counter(struct process *self)
{
	uint64_t counter = 0, sum = 0, part;
	struct remote remote = { .addr = (uintptr_t)&counter };
	struct fid_mr *mr;

	CHECK(fi_mr_reg(self->domain, &counter, sizeof(counter), FI_REMOTE_READ | FI_REMOTE_WRITE,
			0, 0, 0, &mr, NULL));
	remote.key = fi_mr_key(mr);
	for (int worker = 1; worker <= WORKERS; worker++)
		tell(self, worker, &remote, sizeof(remote));
	for (int worker = 1; worker <= WORKERS; worker++) {
		hear(self, &part, sizeof(part));
		sum += part;
	}
	EXPECT(counter == TICKETS && sum == TICKETS * (TICKETS - 1) / 2);
	printf("%d workers drew %" PRIu64 " tickets\n", WORKERS, counter);
	CHECK(fi_close(&mr->fid));
}

static void draw_tickets(struct process *self)
{
	uint64_t one = 1, ticket, sum = 0;
	struct remote counter;

	hear(self, &counter, sizeof(counter));
	for (int i = 0; i < DRAWS; i++) {
		POST(self->cq, fi_fetch_atomic(self->ep, &one, 1, NULL, &ticket, NULL, 0,
					       counter.addr, counter.key, FI_UINT64, FI_SUM, NULL));
		await(self->cq);
		sum += ticket;
	}
	tell(self, 0, &sum, sizeof(sum));
}

int main(void)
{
	struct process self;

	start(&self, 1 + WORKERS, FI_ATOMIC);
	if (self.rank)
		draw_tickets(&self);
	else
		keep_counter(&self);
	finish(&self);
	return 0;
}
