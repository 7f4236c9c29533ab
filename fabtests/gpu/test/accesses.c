/* Reads, writes and atomics on GPU memory, and the calls that refuse it. */
#include "provider.h"

#include <rdma/fi_collective.h>

TEST(long_access_is_never_copied, .kinds = RELIABLE, CARD_REACHES_GPU)
{
	struct pair pair = GPU_PAIR();
	struct fi_weft_stats a, b;

	gpu_write_and_read(pair, LONG);
	gpu_write_and_read(pair, 1);
	a = node_stats(pair.a);
	b = node_stats(pair.b);
	CHECK_EQ(a.gpu_direct_bytes, 2 * (LONG + 1));
	CHECK_EQ(a.gpu_moved_bytes + b.gpu_moved_bytes + gpu_counts().copies, 0);
}

TEST(target_that_copies_need_not_progress, .kinds = MATCHING)
{
	struct pair pair = GPU_PAIR();

	cut_off_the_card();
	transfer(pair.a, pair.b, 1);
	pair.b->paused = true;
	gpu_write_and_read(pair, 5 * MIB + 1);
}

/* The writes take different ways: the host's, a GPU's that the card reaches, and any other's. */
TEST(writes_keep_their_order_over_every_way, .kinds = MATCHING)
{
	struct pair pair = GPU_PAIR(.order = FI_ORDER_RMA_WAW | FI_ORDER_SAW);
	struct buffer *targets[3], *flag = buffer_on_host(pair.b, 8, ACCESS_ALL);

	targets[0] = buffer_on_host(pair.b, MIB, ACCESS_ALL);
	targets[1] = buffer_on_gpu(pair.b, MIB, ACCESS_ALL);
	cut_off_the_card();
	targets[2] = buffer_on_gpu(pair.b, MIB, ACCESS_ALL);
	gpu_imitate("no-peer-memory=0,no-dmabuf=0");
	for (uint64_t round = 1; round <= 6; round++) {
		struct buffer *target = targets[round % 3];

		post_write(pair.a, buffer_filled(pair.a, MIB, 0), target);
		post_write(pair.a, gpu_filled(pair.a, MIB, round), target);
		POST(fi_inject_write(pair.a->ep, &round, 8, pair.a->peer, flag->addr, flag->key));
		WAIT_UNTIL(__atomic_load_n(words(flag), __ATOMIC_ACQUIRE) == round);
		CHECK_PATTERN(target->data, MIB, round);
		expect_many(pair.a->tx_cq, 2);
	}
}

TEST(region_counter_counts_writes_to_gpu_memory, .kinds = MATCHING)
{
	struct pair pair = PAIR(.caps = GPU_CAPS | FI_RMA_EVENT);
	struct fid_cntr *counter = node_add_cntr(pair.b);

	for (uint64_t round = 1; round <= 2; round++, cut_off_the_card()) {
		struct buffer *target = buffer_on_gpu(pair.b, RENDEZVOUS, ACCESS_ALL);

		CHECK_OK(fi_mr_bind(target->mr, &counter->fid, FI_REMOTE_WRITE));
		post_write(pair.a, gpu_filled(pair.a, RENDEZVOUS, round), target);
		WAIT_UNTIL(fi_cntr_read(counter) == round);
		CHECK_PATTERN(target->data, RENDEZVOUS, round);
		next_done(pair.a->tx_cq);
	}
}

static void add_to_gpu(struct pair pair, enum fi_datatype datatype)
{
	struct buffer *target = buffer_on_gpu(pair.b, 8, ACCESS_ALL);
	struct buffer *local = buffer_on_host(pair.a, 16, ACCESS_LOCAL);

	words(target)[0] = 40;
	words(local)[0] = 2;
	POST(fi_fetch_atomic(pair.a->ep, local->data, datatype == FI_UINT64 ? 1 : 2, local->desc,
			     local->data + 8, local->desc, pair.a->peer, target->addr, target->key,
			     datatype, FI_SUM, local));
	expect_done(pair.a->tx_cq, local);
	CHECK_EQ(words(local)[1], 40);
	CHECK_EQ(words(target)[0], 42);
}

TEST(atomics_reach_gpu_memory, .kinds = RELIABLE)
{
	struct pair pair = PAIR(.caps = GPU_CAPS | FI_ATOMIC);

	add_to_gpu(pair, FI_UINT64);
	if (test_kind != PLAIN)
		add_to_gpu(pair, FI_UINT32);
}

TEST(atomics_are_staged_where_the_card_cannot_reach, .kinds = MATCHING)
{
	cut_off_the_card();
	add_to_gpu(PAIR(.caps = GPU_CAPS | FI_ATOMIC), FI_UINT32);
	add_to_gpu(PAIR(.caps = GPU_CAPS | FI_ATOMIC, .order = FI_ORDER_ATOMIC_WAW), FI_UINT64);
}

TEST(cards_atomic_on_memory_out_of_its_reach_is_denied, .kinds = MATCHING, .over = VERBS,
     .not_on_iwarp = MATCHING)
{
	struct pair pair = PAIR(.caps = GPU_CAPS | FI_ATOMIC);
	struct buffer *local = buffer_on_host(pair.a, 16, ACCESS_LOCAL);

	cut_off_the_card();
	FETCH_ADD(pair.a, local, buffer_on_gpu(pair.b, 8, ACCESS_ALL));
	expect_error(pair.a->tx_cq, local, FI_EACCES);
}

/* Bit i of `gpus` puts the operand, the comparand or the result on a GPU. */
static void swap_from(struct pair pair, unsigned gpus, enum fi_datatype datatype)
{
	struct buffer *target = buffer_on_host(pair.b, 8, ACCESS_ALL), *local[3];

	test_note("buffers %u, datatype %d", gpus, datatype);
	for (size_t i = 0; i < COUNT_OF(local); i++)
		local[i] =
			(gpus >> i & 1 ? buffer_on_gpu : buffer_on_host)(pair.a, 8, ACCESS_LOCAL);
	words(target)[0] = words(local[1])[0] = 5;
	words(local[0])[0] = 9;
	POST(fi_compare_atomic(pair.a->ep, local[0]->data, 1, local[0]->desc, local[1]->data,
			       local[1]->desc, local[2]->data, local[2]->desc, pair.a->peer,
			       target->addr, target->key, datatype, FI_CSWAP, target));
	expect_done(pair.a->tx_cq, target);
	CHECK_EQ(words(local[2])[0], 5);
	CHECK_EQ(words(target)[0], 9);
}

TEST(operands_and_results_may_be_in_gpu_memory, .kinds = RELIABLE)
{
	struct pair pair = PAIR(.caps = GPU_CAPS | FI_ATOMIC);

	for (unsigned gpus = 0; gpus < 8; gpus++) {
		swap_from(pair, gpus, FI_UINT64);
		if (test_kind != PLAIN)
			swap_from(pair, gpus, FI_UINT32);
	}
}

TEST(extensions_and_collectives_refuse_gpu_memory, .env = "FI_LOG_LEVEL=warn")
{
	struct pair pair = PAIR(.caps = GPU_CAPS | FI_COLLECTIVE);
	struct buffer *gpu = gpu_filled(pair.a, 512, 1),
		      *host = buffer_on_host(pair.a, 512, ACCESS_ALL);
	struct buffer *target = buffer_on_gpu(pair.b, 520, ACCESS_ALL);
	struct fi_weft_protected_msg msg = { gpu->data, 512, gpu->desc, pair.a->peer,
					     .block_size = 512 };
	struct fi_weft_loan loan = { gpu->mr, gpu->data, 512, FI_REMOTE_READ, pair.a->peer, NULL };
	struct fid_ep *ep = pair.a->ep;
	struct fi_weft_protect_ops *protect;
	struct fi_weft_key_ops *keys;
	uint64_t key;

	log_capture();
	CHECK_ERR(fi_allreduce(ep, host->data, 1, host->desc, gpu->data, gpu->desc, 0, FI_UINT64,
			       FI_SUM, 0, NULL),
		  FI_EOPNOTSUPP);
	CHECK_ERR(fi_broadcast(ep, gpu->data, 1, gpu->desc, 0, 0, FI_UINT64, 0, NULL),
		  FI_EOPNOTSUPP);
	CHECK_MENTIONS(log_release(), "GPU memory");
	if (!fi_open_ops(&ep->fid, FI_WEFT_KEY_OPS, 0, (void **)&keys, NULL))
		CHECK_ERR(keys->lend(ep, &loan, &key, 0), FI_EOPNOTSUPP);
	if (fi_open_ops(&ep->fid, FI_WEFT_PROTECT_OPS, 0, (void **)&protect, NULL))
		return;
	CHECK_ERR(protect->write(ep, &msg, 0), FI_EOPNOTSUPP);
	msg = (struct fi_weft_protected_msg){ host->data,	512,	      host->desc,
					      pair.a->peer,	target->addr, target->key,
					      .block_size = 512 };
	CHECK_ERR(protect->read(ep, &msg, 0), FI_EOPNOTSUPP);
}
