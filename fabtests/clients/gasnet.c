/* GASNet-EX's ofi-conduit: one domain, with an endpoint for RMA and two for active messages. */
#include "client.h"

#define API FI_VERSION(1, 5)

enum { SEGMENT = 256 * 1024, MEDIUM_MAX = 8192 };

static struct fi_info *hints_for(const char *provider, uint64_t caps, uint64_t mode,
				 uint64_t op_flags)
{
	struct fi_info *hints = client_hints(provider, caps);

	hints->mode = mode;
	hints->tx_attr->op_flags = op_flags;
	hints->domain_attr->threading = FI_THREAD_DOMAIN;
	hints->domain_attr->control_progress = FI_PROGRESS_MANUAL;
	hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
	hints->domain_attr->mr_mode = BASIC_MR_BITS | FI_MR_ENDPOINT;
	return hints;
}

/* It names no provider at first, and would choose its own keys if it could. */
static struct client choose_provider(void)
{
	const uint64_t caps = FI_RMA | FI_MSG | FI_MULTI_RECV;
	struct fi_info *info = client_find(API, hints_for(NULL, caps, FI_CONTEXT, 0), ALIAS);
	struct fi_info *own_keys = hints_for(ALIAS, caps, FI_CONTEXT, 0), *none;

	own_keys->domain_attr->mr_mode &= ~FI_MR_PROV_KEY;
	CHECK_ERR(fi_getinfo(API, NULL, NULL, 0, own_keys, &none), FI_ENODATA);
	fi_freeinfo(own_keys);
	CHECK_EQ(info->domain_attr->mr_mode, BASIC_MR_BITS);
	return client_open(info, info->domain_attr->av_type);
}

static struct fid_ep *open_endpoint(struct client *rank, struct fi_info *hints, struct fid_cq *tx,
				    struct fid_cq *rx)
{
	size_t least = MEDIUM_MAX;
	struct fi_info *info;
	struct fid_ep *ep;

	hints->domain_attr->name = strdup(rank->info->domain_attr->name);
	info = client_find(API, hints, ALIAS);
	CHECK_EQ(info->mode, 0);
	CHECK_OK(fi_endpoint(rank->domain, info, &ep, NULL));
	CHECK_OK(fi_ep_bind(ep, &tx->fid, FI_TRANSMIT));
	CHECK_OK(fi_ep_bind(ep, &rx->fid, FI_RECV));
	if (info->caps & FI_MULTI_RECV)
		CHECK_OK(fi_setopt(&ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &least,
				   sizeof(least)));
	CHECK_OK(fi_ep_bind(ep, &rank->av->fid, 0));
	CHECK_OK(fi_enable(ep));
	fi_freeinfo(info);
	return ep;
}

static struct fi_info *message_hints(void)
{
	return hints_for(ALIAS, FI_MSG | FI_MULTI_RECV, FI_CONTEXT, FI_INJECT_COMPLETE);
}

TEST(long_active_message_is_put_announced_and_answered)
{
	struct node *other = NODE(.caps = FI_RMA);
	struct buffer *segment = buffer_exposed(other, SEGMENT, ACCESS_ALL);
	struct buffer *payload = buffer_filled(other, SEGMENT, 4), *header = buffer_new(other, 64);
	struct buffer *landing = buffer_new(other, 8 * (size_t)MEDIUM_MAX);
	struct client rank = choose_provider();
	struct fid_cq *tx = client_cq(&rank, FI_CQ_FORMAT_CONTEXT, FI_WAIT_NONE);
	struct fid_cq *requests = client_cq(&rank, FI_CQ_FORMAT_DATA, FI_WAIT_NONE);
	struct fid_cq *replies = client_cq(&rank, FI_CQ_FORMAT_DATA, FI_WAIT_NONE);
	struct fid_ep *rma =
		open_endpoint(&rank, hints_for(ALIAS, FI_RMA, 0, FI_DELIVERY_COMPLETE), tx, tx);
	struct fid_ep *request = open_endpoint(&rank, message_hints(), tx, requests);
	struct fid_ep *reply = open_endpoint(&rank, message_hints(), tx, replies);
	fi_addr_t addr = client_meet(&rank, reply, other);
	struct iovec space = { landing->data, landing->len };
	struct fi_msg post = { .msg_iov = &space, .iov_count = 1, .context = landing };

	CHECK_OK(fi_recvmsg(reply, &post, FI_MULTI_RECV));
	post_recv(other, header);
	POST(fi_write(rma, payload->data, SEGMENT, NULL, addr, segment->addr, segment->key,
		      payload));
	expect_done(tx, payload);
	POST(fi_injectdata(request, payload->data, header->len, 6, addr));
	WAIT_UNTIL(fi_cq_read(tx, NULL, 0) <= 0 && header->data[0] == payload->data[0]);
	CHECK_EQ(expect_done(other->rx_cq, header).data, 6);
	CHECK_PATTERN(segment->data, SEGMENT, 4);

	SEND(other, buffer_filled(other, MEDIUM_MAX, 5));
	CHECK_PATTERN(expect_done(replies, landing).buf, MEDIUM_MAX, 5);

	CLOSE(reply);
	CLOSE(request);
	CLOSE(rma);
	CLOSE(replies);
	CLOSE(requests);
	CLOSE(tx);
	client_close(&rank);
}
