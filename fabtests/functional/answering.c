/* Each order in which a connection request can be answered, and its objects closed. */
#include "support.h"

/* A client that has asked, and a server that has read the request. */
struct call {
	struct node *server, *client;
	struct fi_info *info;
};

static struct call call_open(void)
{
	struct call call = { NODE(), NODE(), NULL };
	struct address address = node_address(call.server);

	node_dial(call.client, &address);
	call.info = expect_event(call.server, FI_CONNREQ).info;
	return call;
}

static void accept_and_use(struct call call)
{
	CHECK_OK(fi_accept(call.server->ep, "yes", 4));
	CHECK(!strcmp((char *)expect_event(call.client, FI_CONNECTED).data, "yes"));
	expect_event(call.server, FI_CONNECTED);
	transfer(call.client, call.server, 8);
	transfer(call.server, call.client, 8);
}

static void expect_refusal(struct node *client, const char *data)
{
	struct event event = next_event(client);

	CHECK_EQ(event.err, FI_ECONNREFUSED);
	CHECK_EQ(event.data_len, strlen(data));
	CHECK(!memcmp(event.data, data, event.data_len));
}

/* UCX report 8585. */
TEST(a_request_that_was_read_outlives_its_listener, .kinds = CONNECTED)
{
	for (int early = 0; early <= 1; early++) {
		struct call call = call_open();

		if (early)
			node_open_ep(call.server, call.info);
		node_drop(call.server, &call.server->pep->fid);
		if (!early)
			node_open_ep(call.server, call.info);
		accept_and_use(call);
		fi_freeinfo(call.info);
	}
}

TEST(closing_a_listener_refuses_only_the_unread_requests, .kinds = CONNECTED)
{
	struct call call = call_open();
	struct address address = node_address(call.server);
	struct node *late = NODE();
	struct fi_eq_cm_entry entry;
	uint32_t type;

	node_dial(late, &address);
	CHECK_GE(RETRY(fi_eq_read(call.server->eq, &type, &entry, sizeof(entry), FI_PEEK)), 1);
	node_drop(call.server, &call.server->pep->fid);
	TRACED(expect_refusal(late, ""));
	node_open_ep(call.server, call.info);
	accept_and_use(call);
	fi_freeinfo(call.info);
}

TEST(a_request_with_no_listener_is_refused_by_closing_what_holds_it, .kinds = PLAIN)
{
	enum { HANDLE, ENDPOINT, FABRIC };

	for (int holder = HANDLE; holder <= FABRIC; holder++) {
		struct call call = call_open();

		test_note("holder %d", holder);
		node_drop(call.server, &call.server->pep->fid);
		if (holder == HANDLE) {
			CHECK_OK(fi_close(call.info->handle));
		} else if (holder == ENDPOINT) {
			node_open_ep(call.server, call.info);
			node_drop(call.server, &call.server->ep->fid);
		} else {
			node_close(call.server);
		}
		TRACED(expect_refusal(call.client, ""));
		fi_freeinfo(call.info);
	}
}

/* libfabric report 7091. */
TEST(a_request_can_be_rejected_while_it_has_an_endpoint, .kinds = CONNECTED)
{
	struct call call = call_open();

	node_open_ep(call.server, call.info);
	post_recv(call.server, buffer_new(call.server, 8));
	CHECK_OK(fi_reject(call.server->pep, call.info->handle, "full", 4));
	TRACED(expect_refusal(call.client, "full"));
	CHECK_ERR(fi_reject(call.server->pep, call.info->handle, NULL, 0), FI_EINVAL);
	CHECK_ERR(fi_accept(call.server->ep, NULL, 0), FI_ECONNABORTED);
	fi_freeinfo(call.info);
}

static void open_and_close_endpoint(struct call call)
{
	struct fid_ep *ep;

	CHECK_OK(fi_endpoint(call.server->domain, call.info, &ep, NULL));
	CHECK_OK(fi_close(&ep->fid));
}

TEST(a_request_can_be_rejected_after_its_endpoint_is_closed, .kinds = CONNECTED)
{
	struct call call = call_open();

	open_and_close_endpoint(call);
	CHECK_OK(fi_reject(call.server->pep, call.info->handle, "full", 4));
	TRACED(expect_refusal(call.client, "full"));
	fi_freeinfo(call.info);
}

TEST(a_request_can_be_accepted_by_a_second_endpoint, .kinds = CONNECTED)
{
	struct call call = call_open();

	open_and_close_endpoint(call);
	node_open_ep(call.server, call.info);
	accept_and_use(call);
	fi_freeinfo(call.info);
}

TEST(closing_the_endpoint_with_no_answer_refuses_the_peer, .kinds = PLAIN)
{
	struct call call = call_open();

	open_and_close_endpoint(call);
	TRACED(expect_refusal(call.client, ""));
	CHECK_OK(fi_reject(call.server->pep, call.info->handle, "late", 4));
	fi_freeinfo(call.info);
}

TEST(a_request_left_unanswered_times_out, .kinds = PLAIN, .env = "FI_WEFT_PEER_TIMEOUT=2")
{
	struct call call = call_open();

	node_drop(call.server, &call.server->pep->fid);
	CHECK_EQ(next_event(call.client).err, FI_ETIMEDOUT);
	node_open_ep(call.server, call.info);
	CHECK_ERR(fi_accept(call.server->ep, NULL, 0), FI_ECONNABORTED);
	fi_freeinfo(call.info);
}

TEST(an_accepted_request_takes_no_other_answer, .kinds = CONNECTED)
{
	struct call call = call_open();
	struct fid_ep *second;

	node_open_ep(call.server, call.info);
	CHECK_ERR(fi_endpoint(call.server->domain, call.info, &second, NULL), FI_EINVAL);
	accept_and_use(call);
	CHECK_ERR(fi_reject(call.server->pep, call.info->handle, NULL, 0), FI_EINVAL);
	CHECK_ERR(fi_accept(call.server->ep, NULL, 0), FI_EOPBADSTATE);
	transfer(call.client, call.server, 8);
	fi_freeinfo(call.info);
}

TEST(answering_a_client_that_has_gone_harms_nothing, .kinds = CONNECTED)
{
	struct call call = call_open();
	int ret;

	node_close(call.client);
	progress_for(0.1);
	node_open_ep(call.server, call.info);
	/* The news may still be on its way. */
	ret = fi_accept(call.server->ep, NULL, 0);
	if (ret) {
		CHECK_ERR(ret, FI_ECONNABORTED);
		CHECK_OK(fi_reject(call.server->pep, call.info->handle, NULL, 0));
	} else {
		CHECK(next_event(call.server).err);
	}
	node_drop(call.server, &call.server->ep->fid);
	transfer(node_add_client(call.server, &call.server->setup), call.server, 8);
	fi_freeinfo(call.info);
}
