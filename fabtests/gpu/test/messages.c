/*
 * What is special to messages in GPU memory: which way they take, and mixing them with the
 * host's.
 */
#include "provider.h"

static void check_never_copied(struct pair pair, size_t len)
{
	struct fi_weft_stats a = node_stats(pair.a), b = node_stats(pair.b);

	CHECK_EQ(a.gpu_direct_bytes, len);
	CHECK_EQ(b.gpu_direct_bytes, len);
	CHECK_EQ(a.gpu_moved_bytes + a.gpu_copied_bytes + a.copied.bytes, 0);
	CHECK_EQ(b.gpu_moved_bytes + b.gpu_copied_bytes, 0);
	CHECK_LE(a.shm_bytes + b.shm_bytes, 2 * KIB);
	CHECK_EQ(gpu_counts().copies, 0);
}

TEST(long_message_is_never_copied, .kinds = RELIABLE, CARD_REACHES_GPU)
{
	struct pair pair = GPU_PAIR();

	gpu_message(pair, LONG);
	gpu_imitate("no-export");
	gpu_message(pair, 65537);
	check_never_copied(pair, LONG + 65537);
}

TEST(long_message_to_oneself_is_never_copied, CARD_REACHES_GPU)
{
	struct node *node = NODE(.caps = GPU_CAPS);

	node_connect(node, node);
	gpu_message((struct pair){ node, node }, LONG);
	CHECK_EQ(node_stats(node).gpu_direct_bytes, 2 * LONG);
}

TEST(copies_go_in_pieces, .kinds = MATCHING)
{
	struct pair pair = GPU_PAIR();
	struct gpu_counts counts;

	cut_off_the_card();
	gpu_message(pair, LONG);
	counts = gpu_counts();
	CHECK_EQ(counts.bytes_to_host, LONG);
	CHECK_EQ(counts.bytes_to_device, LONG);
	CHECK_GE(counts.copies, 2 * LONG / (128 * KIB));
	CHECK_LE(counts.copies, 2 * LONG / (64 * KIB));
}

/* Bit i of `gpus` puts part i on a GPU. The card reaches it unless that bit of `cut` is set too. */
static struct vector mixed(struct node *node, size_t len, unsigned gpus, unsigned cut)
{
	struct vector vector = { .count = MIN_OF(node->info->tx_attr->iov_limit, 3), .len = len };

	for (size_t i = 0; i < vector.count; i++) {
		size_t size = i == vector.count - 1 ? len : len / (i + 2);
		struct buffer *part;

		gpu_imitate(cut >> i & 1 ? "no-peer-memory,no-dmabuf" :
					   "no-peer-memory=0,no-dmabuf=0");
		part = (gpus >> i & 1 ? buffer_on_gpu : buffer_on_host)(node, size, ACCESS_LOCAL);
		vector.iov[i] = (struct iovec){ part->data, size };
		vector.desc[i] = part->desc;
		len -= size;
	}
	return vector;
}

static void try_mixtures(unsigned cut)
{
	static const size_t sizes[] = { 12, 5000, SEVERAL_PIECES, 400 * KIB };
	struct pair pair = GPU_PAIR();

	for (size_t i = 0; i < 8 * COUNT_OF(sizes); i++) {
		size_t len = sizes[i / 8];
		struct vector out = mixed(pair.a, len, i % 8, cut);
		struct vector in = mixed(pair.b, len, (i * 3 + 5) % 8, cut);
		struct buffer *target =
			(i % 3 ? buffer_on_gpu : buffer_on_host)(pair.b, len, ACCESS_ALL);
		struct vector back = mixed(pair.a, len, ~i, cut);

		test_note("mixture %zu of %zu bytes", i % 8, len);
		vector_fill(&out, i);
		POST(fi_recvv(pair.b->ep, in.iov, in.desc, in.count, FI_ADDR_UNSPEC, &in));
		POST(fi_sendv(pair.a->ep, out.iov, out.desc, out.count, pair.a->peer, &out));
		expect_done(pair.b->rx_cq, &in);
		expect_done(pair.a->tx_cq, &out);
		vector_check(&in, i);
		POST(fi_writev(pair.a->ep, out.iov, out.desc, out.count, pair.a->peer, target->addr,
			       target->key, &out));
		POST(fi_readv(pair.a->ep, back.iov, back.desc, back.count, pair.a->peer,
			      target->addr, target->key, &back));
		expect_many(pair.a->tx_cq, 2);
		vector_check(&back, i);
	}
}

TEST(vectors_mix_host_and_gpu_memory, .kinds = RELIABLE)
{
	try_mixtures(0);
}

TEST(vectors_mix_memory_that_the_card_reaches_and_not, .kinds = MATCHING, CARD_REACHES_GPU)
{
	try_mixtures(1);
	try_mixtures(6);
}

TEST(peer_needs_no_hmem, .kinds = RELIABLE)
{
	struct node *gpu = NODE(.caps = GPU_CAPS), *host = NODE(.caps = FI_RMA);

	node_connect(gpu, host);
	for (int cut = 0; cut <= (test_kind != PLAIN); cut++, cut_off_the_card()) {
		for (const size_t *len = telling_sizes(gpu); *len; len++) {
			struct buffer *own = buffer_on_gpu(gpu, *len, ACCESS_ALL);
			struct buffer *other = buffer_filled(host, *len, 2);

			post_recv(gpu, own);
			send_pattern(host, *len, 1);
			expect_done(gpu->rx_cq, own);
			post_send(gpu, own);
			recv_pattern(host, *len, 1);
			expect_done(gpu->tx_cq, own);
			WRITE(host, other, own, .flags = FI_DELIVERY_COMPLETE);
			expect_done(host->tx_cq, other);
			CHECK_PATTERN(own->data, *len, 2);
		}
	}
}

TEST(inject_flag_frees_gpu_memory_at_once, .kinds = RELIABLE)
{
	struct pair pair = GPU_PAIR();
	struct buffer *out = gpu_filled(pair.a, 64, 1);

	SEND(pair.a, out, .flags = FI_INJECT | FI_COMPLETION);
	pattern_fill(out->data, out->len, 2);
	recv_pattern(pair.b, 64, 1);
	expect_done(pair.a->tx_cq, out);
}

TEST(buffer_must_lie_in_its_descriptors_region, .kinds = RELIABLE)
{
	struct pair pair = GPU_PAIR();
	struct buffer past = *gpu_filled(pair.a, 64, 1), *foreign = gpu_filled(pair.b, 64, 1);

	past.len++;
	CHECK_ERR(try_send(pair.a, &past, OP()), FI_EINVAL);
	CHECK_ERR(try_recv(pair.a, &past, OP()), FI_EINVAL);
	CHECK_ERR(try_send(pair.a, foreign, OP()), FI_EINVAL);
	gpu_message(pair, 64);
}

/* Both ends want the card at once, and every second message is the host's. */
TEST(local_peers_keep_one_order_over_card_and_shared_memory, .over = BOTH, .not_on_iwarp = RDM)
{
	enum { COUNT = 24 };
	struct pair pair = GPU_PAIR(.order = FI_ORDER_SAS);
	struct node *nodes[] = { pair.a, pair.b };
	struct buffer *in[2][COUNT];

	for (size_t i = 0; i < COUNT; i++)
		for (size_t n = 0; n < 2; n++)
			post_send(nodes[n], i % 2 ? buffer_filled(nodes[n], ONE_PIECE, i) :
						    gpu_filled(nodes[n], RENDEZVOUS, i));
	for (size_t i = 0; i < COUNT; i++)
		for (size_t n = 0; n < 2; n++)
			post_recv(nodes[n],
				  in[n][i] = buffer_on_gpu(nodes[n], RENDEZVOUS, FI_RECV));
	for (size_t n = 0; n < 2; n++) {
		struct fi_weft_stats stats;

		expect_many(nodes[n]->rx_cq, COUNT);
		expect_many(nodes[n]->tx_cq, COUNT);
		for (size_t i = 0; i < COUNT; i++)
			CHECK_PATTERN(in[n][i]->data, i % 2 ? ONE_PIECE : RENDEZVOUS, i);
		stats = node_stats(nodes[n]);
		CHECK_EQ(stats.gpu_direct_bytes, COUNT * RENDEZVOUS);
		CHECK_GE(stats.shm_bytes, COUNT / 2 * ONE_PIECE);
		CHECK_LE(stats.shm_bytes, RENDEZVOUS);
	}
}

TEST(offers_outlive_a_connection_that_closes, .over = VERBS, .env = "FI_WEFT_MAX_CONNECTIONS=1")
{
	struct node *hub = NODE(.caps = GPU_CAPS), *spokes[6];
	struct buffer *in;

	for (size_t i = 0; i < COUNT_OF(spokes); i++) {
		spokes[i] = NODE(.caps = GPU_CAPS);
		node_connect(spokes[i], hub);
		post_tsend(spokes[i], gpu_filled(spokes[i], RENDEZVOUS, i), i);
		await_unexpected(hub, i);
	}
	WAIT_UNTIL(node_stats(hub).idle_closes);
	for (size_t i = 0; i < COUNT_OF(spokes); i++) {
		post_trecv(hub, in = buffer_on_gpu(hub, RENDEZVOUS, FI_RECV), i);
		expect_done(hub->rx_cq, in);
		CHECK_PATTERN(in->data, RENDEZVOUS, i);
		next_done(spokes[i]->tx_cq);
	}
}

TEST(bridge_is_built_again_after_an_address_is_removed, .over = BOTH, .not_on_iwarp = RDM)
{
	struct pair pair = GPU_PAIR();
	struct address address = node_address(pair.b);

	gpu_message(pair, RENDEZVOUS);
	CHECK_OK(fi_av_remove(pair.a->av, &pair.a->peer, 1, 0));
	WAIT_UNTIL(node_stats(pair.a).idle_closes);
	node_dial(pair.a, &address);
	gpu_message(pair, RENDEZVOUS);
	check_never_copied(pair, 2 * RENDEZVOUS);
}
