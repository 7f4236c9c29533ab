/* What is particular to DGRAM endpoints. */
#include <netdb.h>

#include "support.h"

/* libfabric report 12673: this works only if the provider picks a routable GID by itself. */
TEST(peer_is_reached_by_node_and_service_with_no_settings, .kinds = DGRAM, .env = "")
{
	char host[NI_MAXHOST], service[NI_MAXSERV];
	struct node *server, *client;
	struct address address;

	unsetenv("FI_WEFT_GID_INDEX");
	server = NODE(.service = "47592");
	client = NODE();
	address = node_address(server);
	CHECK_OK(getnameinfo(&address.any, address.len, host, sizeof(host), service,
			     sizeof(service), NI_NUMERICHOST | NI_NUMERICSERV));
	CHECK(!strcmp(service, "47592"));
	CHECK_EQ(fi_av_insertsvc(client->av, host, service, &client->peer, 0, NULL), 1);
	transfer(client, server, 100);
}

TEST(largest_datagram_arrives_and_a_larger_one_is_refused, .kinds = DGRAM)
{
	struct pair pair = PAIR();
	size_t limit = pair.a->info->ep_attr->max_msg_size;
	struct vector out = vector_new(pair.a, limit + 1, 2);

	CHECK(limit >= 256 && limit <= 4096);
	CHECK_EQ(pair.a->info->ep_attr->msg_prefix_size, 0);
	transfer(pair.a, pair.b, limit);
	CHECK_ERR(try_send(pair.a, buffer_new(pair.a, limit + 1), OP()), FI_EMSGSIZE);
	CHECK_ERR(fi_sendv(pair.a->ep, out.iov, out.desc, 2, pair.a->peer, NULL), FI_EMSGSIZE);
}

static void lower_inject_size(struct fi_info *hints)
{
	hints->tx_attr->inject_size = 16;
}

static void expect_limits_kept(struct node *node, struct buffer *out)
{
	size_t inject = node->info->tx_attr->inject_size;

	CHECK_ERR(fi_inject(node->ep, out->data, inject + 1, node->peer), FI_EMSGSIZE);
	CHECK_ERR(try_send(node, out, OP(.len = inject + 1, .flags = FI_INJECT)), FI_EMSGSIZE);
	CHECK_ERR(fi_inject(node->ep, NULL, 1, node->peer), FI_EINVAL);
	CHECK_ERR(fi_inject(node->ep, out->data, 1, node->peer + 1), FI_EINVAL);
	CHECK_ERR(fi_send(node->ep, out->data, out->len, out->desc, node->peer, out), FI_EMSGSIZE);
	CHECK_ERR(fi_send(node->ep, out->data, out->len - 1, NULL, node->peer, out), FI_EINVAL);
}

TEST(calls_get_the_same_answers_before_and_after_resolution, .kinds = DGRAM)
{
	struct pair pair = PAIR(.adjust = lower_inject_size, .counters = true);
	size_t inject = pair.a->info->tx_attr->inject_size;
	const size_t sizes[] = { inject, 0, 1, inject + 1, pair.a->info->ep_attr->max_msg_size };
	struct buffer *out = buffer_filled(pair.a, sizes[4] + 1, 1);
	struct buffer *in = buffer_new(pair.b, sizes[4]);
	size_t sent = 0;

	expect_limits_kept(pair.a, out);
	for (size_t i = 0; i < 3 * COUNT_OF(sizes); i++) {
		struct iovec iov = { out->data, sizes[i / 3] };
		struct fid_ep *ep = pair.a->ep;
		bool injects = i % 3 == 2 && iov.iov_len <= inject;

		memset(in->data, 0, in->len);
		post_recv(pair.b, in);
		if (injects)
			POST(fi_inject(ep, out->data, iov.iov_len, pair.a->peer));
		else if (i % 3)
			POST(fi_sendv(ep, &iov, &out->desc, 1, pair.a->peer, out));
		else
			POST(fi_send(ep, out->data, iov.iov_len, out->desc, pair.a->peer, out));
		if (!injects)
			CHECK_EQ(expect_done(pair.a->tx_cq, out).flags, FI_SEND | FI_MSG);
		CHECK_EQ(expect_done(pair.b->rx_cq, in).len, iov.iov_len);
		CHECK_PATTERN(in->data, iov.iov_len, 1);
		sent++;
	}
	expect_limits_kept(pair.a, out);
	WAIT_UNTIL(fi_cntr_read(pair.a->tx_cntr) == sent);
	CHECK_EQ(node_stats(pair.a).eager.messages, sent);
}

TEST(datagram_with_no_receive_is_dropped, .kinds = DGRAM)
{
	struct pair pair = PAIR();

	send_pattern(pair.a, 100, 1);
	progress_for(0.3);
	transfer(pair.a, pair.b, 50);
}

TEST(datagram_too_long_for_its_buffer_harms_nothing_else, .kinds = DGRAM)
{
	struct pair pair = PAIR();
	struct buffer *small = buffer_new(pair.b, 200), *next = buffer_new(pair.b, 100);
	struct entry entry;

	RECV(pair.b, small, .len = 100);
	post_recv(pair.b, next);
	send_pattern(pair.a, 150, 1);
	send_pattern(pair.a, 100, 2);
	/* A device either drops the long one or fails its receive. */
	entry = next_entry(pair.b->rx_cq);
	CHECK_EQ(entry.context, small);
	if (entry.err) {
		CHECK_EQ(entry.err, FI_ETRUNC);
		entry = expect_done(pair.b->rx_cq, next);
	}
	CHECK_PATTERN(((struct buffer *)entry.context)->data, 100, 2);
	CHECK_ZEROS(small->data + 100, 100);
}

TEST(short_buffer_gets_the_prefix_and_learns_how_much_was_lost, .kinds = DGRAM)
{
	for (int shared = 0; shared < 2; shared++) {
		struct pair pair = PAIR(.shared_rx = shared);
		struct buffer *small = buffer_new(pair.b, 200);
		struct entry entry;

		RECV(pair.b, small, .len = 100);
		send_pattern(pair.a, 150, 1);
		entry = expect_error(pair.b->rx_cq, small, FI_ETRUNC);
		CHECK(entry.len == 100 && entry.olen == 50);
		CHECK_PATTERN(small->data, 100, 1);
		CHECK_ZEROS(small->data + 100, 100);
		transfer(pair.a, pair.b, 100);
	}
}

static fi_addr_t source_seen(struct node *from, struct node *to)
{
	struct buffer *in = buffer_new(to, 8);

	post_recv(to, in);
	send_pattern(from, 8, 1);
	return expect_done(to->rx_cq, in).source;
}

TEST(source_is_known_just_while_its_name_is_in_the_vector, .kinds = DGRAM)
{
	struct node *server = NODE(.caps = FI_SOURCE), *stranger = NODE();
	struct node *client = node_add_client(server, &(struct setup){ 0 });
	struct address address = node_address(server);
	fi_addr_t first = server->peer, second;

	node_dial(stranger, &address);
	CHECK_EQ(source_seen(stranger, server), FI_ADDR_NOTAVAIL);
	address = node_address(stranger);
	second = node_dial(server, &address);
	CHECK_EQ(source_seen(stranger, server), second);
	CHECK_EQ(source_seen(client, server), first);
	CHECK_OK(fi_av_remove(server->av, &first, 1, 0));
	CHECK_EQ(source_seen(client, server), FI_ADDR_NOTAVAIL);
}

TEST(stranger_is_named_in_an_error_entry_and_then_by_its_user_id, .kinds = DGRAM)
{
	const fi_addr_t id = 0x123456789abc;

	for (int shared = 0; shared < 2; shared++) {
		struct node *server = NODE(.caps = FI_SOURCE | FI_SOURCE_ERR | FI_AV_USER_ID,
					   .shared_rx = shared);
		struct node *client = NODE();
		struct address address = node_address(server);
		struct buffer *in = buffer_new(server, 8);
		struct entry entry;

		node_dial(client, &address);
		post_recv(server, in);
		send_pattern(client, 8, 1);
		entry = expect_error(server->rx_cq, in, FI_EADDRNOTAVAIL);
		CHECK_EQ(entry.len, 8);
		CHECK_PATTERN(in->data, 8, 1);
		address = node_address(client);
		CHECK_EQ(entry.err_data_size, address.len);
		CHECK(!memcmp(entry.err_data, &address.any, address.len));

		server->peer = id;
		CHECK_EQ(fi_av_insert(server->av, entry.err_data, 1, &server->peer, FI_AV_USER_ID,
				      NULL),
			 1);
		CHECK_EQ(source_seen(client, server), id);
		transfer(server, client, 8);

		CHECK_OK(fi_av_remove(server->av, &server->peer, 1, 0));
		post_recv(server, in);
		send_pattern(client, 8, 1);
		expect_error(server->rx_cq, in, FI_EADDRNOTAVAIL);
	}
}

TEST(first_reply_to_a_restarted_client_arrives, .kinds = DGRAM)
{
	struct node *server = NODE(.caps = FI_SOURCE);

	for (int life = 0; life < 3; life++) {
		struct node *client =
			node_add_client(server, &(struct setup){ .service = "47593" });

		CHECK_EQ(source_seen(client, server), server->peer);
		transfer(server, client, 8);
		node_close(client);
	}
}

TEST(datagrams_flow_while_the_address_is_resolved_again, .kinds = DGRAM,
     .env = "FI_WEFT_PEER_TIMEOUT=3")
{
	struct pair pair = PAIR();
	struct buffer *in = buffer_new(pair.b, 8);

	transfer(pair.a, pair.b, 8);
	for (int i = 0; i < 25; i++) {
		post_recv(pair.b, in);
		CHECK_OK(fi_inject(pair.a->ep, "payload", 8, pair.a->peer));
		expect_done(pair.b->rx_cq, in);
		progress_for(0.1);
	}
	CHECK_EQ(node_stats(pair.a).connects, 1);
}

TEST(endpoint_works_on_after_the_device_fails_a_send, .kinds = DGRAM)
{
	struct pair pair = PAIR(.caps = FI_SOURCE);
	struct buffer *small = buffer_new(pair.a, 8), *posted = buffer_new(pair.a, 8);
	struct buffer outside = *buffer_new(pair.a, ONE_PIECE);

	transfer(pair.a, pair.b, 8);
	transfer(pair.b, pair.a, 8);
	post_recv(pair.a, posted);
	outside.desc = small->desc;
	SEND(pair.a, &outside);
	CHECK(next_entry(pair.a->tx_cq).err);
	expect_error(pair.a->rx_cq, posted, FI_ECANCELED);
	CHECK_EQ(source_seen(pair.a, pair.b), pair.b->peer);
	transfer(pair.b, pair.a, 8);
}
