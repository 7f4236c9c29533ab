/* Sandia OpenSHMEM's verbs build: one-sided only, counted, with bindings made after fi_enable. */
#include "client.h"

enum { HEAP = 256 * 1024, LONG_PUT = 100 * 1024 };

#define CQ_FLAGS (FI_SELECTIVE_COMPLETION | FI_TRANSMIT | FI_RECV)

/* What shmem_ctx_t stands for. */
struct context {
	struct fid_ep *ep;
	struct fid_cq *cq;
	struct fid_cntr *puts, *gets;
};

static struct client start(enum fi_threading threading, enum fi_progress progress)
{
	struct fi_info *hints = client_hints("weft", FI_RMA | FI_ATOMIC), *info;

	hints->domain_attr->threading = threading;
	hints->domain_attr->data_progress = progress;
	hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
	hints->domain_attr->mr_mode = BASIC_MR_BITS;
	hints->domain_attr->mr_key_size = 1;
	hints->tx_attr->op_flags = FI_DELIVERY_COMPLETE;
	hints->tx_attr->inject_size = sizeof(long double);
	info = client_find(FI_VERSION(1, 5), hints, "weft");
	CHECK(info->nic && info->domain_attr->max_ep_stx_ctx);
	info->domain_attr->mr_key_size = 1;
	return client_open(info, FI_AV_TABLE);
}

/* The endpoint that peers aim at, which the default context later takes for its own. */
static struct context open_target(struct client *pe)
{
	struct context target = { 0 };

	pe->info->caps = FI_RMA | FI_ATOMIC | FI_REMOTE_READ | FI_REMOTE_WRITE | FI_WRITE |
			 FI_READ | FI_RECV;
	pe->info->tx_attr->op_flags = 0;
	pe->info->tx_attr->caps = FI_RMA | FI_ATOMIC;
	pe->info->rx_attr->caps = pe->info->caps;
	pe->info->ep_attr->tx_ctx_cnt = 0;
	CHECK_OK(fi_endpoint(pe->domain, pe->info, &target.ep, NULL));
	CHECK_OK(fi_ep_bind(target.ep, &pe->av->fid, 0));
	target.cq = client_cq(pe, FI_CQ_FORMAT_UNSPEC, FI_WAIT_NONE);
	CHECK_OK(fi_ep_bind(target.ep, &target.cq->fid, CQ_FLAGS));
	CHECK_OK(fi_enable(target.ep));
	return target;
}

static void bind_counters(struct client *pe, struct context *context, struct fid_stx *stx)
{
	context->puts = client_cntr(pe, FI_WAIT_UNSPEC);
	context->gets = client_cntr(pe, FI_WAIT_UNSPEC);
	CHECK_OK(fi_ep_bind(context->ep, &stx->fid, 0));
	CHECK_OK(fi_ep_bind(context->ep, &context->puts->fid, FI_WRITE));
	CHECK_OK(fi_ep_bind(context->ep, &context->gets->fid, FI_READ));
}

static struct context create_context(struct client *pe, struct fid_stx *stx)
{
	struct context context = { .cq = client_cq(pe, FI_CQ_FORMAT_CONTEXT, FI_WAIT_NONE) };

	pe->info->caps = pe->info->tx_attr->caps =
		FI_RMA | FI_ATOMIC | FI_WRITE | FI_READ | FI_RECV;
	pe->info->rx_attr->caps = FI_RECV;
	pe->info->tx_attr->op_flags = FI_DELIVERY_COMPLETE;
	pe->info->ep_attr->tx_ctx_cnt = FI_SHARED_CONTEXT;
	CHECK_OK(fi_endpoint(pe->domain, pe->info, &context.ep, NULL));
	bind_counters(pe, &context, stx);
	CHECK_OK(fi_ep_bind(context.ep, &context.cq->fid, CQ_FLAGS));
	CHECK_OK(fi_ep_bind(context.ep, &pe->av->fid, 0));
	CHECK_OK(fi_enable(context.ep));
	return context;
}

static void close_context(struct context *context)
{
	CLOSE(context->ep);
	CLOSE(context->puts);
	CLOSE(context->gets);
	CLOSE(context->cq);
}

/* shmem_p, shmem_put, shmem_atomic_add, shmem_quiet, shmem_atomic_fetch_add and shmem_get. */
static void put_add_and_get(struct context *context, struct node *other, fi_addr_t addr)
{
	struct buffer *heap = buffer_exposed(other, HEAP, ACCESS_ALL);
	struct buffer *out = buffer_filled(other, LONG_PUT, 3), *in = buffer_new(other, LONG_PUT);
	uint64_t word = 40, one = 1, fetched = 0;
	int32_t five = 5;

	POST(fi_inject_write(context->ep, &word, sizeof(word), addr, heap->addr, heap->key));
	POST(fi_write(context->ep, out->data, LONG_PUT, NULL, addr, heap->addr + 64, heap->key,
		      NULL));
	WAIT_UNTIL(fi_cntr_read(context->puts) == 2);
	POST(fi_inject_atomic(context->ep, &one, 1, addr, heap->addr, heap->key, FI_UINT64,
			      FI_SUM));
	POST(fi_inject_atomic(context->ep, &five, 1, addr, heap->addr + 8, heap->key, FI_INT32,
			      FI_SUM));
	WAIT_UNTIL(fi_cntr_read(context->puts) == 4);

	POST(fi_fetch_atomic(context->ep, &one, 1, NULL, &fetched, NULL, addr, heap->addr,
			     heap->key, FI_UINT64, FI_SUM, NULL));
	POST(fi_read(context->ep, in->data, LONG_PUT, NULL, addr, heap->addr + 64, heap->key,
		     NULL));
	CHECK_OK(fi_cntr_wait(context->gets, 2, 60000));
	CHECK_EQ(fetched, 41);
	CHECK_EQ(words(heap)[0], 42);
	CHECK(!memcmp(heap->data + 8, &five, sizeof(five)));
	CHECK_PATTERN(in->data, LONG_PUT, 3);
	CHECK_EQ(fi_cntr_read(context->puts), 4);
	expect_quiet(context->cq);
}

static void run_job(enum fi_threading threading, enum fi_progress progress)
{
	struct node *other = NODE(.caps = FI_RMA | FI_ATOMIC);
	struct client pe = start(threading, progress);
	struct context first = open_target(&pe), second;
	struct buffer *heap = client_register(&pe, HEAP, FI_REMOTE_READ | FI_REMOTE_WRITE);
	struct fid_stx *stx;
	fi_addr_t addr;

	CHECK_OK(fi_stx_context(pe.domain, NULL, &stx, NULL));
	bind_counters(&pe, &first, stx);
	addr = client_meet(&pe, first.ep, other);
	put_add_and_get(&first, other, addr);

	WRITE(other, buffer_filled(other, LONG_PUT, 9), heap);
	next_done(other->tx_cq);
	CHECK_PATTERN(heap->data, LONG_PUT, 9);

	second = create_context(&pe, stx);
	put_add_and_get(&second, other, addr);
	close_context(&second);

	CLOSE(stx);
	client_unregister(heap);
	close_context(&first);
	client_close(&pe);
}

TEST(one_thread_with_manual_progress)
{
	run_job(FI_THREAD_DOMAIN, FI_PROGRESS_MANUAL);
}

TEST(many_threads_with_automatic_progress)
{
	run_job(FI_THREAD_SAFE, FI_PROGRESS_AUTO);
}
