/* One-shot keys: what a lent key opens, to whom, and until when. */
#include "harness.h"

enum { OFFSET = 1000, LENGTH = 3000, REGION = 8192 };

/* a lends part of a region that has no remote access of its own; b borrows. */
struct lending {
	struct node *a, *b;
	struct fi_weft_key_ops *ops;
	struct buffer *region, *local; /* at a; at b */
	struct fi_weft_loan loan;
	uint64_t key;
};

static struct lending lending_on(struct pair pair, uint64_t access)
{
	struct lending lending = {
		.a = pair.a,
		.b = pair.b,
		.region = buffer_exposed(pair.a, REGION, ACCESS_LOCAL),
		.local = buffer_filled(pair.b, LENGTH, 1),
	};
	int ret = fi_open_ops(&pair.a->ep->fid, FI_WEFT_KEY_OPS, 0, (void **)&lending.ops, NULL);

	if (ret == -FI_ENOSYS)
		test_skip("the device has no type-2 windows");
	CHECK_OK(ret);
	lending.loan = (struct fi_weft_loan){
		.mr = lending.region->mr,
		.buf = lending.region->data + OFFSET,
		.len = LENGTH,
		.access = access,
		.addr = pair.a->peer,
		.context = CONTEXT(1),
	};
	return lending;
}

static void lend(struct lending *lending)
{
	POST(lending->ops->lend(lending->a->ep, &lending->loan, &lending->key, FI_COMPLETION));
	CHECK_EQ(expect_done(lending->a->tx_cq, CONTEXT(1)).flags, FI_RMA);
}

static struct lending lent(uint64_t access)
{
	struct lending lending = lending_on(PAIR(.caps = FI_RMA), access);

	lend(&lending);
	return lending;
}

static void take_back(struct lending *lending)
{
	POST(lending->ops->revoke(lending->a->ep, lending->key, CONTEXT(2), FI_COMPLETION));
	expect_done(lending->a->tx_cq, CONTEXT(2));
}

/* Returns the error of b's read or write of the loan, moved along by `shift` bytes. */
static int borrow(struct lending *lending, uint64_t direction, int shift)
{
	struct buffer remote = { .addr = (uintptr_t)lending->loan.buf + shift,
				 .key = lending->key };

	if (direction == FI_READ)
		post_read(lending->b, lending->local, &remote);
	else
		post_write(lending->b, lending->local, &remote);
	return next_entry(lending->b->tx_cq).err;
}

TEST(lending_behind_a_send_that_is_being_repeated_works, .kinds = PLAIN)
{
	struct lending lending = lending_on(PAIR(.caps = FI_RMA), FI_REMOTE_READ);
	struct buffer *out = buffer_filled(lending.a, 8, 1);
	ssize_t ret;

	post_send(lending.a, out);
	ret = lending.ops->lend(lending.a->ep, &lending.loan, &lending.key, FI_COMPLETION);
	expect_quiet(lending.a->tx_cq);
	recv_pattern(lending.b, out->len, 1);
	expect_done(lending.a->tx_cq, out);
	if (ret == -FI_EAGAIN)
		lend(&lending);
	else
		expect_done(lending.a->tx_cq, CONTEXT(1));
	CHECK_EQ(borrow(&lending, FI_READ, 0), 0);
}

TEST(key_works_while_lent_and_is_refused_once_revoked, .kinds = RELIABLE)
{
	struct lending lending = lent(FI_REMOTE_READ | FI_REMOTE_WRITE);

	CHECK_EQ(borrow(&lending, FI_WRITE, 0), 0);
	CHECK_ZEROS(lending.region->data, OFFSET);
	CHECK_PATTERN(lending.loan.buf, LENGTH, 1);
	pattern_fill(lending.loan.buf, LENGTH, 2);
	CHECK_EQ(borrow(&lending, FI_READ, 0), 0);
	CHECK_PATTERN(lending.local->data, LENGTH, 2);

	take_back(&lending);
	memset(lending.loan.buf, 0, LENGTH);
	CHECK_EQ(borrow(&lending, FI_WRITE, 0), FI_EACCES);
	CHECK_ZEROS(lending.region->data, REGION);
}

/* Soft-RoCE can't run this. The unit test of windows checks the range that a device is given. */
TEST(key_opens_no_byte_outside_the_loan)
{
	for (int shift = -1; shift <= 1; shift += 2) {
		struct lending lending = lent(FI_REMOTE_WRITE);

		if (!strncmp(lending.a->info->domain_attr->name, "rxe", 3))
			test_skip("Soft-RoCE checks a region's bounds, but not a window's");
		CHECK_EQ(borrow(&lending, FI_WRITE, shift), FI_EACCES);
		CHECK_ZEROS(lending.region->data, OFFSET);
		CHECK_ZEROS(lending.region->data + OFFSET + LENGTH, REGION - OFFSET - LENGTH);
	}
}

TEST(key_opens_no_byte_outside_the_region, .kinds = RELIABLE)
{
	struct lending lending = lent(FI_REMOTE_READ);

	CHECK_EQ(borrow(&lending, FI_READ, -OFFSET - 1), FI_EACCES);
	CHECK_PATTERN(lending.local->data, LENGTH, 1);
}

TEST(key_gives_only_the_access_asked_for, .kinds = RELIABLE)
{
	struct lending readable = lent(FI_REMOTE_READ), writable = lent(FI_REMOTE_WRITE);

	CHECK_EQ(borrow(&readable, FI_WRITE, 0), FI_EACCES);
	CHECK_ZEROS(readable.region->data, REGION);
	CHECK_EQ(borrow(&writable, FI_READ, 0), FI_EACCES);
	CHECK_PATTERN(writable.local->data, LENGTH, 1);
}

TEST(key_is_refused_to_another_peer)
{
	struct lending lending = lent(FI_REMOTE_WRITE), stranger = lending;
	struct address address = node_address(lending.a);

	stranger.b = NODE(.caps = FI_RMA);
	stranger.local = buffer_filled(stranger.b, LENGTH, 3);
	node_dial(stranger.b, &address);
	CHECK_EQ(borrow(&stranger, FI_WRITE, 0), FI_EACCES);
	CHECK_ZEROS(lending.region->data, REGION);
	CHECK_EQ(borrow(&lending, FI_WRITE, 0), 0);
}

TEST(key_is_live_when_the_message_that_carries_it_arrives, .kinds = RELIABLE)
{
	struct lending lending = lending_on(PAIR(.caps = FI_RMA), FI_REMOTE_WRITE);
	struct buffer *inbox = buffer_new(lending.b, sizeof(uint64_t));
	uint64_t key;

	post_recv(lending.b, inbox);
	POST(lending.ops->lend(lending.a->ep, &lending.loan, &key, FI_MORE));
	POST(fi_inject(lending.a->ep, &key, sizeof(key), lending.a->peer));
	expect_done(lending.b->rx_cq, inbox);
	memcpy(&lending.key, inbox->data, sizeof(key));
	CHECK_EQ(borrow(&lending, FI_WRITE, 0), 0);
	expect_quiet(lending.a->tx_cq);
}

TEST(lend_transfer_and_revoke_are_one_post_with_one_completion, .kinds = RELIABLE, .over = VERBS)
{
	struct pair pair = PAIR(.caps = FI_RMA, .selective = true, .tx_flags = FI_COMPLETION);
	struct lending lending = lending_on(pair, FI_REMOTE_WRITE);
	struct buffer *out = buffer_exposed(pair.a, 600, ACCESS_LOCAL);
	struct buffer *target = buffer_exposed(pair.b, 600, ACCESS_ALL);
	struct fi_msg_rma write = {
		.msg_iov = &(struct iovec){ out->data, out->len },
		.desc = &out->desc,
		.iov_count = 1,
		.addr = pair.a->peer,
		.rma_iov = &(struct fi_rma_iov){ target->addr, target->len, target->key },
		.rma_iov_count = 1,
	};
	struct fi_weft_stats before, after;

	pattern_fill(out->data, out->len, 4);
	lend(&lending);
	take_back(&lending);
	before = node_stats(pair.a);
	CHECK_OK(lending.ops->lend(pair.a->ep, &lending.loan, &lending.key, FI_MORE));
	CHECK_OK(fi_writemsg(pair.a->ep, &write, FI_MORE));
	CHECK_OK(lending.ops->revoke(pair.a->ep, lending.key, CONTEXT(3), FI_COMPLETION));
	after = node_stats(pair.a);
	CHECK_EQ(after.posts - before.posts, 1);
	CHECK_EQ(after.requests - before.requests, 3);
	expect_done(pair.a->tx_cq, CONTEXT(3));
	expect_quiet(pair.a->tx_cq);
	CHECK_PATTERN(target->data, target->len, 4);
	CHECK_EQ(borrow(&lending, FI_WRITE, 0), FI_EACCES);
}

TEST(many_keys_are_distinct_and_revoked_one_by_one, .kinds = RELIABLE)
{
	enum { KEYS = 150 };
	struct lending lending = lending_on(PAIR(.caps = FI_RMA), FI_REMOTE_WRITE);
	uint64_t keys[KEYS];

	for (size_t i = 0; i < KEYS; i++) {
		POST(lending.ops->lend(lending.a->ep, &lending.loan, &keys[i], FI_MORE));
		for (size_t earlier = 0; earlier < i; earlier++)
			CHECK_NE(keys[earlier], keys[i]);
	}
	for (size_t i = 2; i < KEYS; i++)
		POST(lending.ops->revoke(lending.a->ep, keys[i], NULL, 0));
	lending.key = keys[1];
	take_back(&lending);
	lend(&lending);
	CHECK_EQ(borrow(&lending, FI_WRITE, 0), 0);
	lending.key = keys[0];
	CHECK_EQ(borrow(&lending, FI_WRITE, 0), 0);
	lending.key = keys[KEYS - 1];
	CHECK_EQ(borrow(&lending, FI_WRITE, 0), FI_EACCES);
}

TEST(region_stays_open_while_lent, .kinds = RELIABLE)
{
	struct lending lending = lending_on(PAIR(.caps = FI_RMA), FI_REMOTE_WRITE);

	CHECK_OK(fi_mr_reg(lending.a->domain, lending.region->data, REGION, FI_RECV, 0, 0, 0,
			   &lending.loan.mr, NULL));
	lend(&lending);
	CHECK_ERR(fi_close(&lending.loan.mr->fid), FI_EBUSY);
	CHECK_EQ(borrow(&lending, FI_WRITE, 0), 0);
	take_back(&lending);
	CHECK_OK(fi_close(&lending.loan.mr->fid));
}

TEST(revoking_succeeds_after_the_connection_has_ended, .kinds = CONNECTED)
{
	struct lending lending = lent(FI_REMOTE_WRITE);

	node_close(lending.b);
	expect_event(lending.a, FI_SHUTDOWN);
	take_back(&lending);
	CHECK_ERR(lending.ops->lend(lending.a->ep, &lending.loan, &lending.key, 0), FI_ENOTCONN);
}

TEST(key_does_not_outlive_its_connection)
{
	struct lending lending = lent(FI_REMOTE_WRITE);

	CHECK_EQ(borrow(&lending, FI_READ, 0), FI_EACCES);
	transfer(lending.b, lending.a, 10);
	CHECK_EQ(borrow(&lending, FI_WRITE, 0), FI_EACCES);
	transfer(lending.b, lending.a, 10);
	take_back(&lending);
	lend(&lending);
	CHECK_EQ(borrow(&lending, FI_WRITE, 0), 0);
}

TEST(revoking_works_after_the_peer_has_left_the_address_vector)
{
	struct lending lending = lent(FI_REMOTE_WRITE);

	CHECK_OK(fi_av_remove(lending.a->av, &lending.a->peer, 1, 0));
	take_back(&lending);
	CHECK_NE(borrow(&lending, FI_WRITE, 0), 0);
	CHECK_ZEROS(lending.region->data, REGION);
}

TEST(bad_loans_and_unknown_keys_are_refused, .kinds = RELIABLE)
{
	struct lending lending = lending_on(PAIR(.caps = FI_RMA), FI_REMOTE_WRITE);
	struct buffer *read_only = buffer_exposed(lending.a, REGION, FI_SEND);
	struct buffer *foreign = buffer_exposed(lending.b, REGION, ACCESS_ALL);
	struct fid_ep *ep = lending.a->ep;
	struct fi_weft_loan loan;

#define CHECK_CHANGE(change, code) \
	(loan = lending.loan, (change), \
	 CHECK_ERR(lending.ops->lend(ep, &loan, &lending.key, 0), code))
	CHECK_CHANGE(loan.mr = NULL, FI_EINVAL);
	CHECK_CHANGE(loan.len = 0, FI_EINVAL);
	CHECK_CHANGE(loan.len = REGION - OFFSET + 1, FI_EINVAL);
	CHECK_CHANGE(loan.access = 0, FI_EINVAL);
	CHECK_CHANGE(loan.access = FI_REMOTE_READ | FI_SEND, FI_EINVAL);
	CHECK_CHANGE((loan.mr = foreign->mr, loan.buf = foreign->data), FI_EINVAL);
	CHECK_CHANGE((loan.mr = read_only->mr, loan.buf = read_only->data), FI_EACCES);
	CHECK_ERR(lending.ops->lend(ep, NULL, &lending.key, 0), FI_EINVAL);
	CHECK_ERR(lending.ops->lend(ep, &lending.loan, NULL, 0), FI_EINVAL);
	CHECK_ERR(lending.ops->lend(ep, &lending.loan, &lending.key, FI_INJECT), FI_EBADFLAGS);
	CHECK_ERR(lending.ops->revoke(ep, lending.region->key, NULL, 0), FI_ENOKEY);

	lend(&lending);
	take_back(&lending);
	CHECK_ERR(lending.ops->revoke(ep, lending.key, NULL, 0), FI_ENOKEY);
	expect_quiet(lending.a->tx_cq);
}
