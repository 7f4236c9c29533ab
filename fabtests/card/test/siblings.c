/* Processes that are spread over a host's ports still reach each other by loopback addresses. */
#include <arpa/inet.h>
#include <unistd.h>

#include "support.h"

#define SPREAD "FI_WEFT_NEAR=cpu FI_WEFT_SHM=no"
#define SERVICE "7000"

struct party {
	enum kind kind;
	const char *rank, *service;
	uint16_t port;
};

static void check_device(const struct node *node, const char *number)
{
	CHECK(!strcmp(node->info->domain_attr->name + strlen("mlx5_"), number));
}

/* Its setup names no address, as most programs don't. */
static struct node *open_party(const struct party *party)
{
	struct setup setup = { .kind = party->kind };
	struct fi_info *hints = setup_hints(&setup), *info;
	char host[INET_ADDRSTRLEN];
	struct node *node;

	setenv("LOCAL_RANK", party->rank, 1);
	CHECK_OK(fi_getinfo(test_api_version(), NULL, party->service,
			    party->service ? FI_SOURCE : 0, hints, &info));
	inet_ntop(AF_INET, &((struct sockaddr_in *)info->src_addr)->sin_addr, host, sizeof(host));
	node = NODE(.kind = party->kind, .address = strdup(host), .service = party->service);
	if (party->kind != PLAIN || !party->service)
		check_device(node, party->service ? "0" : party->rank);
	return node;
}

static void serve(struct peer *parent, void *arg)
{
	struct node *node = open_party(arg);
	struct address own = node_address(node);
	struct buffer *in = buffer_new(node, 8);

	peer_put(parent, &own.in.sin_port, sizeof(own.in.sin_port));
	if (node_is(node, CONNECTED))
		node_accept(node, node);
	post_recv(node, in);
	peer_sync(parent);
	expect_done(node->rx_cq, in);
	CHECK_PATTERN(in->data, in->len, 1);
	peer_sync(parent);
}

static void call(struct peer *parent, void *arg)
{
	const struct party *party = arg;
	struct node *node = open_party(party);
	struct address loopback = {
		.len = sizeof(loopback.in),
		.in = { AF_INET, party->port, { htonl(INADDR_LOOPBACK) } },
	};

	node_dial(node, &loopback);
	if (node_is(node, CONNECTED))
		expect_event(node, FI_CONNECTED);
	peer_sync(parent);
	send_pattern(node, 8, 1);
	peer_sync(parent);
}

static void meet(const char *server_rank, const char *service, const char *client_rank)
{
	static const enum kind kinds[] = { RDM, PLAIN, DGRAM };

	for (size_t i = 0; i < COUNT_OF(kinds); i++) {
		struct party server = { .kind = kinds[i], .rank = server_rank, .service = service };
		struct party client = { .kind = kinds[i], .rank = client_rank };
		struct peer *ends[2] = { peer_fork(serve, &server) };

		peer_get(ends[0], &client.port, sizeof(client.port));
		ends[1] = peer_fork(call, &client);
		for (size_t step = 0; step < 4; step++)
			peer_sync(ends[step % 2]);
		peers_join_all();
	}
}

TEST(a_moved_client_reaches_a_server_that_named_its_service, .env = SPREAD)
{
	ON_CARD("--ports 2");
	meet("1", SERVICE, "1");
}

TEST(a_client_reaches_a_moved_server_that_tells_only_its_service, .env = SPREAD)
{
	ON_CARD("--ports 3");
	meet("1", NULL, "0");
	meet("1", NULL, "1");
	meet("1", NULL, "2");
	meet("0", NULL, "1");
}

static void check_destination(uint16_t service, const char *host)
{
	struct fi_info *hints = setup_hints(&(struct setup){ .kind = RDM }), *info;
	char text[8];

	snprintf(text, sizeof(text), "%u", service);
	CHECK_OK(fi_getinfo(test_api_version(), "127.0.0.1", text, 0, hints, &info));
	CHECK_EQ(((struct sockaddr_in *)info->dest_addr)->sin_addr.s_addr, inet_addr(host));
}

TEST(getinfo_finds_a_moved_server_until_it_closes, .env = SPREAD)
{
	struct node *node;
	uint16_t service;

	ON_CARD("--ports 2");
	node = open_party(&(struct party){ .kind = RDM, .rank = "1" });
	service = ntohs(node_address(node).in.sin_port);
	check_destination(service, "192.0.2.2");
	node_close(node);
	check_destination(service, "192.0.2.1");
}

TEST(a_server_that_has_not_started_is_expected_on_the_first_port, .env = SPREAD)
{
	struct address loopback = {
		.len = sizeof(loopback.in),
		.in = { AF_INET, htons(7000), { htonl(INADDR_LOOPBACK) } },
	};
	struct node *node;

	ON_CARD("--ports 2");
	node = open_party(&(struct party){ .kind = RDM, .rank = "1" });
	CHECK_OK(fi_av_lookup(node->av, node_dial(node, &loopback), &loopback.in, &loopback.len));
	CHECK_EQ(loopback.in.sin_addr.s_addr, inet_addr("192.0.2.1"));
}
