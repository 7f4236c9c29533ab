/*
 * The hub's peers. Each is an RDM endpoint with its own name and connection. To be light, they
 * share one CQ and one receive context, and so one set of buffers.
 */
#include "crowd.h"

#include <sys/resource.h>

enum { RECEIVES = 256, IDLE_NAP_US = 200 };

static struct crowd_board *board;
static struct fid_ep *shared, **endpoints;
static struct fid_cq *cq;
static fi_addr_t hub;
static uint32_t *next;

static void receive(struct message *message)
{
	MUST(fi_trecv(shared, message, sizeof(*message), NULL, FI_ADDR_UNSPEC, 0, 0, message));
}

static void echo(struct message *message)
{
	check_order(message, next, board->peers);
	while (!accepted(fi_tinject(endpoints[message->peer], message, sizeof(*message), hub, 0))) {
		fi_cq_read(cq, NULL, 0);
		nap(IDLE_NAP_US);
	}
	board->echoes++;
	receive(message);
}

static void lift_limit(void)
{
	struct rlimit limit;

	MUST(getrlimit(RLIMIT_MEMLOCK, &limit));
	limit.rlim_cur = limit.rlim_max;
	MUST(setrlimit(RLIMIT_MEMLOCK, &limit));
}

void crowd_run(void)
{
	static struct message messages[RECEIVES];

	board = board_attach();
	lift_limit();
	MUST(!(endpoints = calloc(board->peers, sizeof(void *))));
	MUST(!(next = calloc(board->peers, sizeof(*next))));
	domain_open(true);
	cq = cq_open();
	shared = shared_receives_open();
	while (!board->hub_is_named)
		nap(IDLE_NAP_US);
	hub = address_insert(&board->hub);
	for (int peer = 0; peer < board->peers; peer++)
		endpoints[peer] = endpoint_open(cq, shared, &board->names[peer]);
	for (int i = 0; i < RECEIVES; i++)
		receive(&messages[i]);
	board->ready = true;
	for (;;) {
		struct fi_cq_tagged_entry entries[BURST];
		int count = cq_take(cq, entries);

		for (int i = 0; i < count; i++)
			echo(entries[i].op_context);
		if (!count)
			nap(IDLE_NAP_US);
	}
}
