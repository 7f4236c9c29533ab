/* Chapel's ofi layer: a transmit context for each thread, and an ordinary endpoint to receive. */
#include "client.h"

/* The contexts of a 64-core locale, of which a few threads are busy. */
enum { CONTEXTS = 66, WORKERS = 3, ROUNDS = 20 };

struct worker {
	struct fid_ep *tx;
	struct fid_cq *cq;
	fi_addr_t addr;
	uint64_t remote, key;
	bool atomics;
};

struct locale {
	struct client client;
	struct fid_ep *scalable, *rx;
	struct fid_cq *rx_cq;
	struct worker workers[CONTEXTS];
};

static struct client choose_provider(uint64_t caps, uint64_t order)
{
	struct fi_info *hints = client_hints("weft", caps | FI_MSG | FI_MULTI_RECV | FI_RMA |
							     FI_LOCAL_COMM | FI_REMOTE_COMM);
	struct fi_info *info;

	hints->tx_attr->op_flags = FI_COMPLETION;
	hints->tx_attr->msg_order = hints->rx_attr->msg_order = order;
	hints->domain_attr->threading = FI_THREAD_DOMAIN;
	hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
	hints->domain_attr->av_type = FI_AV_TABLE;
	hints->domain_attr->mr_mode = BASIC_MR_BITS | FI_MR_LOCAL | FI_MR_ENDPOINT;
	info = client_find(test_api_version(), hints, "weft");
	CHECK_HAS(info->tx_attr->msg_order & info->rx_attr->msg_order, order);
	return client_open(info, FI_AV_TABLE);
}

static void open_endpoints(struct locale *locale)
{
	struct client *client = &locale->client;
	struct fi_poll_attr poll_attr = { 0 };
	struct fid_poll *poll_set;

	CHECK_ERR(client->domain->ops->poll_open(client->domain, &poll_attr, &poll_set), FI_ENOSYS);
	client->info->ep_attr->tx_ctx_cnt = CONTEXTS;
	CHECK_OK(fi_scalable_ep(client->domain, client->info, &locale->scalable, NULL));
	CHECK_OK(fi_scalable_ep_bind(locale->scalable, &client->av->fid, 0));
	for (int i = 0; i < CONTEXTS; i++) {
		struct worker *worker = &locale->workers[i];

		CHECK_OK(fi_tx_context(locale->scalable, i, NULL, &worker->tx, NULL));
		worker->cq = client_cq(client, FI_CQ_FORMAT_MSG, FI_WAIT_NONE);
		CHECK_OK(fi_ep_bind(worker->tx, &worker->cq->fid, FI_TRANSMIT | FI_RECV));
		CHECK_OK(fi_enable(worker->tx));
	}
	/* From the same info, count and all. */
	CHECK_OK(fi_endpoint(client->domain, client->info, &locale->rx, NULL));
	CHECK_OK(fi_ep_bind(locale->rx, &client->av->fid, 0));
	locale->rx_cq = client_cq(client, FI_CQ_FORMAT_DATA, FI_WAIT_NONE);
	CHECK_OK(fi_ep_bind(locale->rx, &locale->rx_cq->fid, FI_TRANSMIT | FI_RECV));
	CHECK_OK(fi_enable(locale->rx));
}

static void close_endpoints(struct locale *locale)
{
	CLOSE(locale->rx);
	CLOSE(locale->rx_cq);
	for (int i = 0; i < CONTEXTS; i++) {
		CLOSE(locale->workers[i].tx);
		CLOSE(locale->workers[i].cq);
	}
	CLOSE(locale->scalable);
}

/* Sets a remote word twice without waiting, and gets it: the order alone makes that right. */
static void set_twice_and_get(struct worker *worker, uint64_t value)
{
	uint64_t got = 0;

	for (uint64_t word = value - 1; word <= value; word++)
		POST(worker->atomics ?
			     fi_inject_atomic(worker->tx, &word, 1, worker->addr, worker->remote,
					      worker->key, FI_UINT64, FI_ATOMIC_WRITE) :
			     fi_inject_write(worker->tx, &word, sizeof(word), worker->addr,
					     worker->remote, worker->key));
	POST(worker->atomics ?
		     fi_fetch_atomic(worker->tx, &value, 1, NULL, &got, NULL, worker->addr,
				     worker->remote, worker->key, FI_UINT64, FI_ATOMIC_READ, &got) :
		     fi_read(worker->tx, &got, sizeof(got), NULL, worker->addr, worker->remote,
			     worker->key, &got));
	expect_done(worker->cq, &got);
	CHECK_EQ(got, value);
}

/* Each thread has its context and CQ to itself, and takes no lock of the program's. */
static void run_task(void *arg)
{
	struct worker *worker = arg;

	for (uint64_t round = 1; round <= ROUNDS; round++)
		set_twice_and_get(worker, 2 * round);
	POST(fi_send(worker->tx, &worker->remote, sizeof(worker->remote), NULL, worker->addr,
		     worker));
	expect_done(worker->cq, worker);
}

static void run_program(uint64_t caps, uint64_t order)
{
	struct node *other = NODE(.caps = caps | FI_RMA, .order = order);
	struct buffer *heap = buffer_exposed(other, WORKERS * sizeof(uint64_t), ACCESS_ALL);
	struct locale locale = { .client = choose_provider(caps, order) };
	pthread_t threads[WORKERS];
	fi_addr_t addr;

	open_endpoints(&locale);
	addr = client_meet(&locale.client, locale.rx, other);
	for (size_t i = 0; i < WORKERS; i++) {
		struct worker *worker = &locale.workers[CONTEXTS - 1 - i];

		worker->addr = addr;
		worker->remote = heap->addr + i * sizeof(uint64_t);
		worker->key = heap->key;
		worker->atomics = caps & FI_ATOMIC;
		post_recv(other, buffer_new(other, sizeof(uint64_t)));
		threads[i] = thread_start(run_task, worker);
	}
	for (size_t i = 0; i < WORKERS; i++) {
		struct buffer *done = next_done(other->rx_cq).context;

		CHECK_EQ(words(heap)[(words(done)[0] - heap->addr) / sizeof(uint64_t)], 2 * ROUNDS);
	}
	for (size_t i = 0; i < WORKERS; i++)
		thread_join(threads[i]);
	close_endpoints(&locale);
	client_close(&locale.client);
}

TEST(message_order_mode)
{
	run_program(0, FI_ORDER_RAW | FI_ORDER_WAW | FI_ORDER_SAW | FI_ORDER_SAS);
}

TEST(message_order_and_fence_mode)
{
	run_program(FI_ATOMIC | FI_FENCE, FI_ORDER_ATOMIC_WAW | FI_ORDER_SAS);
}
