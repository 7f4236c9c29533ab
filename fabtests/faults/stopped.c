/* Processes that are stopped, as by a debugger, while a connection is being made. */
#include <signal.h>
#include <sys/wait.h>

#include "support/support.h"

#define IMPATIENT "FI_WEFT_PEER_TIMEOUT=2"

/* Longer than that timeout. */
static const double stop_seconds = 3;

static void stop(struct peer *child)
{
	int status;

	CHECK_EQ(kill(child->pid, SIGSTOP), 0);
	CHECK_EQ(waitpid(child->pid, &status, WUNTRACED), child->pid);
}

static void answer_first_message(struct peer *parent, void *arg)
{
	struct node *node = NODE();

	peer_connect(parent, node);
	peer_sync(parent);
	recv_pattern(node, 8, 1);
	send_pattern(node, 8, 2);
	peer_sync(parent);
}

/* Leaves a send waiting for a child that was stopped before first contact. */
static struct peer *send_to_stopped(struct node *node, struct buffer *out)
{
	struct peer *child = peer_fork(answer_first_message, NULL);

	peer_connect(child, node);
	peer_sync(child);
	stop(child);
	post_send(node, out);
	return child;
}

TEST(a_peer_stopped_before_first_contact_is_waited_for, .env = IMPATIENT)
{
	struct node *node = NODE();
	struct buffer *out = buffer_filled(node, 8, 1);
	struct peer *child = send_to_stopped(node, out);

	progress_for(stop_seconds);
	CHECK_EQ(kill(child->pid, SIGCONT), 0);
	expect_done(node->tx_cq, out);
	recv_pattern(node, 8, 2);
	peer_sync(child);
}

TEST(the_connect_timeout_ends_the_wait_for_a_stopped_peer,
     .env = "FI_WEFT_PEER_TIMEOUT=600 FI_WEFT_CONNECT_TIMEOUT=1")
{
	struct node *node = NODE();
	struct buffer *out = buffer_filled(node, 8, 1);
	struct peer *child;

	log_capture();
	child = send_to_stopped(node, out);
	expect_error(node->tx_cq, out, FI_ETIMEDOUT);
	CHECK_LOGGED("FI_WEFT_CONNECT_TIMEOUT");
	peer_kill(child);
}

static void speak_first(struct peer *parent, void *arg)
{
	struct node *node = NODE();
	struct buffer *out = buffer_filled(node, 8, 2);

	peer_connect(parent, node);
	peer_sync(parent);
	raise(SIGSTOP);
	post_send(node, out);
	expect_done(node->tx_cq, out);
	peer_sync(parent);
}

TEST(a_request_withdrawn_while_we_were_stopped_fails_nothing, .env = "FI_WEFT_CONNECT_TIMEOUT=1")
{
	struct peer *child = peer_fork(speak_first, NULL);
	struct node *node = NODE();
	struct buffer *out = buffer_filled(node, 8, 1);
	int status;

	peer_connect(child, node);
	peer_sync(child);
	CHECK_EQ(waitpid(child->pid, &status, WUNTRACED), child->pid);
	post_send(node, out);
	expect_error(node->tx_cq, out, FI_ETIMEDOUT);
	CHECK_EQ(kill(child->pid, SIGCONT), 0);
	recv_pattern(node, 8, 2);
	peer_sync(child);
}

static void send_and_be_stopped(struct peer *parent, void *arg)
{
	struct node *node = NODE();
	struct buffer *out = buffer_filled(node, 8, 1);
	struct address address;

	peer_get(parent, &address, sizeof(address));
	node_dial(node, &address);
	post_send(node, out);
	raise(SIGSTOP);
	expect_done(node->tx_cq, out);
	peer_sync(parent);
}

TEST(time_for_which_we_were_stopped_counts_against_no_peer, .env = "FI_WEFT_PEER_TIMEOUT=3")
{
	struct peer *child = peer_fork(send_and_be_stopped, NULL);
	struct node *node = NODE();
	struct address address = node_address(node);
	struct service service = service_of(&address);
	int status;

	/* The child asks at an address where nobody listens until it has been let go. */
	node_close(node);
	node = NODE(.service = service.text, .no_endpoint = true);
	peer_put(child, &address, sizeof(address));
	CHECK_EQ(waitpid(child->pid, &status, WUNTRACED), child->pid);
	progress_for(stop_seconds + 0.5);
	CHECK_EQ(kill(child->pid, SIGCONT), 0);
	progress_for(0.3);
	node_open_ep(node, node->info);
	recv_pattern(node, 8, 1);
	peer_sync(child);
}

static void stop_twice_then_accept(struct peer *parent, void *arg)
{
	struct node *node = NODE();
	struct address address = node_address(node);
	struct fi_info *info;

	peer_put(parent, &address, sizeof(address));
	raise(SIGSTOP);
	info = expect_event(node, FI_CONNREQ).info;
	node_open_ep(node, info);
	fi_freeinfo(info);
	raise(SIGSTOP);
	CHECK_OK(fi_accept(node->ep, NULL, 0));
	expect_event(node, FI_CONNECTED);
	recv_pattern(node, 8, 1);
	peer_sync(parent);
}

static void await_stop(struct peer *child)
{
	int status;

	CHECK_EQ(waitpid(child->pid, &status, WUNTRACED), child->pid);
	CHECK(WIFSTOPPED(status));
}

static void resume_late(struct peer *child)
{
	progress_for(stop_seconds);
	CHECK_EQ(kill(child->pid, SIGCONT), 0);
}

TEST(a_listener_stopped_before_or_after_the_request_is_waited_for, .kinds = PLAIN, .env = IMPATIENT)
{
	struct peer *child = peer_fork(stop_twice_then_accept, NULL);
	struct node *node = NODE();
	struct address address;

	peer_get(child, &address, sizeof(address));
	await_stop(child);
	node_dial(node, &address);
	resume_late(child);
	await_stop(child);
	resume_late(child);
	expect_event(node, FI_CONNECTED);
	send_pattern(node, 8, 1);
	peer_sync(child);
}

static void connect_and_send(struct peer *parent, void *address)
{
	struct node *node = NODE();

	node_dial(node, address);
	expect_event(node, FI_CONNECTED);
	send_pattern(node, 8, 1);
	peer_sync(parent);
}

TEST(a_client_stopped_before_the_accept_is_waited_for, .kinds = FRAMED, .env = IMPATIENT)
{
	struct node *node = NODE();
	struct address address = node_address(node);
	struct peer *child = peer_fork(connect_and_send, &address);
	struct fi_info *info = expect_event(node, FI_CONNREQ).info;

	stop(child);
	node_open_ep(node, info);
	fi_freeinfo(info);
	CHECK_OK(fi_accept(node->ep, NULL, 0));
	resume_late(child);
	expect_event(node, FI_CONNECTED);
	recv_pattern(node, 8, 1);
	peer_sync(child);
}

static void receive_first_datagram(struct peer *parent, void *arg)
{
	struct node *node = NODE();
	struct buffer *in = buffer_new(node, 8);

	post_recv(node, in);
	peer_connect(parent, node);
	raise(SIGSTOP);
	expect_done(node->rx_cq, in);
	CHECK_PATTERN(in->data, 8, 1);
	peer_sync(parent);
}

TEST(a_datagram_peer_stopped_before_first_contact_is_waited_for, .kinds = DGRAM, .env = IMPATIENT)
{
	struct peer *child = peer_fork(receive_first_datagram, NULL);
	struct node *node = NODE();
	struct buffer *out = buffer_filled(node, 8, 1);

	peer_connect(child, node);
	await_stop(child);
	for (double start = seconds_now(); seconds_now() - start < stop_seconds; progress_for(0.05))
		CHECK_ERR(fi_send(node->ep, out->data, 8, out->desc, node->peer, out), FI_EAGAIN);
	CHECK_EQ(kill(child->pid, SIGCONT), 0);
	send_pattern(node, 8, 1);
	peer_sync(child);
}
