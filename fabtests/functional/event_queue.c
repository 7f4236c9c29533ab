/* Event queues: user events, peeking and blocking reads. */
#include <poll.h>

#include "support.h"

enum { LONG_WAIT_MS = 60000 };

TEST(written_events_are_peeked_and_read_in_order)
{
	struct node *node = NODE();
	struct fi_eq_err_entry error = { 0 };
	struct fi_eq_entry entry = { 0 };
	uint32_t type;

	CHECK_ERR(fi_eq_read(node->eq, &type, &entry, sizeof(entry), 0), FI_EAGAIN);
	CHECK_ERR(fi_eq_readerr(node->eq, &error, 0), FI_EAGAIN);
	for (entry.data = 0; entry.data < 100; entry.data++)
		CHECK_EQ(fi_eq_write(node->eq, FI_NOTIFY, &entry, sizeof(entry), 0), sizeof(entry));
	CHECK_ERR(fi_eq_read(node->eq, &type, &entry, 1, 0), FI_ETOOSMALL);
	for (size_t i = 0; i < 200; i++) {
		CHECK_EQ(fi_eq_read(node->eq, &type, &entry, sizeof(entry), i % 2 ? 0 : FI_PEEK),
			 sizeof(entry));
		CHECK_EQ(type, FI_NOTIFY);
		CHECK_EQ(entry.data, i / 2);
	}
}

TEST(blocking_event_read_times_out)
{
	struct node *node = NODE();
	double start = seconds_now();
	struct fi_eq_entry entry;
	uint32_t type;

	CHECK_ERR(fi_eq_sread(node->eq, &type, &entry, sizeof(entry), 100, 0), FI_EAGAIN);
	CHECK(seconds_now() - start >= 0.099);
}

static void dial_soon(void *address)
{
	struct node *client = NODE();

	usleep(100000);
	node_dial(client, address);
	expect_event(client, FI_CONNECTED);
}

static struct fi_info *sleep_until(struct node *node, uint32_t wanted)
{
	struct fi_eq_cm_entry entry;
	uint32_t type;

	CHECK_EQ(fi_eq_sread(node->eq, &type, &entry, sizeof(entry), LONG_WAIT_MS, 0),
		 sizeof(entry));
	CHECK_EQ(type, wanted);
	return entry.info;
}

TEST(blocking_event_read_follows_a_connection, .kinds = CONNECTED)
{
	struct node *server = NODE();
	struct address address = node_address(server);
	pthread_t client = thread_start(dial_soon, &address);
	struct fi_info *info = sleep_until(server, FI_CONNREQ);

	node_open_ep(server, info);
	fi_freeinfo(info);
	CHECK_OK(fi_accept(server->ep, NULL, 0));
	sleep_until(server, FI_CONNECTED);
	sleep_until(server, FI_SHUTDOWN);
	thread_join(client);
}

TEST(event_descriptor_wakes_for_a_request, .kinds = CONNECTED)
{
	struct node *server = NODE();
	struct address address = node_address(server);
	struct pollfd wait = { .events = POLLIN };
	struct fid *fid = &server->eq->fid;
	pthread_t client;

	CHECK_OK(fi_control(fid, FI_GETWAIT, &wait.fd));
	POST(fi_trywait(server->fabric, &fid, 1));
	CHECK_EQ(poll(&wait, 1, 0), 0);
	client = thread_start(dial_soon, &address);
	CHECK_EQ(poll(&wait, 1, LONG_WAIT_MS), 1);
	CHECK_ERR(fi_trywait(server->fabric, &fid, 1), FI_EAGAIN);
	node_accept(server, server);
	thread_join(client);
}
