/* Drives progress and reads completion and event queues. */
#include <sched.h>
#include <time.h>

#include "harness.h"

enum { PATIENCE_SECONDS = 60, BUSY_ROUNDS = 200, NAP_MICROSECONDS = 300 };
static const double quiet_seconds = 0.05;

double seconds_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

void progress_all(void)
{
	for (struct node *node = nodes_first(); node; node = node->next) {
		if (node->paused)
			continue;
		fi_cq_read(node->tx_cq, NULL, 0);
		fi_cq_read(node->rx_cq, NULL, 0);
	}
}

void progress_for(double seconds)
{
	double end = seconds_now() + seconds;

	/* A count as well as a time, so that a starved process still gets somewhere. */
	for (int round = 0; round < 20 || seconds_now() < end; round++) {
		progress_all();
		usleep(NAP_MICROSECONDS);
	}
}

static double patience(void)
{
	const char *setting = getenv("WEFT_TEST_PATIENCE");

	return setting ? strtod(setting, NULL) : PATIENCE_SECONDS;
}

void waiter_step(struct waiter *waiter, const char *what)
{
	progress_all();
	/* A software device and the other parties need the processor too. */
	if (++waiter->rounds < BUSY_ROUNDS) {
		sched_yield();
		return;
	}
	usleep(NAP_MICROSECONDS);
	if (waiter->rounds == BUSY_ROUNDS)
		waiter->deadline = seconds_now() + patience();
	else if (seconds_now() > waiter->deadline)
		FAIL("gave up waiting for %s", what);
}

bool cq_take(struct fid_cq *cq, struct entry *entry)
{
	struct fi_cq_err_entry raw = { .err_data = entry->err_data,
				       .err_data_size = sizeof(entry->err_data) };
	ssize_t ret;

	memset(entry, 0, sizeof(*entry));
	entry->source = FI_ADDR_NOTAVAIL;
	/* Every format is a prefix of the error entry. */
	ret = fi_cq_readfrom(cq, &raw, 1, &entry->source);
	if (ret == -FI_EAVAIL) {
		ret = fi_cq_readerr(cq, &raw, 0);
		CHECK(ret != 1 || raw.err > 0);
		entry->err_data_size = raw.err_data_size;
	}
	if (ret == -FI_EAGAIN)
		return false;
	CHECK_EQ(ret, 1);
	entry->context = raw.op_context;
	entry->flags = raw.flags;
	entry->len = raw.len;
	entry->buf = raw.buf;
	entry->data = raw.data;
	entry->tag = raw.tag;
	entry->err = raw.err;
	entry->prov_errno = raw.prov_errno;
	entry->olen = raw.olen;
	return true;
}

struct entry wait_entry(struct fid_cq *cq)
{
	struct entry entry;

	WAIT_UNTIL(cq_take(cq, &entry));
	return entry;
}

struct entry wait_outcome(struct fid_cq *cq, int code)
{
	struct entry entry = wait_entry(cq);

	if (entry.err != code)
		FAIL("operation %p ended with \"%s\" (provider's code %d), not \"%s\"",
		     entry.context, fi_strerror(entry.err), entry.prov_errno, fi_strerror(code));
	return entry;
}

struct entry wait_context(struct fid_cq *cq, const void *context, int code)
{
	struct entry entry = wait_outcome(cq, code);

	CHECK_EQ(entry.context, context);
	return entry;
}

void wait_many(struct fid_cq *cq, size_t count)
{
	while (count--)
		wait_outcome(cq, 0);
}

void wait_quiet(struct fid_cq *cq)
{
	struct entry entry;

	progress_for(quiet_seconds);
	if (cq_take(cq, &entry))
		FAIL("an entry came unbidden: context %p, flags %#jx, \"%s\"", entry.context,
		     (uintmax_t)entry.flags, fi_strerror(entry.err));
}

static bool eq_take_error(struct node *node, struct event *event)
{
	struct fi_eq_err_entry raw = { .err_data = event->data,
				       .err_data_size = sizeof(event->data) };

	CHECK_EQ(fi_eq_readerr(node->eq, &raw, 0), sizeof(raw));
	CHECK(raw.err > 0);
	event->err = raw.err;
	event->fid = raw.fid;
	event->data_len = raw.err_data_size;
	return true;
}

bool eq_take(struct node *node, struct event *event)
{
	union {
		struct fi_eq_cm_entry cm;
		uint8_t space[sizeof(struct fi_eq_cm_entry) + sizeof(event->data)];
	} raw = { 0 };
	ssize_t ret;

	memset(event, 0, sizeof(*event));
	ret = fi_eq_read(node->eq, &event->type, &raw, sizeof(raw), 0);
	if (ret == -FI_EAGAIN)
		return false;
	if (ret == -FI_EAVAIL)
		return eq_take_error(node, event);
	CHECK_GE(ret, sizeof(raw.cm));
	event->fid = raw.cm.fid;
	event->info = raw.cm.info;
	event->data_len = ret - sizeof(raw.cm);
	memcpy(event->data, raw.space + sizeof(raw.cm), event->data_len);
	return true;
}

struct event wait_event(struct node *node)
{
	struct event event;

	WAIT_UNTIL(eq_take(node, &event));
	return event;
}

struct event wait_event_type(struct node *node, uint32_t type)
{
	struct event event = wait_event(node);

	if (event.err)
		FAIL("got the error \"%s\", not event %u", fi_strerror(event.err), type);
	CHECK_EQ(event.type, type);
	return event;
}
