/* Which path an endpoint takes. The shim tells whether libmlx5 was asked to post. */
#include "../../faults/support/support.h"
#include "support.h"

static bool claims_direct(const struct node *node)
{
	const char *driver = node->info->nic->device_attr->driver;

	return driver && !strcmp(driver, "mlx5dv");
}

static void send_once(struct pair pair)
{
	struct buffer *out = buffer_new(pair.a, 8);

	post_recv(pair.b, buffer_new(pair.b, 8));
	fi_send(pair.a->ep, out->data, out->len, out->desc, pair.a->peer, out);
}

/* After a workout, sets the next ibv_post_send to fail, and sees whether a send meets it. */
static bool posts_through_libmlx5(struct pair pair)
{
	bool failed;

	workout(pair);
	shim_fail(SHIM_SEND, 1, ENOMEM);
	send_once(pair);
	failed = shim_failed(SHIM_SEND);
	shim_fail(SHIM_SEND, 0, 0);
	return failed;
}

static void expect_path(bool direct)
{
	static const enum kind kinds[] = { PLAIN, FRAMED, RDM };

	for (size_t i = 0; i < COUNT_OF(kinds); i++) {
		struct pair pair;

		test_kind = kinds[i];
		test_note("kind %d", test_kind);
		pair = PAIR(.caps = WORKOUT_CAPS);
		CHECK_EQ(claims_direct(pair.a), direct);
		CHECK_EQ(posts_through_libmlx5(pair), !direct);
		nodes_close_all();
	}
}

#define SETTINGS(more) "FI_WEFT_SHM=no FI_WEFT_MLX5=yes " more

TEST(reliable_endpoints_never_post_through_libmlx5, .env = SETTINGS(""))
{
	ON_CARD("");
	shim_fail(SHIM_RECEIVE, 2, ENOMEM); /* the first is a trial of the device */
	log_capture();
	expect_path(true);
	CHECK(!shim_failed(SHIM_RECEIVE));
	CHECK_LOGGED("passed the self-check");
}

TEST(datagram_endpoints_stay_portable, .env = SETTINGS(""))
{
	struct pair pair;

	ON_CARD("");
	test_kind = DGRAM;
	pair = PAIR();
	CHECK(claims_direct(pair.a));
	CHECK(posts_through_libmlx5(pair));
}

TEST(the_setting_keeps_the_portable_path, .env = SETTINGS("FI_WEFT_MLX5=no"))
{
	ON_CARD("");
	log_capture();
	expect_path(false);
	CHECK_LOGGED("FI_WEFT_MLX5 is off");
}

TEST(it_works_without_blueflame, .env = SETTINGS("MLX5_SHUT_UP_BF=1"))
{
	ON_CARD("");
	expect_path(true);
}

TEST(it_works_without_short_data_in_completions, .env = SETTINGS("MLX5_SCATTER_TO_CQE=0"))
{
	ON_CARD("");
	expect_path(true);
}

TEST(it_works_without_windows_or_shared_queues, .env = SETTINGS(""))
{
	ON_CARD("--no-windows --no-srq");
	test_kind = PLAIN;
	CHECK(!posts_through_libmlx5(PAIR(.caps = WORKOUT_CAPS)));
}

TEST(long_completion_entries_fail_the_self_check, .env = SETTINGS("MLX5_CQE_SIZE=128"))
{
	ON_CARD("");
	log_capture();
	expect_path(false);
	CHECK_LOGGED("not of 64 bytes");
}

TEST(an_endpoint_is_portable_if_entries_have_grown_since_the_self_check, .env = SETTINGS(""))
{
	struct pair pair;

	ON_CARD("");
	log_capture();
	pair.b = NODE(.caps = WORKOUT_CAPS);
	setenv("MLX5_CQE_SIZE", "128", 1);
	pair.a = NODE(.caps = WORKOUT_CAPS);
	CHECK_LOGGED("unlike those of the self-check");
	node_connect(pair.a, pair.b);
	CHECK(posts_through_libmlx5(pair));
}

TEST(a_lost_doorbell_fails_the_self_check, .env = SETTINGS(""))
{
	ON_CARD("--deaf-registers");
	log_capture();
	expect_path(false);
	CHECK_LOGGED("failed the self-check of direct queues: a short send");
}

TEST(an_endpoint_without_a_register_is_portable_until_one_is_free, .env = SETTINGS(""))
{
	struct node *first, *second, *third;

	ON_CARD("--few-registers");
	log_capture();
	first = NODE(.caps = WORKOUT_CAPS);
	second = NODE(.caps = WORKOUT_CAPS, .beside = first);
	CHECK(!log_holds("no doorbell register"));
	third = NODE(.caps = WORKOUT_CAPS, .beside = first);
	CHECK_LOGGED("no doorbell register");
	node_connect(third, second);
	CHECK(posts_through_libmlx5((struct pair){ third, second }));
	node_close(third);
	node_close(second);
	second = NODE(.caps = WORKOUT_CAPS, .beside = first);
	node_connect(second, first);
	CHECK(!posts_through_libmlx5((struct pair){ second, first }));
}

/* Each queue pair takes 63 entries, and a ring that weft reads can't be resized. */
TEST(a_sleeper_is_woken_by_each_of_several_completion_rings,
     .env = SETTINGS("FI_WEFT_RX_BUFFERS=16"))
{
	enum { PEERS = 20 };
	struct node *hub, *peers[PEERS];
	struct shim_census before, after;

	ON_CARD("");
	hub = NODE(.wait = FI_WAIT_FD);
	for (size_t i = 0; i < PEERS; i++)
		peers[i] = NODE();
	shim_census(&before);
	for (size_t i = 0; i < PEERS; i++) {
		node_connect(peers[i], hub);
		transfer(peers[i], hub, 8);
	}
	shim_census(&after);
	CHECK_EQ(after.count[SHIM_CQ], before.count[SHIM_CQ] + 1);
	hub->paused = true;
	for (size_t i = 0; i < 3UL * PEERS; i++) {
		struct buffer *in = buffer_new(hub, 8);
		struct fi_cq_tagged_entry entry;
		struct fid *fid = &hub->rx_cq->fid;
		int fd;

		CHECK_OK(fi_control(fid, FI_GETWAIT, &fd));
		post_recv(hub, in);
		WAIT_UNTIL(!fi_trywait(hub->fabric, &fid, 1) && !is_readable(fd));
		send_pattern(peers[i % PEERS], 8, i);
		WAIT_UNTIL(is_readable(fd));
		CHECK_EQ(fi_cq_read(hub->rx_cq, &entry, 1), 1);
		CHECK_PATTERN(in->data, 8, i);
	}
}

/* The card and weft count blocks, and receives, in 16 bits. */
TEST(traffic_outlasts_the_counters, .env = SETTINGS(""), .seconds = 300)
{
	enum { BURST = 50, MESSAGES = 66000 };
	static const enum kind kinds[] = { PLAIN, RDM };

	ON_CARD("");
	for (size_t k = 0; k < COUNT_OF(kinds); k++) {
		struct buffer *in[BURST];
		struct pair pair;

		test_kind = kinds[k];
		pair = PAIR();
		for (size_t i = 0; i < BURST; i++)
			in[i] = buffer_new(pair.b, 200);
		for (size_t sent = 0; sent < MESSAGES; sent += BURST) {
			uint8_t out[200];

			for (size_t i = 0; i < BURST; i++) {
				post_recv(pair.b, in[i]);
				pattern_fill(out, 1 + (sent / BURST + i) % 200, sent + i);
				POST(fi_inject(pair.a->ep, out, 1 + (sent / BURST + i) % 200,
					       pair.a->peer));
			}
			expect_many(pair.b->rx_cq, BURST);
			for (size_t i = 0; i < BURST; i++)
				CHECK_PATTERN(in[i]->data, 1 + (sent / BURST + i) % 200, sent + i);
		}
		nodes_close_all();
	}
}
