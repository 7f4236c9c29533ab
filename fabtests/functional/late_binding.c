/* Bindings that are made after fi_enable, as libfabric's own providers allow. */
#include "support.h"

TEST(counters_bound_late_count_from_then_on, .kinds = EVERY_KIND)
{
	struct pair pair = PAIR();
	struct fid_cntr *sent = node_add_cntr(pair.a), *received = node_add_cntr(pair.b);
	struct buffer *in = buffer_new(pair.b, 8);

	transfer(pair.a, pair.b, 8);
	post_recv(pair.b, in);
	CHECK_OK(fi_ep_bind(pair.a->ep, &sent->fid, FI_SEND));
	CHECK_OK(fi_ep_bind(pair.b->ep, &received->fid, FI_RECV));
	CHECK_ERR(fi_close(&sent->fid), FI_EBUSY);

	/* Only the new counters drive the endpoints, and an inject must leave its short way. */
	pair.a->paused = pair.b->paused = true;
	POST(fi_inject(pair.a->ep, "counted", 8, pair.a->peer));
	WAIT_UNTIL(fi_cntr_read(received) + fi_cntr_read(sent) == 2);
	CHECK(!strcmp((char *)in->data, "counted"));
}

TEST(alias_of_an_endpoint_counts_on_a_counter_bound_late, .kinds = RELIABLE)
{
	struct pair pair = PAIR(.caps = FI_RMA);
	struct buffer *target = buffer_exposed(pair.b, 8, ACCESS_ALL);
	struct fid_cntr *written = node_add_cntr(pair.a);
	struct fid_ep *alias = NULL;

	transfer(pair.a, pair.b, 8);
	CHECK_OK(fi_ep_alias(pair.a->ep, &alias, FI_TRANSMIT));
	node_own(pair.a, &alias->fid);
	CHECK_OK(fi_ep_bind(pair.a->ep, &written->fid, FI_WRITE | FI_READ));
	POST(fi_inject_write(alias, "written", 8, pair.a->peer, target->addr, target->key));
	WAIT_UNTIL(fi_cntr_read(written) == 1);
	WAIT_UNTIL(!strcmp((char *)target->data, "written"));
}

TEST(cq_bound_late_gets_the_entries_from_then_on, .kinds = UNCONNECTED)
{
	struct node *late = NODE(.counters = true, .no_endpoint = true), *other = NODE();

	CHECK_OK(fi_endpoint(late->domain, late->info, &late->ep, NULL));
	node_own(late, &late->ep->fid);
	CHECK_OK(fi_ep_bind(late->ep, &late->av->fid, 0));
	CHECK_OK(fi_ep_bind(late->ep, &late->tx_cntr->fid, FI_SEND));
	CHECK_OK(fi_ep_bind(late->ep, &late->rx_cntr->fid, FI_RECV));
	CHECK_OK(fi_enable(late->ep));
	node_connect(late, other);

	CHECK_OK(fi_ep_bind(late->ep, &late->tx_cq->fid, FI_TRANSMIT));
	CHECK_OK(fi_ep_bind(late->ep, &late->rx_cq->fid, FI_RECV));
	transfer(late, other, 100);
	transfer(other, late, 100);
	CHECK_EQ(fi_cntr_read(late->tx_cntr), 1);
}

TEST(shared_transmit_context_may_come_late_and_go_early, .kinds = EVERY_KIND)
{
	struct pair pair = PAIR(.selective = true);
	struct fi_tx_attr attr = { .op_flags = FI_COMPLETION };
	struct buffer *out = buffer_filled(pair.a, 8, 1);
	struct fid_stx *stx;

	CHECK_OK(fi_stx_context(pair.a->domain, &attr, &stx, NULL));
	CHECK_OK(fi_ep_bind(pair.a->ep, &stx->fid, 0));
	CHECK_REFUSED(fi_ep_bind(pair.a->ep, &stx->fid, 0));
	CHECK_OK(fi_close(&stx->fid));
	RECV(pair.b, buffer_new(pair.b, 8), .flags = FI_COMPLETION);
	post_send(pair.a, out);
	CHECK_PATTERN(((struct buffer *)next_done(pair.b->rx_cq).context)->data, 8, 1);
	expect_done(pair.a->tx_cq, out);
}

TEST(shared_receive_context_cannot_come_late, .kinds = EVERY_KIND)
{
	struct pair pair = PAIR();
	struct fid_ep *srx;

	if (!pair.b->info->domain_attr->max_ep_srx_ctx)
		require_srqs();
	CHECK_OK(fi_srx_context(pair.b->domain, NULL, &srx, NULL));
	node_own(pair.b, &srx->fid);
	CHECK_ERR(fi_ep_bind(pair.b->ep, &srx->fid, 0), FI_EOPBADSTATE);
	transfer(pair.a, pair.b, 8);
}
