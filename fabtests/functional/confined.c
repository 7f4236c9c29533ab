/* Processes under a real-time policy on one core, or under a filter that refuses system calls. */
#include <errno.h>
#include <sched.h>
#include <sys/syscall.h>

#include "support.h"

/* Unlike WAIT_UNTIL, it never gives up the processor. The case's time limit ends it. */
#define SPIN_UNTIL(condition) \
	do { \
	} while (!(condition))

static void become_realtime(int policy)
{
	if (sched_setscheduler(0, policy, &(struct sched_param){ .sched_priority = 10 }))
		test_skip("real-time policies are not allowed");
}

/* Threads that start later stay there too. */
static void keep_to_one_core(void)
{
	cpu_set_t cores;

	CPU_ZERO(&cores);
	CPU_SET(sched_getcpu(), &cores);
	CHECK_OK(sched_setaffinity(0, sizeof(cores), &cores));
}

static struct event spin_for_event(struct node *node, uint32_t type)
{
	struct event event;

	SPIN_UNTIL(eq_take(node, &event));
	CHECK_EQ(event.type, type);
	return event;
}

static bool has_received(struct node *node)
{
	struct fi_cq_tagged_entry entry;

	return node->rx_cntr ? fi_cntr_read(node->rx_cntr) :
			       fi_cq_read(node->rx_cq, &entry, 1) == 1;
}

/* Each wait spins on one kind of call. */
static void connect_and_send_by_spinning(struct node *from, struct node *to)
{
	struct buffer *out = buffer_filled(from, 8, 1), *in = buffer_new(to, 8);
	struct address address = node_address(to);

	node_dial(from, &address);
	if (node_is(to, CONNECTED)) {
		struct fi_info *request = spin_for_event(to, FI_CONNREQ).info;

		node_open_ep(to, request);
		fi_freeinfo(request);
		CHECK_OK(fi_accept(to->ep, NULL, 0));
		spin_for_event(from, FI_CONNECTED);
		spin_for_event(to, FI_CONNECTED);
	}
	post_recv(to, in);
	SPIN_UNTIL(try_send(from, out, OP(0)) != -FI_EAGAIN);
	SPIN_UNTIL(has_received(to));
	CHECK_PATTERN(in->data, in->len, 1);
	CHECK_OK(sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){ 0 }));
}

TEST(fifo_thread_that_spins_on_the_only_core_connects, .kinds = EVERY_KIND)
{
	keep_to_one_core();
	become_realtime(SCHED_FIFO);
	connect_and_send_by_spinning(NODE(.threading = FI_THREAD_DOMAIN),
				     NODE(.threading = FI_THREAD_DOMAIN));
}

TEST(fifo_thread_that_spins_on_a_counter_connects)
{
	keep_to_one_core();
	become_realtime(SCHED_FIFO);
	connect_and_send_by_spinning(NODE(), NODE(.counters = true));
}

TEST(thread_that_turns_realtime_after_opening_connects, .kinds = RDM | PLAIN)
{
	struct node *from, *to;

	keep_to_one_core();
	from = NODE(.threading = FI_THREAD_SAFE);
	to = NODE(.threading = FI_THREAD_SAFE);
	become_realtime(SCHED_RR);
	connect_and_send_by_spinning(from, to);
}

TEST(deadline_thread_opens_a_domain_and_transfers)
{
	/* struct sched_attr: its size, the policy, and 9 ms in each 10. */
	struct {
		uint32_t size, policy;
		uint64_t unused[2], runtime, deadline, period;
	} attr = { sizeof(attr), SCHED_DEADLINE, { 0 }, 9000000, 10000000, 10000000 };
	struct pair pair;

	if (syscall(SYS_sched_setattr, 0, &attr, 0))
		test_skip("SCHED_DEADLINE is not allowed");
	pair = PAIR();
	transfer(pair.a, pair.b, RENDEZVOUS);
	CHECK_EQ(sched_getscheduler(0), SCHED_DEADLINE);
	CHECK_OK(sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){ 0 }));
}

TEST(transfers_go_on_when_a_filter_comes_after_the_domain_opens, .kinds = EVERY_KIND)
{
	static const unsigned refused[] = { SYS_membarrier, SYS_userfaultfd, SYS_process_vm_readv,
					    SYS_sched_getscheduler };
	struct node *a = NODE(.threading = FI_THREAD_DOMAIN);
	struct node *b = NODE(.threading = FI_THREAD_DOMAIN);

	for (size_t i = 0; i < COUNT_OF(refused); i++)
		refuse_call(refused[i]);
	node_connect(a, b);
	stream(a, b, 20, 16);
	transfer(b, a, node_is(a, DGRAM) ? 100 : RENDEZVOUS);
}
