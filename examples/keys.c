/* One-shot keys: lend a peer one slot of a private region, then take it back. */
#include "common.h"

#include <rdma/fi_ext_weft.h>
#include <rdma/fi_rma.h>
#include <stdio.h>
#include <string.h>

static const char reply[] = "on loan";

static void lend_slot(struct process *self)
{
	static char slots[4][64];
	struct fi_weft_loan loan = {
		.buf = slots[2],
		.len = sizeof(slots[2]),
		.access = FI_REMOTE_WRITE,
		.addr = 0,
	};
	struct remote remote = { .addr = (uintptr_t)loan.buf };
	struct fi_weft_key_ops *keys;

	CHECK(fi_open_ops(&self->ep->fid, FI_WEFT_KEY_OPS, 0, (void **)&keys, NULL));
	/* The region itself allows no remote access. */
	CHECK(fi_mr_reg(self->domain, slots, sizeof(slots), FI_RECV, 0, 0, 0, &loan.mr, NULL));

	/* The key goes live before the message that carries it leaves. */
	POST(self->cq, keys->lend(self->ep, &loan, &remote.key, FI_MORE));
	tell(self, 0, &remote, sizeof(remote));
	hear(self, NULL, 0);
	POST(self->cq, keys->revoke(self->ep, remote.key, NULL, FI_COMPLETION));
	await(self->cq);
	EXPECT(!strcmp(slots[2], reply));

	/* The refused write will end the connection, and with it any send still in flight. */
	meet(self);
	hear(self, NULL, 0);
	EXPECT(!strcmp(slots[2], reply));
	CHECK(fi_close(&loan.mr->fid));
}

static void write_twice(struct process *self)
{
	struct remote slot;

	hear(self, &slot, sizeof(slot));
	POST(self->cq,
	     fi_write(self->ep, reply, sizeof(reply), NULL, 1, slot.addr, slot.key, NULL));
	await(self->cq);
	tell(self, 1, NULL, 0);

	meet(self); /* the key is revoked */
	POST(self->cq, fi_write(self->ep, "late", 5, NULL, 1, slot.addr, slot.key, NULL));
	EXPECT(await_error(self->cq).err == FI_EACCES);
	tell(self, 1, NULL, 0);
	puts("the key worked while lent, and was refused once revoked");
}

int main(void)
{
	struct process self;

	start(&self, 2, FI_RMA);
	if (self.rank)
		lend_slot(&self);
	else
		write_twice(&self);
	finish(&self);
	return 0;
}
