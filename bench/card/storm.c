/* The start of a job: every rank sends to every other at once, and has no connection yet. */
#include "card.h"

enum { NAP_US = 20000 };

struct storm_board {
	int ranks;
	_Atomic int named, finished;
	_Atomic bool started;
	_Atomic long failures;
	struct sockaddr_in names[];
};

static struct storm_board *board;

/* Returns how many operations ended. A receive's buffer must hold its tag, the sender's rank. */
static int advance(struct fid_cq *cq)
{
	struct fi_cq_err_entry error = { 0 };
	struct fi_cq_tagged_entry entries[BURST];
	ssize_t count = fi_cq_read(cq, entries, BURST);

	if (count == -FI_EAGAIN) {
		nap(NAP_US);
		return 0;
	}
	if (count < 0) {
		MUST(fi_cq_readerr(cq, &error, 0) != 1);
		fprintf(stderr, "an operation failed: %s\n", fi_strerror(error.err));
		board->failures++;
		return 1;
	}
	for (ssize_t i = 0; i < count; i++)
		MUST(entries[i].flags & FI_RECV &&
		     *(uint64_t *)entries[i].op_context != entries[i].tag);
	return (int)count;
}

void storm_run_rank(int rank)
{
	uint64_t own = rank, *received;
	struct fid_cq *cq;
	struct fid_ep *ep;
	int left;

	board = board_attach();
	left = 2 * (board->ranks - 1);
	MUST(!(received = calloc(board->ranks, sizeof(*received))));
	domain_open(false);
	cq = cq_open();
	ep = endpoint_open(cq, NULL, &board->names[rank]);
	board->named++;
	while (!board->started)
		nap(NAP_US);
	for (int peer = 0; peer < board->ranks; peer++) {
		address_insert(&board->names[peer]);
		if (peer != rank)
			MUST(fi_trecv(ep, &received[peer], sizeof(*received), NULL, FI_ADDR_UNSPEC,
				      peer, 0, &received[peer]));
	}
	for (int i = 1; i < board->ranks; i++)
		while (!accepted(fi_tsend(ep, &own, sizeof(own), NULL, (rank + i) % board->ranks,
					  own, NULL)))
			left -= advance(cq);
	while (left > 0)
		left -= advance(cq);
	board->finished++;
	for (;;)
		advance(cq);
}

static void start_rank(char *program, int rank, int host)
{
	char rank_text[16], host_text[16];

	snprintf(rank_text, sizeof(rank_text), "%d", rank);
	snprintf(host_text, sizeof(host_text), "%d", host);
	child_start((char *[]){ WITH_CARD, "--host", host_text, program, "rank", rank_text, NULL });
}

void storm_run(char *program, int ranks, int hosts)
{
	struct model_counts counts;

	board = board_create(sizeof(*board) + ranks * sizeof(board->names[0]));
	board->ranks = ranks;
	for (int rank = 0; rank < ranks; rank++)
		start_rank(program, rank, rank * hosts / ranks);
	while (board->named < ranks)
		nap(NAP_US);
	board->started = true;
	/* After a failed send, its receiver would wait for ever. */
	while (board->finished < ranks && !board->failures)
		nap(NAP_US);
	counts = model_counts();
	printf("card-storm/ranks %d\n", ranks);
	printf("card-storm/hosts %d\n", hosts);
	printf("card-storm/failed-operations %ld\n", board->failures);
	printf("card-storm/connection-messages %ld\n", counts.connection_messages);
	printf("card-storm/lost-messages %ld\n", counts.lost_messages);
	printf("card-storm/path-queries %ld\n", counts.path_queries);
	printf("card-storm/path-queries-for-each-rank-and-host %.3f\n",
	       (double)counts.path_queries / ranks / hosts);
}
