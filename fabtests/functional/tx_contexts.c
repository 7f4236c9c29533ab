/* Scalable endpoints with very many transmit contexts. */
#include <sys/resource.h>

#include "support.h"

enum { CONTEXTS = 1026, USUAL_FILE_LIMIT = 1024, INBOXES = 64 };

/* All contexts complete on the node's CQ. */
struct crowd {
	struct node *node;
	struct fid_ep *sep, *tx[CONTEXTS];
};

static void want_contexts(struct fi_info *hints)
{
	hints->ep_attr->tx_ctx_cnt = CONTEXTS;
}

static void open_scalable(struct crowd *crowd, struct node *server)
{
	struct node *node = NODE(.caps = FI_RMA, .adjust = want_contexts, .no_endpoint = true);
	struct address own = { .len = sizeof(own.in6) }, other = node_address(server);

	crowd->node = node;
	CHECK_OK(fi_scalable_ep(node->domain, node->info, &crowd->sep, NULL));
	node_own(node, &crowd->sep->fid);
	CHECK_OK(fi_scalable_ep_bind(crowd->sep, &node->av->fid, 0));
	CHECK_OK(fi_getname(&crowd->sep->fid, &own.any, &own.len));
	node_dial(server, &own);
	node_dial(node, &other);
}

static void open_context(struct crowd *crowd, int index)
{
	CHECK_OK(fi_tx_context(crowd->sep, index, NULL, &crowd->tx[index], NULL));
	node_own(crowd->node, &crowd->tx[index]->fid);
	CHECK_OK(fi_ep_bind(crowd->tx[index], &crowd->node->tx_cq->fid, FI_TRANSMIT));
	CHECK_OK(fi_enable(crowd->tx[index]));
}

static void send_from(struct crowd *crowd, int index, struct node *server, size_t len)
{
	struct buffer *out = buffer_filled(crowd->node, len, index), *in = buffer_new(server, len);

	post_recv(server, in);
	SEND(crowd->node, out, .ep = crowd->tx[index]);
	CHECK_EQ(expect_done(server->rx_cq, in).source, server->peer);
	CHECK_PATTERN(in->data, len, index);
	expect_done(crowd->node->tx_cq, out);
}

TEST(a_thousand_contexts_cost_little_until_used, .kinds = RDM)
{
	/* Lanes that are alike in their low byte must not be taken for one another. */
	static const int used[] = { 0, 256, 1024, CONTEXTS - 1, 0, 256 };
	struct rlimit files = { USUAL_FILE_LIMIT, USUAL_FILE_LIMIT };
	struct node *server = NODE(.caps = FI_SOURCE);
	size_t descriptors, pinned, resident;
	static struct crowd crowd;

	CHECK_OK(setrlimit(RLIMIT_NOFILE, &files));
	open_scalable(&crowd, server);
	descriptors = count_entries("/proc/self/fd");
	pinned = process_memory("VmPin");
	resident = process_memory("VmRSS");
	for (int i = 0; i < CONTEXTS; i++)
		open_context(&crowd, i);
	expect_quiet(crowd.node->tx_cq);
	CHECK_EQ(count_entries("/proc/self/fd"), descriptors);
	CHECK_EQ(process_memory("VmPin"), pinned);
	if (memory_is_measurable())
		CHECK_LE(process_memory("VmRSS"), resident + 8 * KIB * CONTEXTS);

	for (size_t i = 0; i < COUNT_OF(used); i++)
		send_from(&crowd, used[i], server, i % 2 ? RENDEZVOUS : 8);
	CHECK_EQ(node_stats(server).connects, 4);
}

TEST(contexts_in_use_share_a_bounded_set_of_descriptors, .kinds = RDM,
     .env = "FI_WEFT_RX_BUFFERS=16 FI_WEFT_BUFFER_SIZE=8k")
{
	struct node *server = NODE(.caps = FI_SOURCE);
	static struct crowd crowd;
	size_t descriptors;

	open_scalable(&crowd, server);
	for (int i = 0; i < INBOXES; i++) {
		open_context(&crowd, i);
		/* This readies a context as its first transfer would. */
		CHECK_GE(crowd.tx[i]->ops->tx_size_left(crowd.tx[i]), 1);
	}
	open_context(&crowd, INBOXES);
	send_from(&crowd, INBOXES, server, RENDEZVOUS);
	send_from(&crowd, 0, server, 8);
	node_drop(crowd.node, &crowd.tx[0]->fid);
	send_from(&crowd, INBOXES, server, 8);
	descriptors = count_entries("/proc/self/fd");
	for (int i = INBOXES + 1; i < CONTEXTS; i++) {
		open_context(&crowd, i);
		CHECK_GE(crowd.tx[i]->ops->tx_size_left(crowd.tx[i]), 1);
	}
	/* The server may only now have let go of the context that closed. */
	CHECK_LE(count_entries("/proc/self/fd"), descriptors);
	send_from(&crowd, CONTEXTS - 1, server, 8);
}

TEST(context_that_was_never_used_answers_as_an_enabled_one, .kinds = RDM)
{
	struct node *server = NODE(.caps = FI_SOURCE);
	static struct crowd crowd;
	struct fid_cntr *sent;
	char byte;

	open_scalable(&crowd, server);
	open_context(&crowd, 0);
	sent = node_add_cntr(crowd.node);
	CHECK_OK(fi_enable(crowd.tx[0]));
	CHECK_OK(fi_cancel(&crowd.tx[0]->fid, &byte));
	CHECK_ERR(fi_recv(crowd.tx[0], &byte, 1, NULL, FI_ADDR_UNSPEC, NULL), FI_EOPNOTSUPP);
	CHECK_ERR(fi_send(crowd.tx[0], NULL, 1, NULL, crowd.node->peer, NULL), FI_EINVAL);
	CHECK_OK(fi_ep_bind(crowd.tx[0], &sent->fid, FI_SEND));
	send_from(&crowd, 0, server, 8);
	CHECK_EQ(fi_cntr_read(sent), 1);
}
