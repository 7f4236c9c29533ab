/* The event queue that is bound to a domain. */
#include <rdma/fi_collective.h>

#include "support.h"

#define REPORT_REGISTRATIONS (1ULL << 59) /* FI_REG_MR, which newer headers warn of */

/* Binds a new EQ to the node's domain, in place of its own for the harness's waits. */
static struct node *with_domain_eq(struct node *node, uint64_t flags)
{
	struct fi_eq_attr attr = { .wait_obj = FI_WAIT_FD };

	CHECK_OK(fi_eq_open(node->fabric, &attr, &node->eq, NULL));
	CHECK_OK(fi_domain_bind(node->domain, &node->eq->fid, flags));
	/* The node closes its objects last first, and this must outlast the domain. */
	node_own(node, NULL);
	memmove(&node->owned[2], &node->owned[1], (node->owned_count - 2) * sizeof(void *));
	node->owned[1] = &node->eq->fid;
	return node;
}

static void open_ep_without_eq(struct node *node, struct fi_info *info)
{
	CHECK_OK(fi_endpoint(node->domain, info, &node->ep, NULL));
	node_own(node, &node->ep->fid);
	CHECK_OK(fi_ep_bind(node->ep, &node->tx_cq->fid, FI_TRANSMIT));
	CHECK_OK(fi_ep_bind(node->ep, &node->rx_cq->fid, FI_RECV));
	if (node->av)
		CHECK_OK(fi_ep_bind(node->ep, &node->av->fid, 0));
	CHECK_OK(fi_enable(node->ep));
}

TEST(endpoints_with_no_eq_connect_through_their_domains, .kinds = CONNECTED)
{
	struct node *server = with_domain_eq(NODE(), 0), *client = NODE();
	struct address address = node_address(server);
	struct fi_info *info;

	open_ep_without_eq(client, client->info);
	CHECK_ERR(fi_connect(client->ep, &address.any, NULL, 0), FI_ENOEQ);
	node_dial(with_domain_eq(client, 0), &address);
	info = expect_event(server, FI_CONNREQ).info;
	open_ep_without_eq(server, info);
	fi_freeinfo(info);
	CHECK_OK(fi_accept(server->ep, NULL, 0));
	CHECK_EQ(expect_event(client, FI_CONNECTED).fid, &client->ep->fid);
	CHECK_EQ(expect_event(server, FI_CONNECTED).fid, &server->ep->fid);
	transfer(client, server, 8);
	node_close(client);
	CHECK_EQ(expect_event(server, FI_SHUTDOWN).fid, &server->ep->fid);
}

TEST(an_endpoints_own_eq_comes_before_its_domains, .kinds = CONNECTED)
{
	struct node *server = NODE(), *client = NODE();
	struct fid_eq *own = client->eq, *domains = with_domain_eq(client, 0)->eq;
	struct event event;

	client->eq = own;
	node_connect(client, server);
	client->eq = domains;
	CHECK(!eq_take(client, &event));
}

TEST(a_join_completes_on_the_domains_eq)
{
	struct node *node = with_domain_eq(NODE(.caps = FI_COLLECTIVE, .no_endpoint = true), 0);
	struct fi_av_set_attr attr = { .count = 1, .stride = 1 };
	struct address address;
	struct fid_av_set *set;
	struct fid_mc *group;

	open_ep_without_eq(node, node->info);
	address = node_address(node);
	node_dial(node, &address);
	CHECK_OK(fi_av_set(node->av, &attr, &set, NULL));
	node_own(node, &set->fid);
	CHECK_OK(fi_join_collective(node->ep, FI_ADDR_NOTAVAIL, set, 0, &group, NULL));
	CHECK_EQ(expect_event(node, FI_JOIN_COMPLETE).fid, &group->fid);
	CHECK_OK(fi_close(&group->fid));
}

TEST(registrations_are_reported_if_the_binding_asks)
{
	struct node *node = with_domain_eq(NODE(), REPORT_REGISTRATIONS);
	struct fid_mr *kept, *closed;
	struct fi_eq_entry entry;
	char memory[8];
	uint32_t type;

	CHECK_OK(fi_mr_reg(node->domain, memory, 8, FI_SEND, 0, 0, 0, &closed, CONTEXT(1)));
	CHECK_OK(fi_mr_reg(node->domain, memory, 8, FI_SEND, 0, 0, 0, &kept, CONTEXT(2)));
	node_own(node, &kept->fid);
	CHECK_OK(fi_close(&closed->fid));
	CHECK_EQ(fi_eq_read(node->eq, &type, &entry, sizeof(entry), 0), sizeof(entry));
	CHECK_EQ(type, FI_MR_COMPLETE);
	CHECK_EQ(entry.fid, &kept->fid);
	CHECK_EQ(entry.context, CONTEXT(2));
	CHECK_ERR(fi_eq_read(node->eq, &type, &entry, sizeof(entry), 0), FI_EAGAIN);
}
