/* fork, system and exit while objects are open. */
#include <signal.h>
#include <sys/wait.h>

#include "support/support.h"

static size_t long_size(void)
{
	return test_kind == DGRAM ? 1000 : 300 * KIB;
}

static void expect_clean_exit(pid_t pid)
{
	int status;

	CHECK(pid > 0);
	WAIT_UNTIL(waitpid(pid, &status, WNOHANG) == pid);
	CHECK_EQ(status, 0);
}

/* After a fork the parent's pages are copied on write; the device must follow the parent's. */
TEST(buffers_posted_before_a_fork_receive_after_it, .kinds = EVERY_KIND)
{
	struct pair pair = PAIR();
	struct buffer *in = buffer_new(pair.b, long_size());
	struct buffer *out = buffer_new(pair.a, long_size());
	int gate[2];
	pid_t pid;

	for (uint64_t seed = 0; seed < 2; seed++) {
		post_recv(pair.b, in);
		CHECK_EQ(pipe(gate), 0);
		pid = fork();
		if (!pid) {
			close(gate[1]);
			exit((int)read(gate[0], &pid, 1));
		}
		memset(view(in->data), 0, in->len);
		pattern_fill(out->data, out->len, seed);
		post_send(pair.a, out);
		expect_done(pair.a->tx_cq, out);
		expect_done(pair.b->rx_cq, in);
		CHECK_PATTERN(in->data, in->len, seed);
		close(gate[0]);
		close(gate[1]);
		expect_clean_exit(pid);
	}
	transfer(pair.b, pair.a, long_size());
}

TEST(system_disturbs_nothing_and_inherits_no_descriptor, .kinds = EVERY_KIND)
{
	struct pair pair = PAIR(.wait = FI_WAIT_FD, .progress = FI_PROGRESS_AUTO);

	transfer(pair.a, pair.b, long_size());
	/* NOLINTNEXTLINE(cert-env33-c): system() is what is being tested. */
	CHECK_EQ(system("! ls -l /proc/self/fd | grep -E 'infiniband|anon_inode'"), 0);
	transfer(pair.a, pair.b, long_size());
}

static struct pair leaked; /* reachable, so that a leak checker does not count it */

static void leave_in_mid_transfer(struct peer *parent, void *arg)
{
	leaked = PAIR(.wait = FI_WAIT_FD, .progress = *(enum fi_progress *)arg);
	transfer(leaked.a, leaked.b, long_size());
	post_recv(leaked.b, buffer_new(leaked.b, long_size()));
	post_send(leaked.a, buffer_new(leaked.a, long_size()));
	exit(0);
}

TEST(exit_with_objects_open_is_clean, .kinds = EVERY_KIND)
{
	enum fi_progress modes[] = { FI_PROGRESS_MANUAL, FI_PROGRESS_AUTO };

	for (size_t i = 0; i < COUNT_OF(modes); i++)
		peer_join(peer_fork(leave_in_mid_transfer, &modes[i]));
}

static void open_and_close_until(void *done)
{
	while (!*(_Atomic bool *)done) {
		struct pair pair = PAIR();

		transfer(pair.a, pair.b, 100 * KIB);
		nodes_close_all();
	}
}

/* The fork handlers must not deadlock with a thread that is inside the provider. */
TEST(forking_beside_a_busy_thread_is_safe)
{
	_Atomic bool done = false;
	pthread_t thread = thread_start(open_and_close_until, (void *)&done);

	for (int i = 0; i < 20; i++) {
		pid_t pid;

		usleep(30 * 1000);
		pid = fork();
		if (!pid) {
			execl("/bin/true", "true", NULL);
			_exit(1);
		}
		expect_clean_exit(pid);
	}
	done = true;
	thread_join(thread);
}

static void hold_inherited_descriptors(struct peer *parent, void *arg)
{
	peer_sync(parent);
}

TEST(a_peer_learns_of_a_close_though_a_child_holds_the_descriptors, .kinds = CONNECTED)
{
	struct pair pair = PAIR();
	struct peer *child = peer_fork(hold_inherited_descriptors, NULL);

	node_close(pair.a);
	expect_event(pair.b, FI_SHUTDOWN);
	peer_sync(child);
}

TEST(the_providers_threads_take_no_signal)
{
	struct pair pair = PAIR(.progress = FI_PROGRESS_AUTO);
	sigset_t signals;

	transfer(pair.a, pair.b, long_size());
	sigemptyset(&signals);
	sigaddset(&signals, SIGUSR1);
	CHECK_EQ(pthread_sigmask(SIG_BLOCK, &signals, NULL), 0);
	/* A thread that had left it unblocked would die of it, and the process too. */
	CHECK_EQ(kill(getpid(), SIGUSR1), 0);
	transfer(pair.a, pair.b, long_size());
	CHECK_EQ(sigtimedwait(&signals, NULL, &(struct timespec){ 0 }), SIGUSR1);
}
