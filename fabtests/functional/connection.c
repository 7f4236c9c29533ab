/* Connection management on MSG endpoints. */
#include <arpa/inet.h>

#include "support.h"

static size_t cm_data_size(struct fid *fid)
{
	size_t size = 0, len = sizeof(size);

	CHECK_OK(fi_getopt(fid, FI_OPT_ENDPOINT, FI_OPT_CM_DATA_SIZE, &size, &len));
	CHECK_EQ(len, sizeof(size));
	CHECK(size > 0 && size <= 256);
	return size;
}

static struct node *client_with_endpoint(void)
{
	struct node *client = NODE();

	node_open_ep(client, client->info);
	return client;
}

static void expect_refusal(struct node *client)
{
	struct event event = next_event(client);

	CHECK_EQ(event.err, FI_ECONNREFUSED);
	CHECK_EQ(event.fid, &client->ep->fid);
}

TEST(private_data_crosses_both_ways, .kinds = CONNECTED)
{
	struct node *server = NODE(), *client = client_with_endpoint();
	struct address address = node_address(server);
	size_t size = cm_data_size(&server->pep->fid);
	uint8_t data[256];
	struct event event;

	pattern_fill(data, size, 1);
	CHECK_OK(fi_connect(client->ep, &address.any, data, size));
	memset(data, 0, size);
	event = expect_event(server, FI_CONNREQ);
	CHECK_EQ(event.fid, &server->pep->fid);
	CHECK_EQ(event.data_len, size);
	CHECK_PATTERN(event.data, size, 1);

	node_open_ep(server, event.info);
	fi_freeinfo(event.info);
	pattern_fill(data, 5, 2);
	CHECK_OK(fi_accept(server->ep, data, 5));
	event = expect_event(client, FI_CONNECTED);
	CHECK_EQ(event.fid, &client->ep->fid);
	CHECK_EQ(event.data_len, 5);
	CHECK_PATTERN(event.data, 5, 2);
	CHECK_EQ(expect_event(server, FI_CONNECTED).fid, &server->ep->fid);
}

TEST(too_much_private_data_is_truncated, .kinds = CONNECTED)
{
	struct node *server = NODE(), *client = client_with_endpoint();
	struct address address = node_address(server);
	uint8_t data[1024];
	struct event event;

	pattern_fill(data, sizeof(data), 1);
	CHECK_OK(fi_connect(client->ep, &address.any, data, sizeof(data)));
	event = expect_event(server, FI_CONNREQ);
	CHECK_EQ(event.data_len, cm_data_size(&client->ep->fid));
	CHECK_PATTERN(event.data, event.data_len, 1);
	CHECK_OK(fi_reject(server->pep, event.info->handle, data, sizeof(data)));
	fi_freeinfo(event.info);
	event = next_event(client);
	CHECK_GE(event.data_len, cm_data_size(&client->ep->fid));
	CHECK_PATTERN(event.data, event.data_len, 1);
}

TEST(rejection_carries_its_data_and_the_listener_goes_on, .kinds = CONNECTED)
{
	struct node *server = NODE(), *client = NODE();
	struct address address = node_address(server);
	struct event event;

	node_dial(client, &address);
	event = expect_event(server, FI_CONNREQ);
	CHECK_OK(fi_reject(server->pep, event.info->handle, "busy", 5));
	fi_freeinfo(event.info);
	event = next_event(client);
	CHECK_EQ(event.err, FI_ECONNREFUSED);
	CHECK_EQ(event.data_len, 5);
	CHECK(!strcmp((char *)event.data, "busy"));
	transfer(node_add_client(server, &client->setup), server, 8);
}

TEST(connecting_to_a_closed_listener_is_refused, .kinds = CONNECTED)
{
	struct node *server = NODE(), *client = NODE();
	struct address address = node_address(server);

	node_drop(server, &server->pep->fid);
	node_dial(client, &address);
	expect_refusal(client);
}

TEST(closing_with_an_unread_request_ends_the_attempt, .kinds = CONNECTED)
{
	struct node *server = NODE(), *client = NODE();
	struct address address = node_address(server);

	node_dial(client, &address);
	progress_for(0.2);
	node_close(server);
	CHECK(next_event(client).err);
}

TEST(plain_and_framed_ends_refuse_each_other, .kinds = CONNECTED)
{
	struct node *server = NODE(.kind = test_kind ^ CONNECTED), *client = NODE();
	struct address address = node_address(server);
	struct event event;

	node_dial(client, &address);
	WAIT_UNTIL((CHECK(!eq_take(server, &event)), eq_take(client, &event)));
	CHECK_EQ(event.err, FI_ECONNREFUSED);
}

static struct address peer_of(struct node *node)
{
	struct address address = { .len = sizeof(address.in6) };

	CHECK_OK(fi_getpeer(node->ep, &address.any, &address.len));
	return address;
}

TEST(each_end_knows_the_name_of_the_other, .kinds = CONNECTED)
{
	struct pair pair = PAIR();
	struct address listener = node_address(pair.b), seen = peer_of(pair.a);
	struct address client = { .len = sizeof(client.in6) };

	CHECK_EQ(seen.len, listener.len);
	CHECK(!memcmp(&seen.any, &listener.any, seen.len));
	CHECK_OK(fi_getname(&pair.a->ep->fid, &client.any, &client.len));
	seen = peer_of(pair.b);
	CHECK_NE(client.in.sin_port, 0);
	CHECK(!memcmp(&seen.any, &client.any, seen.len));
}

TEST(short_name_buffer_learns_the_size, .kinds = EVERY_KIND)
{
	struct pair pair = PAIR();
	uint8_t *name = malloc(3);
	size_t len = 3;

	CHECK_ERR(fi_getname(&pair.a->ep->fid, name, &len), FI_ETOOSMALL);
	CHECK_EQ(len, pair.a->info->src_addrlen);
	len = 0;
	CHECK_ERR(fi_getname(&pair.a->ep->fid, NULL, &len), FI_ETOOSMALL);
	CHECK_EQ(len, pair.a->info->src_addrlen);
	free(name);
}

/* A port that was free a moment ago. */
static struct address free_address(void)
{
	struct node *scout = NODE();
	struct address address = node_address(scout);

	node_close(scout);
	return address;
}

TEST(setname_picks_the_listening_port, .kinds = CONNECTED)
{
	struct address wanted = free_address();
	struct node *server = NODE();
	int backlog = 4;

	CHECK_OK(fi_passive_ep(server->fabric, server->info, &server->pep, NULL));
	node_own(server, &server->pep->fid);
	CHECK_OK(fi_setname(&server->pep->fid, &wanted.any, wanted.len));
	CHECK_ERR(fi_listen(server->pep), FI_ENOEQ);
	CHECK_OK(fi_pep_bind(server->pep, &server->eq->fid, 0));
	CHECK_OK(fi_control(&server->pep->fid, FI_BACKLOG, &backlog));
	CHECK_OK(fi_listen(server->pep));
	CHECK_EQ(node_address(server).in.sin_port, wanted.in.sin_port);
	transfer(node_add_client(server, &server->setup), server, 8);
}

static struct address chosen_name;

static void set_chosen_name(struct node *node)
{
	CHECK_OK(fi_setname(&node->ep->fid, &chosen_name.any, chosen_name.len));
}

TEST(setname_picks_an_unconnected_endpoints_port, .kinds = UNCONNECTED)
{
	struct node *server;

	chosen_name = free_address();
	server = NODE(.before_enable = set_chosen_name);
	CHECK_EQ(node_address(server).in.sin_port, chosen_name.in.sin_port);
	transfer(node_add_client(server, &(struct setup){ 0 }), server, 8);
}

TEST(a_port_in_use_is_refused, .kinds = CONNECTED)
{
	struct node *server = NODE();
	struct address address = node_address(server);
	struct fid_pep *second;
	int ret;

	memcpy(server->info->src_addr, &address.any, address.len);
	ret = fi_passive_ep(server->fabric, server->info, &second, NULL);
	if (!ret) {
		node_own(server, &second->fid);
		CHECK_OK(fi_pep_bind(second, &server->eq->fid, 0));
		ret = fi_listen(second);
	}
	CHECK_ERR(ret, FI_EADDRINUSE);
}

TEST(receives_can_be_posted_before_connecting, .kinds = CONNECTED)
{
	struct node *server = NODE(), *client = client_with_endpoint();
	struct buffer *in = buffer_new(client, 100);

	post_recv(client, in);
	node_connect(client, server);
	send_pattern(server, 100, 1);
	expect_done(client->rx_cq, in);
	CHECK_PATTERN(in->data, 100, 1);
}

TEST(one_listener_serves_many_clients, .kinds = CONNECTED)
{
	struct node *listener = NODE(), *clients[6], *ends[COUNT_OF(clients)];
	struct address address = node_address(listener);

	for (size_t i = 0; i < COUNT_OF(clients); i++) {
		clients[i] = NODE();
		ends[i] = NODE(.beside = listener);
		node_dial(clients[i], &address);
		node_accept(ends[i], listener);
		expect_event(clients[i], FI_CONNECTED);
	}
	node_drop(listener, &listener->pep->fid);
	for (size_t i = 0; i < COUNT_OF(clients); i++) {
		transfer(clients[i], ends[i], 100 + i);
		transfer(ends[i], clients[i], 200 + i);
	}
}

enum { POSTED = 64 };

static void post_many_receives(struct node *node)
{
	struct buffer *in = buffer_new(node, (size_t)POSTED * 64);

	for (size_t i = 0; i < POSTED; i++)
		RECV(node, in, SLOT(i, 64));
}

static void expect_each_cancelled_at_most_once(struct node *node)
{
	bool seen[POSTED + 1] = { false };
	struct entry entry;

	while (cq_take(node->rx_cq, &entry)) {
		size_t number = CONTEXT_NUMBER(entry.context);

		CHECK(entry.err && number >= 1 && number <= POSTED && !seen[number]);
		CHECK_HAS(entry.flags, FI_RECV);
		seen[number] = true;
	}
}

static void expect_one_shutdown(struct node *node)
{
	struct event event = expect_event(node, FI_SHUTDOWN);

	CHECK_EQ(event.fid, &node->ep->fid);
	progress_for(0.2);
	CHECK(!eq_take(node, &event));
	expect_each_cancelled_at_most_once(node);
}

/* libfabric report 3269. */
TEST(peer_closing_gives_one_shutdown_event, .kinds = CONNECTED)
{
	struct pair pair = PAIR();

	post_many_receives(pair.b);
	node_close(pair.a);
	expect_one_shutdown(pair.b);
}

/* libfabric report 9123. */
TEST(failed_queue_pair_gives_one_shutdown_event, .kinds = CONNECTED)
{
	struct pair pair = PAIR(.caps = FI_RMA);
	struct buffer *local = buffer_new(pair.a, 8);
	struct buffer remote = *buffer_exposed(pair.b, 8, ACCESS_ALL);

	post_many_receives(pair.a);
	post_many_receives(pair.b);
	remote.key ^= 0x55;
	post_write(pair.a, local, &remote);
	expect_error(pair.a->tx_cq, local, device_denial());
	expect_one_shutdown(pair.a);
	expect_one_shutdown(pair.b);
}

TEST(shutdown_reports_cancellations_before_it_returns, .kinds = CONNECTED)
{
	struct pair pair = PAIR();
	struct buffer *out = buffer_new(pair.a, 8);

	post_many_receives(pair.a);
	CHECK_OK(fi_shutdown(pair.a->ep, 0));
	expect_each_cancelled_at_most_once(pair.a);
	expect_one_shutdown(pair.b);
	expect_quiet(pair.a->rx_cq);
	CHECK_REFUSED(try_send(pair.a, out, OP()));
}

TEST(message_sent_just_before_shutdown_is_received, .kinds = CONNECTED)
{
	struct pair pair = PAIR();
	struct buffer *in = buffer_new(pair.b, 100);

	post_recv(pair.b, in);
	pair.b->paused = true;
	send_pattern(pair.a, 100, 1);
	CHECK_OK(fi_shutdown(pair.a->ep, 0));
	expect_event(pair.b, FI_SHUTDOWN);
	expect_done(pair.b->rx_cq, in);
	CHECK_PATTERN(in->data, 100, 1);
}

TEST(calls_in_the_wrong_state_are_refused, .kinds = CONNECTED)
{
	struct node *server = NODE(), *client = client_with_endpoint();
	struct address address = node_address(server), peer = { .len = sizeof(peer.in6) };
	struct buffer *out = buffer_new(client, 8);

	CHECK_REFUSED(try_send(client, out, OP()));
	CHECK_REFUSED(fi_inject(client->ep, out->data, 8, 0));
	CHECK_REFUSED(fi_accept(client->ep, NULL, 0));
	CHECK_REFUSED(fi_getpeer(client->ep, &peer.any, &peer.len));
	CHECK_REFUSED(fi_connect(client->ep, NULL, NULL, 0));
	CHECK_REFUSED(fi_reject(server->pep, NULL, NULL, 0));
	node_connect(client, server);
	CHECK_REFUSED(fi_connect(client->ep, &address.any, NULL, 0));
	CHECK_REFUSED(fi_accept(server->ep, NULL, 0));
	transfer(client, server, 8);
}
