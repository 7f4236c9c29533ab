/* Bad arguments and wrong states get an error code, and the objects go on working. */
#include "support.h"

static struct fid_ep *bare_endpoint(struct node *node)
{
	struct fid_ep *ep;

	CHECK_OK(fi_endpoint(node->domain, node->info, &ep, NULL));
	node_own(node, &ep->fid);
	return ep;
}

TEST(endpoint_that_is_not_enabled_moves_no_data, .kinds = EVERY_KIND)
{
	struct node *node = NODE(.caps = test_kind == DGRAM ? 0 : FI_RMA | FI_ATOMIC);
	struct buffer *buffer = buffer_exposed(node, 16, ACCESS_LOCAL);
	struct fid_ep *ep = bare_endpoint(node);

	node->peer = 0;
	CHECK_ERR(try_send(node, buffer, OP(.ep = ep)), FI_EOPBADSTATE);
	CHECK_REFUSED(try_recv(node, buffer, OP(.ep = ep)));
	CHECK_REFUSED(fi_inject(ep, "x", 1, 0));
	CHECK_REFUSED(try_send(node, buffer, OP(.ep = ep, .flags = FI_TAGGED)));
	CHECK_REFUSED(try_write(node, buffer, buffer, OP(.ep = ep)));
	CHECK_REFUSED(try_read(node, buffer, buffer, OP(.ep = ep)));
	CHECK_REFUSED(try_fetch_add(node, buffer, buffer, OP(.ep = ep)));
	fi_cancel(&ep->fid, buffer);
}

TEST(enabling_names_the_missing_binding, .kinds = EVERY_KIND)
{
	struct node *node = NODE(.no_endpoint = true);
	struct fid_ep *no_cq = bare_endpoint(node), *only_cq = bare_endpoint(node);

	CHECK_OK(fi_ep_bind(no_cq, node->av ? &node->av->fid : &node->eq->fid, 0));
	CHECK_ERR(fi_enable(no_cq), FI_ENOCQ);
	CHECK_OK(fi_ep_bind(only_cq, &node->tx_cq->fid, FI_TRANSMIT | FI_RECV));
	if (node->av)
		CHECK_ERR(fi_enable(only_cq), FI_ENOAV);
	else
		CHECK_ERR(fi_connect(only_cq, node->info->src_addr, NULL, 0), FI_ENOEQ);
}

TEST(senseless_bindings_are_refused, .kinds = EVERY_KIND)
{
	struct pair pair = PAIR();
	struct node *node = pair.a;
	struct fid_ep *ep = bare_endpoint(node);

	CHECK_REFUSED(fi_ep_bind(ep, NULL, 0));
	CHECK_REFUSED(fi_ep_bind(ep, &node->fabric->fid, 0));
	CHECK_REFUSED(fi_ep_bind(ep, &node->tx_cq->fid, 0));
	CHECK_REFUSED(fi_ep_bind(ep, &node->tx_cq->fid, FI_TRANSMIT | FI_PEEK));
	CHECK_REFUSED(fi_ep_bind(ep, &pair.b->tx_cq->fid, FI_TRANSMIT));
	CHECK_OK(fi_ep_bind(ep, &node->tx_cq->fid, FI_TRANSMIT));
	CHECK_REFUSED(fi_ep_bind(ep, &node->rx_cq->fid, FI_TRANSMIT));
	CHECK_OK(fi_ep_bind(ep, &node_add_cntr(node)->fid, FI_SEND));
	CHECK_REFUSED(fi_ep_bind(ep, &node_add_cntr(node)->fid, FI_SEND));
	CHECK_REFUSED(fi_ep_bind(node->ep, &node_add_cq(node)->fid, FI_RECV));
	transfer(pair.a, pair.b, 8);
}

TEST(objects_in_use_refuse_to_close, .kinds = EVERY_KIND)
{
	struct pair pair = PAIR(.counters = true);
	struct node *node = pair.a;

	CHECK_ERR(fi_close(&node->tx_cq->fid), FI_EBUSY);
	CHECK_ERR(fi_close(&node->rx_cntr->fid), FI_EBUSY);
	CHECK_ERR(fi_close(&node->eq->fid), FI_EBUSY);
	CHECK_ERR(fi_close(&node->domain->fid), FI_EBUSY);
	CHECK_ERR(fi_close(&node->fabric->fid), FI_EBUSY);
	transfer(pair.a, pair.b, 8);
}

TEST(senseless_attributes_are_refused)
{
	struct node *node = NODE();
	struct fid_domain *domain = node->domain;
	struct fid_cntr *cntr;
	struct fid_av *av;
	struct fid_cq *cq;
	struct fid_eq *eq;

	CHECK_REFUSED(fi_cq_open(domain, NULL, &cq, NULL));
	CHECK_REFUSED(fi_cq_open(domain, &(struct fi_cq_attr){ .format = 99 }, &cq, NULL));
	CHECK_REFUSED(fi_cq_open(domain, &(struct fi_cq_attr){ .wait_obj = 99 }, &cq, NULL));
	CHECK_REFUSED(fi_cq_open(domain, &(struct fi_cq_attr){ .flags = FI_PEEK }, &cq, NULL));
	CHECK_REFUSED(fi_cntr_open(domain, &(struct fi_cntr_attr){ .events = 99 }, &cntr, NULL));
	CHECK_REFUSED(fi_cntr_open(domain, &(struct fi_cntr_attr){ .flags = 1 }, &cntr, NULL));
	CHECK_REFUSED(fi_av_open(domain, NULL, &av, NULL));
	CHECK_REFUSED(fi_av_open(domain, &(struct fi_av_attr){ .type = 99 }, &av, NULL));
	CHECK_REFUSED(fi_av_open(domain, &(struct fi_av_attr){ .rx_ctx_bits = 64 }, &av, NULL));
	CHECK_REFUSED(fi_av_open(domain, &(struct fi_av_attr){ .flags = FI_READ }, &av, NULL));
	CHECK_REFUSED(fi_eq_open(node->fabric, NULL, &eq, NULL));
	CHECK_REFUSED(fi_eq_open(node->fabric, &(struct fi_eq_attr){ .wait_obj = 99 }, &eq, NULL));
}

/* No endpoint may open once this change is made to the node's info. */
#define EXPECT_NO_ENDPOINT(node, change) \
	do { \
		struct fi_info *info = fi_dupinfo((node)->info); \
		struct fid_ep *ep; \
		test_note("%s", #change); \
		change; \
		CHECK_REFUSED(fi_endpoint((node)->domain, info, &ep, NULL)); \
		fi_freeinfo(info); \
	} while (0)

TEST(info_beyond_the_limits_opens_nothing, .kinds = EVERY_KIND)
{
	struct node *node = NODE(.no_endpoint = true);
	struct fid_domain *domain;
	struct fid_ep *none;

	CHECK_REFUSED(fi_endpoint(node->domain, NULL, &none, NULL));
	EXPECT_NO_ENDPOINT(node, info->ep_attr->type = 99);
	if (!(test_kind & MATCHING))
		EXPECT_NO_ENDPOINT(node, info->tx_attr->size = SIZE_MAX);
	EXPECT_NO_ENDPOINT(node, info->tx_attr->iov_limit = 1 << 20);
	EXPECT_NO_ENDPOINT(node, info->tx_attr->inject_size = 1 << 30);
	EXPECT_NO_ENDPOINT(node, info->caps |= FI_HMEM);
	free(node->info->domain_attr->name);
	node->info->domain_attr->name = strdup("no-such-device");
	CHECK_REFUSED(fi_domain(node->fabric, node->info, &domain, NULL));
}

TEST(sizes_and_counts_past_the_limits_are_refused, .kinds = EVERY_KIND)
{
	struct pair pair = PAIR(.caps = test_kind == DGRAM ? 0 : FI_RMA);
	const struct fi_info *info = pair.a->info;
	size_t too_long = info->tx_attr->inject_size + 1, too_many = info->tx_attr->iov_limit + 1;
	struct buffer *buffer = buffer_exposed(pair.a, too_long, ACCESS_LOCAL);
	struct fi_rma_iov remote[128] = { 0 };
	struct iovec iov[COUNT_OF(remote)];
	void *desc[COUNT_OF(remote)];
	struct fi_msg_rma rma = { iov, desc, 1, pair.a->peer, remote, 0, NULL, 0 };
	struct fid_ep *ep = pair.a->ep;

	for (size_t i = 0; i < COUNT_OF(iov); i++) {
		iov[i] = (struct iovec){ buffer->data, 1 };
		desc[i] = buffer->desc;
	}
	transfer(pair.a, pair.b, 8);
	CHECK_REFUSED(fi_inject(ep, buffer->data, too_long, rma.addr));
	CHECK_REFUSED(try_send(pair.a, buffer, OP(.flags = FI_INJECT)));
	CHECK_REFUSED(fi_inject_write(ep, buffer->data, too_long, rma.addr, 0, 0));
	CHECK_REFUSED(fi_sendv(ep, iov, desc, too_many, rma.addr, NULL));
	CHECK_REFUSED(fi_writev(ep, iov, desc, too_many, rma.addr, 0, 0, NULL));
	CHECK_REFUSED(fi_readv(ep, iov, desc, too_many, rma.addr, 0, 0, NULL));
	CHECK_REFUSED(fi_recvv(ep, iov, desc, info->rx_attr->iov_limit + 1, FI_ADDR_UNSPEC, NULL));
	rma.rma_iov_count = info->tx_attr->rma_iov_limit + 1;
	CHECK_REFUSED(fi_writemsg(ep, &rma, 0));
	if (info->ep_attr->max_msg_size < SIZE_MAX)
		CHECK_ERR(try_send(pair.a, buffer, OP(.len = info->ep_attr->max_msg_size + 1)),
			  FI_EMSGSIZE);
	transfer(pair.a, pair.b, 8);
	expect_quiet(pair.a->tx_cq);
}

TEST(missing_descriptor_is_refused_where_one_is_needed, .kinds = PLAIN | DGRAM,
     .not_on_iwarp = PLAIN)
{
	struct pair pair = PAIR();
	struct buffer unregistered = *buffer_new(pair.a, ONE_PIECE);
	struct iovec iov = { unregistered.data, unregistered.len };

	transfer(pair.a, pair.b, 8);
	unregistered.desc = NULL;
	CHECK_REFUSED(try_send(pair.a, &unregistered, OP()));
	CHECK_REFUSED(try_recv(pair.a, &unregistered, OP()));
	CHECK_REFUSED(fi_sendv(pair.a->ep, &iov, NULL, 1, pair.a->peer, NULL));
	CHECK_REFUSED(fi_recvv(pair.a->ep, &iov, NULL, 1, FI_ADDR_UNSPEC, NULL));
	transfer(pair.a, pair.b, 8);
}

TEST(flags_that_cannot_be_honoured_are_refused, .kinds = EVERY_KIND)
{
	struct pair pair = PAIR();
	struct buffer *buffer = buffer_new(pair.a, 8);

	transfer(pair.a, pair.b, 8);
	CHECK_ERR(try_send(pair.a, buffer, OP(.flags = FI_MULTICAST)), FI_EBADFLAGS);
	CHECK_ERR(try_send(pair.a, buffer, OP(.flags = FI_COMMIT_COMPLETE)), FI_EBADFLAGS);
	if (test_kind & MATCHING)
		return;
	CHECK_REFUSED(try_recv(pair.a, buffer, OP(.flags = FI_MULTI_RECV)));
	CHECK_REFUSED(try_send(pair.a, buffer, OP(.flags = FI_TAGGED)));
	CHECK_REFUSED(try_recv(pair.a, buffer, OP(.flags = FI_TAGGED)));
}

TEST(calls_that_do_not_apply_say_so, .kinds = EVERY_KIND)
{
	struct pair pair = PAIR();
	struct address address = node_address(pair.b);
	struct fid_ep *ep = pair.a->ep, *context;
	size_t value = 0, len = sizeof(value);
	struct fid_mc *group;
	void *ops;

	CHECK_ERR(fi_getopt(&ep->fid, FI_OPT_ENDPOINT, 9999, &value, &len), FI_ENOPROTOOPT);
	CHECK_ERR(fi_setopt(&ep->fid, FI_OPT_ENDPOINT, 9999, &value, len), FI_ENOPROTOOPT);
	CHECK_REFUSED(fi_control(&ep->fid, 9999, NULL));
	CHECK_REFUSED(fi_control(&pair.a->domain->fid, 9999, NULL));
	CHECK_REFUSED(fi_control(&pair.a->tx_cq->fid, 9999, NULL));
	CHECK_REFUSED(fi_open_ops(&ep->fid, "no_such_ops", 0, &ops, NULL));
	CHECK_REFUSED(fi_open_ops(&pair.a->domain->fid, "no_such_ops", 0, &ops, NULL));
	CHECK_REFUSED(fi_tx_context(ep, 0, NULL, &context, NULL));
	CHECK_REFUSED(fi_join(ep, &address.any, 0, &group, NULL));
	CHECK_REFUSED(fi_connect(ep, &address.any, NULL, 0));
	CHECK_REFUSED(fi_accept(ep, NULL, 0));
	CHECK_REFUSED(fi_setname(&ep->fid, &address.any, address.len));
	transfer(pair.a, pair.b, 8);
}
