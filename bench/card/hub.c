/* One endpoint with thousands of peers, under an ordinary user's locked-memory limit. */
#include "../memory.h"
#include "crowd.h"

#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <valgrind/callgrind.h>

enum { LOCKED_LIMIT = 8 << 20, NAP_US = 200, PATIENCE_NAPS = 120 * 1000000 / NAP_US };
/* A visit sends a peer some messages, and takes their echoes. */
enum { TIMES_ROUND = 3, VISIT_MESSAGES = 4, VISITS_AT_ONCE = 32 };
enum { RECEIVES = VISITS_AT_ONCE * VISIT_MESSAGES, FEW_PEERS = 65 };
/* With either number of active peers, each gets whole periods of credits and of signals. */
enum { ACTIVE_PEERS = 32, COUNTED_MESSAGES = 4096, WARM_MESSAGES = 256 };

static struct crowd_board *board;
static struct fid_cq *cq;
static struct fid_ep *ep;
static uint32_t *next_sent, *next_echoed;
static long sent, echoed, most_pinned_kib;
static int known_peers;

/* Root is exempt from the limit, unless it gives that up. The crowd has been started by now. */
static void limit_locked_memory(void)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3, 0 };
	struct __user_cap_data_struct sets[2];

	MUST(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ LOCKED_LIMIT, LOCKED_LIMIT }));
	MUST(syscall(SYS_capget, &header, sets));
	sets[0].effective &= ~CAP_TO_MASK(CAP_IPC_LOCK);
	MUST(syscall(SYS_capset, &header, sets));
}

/* Its pages are resident from the start, so that they don't pass for weft's. */
static uint32_t *new_numbers(int count)
{
	uint32_t *numbers = malloc(count * sizeof(*numbers));

	MUST(!numbers);
	explicit_bzero(numbers, count * sizeof(*numbers));
	return numbers;
}

static void open_hub(char *program, int peers)
{
	board = board_create(sizeof(*board) + peers * sizeof(board->names[0]));
	board->peers = peers;
	child_start((char *[]){ program, "crowd", NULL });
	limit_locked_memory();
	next_sent = new_numbers(peers);
	next_echoed = new_numbers(peers);
	domain_open(false);
	cq = cq_open();
	ep = endpoint_open(cq, NULL, &board->hub);
	board->hub_is_named = true;
	while (!board->ready)
		nap(50 * NAP_US);
}

static void receive(struct message *message)
{
	MUST(fi_trecv(ep, message, sizeof(*message), NULL, FI_ADDR_UNSPEC, 0, 0, message));
}

static bool send_next(int peer)
{
	struct message message = { peer, next_sent[peer] };

	if (!accepted(fi_tinject(ep, &message, sizeof(message), peer, 0)))
		return false;
	next_sent[peer]++;
	sent++;
	return true;
}

/* Each echo's receive is posted again. Returns how many there were. */
static int take_echoes(void)
{
	struct fi_cq_tagged_entry entries[BURST];
	int count = cq_take(cq, entries);

	for (int i = 0; i < count; i++) {
		check_order(entries[i].op_context, next_echoed, board->peers);
		receive(entries[i].op_context);
	}
	echoed += count;
	return count;
}

static void advance(void)
{
	static int naps;

	if (take_echoes()) {
		naps = 0;
		return;
	}
	if (++naps == PATIENCE_NAPS) {
		fprintf(stderr, "echoes stopped after %ld of %ld messages\n", echoed, sent);
		exit(1);
	}
	nap(NAP_US);
}

static void note_pinned(void)
{
	long kib = pinned_kib();

	most_pinned_kib = kib > most_pinned_kib ? kib : most_pinned_kib;
}

/* A peer's address is inserted at its first visit, so that its share of the vector is counted. */
static void visit(int first, int end)
{
	for (int peer = first; peer < end; peer++) {
		if (peer == known_peers)
			MUST(address_insert(&board->names[peer]) != (fi_addr_t)known_peers++);
		while (sent - echoed > RECEIVES - VISIT_MESSAGES)
			advance();
		for (int i = 0; i < VISIT_MESSAGES; i++)
			while (!send_next(peer))
				advance();
		if (peer % VISITS_AT_ONCE == 0)
			note_pinned();
	}
	while (echoed < sent)
		advance();
}

static void post_receives(void)
{
	static struct message messages[RECEIVES];

	for (int i = 0; i < RECEIVES; i++)
		receive(&messages[i]);
}

struct memory {
	long pinned, resident;
};

static struct memory measure_memory(void)
{
	return (struct memory){ pinned_kib() << 10, resident_kib() << 10 };
}

static void report(const char *name, double value)
{
	printf("card-scale/%s %.1f\n", name, value > 0 ? value : 0);
}

/*
 * The first FEW_PEERS all keep their connections. By a fifth of the way round the hub must have
 * all that it will keep, so what it grows by after that belongs to idle peers.
 */
void hub_run_rounds(char *program, int peers)
{
	int fifth = peers / 5;
	struct memory one, few, full, last;

	MUST(fifth < FEW_PEERS);
	open_hub(program, peers);
	post_receives();
	visit(0, 1);
	one = measure_memory();
	visit(1, FEW_PEERS);
	few = measure_memory();
	visit(FEW_PEERS, fifth);
	full = measure_memory();
	visit(fifth, peers);
	for (int round = 1; round < TIMES_ROUND; round++)
		visit(0, peers);
	last = measure_memory();

	report("peers", peers);
	report("messages-sent", (double)sent);
	report("echoes-in-order", (double)echoed);
	report("connections-kept", (double)model_counts().queue_pairs / 2);
	report("most-pinned-kib", (double)most_pinned_kib);
	report("pinned-kib-with-one-peer", (double)one.pinned / 1024);
	report("resident-kib-with-one-peer", (double)one.resident / 1024);
	report("resident-kib-with-all-peers", (double)last.resident / 1024);
	report("pinned-bytes-for-each-connection",
	       (double)(few.pinned - one.pinned) / (FEW_PEERS - 1));
	report("resident-bytes-for-each-connection",
	       (double)(few.resident - one.resident) / (FEW_PEERS - 1));
	report("resident-bytes-for-each-idle-peer",
	       (double)(last.resident - full.resident) / (peers - fifth));
}

/* The wait for the echoes is not counted. */
static void count_burst(int first, int length, int active, int stride)
{
	CALLGRIND_TOGGLE_COLLECT;
	for (int i = first; i < first + length; i++)
		while (!send_next(i % active * stride))
			advance();
	CALLGRIND_TOGGLE_COLLECT;
	while (board->echoes < sent)
		nap(NAP_US);
	model_settle();
	CALLGRIND_TOGGLE_COLLECT;
	while (echoed < sent)
		advance();
	CALLGRIND_TOGGLE_COLLECT;
}

static void count_bursts(const char *shape, int length, const char *among, int active)
{
	int stride = known_peers / active;
	char label[64];

	for (int first = 0; first < WARM_MESSAGES + COUNTED_MESSAGES; first += length) {
		if (first == WARM_MESSAGES)
			CALLGRIND_ZERO_STATS;
		count_burst(first, length, active, stride);
	}
	snprintf(label, sizeof(label), "%s/%s/%d", shape, among, COUNTED_MESSAGES);
	CALLGRIND_DUMP_STATS_AT(label);
}

/*
 * One operation is a send and a receive. The active peers are evenly spread among those known, and
 * each message goes to the next of them.
 */
static void count_echoes(const char *among, int active)
{
	int stride = known_peers / active;

	for (int i = 0; i < active; i++)
		visit(i * stride, i * stride + 1);
	CALLGRIND_START_INSTRUMENTATION;
	count_bursts("in-bursts", BURST, among, active);
	count_bursts("one-at-a-time", 1, among, active);
	CALLGRIND_STOP_INSTRUMENTATION;
}

void hub_run_cost(char *program, int idle_peers)
{
	open_hub(program, ACTIVE_PEERS + idle_peers);
	post_receives();
	visit(0, 1);
	count_echoes("1-peer", 1);
	visit(1, ACTIVE_PEERS);
	count_echoes("32-peers", ACTIVE_PEERS);
	visit(ACTIVE_PEERS, board->peers);
	count_echoes("32-beside-the-idle", ACTIVE_PEERS);
}
