/* A listener on the wildcard, on a host with several devices and addresses. */
#include <arpa/inet.h>
#include <netdb.h>
#include <stdio.h>

#include "support/support.h"

struct place {
	const char *host, *device, *subnet;
};

/* The last of each family is added after the listener has started. */
static const struct place ipv4[] = {
	{ ADDRESS_A, "rxe1", "198.51.100.0/24" },
	{ ADDRESS_B, "rxe2", "198.51.100.0/24" },
	{ "203.0.113.1", "rxe1", "203.0.113.0/24" },
}, ipv6[] = {
	{ "2001:db8:a::1", "rxe1", "2001:db8:a::/64" },
	{ "2001:db8:b::1", "rxe2", "2001:db8:b::/64" },
	{ "2001:db8:c::1", "rxe1", "2001:db8:c::/64" },
};

static void add_address(const struct place *place)
{
	char command[200];

	snprintf(command, sizeof(command), "ip addr add %s%s dev %s %s", place->host,
		 strchr(place->subnet, '/'), strcmp(place->device, "rxe1") != 0 ? "vb" : "va",
		 strchr(place->host, ':') ? "nodad" : "");
	shell(command);
}

static bool is_listed(const struct place *place)
{
	struct fi_info *hints = setup_hints(&(struct setup){ 0 }), *info = NULL;
	int err = fi_getinfo(test_api_version(), place->host, NULL, FI_SOURCE, hints, &info);

	fi_freeinfo(hints);
	fi_freeinfo(info);
	return !err;
}

static struct address address_at(const struct place *place, struct node *listener)
{
	in_port_t port = node_address(listener).in.sin_port;
	struct address address = { .len = sizeof(address.in), .in = { AF_INET, port } };

	if (inet_pton(AF_INET, place->host, &address.in.sin_addr) != 1) {
		address = (struct address){ .len = sizeof(address.in6), .in6 = { AF_INET6, port } };
		CHECK_EQ(inet_pton(AF_INET6, place->host, &address.in6.sin6_addr), 1);
	}
	return address;
}

/* Connects to the listener at one address, and accepts on a domain of that address's device. */
static void reach(struct node *listener, const struct place *place)
{
	struct address address = address_at(place, listener);
	struct node *client, *server;
	struct fid_domain *domain;
	struct fi_info *info;
	struct fid_ep *ep;

	test_note("at %s", place->host);
	WAIT_UNTIL(is_listed(place));
	client = NODE(.address = place->host);
	server = NODE(.address = place->host);
	node_dial(client, &address);
	info = expect_event(listener, FI_CONNREQ).info;
	CHECK(!strcmp(info->domain_attr->name, place->device));
	CHECK(!strcmp(info->nic->device_attr->name, place->device));
	CHECK(!strcmp(info->fabric_attr->name, place->subnet));
	CHECK(!memcmp(info->src_addr, &address.any, address.len));
	CHECK_OK(fi_domain(listener->fabric, info, &domain, NULL));
	CHECK_OK(fi_close(&domain->fid));
	if (strcmp(listener->info->domain_attr->name, place->device) != 0)
		CHECK_REFUSED(fi_endpoint(listener->domain, info, &ep, NULL));
	node_open_ep(server, info);
	fi_freeinfo(info);
	CHECK_OK(fi_accept(server->ep, NULL, 0));
	expect_event(client, FI_CONNECTED);
	expect_event(server, FI_CONNECTED);
	transfer(client, server, 8);
	node_close(client);
	node_close(server);
}

static void reach_everywhere(struct node *listener, const struct place places[3])
{
	struct address name = node_address(listener);
	char host[INET6_ADDRSTRLEN];
	struct node *client;

	reach(listener, &places[0]);
	reach(listener, &places[1]);
	add_address(&places[2]);
	reach(listener, &places[2]);

	CHECK_EQ(getnameinfo(&name.any, (socklen_t)name.len, host, sizeof(host), NULL, 0,
			     NI_NUMERICHOST),
		 0);
	test_note("at its name, %s", host);
	client = NODE(.address = host);
	node_connect(client, listener);
	transfer(client, listener, 8);
}

static void listen_with_no_node(void)
{
	reach_everywhere(NODE(.service = "7471"), ipv4);
}

TEST(a_listener_with_no_node_is_reached_at_every_address, .kinds = PLAIN)
{
	with_two_devices(listen_with_no_node);
}

static void listen_on_ipv6_wildcard(void)
{
	add_address(&ipv6[0]);
	add_address(&ipv6[1]);
	WAIT_UNTIL(is_listed(&ipv6[0]));
	reach_everywhere(NODE(.address = "::", .service = "0"), ipv6);
}

TEST(a_listener_on_the_ipv6_wildcard_is_reached_at_every_address, .kinds = FRAMED)
{
	with_two_devices(listen_on_ipv6_wildcard);
}

static void listen_after_setname(void)
{
	struct sockaddr_in any = { .sin_family = AF_INET };
	struct node *listener = NODE(.address = ADDRESS_A), *outsider;
	struct address address;

	CHECK_OK(fi_passive_ep(listener->fabric, listener->info, &listener->pep, NULL));
	node_own(listener, &listener->pep->fid);
	CHECK_OK(fi_setname(&listener->pep->fid, &any, sizeof(any)));
	CHECK_OK(fi_pep_bind(listener->pep, &listener->eq->fid, 0));
	CHECK_OK(fi_listen(listener->pep));
	add_address(&ipv4[2]);
	reach(listener, &ipv4[2]);
	reach(listener, &ipv4[0]);

	outsider = NODE(.address = ADDRESS_A);
	address = address_at(&ipv4[1], listener);
	log_capture();
	node_dial(outsider, &address);
	CHECK_EQ(next_event(outsider).err, FI_ECONNREFUSED);
	CHECK_LOGGED("FI_WEFT_DEVICE");
}

TEST(a_listener_set_to_the_wildcard_serves_only_the_chosen_devices, .kinds = PLAIN,
     .env = "FI_WEFT_DEVICE=rxe1")
{
	with_two_devices(listen_after_setname);
}
