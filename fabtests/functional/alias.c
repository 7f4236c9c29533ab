/* fi_ep_alias: a second handle on an endpoint, with other default flags. */
#include "support.h"

static struct fid_ep *open_alias(struct node *node, uint64_t flags)
{
	struct fid_ep *alias = NULL;

	CHECK_OK(fi_ep_alias(node->ep, &alias, flags));
	node_own(node, &alias->fid);
	return alias;
}

TEST(alias_has_its_own_default_flags, .kinds = EVERY_KIND)
{
	struct pair pair = PAIR(.selective = true);
	struct fid_ep *tx = open_alias(pair.a, FI_TRANSMIT | FI_COMPLETION);
	struct fid_ep *rx = open_alias(pair.b, FI_RECV | FI_COMPLETION);
	struct buffer *out = buffer_filled(pair.a, 8, 1), *in = buffer_new(pair.b, 8);

	post_recv(pair.b, buffer_new(pair.b, 8));
	POST(fi_recv(rx, in->data, 8, in->desc, FI_ADDR_UNSPEC, in));
	post_send(pair.a, buffer_new(pair.a, 8));
	POST(fi_send(tx, out->data, 8, out->desc, pair.a->peer, out));
	expect_done(pair.a->tx_cq, out);
	expect_done(pair.b->rx_cq, in);
	CHECK_PATTERN(in->data, 8, 1);
	expect_quiet(pair.a->tx_cq);
	expect_quiet(pair.b->rx_cq);
}

TEST(alias_carries_one_sided_operations, .kinds = RELIABLE)
{
	struct pair pair = PAIR(.caps = FI_RMA | FI_ATOMIC, .selective = true);
	struct fid_ep *alias = open_alias(pair.a, FI_TRANSMIT | FI_COMPLETION);
	struct buffer *word = buffer_exposed(pair.b, 8, ACCESS_ALL),
		      *local = buffer_new(pair.a, 16);

	words(local)[0] = 21;
	POST(fi_write(alias, local->data, 8, local->desc, pair.a->peer, word->addr, word->key,
		      word));
	expect_done(pair.a->tx_cq, word);
	FETCH_ADD(pair.a, local, word, .ep = alias, .flags = FI_COMPLETION);
	expect_done(pair.a->tx_cq, local);
	CHECK_EQ(words(word)[0], 42);
}

TEST(changing_an_alias_leaves_the_endpoint_alone, .kinds = EVERY_KIND)
{
	struct pair pair = PAIR(.selective = true);
	struct fid_ep *alias = open_alias(pair.a, FI_TRANSMIT);
	uint64_t flags = FI_TRANSMIT | FI_COMPLETION;

	CHECK_OK(fi_control(&alias->fid, FI_SETOPSFLAG, &flags));
	flags = FI_TRANSMIT;
	CHECK_OK(fi_control(&alias->fid, FI_GETOPSFLAG, &flags));
	CHECK_HAS(flags, FI_COMPLETION);
	flags = FI_TRANSMIT;
	CHECK_OK(fi_control(&pair.a->ep->fid, FI_GETOPSFLAG, &flags));
	CHECK_LACKS(flags, FI_COMPLETION);
}

TEST(alias_needs_one_direction_and_closes_first, .kinds = EVERY_KIND)
{
	struct pair pair = PAIR();
	struct fid_ep *alias;

	CHECK_REFUSED(fi_ep_alias(pair.a->ep, &alias, FI_TRANSMIT | FI_RECV));
	CHECK_REFUSED(fi_ep_alias(pair.a->ep, &alias, FI_COMPLETION));
	alias = open_alias(pair.a, FI_TRANSMIT);
	CHECK_ERR(fi_close(&pair.a->ep->fid), FI_EBUSY);
	node_drop(pair.a, &alias->fid);
	transfer(pair.a, pair.b, 8);
}
