/* Names that say only "this machine". faults/listeners.c has the cases with several devices. */
#include <arpa/inet.h>

#include "support.h"

static struct address name_of(struct fid *fid)
{
	struct address address = { .len = sizeof(address.in6) };

	CHECK_OK(fi_getname(fid, &address.any, &address.len));
	return address;
}

static struct address with_host(struct address address, in_addr_t host)
{
	if (address.any.sa_family != AF_INET)
		test_skip("the first RDMA address is not IPv4");
	address.in.sin_addr.s_addr = htonl(host);
	return address;
}

static void open_passive(struct node *node)
{
	CHECK_OK(fi_passive_ep(node->fabric, node->info, &node->pep, NULL));
	node_own(node, &node->pep->fid);
}

TEST(an_endpoint_on_the_wildcard_has_a_name_to_connect_to, .kinds = EVERY_KIND)
{
	struct node *server = NODE(.address = "0.0.0.0", .service = "0");

	CHECK_NE(node_address(server).in.sin_addr.s_addr, htonl(INADDR_ANY));
	transfer(node_add_client(server, &(struct setup){ 0 }), server, 8);
}

TEST(setname_keeps_the_port_while_it_changes_the_host, .kinds = PLAIN)
{
	const in_addr_t hosts[] = { INADDR_ANY, INADDR_LOOPBACK, INADDR_ANY };
	struct node *server = NODE();
	struct address first;

	open_passive(server);
	first = name_of(&server->pep->fid);
	for (size_t i = 0; i < COUNT_OF(hosts); i++) {
		struct address name = with_host(first, hosts[i]);

		if (i)
			name.in.sin_port = 0;
		CHECK_OK(fi_setname(&server->pep->fid, &name.any, name.len));
		name = name_of(&server->pep->fid);
		CHECK(!memcmp(&name.any, &first.any, first.len));
	}
	CHECK_OK(fi_pep_bind(server->pep, &server->eq->fid, 0));
	CHECK_OK(fi_listen(server->pep));
	transfer(node_add_client(server, &server->setup), server, 8);
}

TEST(connecting_to_loopback_reaches_this_machine, .kinds = CONNECTED)
{
	struct node *server = NODE(), *client = NODE();
	struct address address = with_host(node_address(server), INADDR_LOOPBACK);

	node_dial(client, &address);
	node_accept(server, server);
	expect_event(client, FI_CONNECTED);
	transfer(client, server, 8);
}

TEST(a_port_reserved_on_the_wildcard_goes_to_an_active_endpoint, .kinds = CONNECTED)
{
	struct node *client = NODE(.address = "0.0.0.0", .service = "0"), *server = NODE();
	struct address reserved, seen = { .len = sizeof(seen.in6) };

	open_passive(client);
	reserved = name_of(&client->pep->fid);
	client->info->handle = &client->pep->fid;
	node_open_ep(client, client->info);
	node_drop(client, &client->pep->fid);
	node_connect(client, server);
	CHECK_OK(fi_getpeer(server->ep, &seen.any, &seen.len));
	CHECK(!memcmp(&seen.any, &reserved.any, reserved.len));
	seen = name_of(&client->ep->fid);
	CHECK(!memcmp(&seen.any, &reserved.any, reserved.len));
	transfer(client, server, 8);
}
