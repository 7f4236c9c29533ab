/* Making and ending connections, and joining a group, between the release and this tree. */
#include <rdma/fi_collective.h>

#include "sides.h"

enum { USER_DATA = 40 }; /* the most that the release's framed endpoints take */

static void request(struct node *node, const struct address *address, uint64_t seed)
{
	uint8_t data[USER_DATA];

	pattern_fill(data, sizeof(data), seed);
	node_open_ep(node, node->info);
	CHECK_OK(fi_connect(node->ep, &address->any, data, sizeof(data)));
}

static struct event check_user_data(struct event event, uint64_t seed)
{
	CHECK_EQ(event.data_len, USER_DATA);
	CHECK_PATTERN(event.data, USER_DATA, seed);
	return event;
}

static void ask_twice(struct side *side)
{
	struct node *node = side->node;
	struct address address;

	peer_get(side->other, &address, sizeof(address));
	request(node, &address, 1);
	CHECK_EQ(check_user_data(next_event(node), 2).err, FI_ECONNREFUSED);
	node_drop(node, &node->ep->fid);
	request(node, &address, 3);
	check_user_data(expect_event(node, FI_CONNECTED), 4);
	peer_sync(side->other);
	CHECK_OK(fi_shutdown(node->ep, 0));
}

static void reject_then_accept(struct side *side)
{
	struct node *node = side->node;
	struct address address = node_address(node);
	uint8_t data[USER_DATA];
	struct fi_info *info;

	peer_put(side->other, &address, sizeof(address));
	info = check_user_data(expect_event(node, FI_CONNREQ), 1).info;
	pattern_fill(data, sizeof(data), 2);
	CHECK_OK(fi_reject(node->pep, info->handle, data, sizeof(data)));
	fi_freeinfo(info);

	info = check_user_data(expect_event(node, FI_CONNREQ), 3).info;
	node_open_ep(node, info);
	fi_freeinfo(info);
	pattern_fill(data, sizeof(data), 4);
	CHECK_OK(fi_accept(node->ep, data, sizeof(data)));
	expect_event(node, FI_CONNECTED);
	peer_sync(side->other);
}

static void reject_accept_and_shut_down(struct side *side)
{
	side_open(side, &(struct setup){ 0 });
	(side->connects ? ask_twice : reject_then_accept)(side);
	expect_event(side->node, FI_SHUTDOWN);
}

TEST(requests_are_rejected_accepted_and_shut_down_with_user_data, .kinds = CONNECTED, .env = "")
{
	with_the_release(reject_accept_and_shut_down, NULL);
}

static void send_at_once(struct side *side)
{
	struct node *node = side_open(side, &(struct setup){ 0 });

	side_meet(side);
	peer_sync(side->other);
	post_send(node, buffer_filled(node, RENDEZVOUS, side->connects));
	recv_pattern(node, RENDEZVOUS, !side->connects);
	expect_many(node->tx_cq, 1);
}

TEST(requests_that_cross_lose_nothing, .kinds = RDM, .env = "")
{
	with_the_release(send_at_once, NULL);
}

/* The release would drop the connection over a CLOSE, and so fail the message that waits. */
static void crowd_the_release(struct side *side)
{
	struct node *node = side_open(side, &(struct setup){ 0 });
	struct buffer *in;
	fi_addr_t released;

	side_meet(side);
	if (side->released) {
		post_tsend(node, buffer_filled(node, RENDEZVOUS, 1), 7);
		expect_many(node->tx_cq, 1);
		return;
	}
	await_unexpected(node, 7);
	released = node->peer;
	CHECK_OK(fi_av_remove(node->av, &released, 1, 0));
	for (int i = 0; i < 3; i++)
		transfer(node_add_client(node, &node->setup), node, 8);
	WAIT_UNTIL(node_stats(node).idle_closes == 2);
	CHECK_EQ(node_stats(node).connections, 2);
	post_trecv(node, in = buffer_new(node, RENDEZVOUS), 7);
	expect_done(node->rx_cq, in);
	CHECK_PATTERN(in->data, in->len, 1);
}

TEST(connection_to_the_release_is_never_closed_as_idle, .kinds = RDM,
     .env = "FI_WEFT_SHM=no FI_WEFT_MAX_CONNECTIONS=1")
{
	with_the_release(crowd_the_release, NULL);
}

static void want_two_contexts(struct fi_info *hints)
{
	hints->ep_attr->tx_ctx_cnt = hints->ep_attr->rx_ctx_cnt = 2;
}

/* The node gets transmit context 1 as its ep, and receive context 1 as its srx. */
static struct fid_ep *open_second_contexts(struct node *node)
{
	struct fi_av_attr attr = { .type = FI_AV_TABLE, .rx_ctx_bits = 1 };
	struct fid_ep *sep;

	node_drop(node, &node->av->fid);
	CHECK_OK(fi_av_open(node->domain, &attr, &node->av, NULL));
	node_own(node, &node->av->fid);
	CHECK_OK(fi_scalable_ep(node->domain, node->info, &sep, NULL));
	node_own(node, &sep->fid);
	CHECK_OK(fi_scalable_ep_bind(sep, &node->av->fid, 0));
	CHECK_OK(fi_tx_context(sep, 1, NULL, &node->ep, NULL));
	node_own(node, &node->ep->fid);
	CHECK_OK(fi_rx_context(sep, 1, NULL, &node->srx, NULL));
	node_own(node, &node->srx->fid);
	CHECK_OK(fi_ep_bind(node->ep, &node->tx_cq->fid, FI_TRANSMIT));
	CHECK_OK(fi_ep_bind(node->srx, &node->rx_cq->fid, FI_RECV));
	CHECK_OK(fi_enable(node->ep));
	CHECK_OK(fi_enable(node->srx));
	CHECK_OK(fi_enable(sep));
	return sep;
}

static void talk_between_second_contexts(struct side *side)
{
	struct node *node = side_open(side, &(struct setup){ .caps = FI_NAMED_RX_CTX,
							     .adjust = want_two_contexts,
							     .no_endpoint = true });
	struct address address = { .len = sizeof(address.in6) };

	CHECK_OK(fi_getname(&open_second_contexts(node)->fid, &address.any, &address.len));
	peer_put(side->other, &address, sizeof(address));
	peer_get(side->other, &address, sizeof(address));
	node->peer = fi_rx_addr(node_dial(node, &address), 1, 1);
	(side->connects ? send_pattern : recv_pattern)(node, RENDEZVOUS, 1);
}

TEST(scalable_endpoints_reach_a_named_context, .kinds = RDM, .env = "")
{
	with_the_release(talk_between_second_contexts, NULL);
}

static void join_and_reduce(struct side *side)
{
	struct node *node = side_open(side, &(struct setup){ .caps = FI_COLLECTIVE });
	struct fi_av_set_attr empty = { .start_addr = FI_ADDR_NOTAVAIL,
					.end_addr = FI_ADDR_NOTAVAIL };
	struct address own = node_address(node);
	uint32_t share = side->connects ? 30 : 12, sum = 0;
	fi_addr_t members[2], everyone;
	struct fid_av_set *set;
	struct fid_mc *group;

	members[side->connects] = node_dial(node, &own);
	side_meet(side);
	members[!side->connects] = node->peer;
	CHECK_OK(fi_av_set(node->av, &empty, &set, NULL));
	node_own(node, &set->fid);
	for (size_t i = 0; i < COUNT_OF(members); i++)
		CHECK_OK(fi_av_set_insert(set, members[i]));
	CHECK_OK(fi_av_set_addr(set, &everyone));
	CHECK_OK(fi_join_collective(node->ep, everyone, set, 0, &group, NULL));
	expect_event(node, FI_JOIN_COMPLETE);

	CHECK_OK(fi_allreduce(node->ep, &share, 1, NULL, &sum, NULL, fi_mc_addr(group), FI_UINT32,
			      FI_SUM, 0, &sum));
	expect_done(node->tx_cq, &sum);
	CHECK_EQ(sum, 42);
	CHECK_OK(fi_close(&group->fid));
}

TEST(a_mixed_group_joins_and_reduces, .kinds = RDM, .env = "")
{
	with_the_release(join_and_reduce, NULL);
}
