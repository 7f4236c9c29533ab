/* Arguments that are unusual but legal, and limits that every path must apply alike. */
#include "support.h"

TEST(a_target_segment_may_be_longer_than_the_data, .kinds = RELIABLE)
{
	struct pair pair = PAIR(.caps = FI_RMA | FI_ATOMIC);
	struct buffer *region = buffer_exposed(pair.b, 1000, ACCESS_ALL);
	struct buffer *local = buffer_filled(pair.a, 96, 1);
	struct iovec iov = { local->data, local->len };
	struct fi_rma_iov target = { region->addr, region->len, region->key };
	struct fi_msg_rma msg = { &iov, &local->desc, 1, pair.a->peer, &target, 1, local, 0 };
	struct fi_ioc operand = { local->data, 1 };
	struct fi_rma_ioc words_after = { region->addr + local->len, 10000, region->key };
	struct fi_msg_atomic atomic = { &operand, &local->desc, 1,	pair.a->peer, &words_after,
					1,	  FI_UINT64,	FI_SUM, local,	      0 };

	POST(fi_writemsg(pair.a->ep, &msg, 0));
	expect_done(pair.a->tx_cq, local);
	memset(local->data, 0, local->len);
	POST(fi_readmsg(pair.a->ep, &msg, 0));
	expect_done(pair.a->tx_cq, local);
	CHECK_PATTERN(local->data, local->len, 1);
	POST(fi_atomicmsg(pair.a->ep, &atomic, 0));
	expect_done(pair.a->tx_cq, local);
	CHECK_PATTERN(region->data + local->len, 8, 1);
	CHECK_ZEROS(region->data + local->len + 8, region->len - local->len - 8);

	target.len = local->len - 1;
	CHECK_ERR(fi_writemsg(pair.a->ep, &msg, 0), FI_EINVAL);
}

static void read_atomically(uint64_t order)
{
	struct pair pair = PAIR(.caps = FI_ATOMIC, .order = order);
	struct buffer *region = buffer_exposed(pair.b, 8, FI_REMOTE_READ);
	struct buffer *result = buffer_new(pair.a, 8);

	pattern_fill(region->data, 8, 1);
	POST(fi_fetch_atomic(pair.a->ep, NULL, 1, NULL, result->data, result->desc, pair.a->peer,
			     region->addr, region->key, FI_UINT64, FI_ATOMIC_READ, result));
	CHECK_HAS(expect_done(pair.a->tx_cq, result).flags, FI_ATOMIC | FI_READ);
	CHECK_PATTERN(result->data, 8, 1);
}

TEST(an_atomic_read_needs_only_read_access, .kinds = RELIABLE)
{
	read_atomically(0);
	read_atomically(FI_ORDER_ATOMIC_RAW);
}

TEST(a_receive_ignores_the_flags_of_sends, .kinds = EVERY_KIND)
{
	static const uint64_t flags[] = { FI_INJECT_COMPLETE, FI_TRANSMIT_COMPLETE,
					  FI_DELIVERY_COMPLETE, FI_INJECT | FI_FENCE };
	struct pair pair = PAIR();
	struct buffer *in = buffer_new(pair.b, 8);

	for (size_t i = 0; i < COUNT_OF(flags); i++) {
		RECV(pair.b, in, .flags = flags[i]);
		send_pattern(pair.a, 8, i);
		expect_done(pair.b->rx_cq, in);
		CHECK_PATTERN(in->data, 8, i);
	}
}

static void lower_limits(struct node *node)
{
	node->info->tx_attr->inject_size = 16;
	node->info->ep_attr->max_msg_size = 64;
}

static void check_limits(struct node *node, struct buffer *buffer)
{
	struct fid_ep *ep = node->ep;
	fi_addr_t peer = node->peer;

	CHECK_ERR(fi_inject(ep, buffer->data, 17, peer), FI_EMSGSIZE);
	CHECK_ERR(fi_tinject(ep, buffer->data, 17, peer, 0), FI_EMSGSIZE);
	CHECK_ERR(fi_tinjectdata(ep, buffer->data, 17, 0, peer, 0), FI_EMSGSIZE);
	CHECK_ERR(fi_inject_write(ep, buffer->data, 17, peer, 0, 0), FI_EMSGSIZE);
	CHECK_ERR(try_send(node, buffer, OP(.len = 17, .flags = FI_INJECT)), FI_EMSGSIZE);
	CHECK_ERR(fi_send(ep, buffer->data, 65, NULL, peer, NULL), FI_EMSGSIZE);
	CHECK_ERR(fi_tsend(ep, buffer->data, 65, NULL, peer, 0, NULL), FI_EMSGSIZE);
	CHECK_ERR(fi_write(ep, buffer->data, 65, NULL, peer, 0, 0, NULL), FI_EMSGSIZE);
}

TEST(limits_are_the_same_before_and_after_connecting)
{
	struct node *node = NODE(.caps = FI_RMA, .no_endpoint = true), *other = NODE();
	struct buffer *buffer = buffer_new(node, 100);

	lower_limits(node);
	node_open_ep(node, node->info);
	node_connect(node, other);
	check_limits(node, buffer);
	transfer(node, other, 64);
	check_limits(node, buffer);
	pattern_fill(buffer->data, 16, 1);
	POST(fi_inject(node->ep, buffer->data, 16, node->peer));
	recv_pattern(other, 16, 1);
}
