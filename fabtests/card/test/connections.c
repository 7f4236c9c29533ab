/* rdma_cm. The queue pairs are only numbers here. */
#include <arpa/inet.h>
#include <infiniband/sa.h>
#include <rdma/rdma_cma.h>

#include "support.h"

enum { SERVICE = 7000, NO_LISTENER = 8, BY_CONSUMER = 28, NO_DATAGRAM_SERVICE = 1 };

#define EVENT(id, type) TRACED(next_cm_event(id, RDMA_CM_EVENT_##type))

static struct rdma_cm_event next_cm_event(struct rdma_cm_id *id, enum rdma_cm_event_type type)
{
	static uint8_t data[256];
	struct rdma_cm_event *event, copy;

	CHECK_OK(rdma_get_cm_event(id->channel, &event));
	CHECK_EQ(event->event, type);
	copy = *event;
	if (copy.param.conn.private_data)
		copy.param.conn.private_data = memcpy(data, copy.param.conn.private_data,
						      copy.param.conn.private_data_len);
	rdma_ack_cm_event(event);
	return copy;
}

static struct sockaddr *service_at(const char *host)
{
	static struct sockaddr_in address;

	address = (struct sockaddr_in){ AF_INET, htons(SERVICE), { inet_addr(host) }, { 0 } };
	return (struct sockaddr *)&address;
}

static struct rdma_cm_id *new_id(enum rdma_port_space space)
{
	struct rdma_cm_id *id;

	CHECK_OK(rdma_create_id(rdma_create_event_channel(), &id, NULL, space));
	return id;
}

static struct rdma_cm_id *listen_on(enum rdma_port_space space, int backlog)
{
	struct rdma_cm_id *id = new_id(space);

	CHECK_OK(rdma_bind_addr(id, service_at("0.0.0.0")));
	CHECK_OK(rdma_listen(id, backlog));
	return id;
}

static struct rdma_cm_id *resolve(enum rdma_port_space space, const char *host)
{
	struct rdma_cm_id *id = new_id(space);

	CHECK_OK(rdma_resolve_addr(id, NULL, service_at(host), 1000));
	EVENT(id, ADDR_RESOLVED);
	return id;
}

static struct rdma_cm_id *call(enum rdma_port_space space, const char *host)
{
	struct rdma_cm_id *id = resolve(space, host);

	CHECK_OK(rdma_resolve_route(id, 1000));
	EVENT(id, ROUTE_RESOLVED);
	CHECK_OK(rdma_connect(id, &(struct rdma_conn_param){ "hello", 6, .responder_resources = 2,
							     .qp_num = 11 }));
	return id;
}

static struct rdma_cm_id *answer(struct rdma_cm_id *listener)
{
	struct rdma_cm_id *id = EVENT(listener, CONNECT_REQUEST).id;

	CHECK_OK(rdma_accept(id, &(struct rdma_conn_param){ .qp_num = 12 }));
	return id;
}

static void confirm(struct rdma_cm_id *caller)
{
	CHECK_EQ(EVENT(caller, CONNECT_RESPONSE).param.conn.qp_num, 12);
	CHECK_OK(rdma_establish(caller));
}

TEST(request_carries_padded_data_and_can_be_rejected)
{
	struct rdma_cm_id *listener, *caller;
	struct rdma_cm_event event;

	ON_CARD("");
	listener = listen_on(RDMA_PS_TCP, 0);
	caller = call(RDMA_PS_TCP, "192.0.2.1");
	event = EVENT(listener, CONNECT_REQUEST);
	CHECK(!strcmp(event.param.conn.private_data, "hello"));
	CHECK_EQ(event.param.conn.private_data_len, 56);
	CHECK(event.param.conn.qp_num == 11 && event.param.conn.initiator_depth == 2);
	CHECK_OK(rdma_reject(event.id, "no", 3));
	event = EVENT(caller, REJECTED);
	CHECK(event.status == BY_CONSUMER && !strcmp(event.param.conn.private_data, "no"));
}

TEST(host_with_no_process_refuses_and_no_host_is_silent)
{
	struct rdma_cm_id *id;

	ON_CARD("--hosts 2");
	listen_on(RDMA_PS_TCP, 0);
	CHECK_EQ(EVENT(call(RDMA_PS_TCP, "192.0.2.2"), REJECTED).status, NO_LISTENER);
	CHECK_EQ(EVENT(call(RDMA_PS_UDP, "192.0.2.2"), UNREACHABLE).status, NO_DATAGRAM_SERVICE);
	id = new_id(RDMA_PS_TCP);
	CHECK(rdma_bind_addr(id, service_at("192.0.2.1")) && errno == EADDRINUSE);
	CHECK(rdma_bind_addr(id, service_at("192.0.2.2")) && errno == EADDRNOTAVAIL);
	CHECK_OK(rdma_resolve_addr(id, NULL, service_at("192.0.2.3"), 10));
	CHECK_EQ(EVENT(id, ADDR_ERROR).status, -ETIMEDOUT);
}

TEST(datagram_service_is_resolved_to_its_queue_pair)
{
	struct rdma_cm_id *listener, *caller;
	struct rdma_ud_param found;

	ON_CARD("--ports 2");
	listener = listen_on(RDMA_PS_UDP, 0);
	caller = call(RDMA_PS_UDP, "192.0.2.2");
	CHECK(!strcmp(answer(listener)->verbs->device->name, "mlx5_1"));
	found = EVENT(caller, ESTABLISHED).param.ud;
	CHECK(found.qp_num == 12 && found.qkey == RDMA_UDP_QKEY && found.ah_attr.dlid == 2);
}

static void call_and_wait(struct peer *parent, void *arg)
{
	peer_sync(parent);
	confirm(call(RDMA_PS_TCP, "192.0.2.1"));
	pause();
}

TEST(killed_process_is_disconnected)
{
	struct rdma_cm_id *listener;
	struct peer *child;

	ON_CARD("");
	child = peer_fork(call_and_wait, NULL);
	listener = listen_on(RDMA_PS_TCP, 0);
	peer_sync(child);
	answer(listener);
	EVENT(listener, ESTABLISHED);
	peer_kill(child);
	EVENT(listener, DISCONNECTED);
}

TEST(lost_messages_are_repeated)
{
	struct rdma_cm_id *listener;

	ON_CARD("--lose 20 --resend-ms 100");
	listener = listen_on(RDMA_PS_TCP, 0);
	for (int i = 0; i < 10; i++) {
		struct rdma_cm_id *caller = call(RDMA_PS_TCP, "192.0.2.1");

		answer(listener);
		confirm(caller);
		EVENT(listener, ESTABLISHED);
	}
	CHECK_GE(card_count("lost_messages"), 1);
	CHECK_EQ(card_count("connection_messages"), 30 + card_count("lost_messages"));
}

TEST(request_that_is_always_lost_times_out)
{
	ON_CARD("--lose 100 --resend-ms 1");
	listen_on(RDMA_PS_TCP, 0);
	CHECK_EQ(EVENT(call(RDMA_PS_TCP, "192.0.2.1"), UNREACHABLE).status, -ETIMEDOUT);
}

TEST(after_a_lost_rtu_data_establishes_the_connection)
{
	struct rdma_cm_id *listener, *caller, *accepted;

	ON_CARD("--lose-rtu --resend-ms 1000000");
	listener = listen_on(RDMA_PS_TCP, 0);
	caller = call(RDMA_PS_TCP, "192.0.2.1");
	accepted = answer(listener);
	confirm(caller);
	CHECK(!is_readable(listener->channel->fd));
	CHECK_OK(rdma_notify(accepted, IBV_EVENT_COMM_EST));
	EVENT(listener, ESTABLISHED);
}

TEST(request_beyond_the_backlog_waits_for_its_repeat)
{
	struct rdma_cm_id *listener;

	ON_CARD("--resend-ms 1000000");
	listener = listen_on(RDMA_PS_TCP, 1);
	call(RDMA_PS_TCP, "192.0.2.1");
	CHECK(!is_readable(call(RDMA_PS_TCP, "192.0.2.1")->channel->fd));
	answer(listener);
	CHECK(!is_readable(listener->channel->fd));
}

TEST(known_path_spares_a_query)
{
	struct ibv_path_data known = { .flags = IBV_PATH_FLAG_GMP | IBV_PATH_FLAG_PRIMARY |
						IBV_PATH_FLAG_BIDIRECTIONAL };
	const struct ibv_sa_path_rec *given;
	struct rdma_cm_id *id;

	ON_CARD("--hosts 2");
	given = call(RDMA_PS_TCP, "192.0.2.2")->route.path_rec;
	known.path = (struct ibv_path_record){ .dgid = given->dgid,
					       .sgid = given->sgid,
					       .dlid = given->dlid,
					       .slid = given->slid,
					       .pkey = given->pkey,
					       .mtu = given->mtu,
					       .reversible_numpath = IBV_PATH_RECORD_REVERSIBLE };
	CHECK_EQ(card_count("path_queries"), 1);
	id = resolve(RDMA_PS_TCP, "192.0.2.2");
	CHECK_OK(rdma_set_option(id, RDMA_OPTION_IB, RDMA_OPTION_IB_PATH, &known, sizeof(known)));
	EVENT(id, ROUTE_RESOLVED);
	CHECK_EQ(be16toh(id->route.path_rec->dlid), 2);
	CHECK_EQ(card_count("path_queries"), 1);
}
