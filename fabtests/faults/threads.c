/* Threads that share objects. These cases matter most under ThreadSanitizer. */
#include <stdatomic.h>
#include <sys/mman.h>

#include "harness.h"

enum { THREADS = 4, ROUNDS = 40, CLIENTS = 32 };

static void run_threads(void (*body)(void *arg), void *arg)
{
	pthread_t threads[THREADS];

	for (size_t i = 0; i < THREADS; i++)
		threads[i] = thread_start(body, arg);
	for (size_t i = 0; i < THREADS; i++)
		thread_join(threads[i]);
}

/* One pair for all threads. Any thread may read any entry, and ticks off its context. */
struct commons {
	struct pair pair;
	struct buffer *out[THREADS], *in[THREADS], *counter;
	atomic_size_t next_thread;
};

static void reap(struct fid_cq *cq)
{
	struct entry entry;

	if (cq_take(cq, &entry)) {
		CHECK_EQ(entry.err, 0);
		CHECK_EQ(atomic_fetch_add((atomic_int *)entry.context, 1), 0);
	}
}

static bool reap_both(const struct pair *pair)
{
	reap(pair->a->tx_cq);
	reap(pair->b->rx_cq);
	return true;
}

#define POST_SHARED(pair, call) POST((reap_both(pair), call))

static void share_an_endpoint(void *arg)
{
	struct commons *commons = arg;
	size_t me = commons->next_thread++;
	struct buffer *out = commons->out[me], *in = commons->in[me];
	struct node *a = commons->pair.a, *b = commons->pair.b;

	for (size_t round = 0; round < ROUNDS; round++) {
		size_t len = round % 8 ? 64 : out->len;
		atomic_int sent = 0, received = 0, added = 0;

		if (node_is(a, MATCHING)) {
			POST_SHARED(&commons->pair, fi_trecv(b->ep, in->data, in->len, in->desc,
							     FI_ADDR_UNSPEC, me, 0, &received));
			POST_SHARED(&commons->pair,
				    fi_tsend(a->ep, out->data, len, out->desc, a->peer, me, &sent));
		} else {
			POST_SHARED(&commons->pair, fi_recv(b->ep, in->data, in->len, in->desc,
							    FI_ADDR_UNSPEC, &received));
			POST_SHARED(&commons->pair,
				    fi_send(a->ep, out->data, len, out->desc, a->peer, &sent));
		}
		POST_SHARED(&commons->pair, fi_atomic(a->ep, out->data, 1, out->desc, a->peer,
						      commons->counter->addr, commons->counter->key,
						      FI_UINT64, FI_SUM, &added));
		WAIT_UNTIL(reap_both(&commons->pair) && sent && received && added);
		CHECK_PATTERN(in->data, 64, 1);
	}
}

static void hammer_one_pair(enum fi_progress progress)
{
	struct commons commons = { .pair = PAIR(.caps = FI_ATOMIC, .threading = FI_THREAD_SAFE,
						.progress = progress,
						.tx_flags = FI_DELIVERY_COMPLETE) };

	for (size_t i = 0; i < THREADS; i++) {
		commons.out[i] = buffer_filled(commons.pair.a, 100 * KIB, 1);
		commons.in[i] = buffer_new(commons.pair.b, 100 * KIB);
	}
	commons.counter = buffer_exposed(commons.pair.b, 8, ACCESS_ALL);
	run_threads(share_an_endpoint, &commons);
	CHECK_EQ(*(uint64_t *)commons.counter->data,
		 *(uint64_t *)commons.out[0]->data * THREADS * ROUNDS);
}

TEST(threads_share_an_endpoint_and_its_queues, .kinds = RELIABLE)
{
	hammer_one_pair(FI_PROGRESS_MANUAL);
}

TEST(threads_share_an_endpoint_with_the_progress_thread, .kinds = MATCHING)
{
	hammer_one_pair(FI_PROGRESS_AUTO);
}

static void use_own_domain(void *arg)
{
	for (int life = 0; life < 2; life++) {
		struct pair pair = PAIR(.threading = FI_THREAD_DOMAIN);

		for (int i = 0; i < 10; i++)
			transfer(pair.a, pair.b, i || test_kind == DGRAM ? 64 : 100 * KIB);
		nodes_close_all();
	}
}

/* The background thread is all that a lock-free domain shares anything with. */
TEST(lock_free_domains_open_run_and_close_side_by_side, .kinds = EVERY_KIND)
{
	run_threads(use_own_domain, NULL);
}

static void sleep_for_messages(void *arg)
{
	struct node *node = arg;
	struct fi_cq_tagged_entry entry;

	for (int i = 0; i < ROUNDS; i++) {
		ssize_t ret;

		while ((ret = fi_cq_sread(node->rx_cq, &entry, 1, NULL, -1)) == -FI_EAGAIN)
			;
		CHECK_EQ(ret, 1);
	}
}

static void sleep_on_counter(void *arg)
{
	CHECK_OK(fi_cntr_wait(((struct node *)arg)->rx_cntr, 2UL * ROUNDS, -1));
}

TEST(sleepers_on_one_endpoint_all_wake, .kinds = RELIABLE, .threading = FI_THREAD_SAFE)
{
	struct pair pair = PAIR(.wait = FI_WAIT_UNSPEC, .counters = true);
	pthread_t sleepers[] = { thread_start(sleep_for_messages, pair.b),
				 thread_start(sleep_for_messages, pair.b),
				 thread_start(sleep_on_counter, pair.b) };

	pair.b->paused = true;
	for (int i = 0; i < 2 * ROUNDS; i++) {
		post_recv(pair.b, buffer_new(pair.b, 100 * KIB));
		send_pattern(pair.a, i % 16 ? 8 : 100 * KIB, 1);
	}
	for (size_t i = 0; i < COUNT_OF(sleepers); i++)
		thread_join(sleepers[i]);
	CHECK_EQ(fi_cntr_read(pair.b->rx_cntr), 2 * ROUNDS);
}

static void send_fresh_mappings(void *arg)
{
	struct node *a = NODE(.beside = arg), *b = NODE(.beside = arg);
	struct buffer *in = buffer_new(b, 128 * KIB);

	node_connect(a, b);
	for (uint64_t round = 0; round < 12; round++) {
		void *out = mmap(NULL, in->len, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
				 -1, 0);

		CHECK(out != MAP_FAILED);
		pattern_fill(out, in->len, round);
		post_recv(b, in);
		POST(fi_send(a->ep, out, in->len, NULL, a->peer, out));
		expect_done(a->tx_cq, out);
		CHECK_EQ(munmap(out, in->len), 0);
		expect_done(b->rx_cq, in);
		CHECK_PATTERN(in->data, in->len, round);
	}
}

TEST(threads_unmap_and_register_through_one_cache, .threading = FI_THREAD_SAFE)
{
	run_threads(send_fresh_mappings, NODE(.no_endpoint = true));
}

struct service {
	struct node *base;
	struct peer *clients;
	pthread_mutex_t lock;
};

/* Each client sends its address, and the server inserts that and answers. */
static void serve_clients(void *arg)
{
	struct service *service = arg;
	struct node *node = NODE(.beside = service->base);
	struct address address = node_address(node);
	struct buffer *in = buffer_new(node, sizeof(address));

	pthread_mutex_lock(&service->lock);
	peer_put(service->clients, &address, sizeof(address));
	pthread_mutex_unlock(&service->lock);
	for (int i = 0; i < CLIENTS / THREADS; i++) {
		post_recv(node, in);
		expect_done(node->rx_cq, in);
		node_dial(node, (struct address *)in->data);
		send_pattern(node, 64, 1);
	}
}

static void be_the_clients(struct peer *parent, void *arg)
{
	struct node *nodes[CLIENTS];
	struct address server;

	for (int i = 0; i < CLIENTS; i++)
		nodes[i] = NODE(.beside = i ? nodes[0] : NULL);
	peer_sync(parent);
	for (int i = 0; i < CLIENTS; i++) {
		struct address own = node_address(nodes[i]);

		if (i % (CLIENTS / THREADS) == 0)
			peer_get(parent, &server, sizeof(server));
		node_dial(nodes[i], &server);
		POST(fi_inject(nodes[i]->ep, &own, sizeof(own), nodes[i]->peer));
	}
	for (int i = 0; i < CLIENTS; i++)
		recv_pattern(nodes[i], 64, 1);
}

/* libfabric reports 6973 and 10569. */
TEST(threads_open_endpoints_on_one_av_while_clients_connect, .seconds = 240,
     .env = "FI_WEFT_RX_BUFFERS=32", .threading = FI_THREAD_SAFE)
{
	struct service service = { .clients = peer_fork(be_the_clients, NULL),
				   .lock = PTHREAD_MUTEX_INITIALIZER };

	service.base = NODE(.no_endpoint = true);
	peer_sync(service.clients);
	run_threads(serve_clients, &service);
}
