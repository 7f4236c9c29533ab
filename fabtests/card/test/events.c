/* Completion events, asynchronous events, and resizing. */
#include "support.h"

static void deliver(struct ends ends, unsigned int flags)
{
	post_receive(ends.b, 0, 8);
	POST_WR(ends.a, 8, .opcode = IBV_WR_SEND, .send_flags = IBV_SEND_SIGNALED | flags);
	COMPLETION(ends.a, IBV_WC_SUCCESS);
}

static bool take_event(struct end *end)
{
	struct ibv_cq *cq;
	void *context;

	if (!is_readable(end->channel->fd))
		return false;
	CHECK_OK(ibv_get_cq_event(end->channel, &cq, &context));
	CHECK_EQ(cq, end->cq);
	ibv_ack_cq_events(cq, 1);
	return true;
}

TEST(each_arming_gives_one_event)
{
	struct ends ends;

	ON_CARD("");
	ends = ENDS();
	for (int round = 0; round < 6; round++) {
		deliver(ends, 0);
		COMPLETION(ends.b, IBV_WC_SUCCESS);
		CHECK_OK(ibv_req_notify_cq(ends.b->cq, 0));
		CHECK(!take_event(ends.b));
		deliver(ends, 0);
		deliver(ends, 0);
		CHECK(take_event(ends.b));
		CHECK(!take_event(ends.b));
		COMPLETION(ends.b, IBV_WC_SUCCESS);
		COMPLETION(ends.b, IBV_WC_SUCCESS);
	}
}

TEST(arming_with_unread_completions_gives_an_event_at_once)
{
	struct ends ends;

	ON_CARD("");
	ends = ENDS();
	deliver(ends, 0);
	CHECK_OK(ibv_req_notify_cq(ends.b->cq, 0));
	CHECK(take_event(ends.b));
}

TEST(solicited_arming_ignores_other_messages)
{
	struct ends ends;

	ON_CARD("");
	ends = ENDS();
	CHECK_OK(ibv_req_notify_cq(ends.b->cq, 1));
	deliver(ends, 0);
	CHECK(!take_event(ends.b));
	deliver(ends, IBV_SEND_SOLICITED);
	CHECK(take_event(ends.b));
}

TEST(destroying_takes_back_unread_events)
{
	struct ends ends;

	ON_CARD("");
	ends = ENDS(.shared = true);
	CHECK_OK(ibv_req_notify_cq(ends.b->cq, 0));
	deliver(ends, 0);
	CHECK_OK(ibv_modify_qp(ends.b->qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR },
			       IBV_QP_STATE));
	CHECK(is_readable(ends.b->channel->fd) && is_readable(ends.b->context->async_fd));
	CHECK_OK(ibv_destroy_qp(ends.b->qp));
	CHECK_OK(ibv_destroy_cq(ends.b->cq));
	CHECK(!is_readable(ends.b->channel->fd) && !is_readable(ends.b->context->async_fd));
}

TEST(shared_queue_tells_of_its_limit_and_of_a_failed_pair)
{
	struct ends ends;

	ON_CARD("");
	ends = ENDS(.shared = true);
	for (int i = 0; i < 3; i++)
		post_receive(ends.b, 0, 8);
	CHECK_OK(ibv_modify_srq(ends.b->srq, &(struct ibv_srq_attr){ .srq_limit = 2 },
				IBV_SRQ_LIMIT));
	SEND_WR(ends.a, 8);
	CHECK(!is_readable(ends.b->context->async_fd));
	SEND_WR(ends.a, 8);
	EXPECT_ASYNC(ends.b, IBV_EVENT_SRQ_LIMIT_REACHED);
	CHECK_OK(ibv_modify_qp(ends.b->qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR },
			       IBV_QP_STATE));
	EXPECT_ASYNC(ends.b, IBV_EVENT_QP_LAST_WQE_REACHED);
}

TEST(resizing_keeps_unread_completions)
{
	struct ends ends;

	ON_CARD("");
	ends = ENDS(.cq_entries = 7);
	for (int i = 0; i < 5; i++)
		deliver(ends, 0);
	CHECK_OK(ibv_resize_cq(ends.b->cq, 30));
	for (int i = 0; i < 10; i++)
		deliver(ends, 0);
	for (int i = 0; i < 15; i++)
		COMPLETION(ends.b, IBV_WC_SUCCESS);
	CHECK(is_idle(ends.b));
}
