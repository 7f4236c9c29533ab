/* Each way in which hardware differs from Soft-RoCE, imitated by the shim. */
#include "support/support.h"

TESTS_ARE_OVER(VERBS);

/* Whether the provider offers these capabilities on the running kind. */
static bool offered(struct setup setup)
{
	struct fi_info *hints = setup_hints(&setup), *info = NULL;
	int ret = fi_getinfo(test_api_version(), NULL, NULL, 0, hints, &info);

	CHECK(!ret || ret == -FI_ENODATA);
	fi_freeinfo(hints);
	fi_freeinfo(info);
	return !ret;
}

static void workout_under(const char *quirks)
{
	shim_imitate(quirks);
	workout(PAIR(.caps = test_kind == DGRAM ? 0 : WORKOUT_CAPS));
}

TEST(everything_works_on_strict_hardware, .kinds = EVERY_KIND)
{
	workout_under("hardware");
}

TEST(a_48_byte_inline_limit_is_found_and_kept, .kinds = EVERY_KIND, .not_on_iwarp = PLAIN)
{
	workout_under("slots,inline=48");
	if (!(test_kind & MATCHING))
		CHECK_EQ(nodes_first()->info->tx_attr->inject_size, 48);
}

TEST(small_queues_and_few_sges_are_enough, .kinds = EVERY_KIND)
{
	workout_under("slots,zero-sge,sge=2,sge-rd=1,read-depth=1,queue-depth=128,cq-depth=1024");
}

TEST(transfers_over_the_devices_message_limit_are_segmented, .kinds = RELIABLE)
{
	workout_under("slots,message-size=32768");
	if (test_kind & MATCHING)
		CHECK_GE(nodes_first()->info->ep_attr->max_msg_size, MIB);
}

TEST(rendezvous_works_without_memory_windows, .kinds = RELIABLE)
{
	struct fi_weft_key_ops *ops;

	workout_under("no-windows");
	CHECK_REFUSED(
		fi_open_ops(&nodes_first()->ep->fid, FI_WEFT_KEY_OPS, 0, (void **)&ops, NULL));
}

TEST(without_device_atomics_the_target_does_them, .kinds = RELIABLE, .not_on_iwarp = PLAIN)
{
	shim_imitate("no-atomics");
	workout(PAIR(.caps = WORKOUT_CAPS));
	CHECK_EQ(nodes_first()->info->ep_attr->protocol, FI_PROTO_WEFT);
}

TEST(big_endian_atomic_results_are_put_right, .kinds = RELIABLE)
{
	workout_under("big-endian-atomics");
}

TEST(without_send_with_immediate_cq_data_works_or_is_not_offered, .kinds = EVERY_KIND)
{
	workout_under("no-send-imm");
	if (test_kind & MATCHING)
		CHECK_EQ(nodes_first()->info->domain_attr->cq_data_size, 8);
}

TEST(every_kind_works_without_an_srq, .kinds = EVERY_KIND)
{
	workout_under("no-srq");
}

TEST(shared_contexts_work_without_an_srq, .kinds = MATCHING)
{
	shim_imitate("no-srq");
	workout(PAIR(.shared_rx = true));
}

TEST(without_an_srq_a_context_of_device_buffers_is_refused_with_the_cure, .kinds = PLAIN | DGRAM,
     .not_on_iwarp = PLAIN)
{
	struct fid_ep *srx;

	shim_imitate("no-srq");
	CHECK_EQ(offered((struct setup){ .shared_rx = true }), test_kind == PLAIN); /* as framed */
	log_capture();
	CHECK_ERR(fi_srx_context(NODE()->domain, NULL, &srx, NULL), FI_ENOSYS);
	CHECK_LOGGED("FI_SHARED_CONTEXT");
}

TEST(without_ud_datagrams_are_not_offered)
{
	shim_imitate("no-ud");
	CHECK(!offered((struct setup){ .kind = DGRAM }));
	workout(PAIR());
}

TEST(a_device_of_another_kind_is_skipped_with_a_log_line)
{
	shim_imitate("usnic");
	log_capture();
	CHECK(!offered((struct setup){ 0 }));
	CHECK_LOGGED("neither");
}

static void send_at_once(struct peer *parent, void *arg)
{
	struct node *node = NODE();

	node_dial(node, arg);
	if (node_is(node, CONNECTED))
		expect_event(node, FI_CONNECTED);
	send_pattern(node, 100, 1);
	recv_pattern(node, 100, 2);
	peer_sync(parent);
}

TEST(data_may_arrive_before_the_connection_is_established, .kinds = CONNECTED)
{
	struct node *node = NODE(.shared_rx = true);
	struct address address = node_address(node);
	struct peer *child = peer_fork(send_at_once, &address);
	struct buffer *in = buffer_new(node, 100);
	struct fi_info *request = expect_event(node, FI_CONNREQ).info;

	shim_imitate("late-established=500");
	node_open_ep(node, request);
	fi_freeinfo(request);
	post_recv(node, in);
	CHECK_OK(fi_accept(node->ep, NULL, 0));
	expect_done(node->rx_cq, in);
	CHECK_PATTERN(in->data, 100, 1);
	expect_event(node, FI_CONNECTED);
	send_pattern(node, 100, 2);
	peer_sync(child);
}

TEST(first_contact_may_arrive_before_the_connection_is_established)
{
	struct pair pair;

	shim_imitate("late-established=500");
	pair = PAIR();
	transfer(pair.a, pair.b, 200 * KIB);
	transfer(pair.b, pair.a, 100);
}

/* Buffers whose completions a closing endpoint had not reported go back on the shared context. */
TEST(closing_an_endpoint_does_not_erase_shared_receives, .kinds = PLAIN)
{
	struct outcomes outcomes = { 0 };
	struct node *owner;
	struct buffer *in;
	struct pair pair;

	shim_imitate("erase,bad-opcode");
	owner = NODE(.shared_rx = true);
	owner->paused = true;
	in = buffer_new(owner, 8);
	for (int i = 0; i < 8; i++)
		outcomes_add(&outcomes, fi_recv(owner->srx, in->data, 8, in->desc, 0,
						NEXT_CONTEXT(&outcomes)));
	for (int round = 0; round < 3; round++) {
		pair = (struct pair){ NODE(), NODE(.beside = owner, .shared_rx = true) };
		node_connect(pair.a, pair.b);
		pair.b->paused = true;
		for (size_t i = outcomes.ended; i < outcomes.posted; i++)
			send_pattern(pair.a, 8, 1);
		if (round == 2)
			break;
		node_drop(pair.b, &pair.b->ep->fid);
		outcomes_poll(&outcomes, pair.b->rx_cq);
	}
	outcomes_await(&outcomes, pair.b->rx_cq);
	CHECK_EQ(outcomes.failed, 0);
}

TEST(failed_completions_are_understood_without_their_opcode, .kinds = CONNECTED)
{
	struct outcomes sends = { 0 }, receives = { 0 };
	struct buffer *buffer;
	struct pair pair;

	shim_imitate("slots,bad-opcode");
	pair = PAIR();
	buffer = buffer_new(pair.a, MIB);
	pair.b->paused = true;
	for (int i = 0; i < 8; i++) {
		outcomes_add(&sends, RETRY(fi_send(pair.a->ep, buffer->data, MIB, buffer->desc, 0,
						   NEXT_CONTEXT(&sends))));
		outcomes_add(&receives, RETRY(fi_recv(pair.a->ep, buffer->data, MIB, buffer->desc,
						      0, NEXT_CONTEXT(&receives))));
	}
	CHECK(shim_break_queue_pairs());
	outcomes_await(&sends, pair.a->tx_cq);
	outcomes_await(&receives, pair.a->rx_cq);
	CHECK_EQ(sends.failed, 8);
	CHECK_EQ(receives.failed, 8);
}

static void accept_with_less_depth(struct peer *parent, void *arg)
{
	struct node *node;

	shim_imitate("read-depth=1");
	node = NODE(.caps = FI_RMA);
	peer_connect(parent, node);
	pattern_fill(window_put(parent, node, 4 * KIB)->data, 4 * KIB, 1);
	recv_pattern(node, 8, 2);
	peer_sync(parent);
	peer_sync(parent);
}

TEST(read_depth_is_negotiated, .kinds = RELIABLE)
{
	struct peer *child = peer_fork(accept_with_less_depth, NULL);
	struct node *node = NODE(.caps = FI_RMA);
	struct buffer *in = buffer_new(node, 4 * KIB);
	struct window window;

	peer_connect(child, node);
	window = window_get(child);
	/* The reads use all of the depth, and Soft-iWARP may need one more while it connects. */
	send_pattern(node, 8, 2);
	peer_sync(child);
	for (int i = 0; i < 32; i++)
		post_read(node, in, &(struct buffer){ .addr = window.addr, .key = window.key });
	expect_many(node->tx_cq, 32);
	CHECK_PATTERN(in->data, in->len, 1);
	peer_sync(child);
}
