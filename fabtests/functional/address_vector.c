/* Address vectors: inserting, looking up, removing, naming and sharing. */
#include <arpa/inet.h>
#include <stdio.h>

#include "support.h"

/* Addresses from this block (RFC 5737) are only stored; nothing is sent to them. */
#define NET "203.0.113."

static void want_ipv4(struct fi_info *hints)
{
	hints->addr_format = FI_SOCKADDR_IN;
}

static struct sockaddr_in stored_address(unsigned int host, unsigned int port)
{
	return (struct sockaddr_in){ .sin_family = AF_INET,
				     .sin_port = htons(port),
				     .sin_addr.s_addr = htonl(inet_network(NET "0") + host) };
}

static void expect_entry(struct fid_av *av, fi_addr_t addr, unsigned int host, unsigned int port)
{
	struct sockaddr_in wanted = stored_address(host, port), found;
	size_t len = sizeof(found);

	CHECK_OK(fi_av_lookup(av, addr, &found, &len));
	CHECK_EQ(len, sizeof(found));
	CHECK(!memcmp(&found, &wanted, len));
}

static fi_addr_t insert(struct fid_av *av, unsigned int host, unsigned int port)
{
	struct sockaddr_in address = stored_address(host, port);
	fi_addr_t addr;

	CHECK_EQ(fi_av_insert(av, &address, 1, &addr, 0, NULL), 1);
	return addr;
}

static struct node *store_only(void)
{
	return NODE(.adjust = want_ipv4, .no_endpoint = true);
}

TEST(table_numbers_addresses_in_order_and_grows, .kinds = UNCONNECTED)
{
	enum { COUNT = 3000 };
	static struct sockaddr_in addresses[COUNT];
	struct fid_av *av = store_only()->av;

	for (unsigned int i = 0; i < COUNT; i++)
		addresses[i] = stored_address(1 + i % 200, 1000 + i);
	CHECK_EQ(fi_av_insert(av, addresses, 0, NULL, 0, NULL), 0);
	CHECK_EQ(fi_av_insert(av, addresses, COUNT, NULL, FI_MORE, NULL), COUNT);
	CHECK_EQ(insert(av, 1, 1), COUNT);
	for (unsigned int i = 0; i < COUNT; i++)
		expect_entry(av, i, 1 + i % 200, 1000 + i);
}

TEST(removed_index_is_invalid_until_reused, .kinds = UNCONNECTED)
{
	struct fid_av *av = store_only()->av;
	fi_addr_t gone[] = { 1, 3 }, unknown = 99;
	struct sockaddr_in found;
	size_t len = sizeof(found);

	for (unsigned int i = 0; i < 5; i++)
		CHECK_EQ(insert(av, 1, 1000 + i), i);
	CHECK_OK(fi_av_remove(av, gone, COUNT_OF(gone), 0));
	CHECK_REFUSED(fi_av_lookup(av, 1, &found, &len));
	CHECK_ERR(fi_av_remove(av, gone, 1, 0), FI_EINVAL);
	CHECK_ERR(fi_av_remove(av, &unknown, 1, 0), FI_EINVAL);
	CHECK_EQ(insert(av, 2, 1), 1);
	CHECK_EQ(insert(av, 2, 2), 3);
	CHECK_EQ(insert(av, 2, 3), 5);
	expect_entry(av, 3, 2, 2);
}

TEST(names_and_symmetric_ranges_are_inserted, .kinds = UNCONNECTED)
{
	struct fid_av *av = store_only()->av;
	fi_addr_t addrs[6];

	CHECK_EQ(fi_av_insertsvc(av, NET "9", "4000", addrs, 0, NULL), 1);
	expect_entry(av, addrs[0], 9, 4000);
	CHECK_EQ(fi_av_insertsvc(av, "fi_sockaddr_in://" NET "8:4001", NULL, addrs, 0, NULL), 1);
	expect_entry(av, addrs[0], 8, 4001);
	CHECK_EQ(fi_av_insertsym(av, NET "20", 3, "5000", 2, addrs, 0, NULL), 6);
	for (unsigned int i = 0; i < 6; i++)
		expect_entry(av, addrs[i], 20 + i / 2, 5000 + i % 2);
	CHECK_LE(fi_av_insertsvc(av, NET "9", "no-such-service", addrs, 0, NULL), 0);
	CHECK_LE(fi_av_insertsvc(av, NULL, NULL, addrs, 0, NULL), 0);
	CHECK_LE(fi_av_insertsym(av, NET "20", 1, "65535", 2, addrs, 0, NULL), 1);
}

TEST(bad_address_fails_alone, .kinds = UNCONNECTED)
{
	struct sockaddr_in addresses[] = { stored_address(1, 1), stored_address(2, 2),
					   stored_address(3, 3) };
	struct fid_av *av = store_only()->av;
	int errors[] = { -1, -1, -1 };
	fi_addr_t addrs[3];

	addresses[1].sin_family = AF_UNIX;
	CHECK_EQ(fi_av_insert(av, addresses, 3, addrs, FI_SYNC_ERR, errors), 2);
	CHECK(!errors[0] && errors[1] && !errors[2]);
	CHECK_EQ(addrs[1], FI_ADDR_NOTAVAIL);
	expect_entry(av, addrs[2], 3, 3);
	CHECK_REFUSED(fi_av_insert(av, NULL, 1, addrs, 0, NULL));
}

TEST(short_buffers_learn_the_size_needed)
{
	struct fid_av *av = store_only()->av;
	struct sockaddr_in address = stored_address(7, 1234);
	char text[100] = "";
	size_t len = 4;

	fi_av_lookup(av, insert(av, 7, 1234), text, &len);
	CHECK_EQ(len, sizeof(address));
	CHECK(!memcmp(text, &address, 4));
	CHECK_ZEROS(text + 4, sizeof(text) - 4);
	len = 8;
	fi_av_straddr(av, &address, text, &len);
	CHECK_ZEROS(text + 7, sizeof(text) - 7);
	CHECK(len > 8 && len <= sizeof(text));
	CHECK_MENTIONS(fi_av_straddr(av, &address, text, &len), NET "7:1234");
}

TEST(map_addresses_carry_traffic, .kinds = UNCONNECTED)
{
	struct pair pair = PAIR(.av_type = FI_AV_MAP);

	transfer(pair.a, pair.b, 100);
	transfer(pair.b, pair.a, 100);
}

TEST(reused_index_reaches_the_new_peer, .kinds = UNCONNECTED)
{
	struct pair pair = PAIR();
	struct buffer *out = buffer_new(pair.a, 8);
	fi_addr_t old = pair.a->peer;
	struct node *successor;

	transfer(pair.a, pair.b, 8);
	CHECK_OK(fi_av_remove(pair.a->av, &old, 1, 0));
	CHECK_REFUSED(try_send(pair.a, out, OP()));
	successor = node_add_client(pair.a, &pair.a->setup);
	CHECK_EQ(pair.a->peer, old);
	post_recv(pair.b, buffer_new(pair.b, 8));
	transfer(pair.a, successor, 8);
	expect_quiet(pair.b->rx_cq);
}

TEST(peer_removed_and_inserted_again_is_reached, .kinds = UNCONNECTED)
{
	struct pair pair = PAIR(.caps = FI_SOURCE);
	struct address address = node_address(pair.b);
	struct buffer *in = buffer_new(pair.a, 8);

	transfer(pair.a, pair.b, 8);
	CHECK_OK(fi_av_remove(pair.a->av, &pair.a->peer, 1, 0));
	node_add_client(pair.a, &pair.a->setup);
	CHECK_EQ(node_dial(pair.a, &address), 1);
	transfer(pair.a, pair.b, 8);
	post_recv(pair.a, in);
	send_pattern(pair.b, 8, 1);
	CHECK_EQ(expect_done(pair.a->rx_cq, in).source, 1);
}

TEST(endpoints_share_one_vector, .kinds = UNCONNECTED)
{
	struct pair pair = PAIR();
	struct node *sibling = NODE(.beside = pair.a);

	sibling->peer = pair.a->peer;
	transfer(pair.a, pair.b, 8);
	transfer(sibling, pair.b, 8);
	CHECK_ERR(fi_close(&pair.a->av->fid), FI_EBUSY);
	node_close(sibling);
	transfer(pair.a, pair.b, 8);
}

static char av_name[40];

static int open_named(struct node *node, uint64_t flags)
{
	struct fi_av_attr attr = {
		.type = FI_AV_TABLE, .count = 16, .name = av_name, .flags = flags
	};
	int ret;

	if (node->av)
		node_drop(node, &node->av->fid);
	node->av = NULL;
	ret = fi_av_open(node->domain, &attr, &node->av, NULL);
	if (!ret)
		node_own(node, &node->av->fid);
	return ret;
}

static void use_named_vector(struct peer *parent, void *arg)
{
	struct node *node = store_only();
	struct sockaddr_in address = stored_address(5, 5);

	peer_sync(parent);
	CHECK_OK(open_named(node, FI_READ));
	CHECK_LE(fi_av_insert(node->av, &address, 1, NULL, 0, NULL), 0);
	expect_entry(node->av, 0, 1, 1);
	node_open_ep(node, node->info);
	peer_sync(parent);
	peer_get(parent, &node->peer, sizeof(node->peer));
	send_pattern(node, 100, 1);
	peer_sync(parent);
}

TEST(named_vector_is_shared_between_processes, .kinds = UNCONNECTED)
{
	struct address address;
	struct buffer *in;
	struct peer *child;
	struct node *node;

	snprintf(av_name, sizeof(av_name), "test_%d", getpid());
	child = peer_fork(use_named_vector, NULL);
	node = store_only();
	CHECK_REFUSED(open_named(node, FI_READ));
	CHECK_OK(open_named(node, 0));
	CHECK_EQ(insert(node->av, 1, 1), 0);
	node_open_ep(node, node->info);
	post_recv(node, in = buffer_new(node, 100));
	peer_sync(child);
	peer_sync(child);
	address = node_address(node);
	node_dial(node, &address);
	peer_put(child, &node->peer, sizeof(node->peer));
	expect_done(node->rx_cq, in);
	CHECK_PATTERN(in->data, 100, 1);
	peer_sync(child);
	peer_join(child);
	node_close(node);
	CHECK_REFUSED(open_named(store_only(), FI_READ));
}
