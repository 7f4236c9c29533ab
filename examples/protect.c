/* Protected transfers: store blocks with T10-DIF tuples, read them, and catch a flipped bit. */
#include "common.h"

#include <inttypes.h>
#include <rdma/fi_ext_weft.h>
#include <stdio.h>
#include <string.h>

enum { BLOCK = 512, BLOCKS = 8, SPOILED = 5 };

static void keep_disk(struct process *self)
{
	static unsigned char disk[BLOCKS][BLOCK + FI_WEFT_TUPLE_SIZE];
	struct remote remote = { .addr = (uintptr_t)disk };
	struct fid_mr *mr;

	CHECK(fi_mr_reg(self->domain, disk, sizeof(disk), FI_REMOTE_READ | FI_REMOTE_WRITE, 0, 0, 0,
			&mr, NULL));
	remote.key = fi_mr_key(mr);
	tell(self, 0, &remote, sizeof(remote));
	hear(self, NULL, 0);
	disk[SPOILED][100] ^= 1;
	tell(self, 0, NULL, 0);
	hear(self, NULL, 0);
	CHECK(fi_close(&mr->fid));
}

static void use_disk(struct process *self)
{
	static unsigned char data[BLOCKS * BLOCK];
	struct fi_weft_protected_msg msg = {
		.buf = data,
		.len = sizeof(data),
		.addr = 1,
		.block_size = BLOCK,
		.ref_tag = 1000,
		.app_tag = 0xbeef,
		.check = FI_WEFT_GUARD | FI_WEFT_APP_TAG | FI_WEFT_REF_TAG,
	};
	const struct fi_weft_protect_error *mismatch;
	struct fi_weft_protect_ops *protect;
	struct fi_cq_err_entry error;
	struct remote disk;
	struct fid_mr *mr;

	CHECK(fi_open_ops(&self->ep->fid, FI_WEFT_PROTECT_OPS, 0, (void **)&protect, NULL));
	CHECK(fi_mr_reg(self->domain, data, sizeof(data), FI_READ | FI_WRITE, 0, 0, 0, &mr, NULL));
	hear(self, &disk, sizeof(disk));
	msg.desc = fi_mr_desc(mr);
	msg.remote_addr = disk.addr;
	msg.key = disk.key;

	memset(data, 'w', sizeof(data));
	POST(self->cq, protect->write(self->ep, &msg, FI_COMPLETION));
	await(self->cq);
	memset(data, 0, sizeof(data));
	POST(self->cq, protect->read(self->ep, &msg, FI_COMPLETION));
	await(self->cq);
	EXPECT(data[0] == 'w' && data[sizeof(data) - 1] == 'w');

	tell(self, 1, NULL, 0); /* the other side now flips a bit */
	hear(self, NULL, 0);
	POST(self->cq, protect->read(self->ep, &msg, FI_COMPLETION));
	error = await_error(self->cq);
	mismatch = error.err_data;
	EXPECT(error.err == FI_ECRC && mismatch->field == FI_WEFT_GUARD);
	printf("block %" PRIu64 " is spoiled: its data give guard %04x, its tuple has %04x\n",
	       mismatch->block, mismatch->expected, mismatch->found);
	tell(self, 1, NULL, 0);
	CHECK(fi_close(&mr->fid));
}

int main(void)
{
	struct process self;

	start(&self, 2, FI_RMA);
	if (self.rank)
		keep_disk(&self);
	else
		use_disk(&self);
	finish(&self);
	return 0;
}
