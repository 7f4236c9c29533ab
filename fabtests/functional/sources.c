/* Who a completion says that a message came from: FI_SOURCE_ERR and FI_AV_USER_ID. */
#include "support.h"

/* A client that knows the server, which doesn't know it. */
static struct node *add_stranger(struct node *server)
{
	struct node *client = NODE(.caps = server->setup.caps & FI_RMA);
	struct address address = node_address(server);

	node_dial(client, &address);
	return client;
}

static struct entry receive_from(struct node *server, struct node *client, size_t len)
{
	struct buffer *in = buffer_new(server, len), *out = buffer_filled(client, len, 1);
	struct entry entry;

	post_recv(server, in);
	post_send(client, out);
	entry = next_entry(server->rx_cq);
	expect_done(client->tx_cq, out);
	CHECK_EQ(entry.context, in);
	CHECK_EQ(entry.len, len);
	CHECK_PATTERN(in->data, len, 1);
	return entry;
}

static void check_names(const struct entry *entry, struct node *client)
{
	struct address address = node_address(client);

	CHECK_EQ(entry->err, FI_EADDRNOTAVAIL);
	CHECK_EQ(entry->err_data_size, address.len);
	CHECK(!memcmp(entry->err_data, &address.any, address.len));
}

TEST(a_stranger_is_named_in_an_error_entry_until_inserted)
{
	static const size_t sizes[] = { 8, SEVERAL_PIECES, RENDEZVOUS };
	struct node *server = NODE(.caps = FI_SOURCE | FI_SOURCE_ERR, .counters = true);
	struct node *client = add_stranger(server);
	struct entry entry;
	fi_addr_t index;

	for (size_t i = 0; i < COUNT_OF(sizes); i++) {
		entry = receive_from(server, client, sizes[i]);
		check_names(&entry, client);
	}
	CHECK_EQ(fi_cntr_read(server->rx_cntr), COUNT_OF(sizes));
	CHECK_EQ(fi_cntr_readerr(server->rx_cntr), 0);
	CHECK_EQ(fi_av_insert(server->av, entry.err_data, 1, &index, 0, NULL), 1);
	entry = receive_from(server, client, 8);
	CHECK_EQ(entry.err, 0);
	CHECK_EQ(entry.source, index);
	server->peer = index;
	transfer(server, client, 8);
}

TEST(a_stranger_is_named_by_a_peek_and_by_a_write_with_data)
{
	struct node *server = NODE(.caps = FI_SOURCE | FI_SOURCE_ERR | FI_RMA);
	struct node *client = add_stranger(server);
	struct buffer *out = buffer_new(client, 8), *region = buffer_exposed(server, 8, ACCESS_ALL);
	struct entry entry;

	post_tsend(client, out, 3);
	WRITE(client, out, region, .flags = FI_REMOTE_CQ_DATA, .data = 9);
	entry = next_entry(server->rx_cq);
	check_names(&entry, client);
	CHECK_EQ(entry.data, 9);
	RECV(server, region, .flags = FI_TAGGED | FI_PEEK, .tag = 3);
	entry = next_entry(server->rx_cq);
	check_names(&entry, client);
	CHECK_EQ(entry.tag, 3);
}

TEST(completions_show_the_user_id_and_receives_take_the_index)
{
	const fi_addr_t id = 0x123456789abc;
	struct node *server = NODE(.caps = FI_SOURCE | FI_AV_USER_ID | FI_DIRECTED_RECV);
	struct node *client = add_stranger(server);
	struct address address = node_address(client);
	struct buffer *in = buffer_new(server, 8);
	fi_addr_t index = id;

	CHECK_EQ(receive_from(server, client, 8).source, FI_ADDR_NOTAVAIL);
	CHECK_EQ(fi_av_insert(server->av, &address.any, 1, &index, FI_AV_USER_ID, NULL), 1);
	CHECK_EQ(index, 0);
	RECV(server, in, .addr = &index);
	send_pattern(client, 8, 1);
	CHECK_EQ(expect_done(server->rx_cq, in).source, id);

	CHECK_OK(fi_av_remove(server->av, &index, 1, 0));
	CHECK_EQ(fi_av_insert(server->av, &address.any, 1, &index, 0, NULL), 1);
	CHECK_EQ(receive_from(server, client, 8).source, index);
}

TEST(waiting_messages_follow_their_sender_into_the_address_vector)
{
	enum { CLIENTS = 3, EACH = 10 };
	struct node *server = NODE(.caps = FI_SOURCE | FI_DIRECTED_RECV), *clients[CLIENTS];
	struct buffer *in = buffer_new(server, 8);

	for (uint64_t i = 0; i < CLIENTS; i++) {
		clients[i] = add_stranger(server);
		for (uint64_t j = 0; j < EACH; j++)
			POST(fi_tinject(clients[i]->ep, &i, sizeof(i), clients[i]->peer,
					i * EACH + j));
		await_unexpected(server, i * EACH + EACH - 1);
	}
	for (size_t i = CLIENTS; i--;) {
		struct address address = node_address(clients[i]);
		fi_addr_t index = node_dial(server, &address);

		for (size_t j = 0; j < EACH; j++) {
			RECV(server, in, .flags = FI_TAGGED, .ignore = UINT64_MAX, .addr = &index);
			CHECK_EQ(expect_done(server->rx_cq, in).tag, i * EACH + j);
		}
	}
}
