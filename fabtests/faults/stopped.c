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
