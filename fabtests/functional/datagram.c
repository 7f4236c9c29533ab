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
