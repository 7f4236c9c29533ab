/* The data path: every libfabric transfer call and completion. */
#include "traffic.h"

#include "clock.h"
#include "control.h"
#include "fail.h"
#include "pattern.h"

#include <inttypes.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>
#include <stdlib.h>

enum { TAG = 1, BATCH = 32, SLEEP_MS = 100, POLLS_BETWEEN_CHECKS = 4096 };

/* The operands of an atomic, in its slot. */
struct operands {
	uint64_t operand, compare, result;
};

static char *payload(const struct area *area, size_t slot)
{
	return area_slot(area, slot) + area->prefix;
}

static const void *view(const struct traffic *traffic, const void *data)
{
	return memory_view(&traffic->link->memory, data, traffic->size);
}

static void take_message(struct traffic *traffic, struct request *request, size_t size)
{
	traffic->spent[traffic->spent_count++] = request;
	if (!size) {
		traffic->tally.acks_received++;
		return;
	}
	if (size != traffic->size)
		fail("a message of %zu bytes arrived as %zu bytes", traffic->size, size);
	traffic->tally.received++;
	if (traffic->verify) {
		const void *data = view(traffic, payload(&traffic->link->in, request->slot));
		uint64_t serial = pattern_serial(data, size);

		pattern_check(data, size, serial);
		traffic->tally.serial_sum += serial;
	}
}

static void finish_transmit(struct traffic *traffic, const struct request *request)
{
	const void *data = payload(&traffic->link->out, request->slot);

	traffic->tally.completed++;
	if (op_is_atomic(traffic->op)) {
		uint64_t result = ((const struct operands *)data)->result;

		if (result != traffic->counter)
			fail("wrong result: the atomic returned %" PRIu64 ", not %" PRIu64, result,
			     traffic->counter);
		traffic->counter++;
	} else if (traffic->verify && traffic->op == OP_READ) {
		pattern_check(view(traffic, data), traffic->size, request->slot + 1);
	}
}

static void fail_completion(struct fid_cq *cq)
{
	struct fi_cq_err_entry error = { 0 };
	char detail[256] = "";

	MUST(fi_cq_readerr, cq, &error, 0);
	/* A transfer often fails because the other end did, and its reason is the better one. */
	control_check();
	fail("a transfer failed: %s (%s)", fi_strerror(error.err),
	     fi_cq_strerror(cq, error.prov_errno, error.err_data, detail, sizeof(detail)));
}

/* Returns whether anything completed. */
static bool reap(struct traffic *traffic, bool sleep)
{
	struct fid_cq *cq = traffic->link->cq;
	struct fi_cq_msg_entry entries[BATCH];
	ssize_t count = sleep ? fi_cq_sread(cq, entries, BATCH, NULL, SLEEP_MS) :
				fi_cq_read(cq, entries, BATCH);

	if (count == -FI_EAGAIN || count == -FI_ETIMEDOUT || count == -FI_EINTR)
		return false;
	if (count == -FI_EAVAIL)
		fail_completion(cq);
	link_must(count, "fi_cq_read");
	for (ssize_t i = 0; i < count; i++) {
		struct request *request = entries[i].op_context;

		if (!request || !request->busy)
			fail("the provider completed an operation that was not in flight");
		request->busy = false;
		if (request->kind == RECEIVE)
			take_message(traffic, request, entries[i].len - traffic->link->in.prefix);
		else if (request->kind == TRANSMIT)
			finish_transmit(traffic, request);
	}
	return count > 0;
}

static void watch_for_stall(struct traffic *traffic)
{
	const struct link *link = traffic->link;
	uint64_t now = clock_now();

	control_check();
	if (!traffic->idle_since)
		traffic->idle_since = now;
	if (now - traffic->idle_since > link->options->timeout * SECOND)
		fail("nothing completed for %u s%s", link->options->timeout,
		     link->setting[SET_ENDPOINT] == ENDPOINT_DGRAM ?
			     ": a datagram was probably lost; try a smaller --window" :
			     "; on a slow link, raise --timeout");
}

static void reap_or_watch(struct traffic *traffic, bool sleep)
{
	if (reap(traffic, sleep))
		traffic->idle_since = 0;
	else if (sleep || ++traffic->idle_polls % POLLS_BETWEEN_CHECKS == 0)
		watch_for_stall(traffic);
}

/* Returns true, after driving progress, if the call must be made again. */
static bool is_refused(struct traffic *traffic, ssize_t rc, const char *what)
{
	if (rc == -FI_EAGAIN) {
		reap_or_watch(traffic, false);
		return true;
	}
	if (rc)
		control_check();
	link_must(rc, what);
	return false;
}

static ssize_t post_receive(const struct traffic *traffic, struct request *request)
{
	const struct link *link = traffic->link;
	char *buf = area_slot(&link->in, request->slot);
	size_t room = link->in.prefix + link->max_size;

	if (traffic->op == OP_TAGGED)
		return fi_trecv(link->rx, buf, room, link->desc, FI_ADDR_UNSPEC, TAG, 0, request);
	return fi_recv(link->rx, buf, room, link->desc, FI_ADDR_UNSPEC, request);
}

static void replace_receives(struct traffic *traffic)
{
	while (traffic->spent_count) {
		struct request *request = traffic->spent[--traffic->spent_count];

		while (is_refused(traffic, post_receive(traffic, request), "posting a receive"))
			;
		request->busy = true;
	}
}

void traffic_wait(struct traffic *traffic)
{
	/* Before the wait, not after, so that an answer goes out ahead of the new receive. */
	replace_receives(traffic);
	reap_or_watch(traffic, traffic->link->setting[SET_WAIT] == WAIT_SLEEP);
}

static ssize_t post_message(const struct traffic *traffic, struct fid_ep *ep, struct iovec *iov,
			    struct request *request, uint64_t flags)
{
	struct link *link = traffic->link;
	struct fi_msg_tagged tagged = { iov, &link->desc, 1, link->peer, TAG, 0, request, 0 };
	struct fi_msg plain = { iov, &link->desc, 1, link->peer, request, 0 };

	if (traffic->op == OP_TAGGED)
		return fi_tsendmsg(ep, &tagged, flags);
	return fi_sendmsg(ep, &plain, flags);
}

static ssize_t post_rma(const struct traffic *traffic, struct fid_ep *ep, struct iovec *iov,
			struct request *request, uint64_t flags)
{
	struct link *link = traffic->link;
	struct fi_rma_iov remote = { link->remote_in + request->slot * link->in.stride,
				     iov->iov_len, link->remote_key };
	struct fi_msg_rma msg = { iov, &link->desc, 1, link->peer, &remote, 1, request, 0 };

	return traffic->op == OP_WRITE ? fi_writemsg(ep, &msg, flags) : fi_readmsg(ep, &msg, flags);
}

/* Both kinds step the target by one, so each result is known beforehand. */
static ssize_t post_atomic(const struct traffic *traffic, struct fid_ep *ep, struct operands *words,
			   struct request *request)
{
	const struct link *link = traffic->link;

	*words = (struct operands){ 1, traffic->counter, ~traffic->counter };
	if (traffic->op == OP_FETCH_ADD)
		return fi_fetch_atomic(ep, &words->operand, 1, link->desc, &words->result,
				       link->desc, link->peer, link->remote_in, link->remote_key,
				       FI_UINT64, FI_SUM, request);
	words->operand = traffic->counter + 1;
	return fi_compare_atomic(ep, &words->operand, 1, link->desc, &words->compare, link->desc,
				 &words->result, link->desc, link->peer, link->remote_in,
				 link->remote_key, FI_UINT64, FI_CSWAP, request);
}

static ssize_t post(const struct traffic *traffic, struct fid_ep *ep, struct request *request,
		    uint64_t flags)
{
	const struct link *link = traffic->link;
	struct iovec iov = { area_slot(&link->out, request->slot),
			     link->out.prefix + traffic->size };

	if (traffic->inject && traffic->op == OP_TAGGED)
		return fi_tinject(ep, iov.iov_base, iov.iov_len, link->peer, TAG);
	if (traffic->inject)
		return fi_inject(ep, iov.iov_base, iov.iov_len, link->peer);
	if (op_is_message(traffic->op))
		return post_message(traffic, ep, &iov, request, flags | FI_COMPLETION);
	if (op_is_atomic(traffic->op))
		return post_atomic(traffic, ep, iov.iov_base, request);
	return post_rma(traffic, ep, &iov, request, flags | FI_COMPLETION);
}

bool traffic_has_room(const struct traffic *traffic, uint64_t count)
{
	for (uint64_t i = 0; i < count; i++)
		if (traffic->transmits[(traffic->tally.started + i) % traffic->link->out.count]
			    .busy)
			return false;
	return true;
}

void traffic_start(struct traffic *traffic, size_t endpoint, uint64_t flags)
{
	const struct link *link = traffic->link;
	struct request *request = &traffic->transmits[traffic->tally.started % link->out.count];
	uint64_t serial = ++traffic->tally.started;

	/* Serial numbers start at 1, so that zeroed memory never passes. */
	if (traffic->verify && !op_is_atomic(traffic->op))
		memory_fill(&link->memory, payload(&link->out, request->slot), traffic->size,
			    traffic->op == OP_READ ? ~request->slot : serial);
	if (traffic->op == OP_WRITE && (traffic->verify || link->setting[SET_TEST] == TEST_LATENCY))
		flags |= FI_DELIVERY_COMPLETE;
	while (is_refused(traffic, post(traffic, link->ep[endpoint], request, flags),
			  "starting a transfer"))
		;
	traffic->idle_since = 0;
	if (traffic->inject)
		traffic->tally.completed++;
	else
		request->busy = true;
}

/* Every receive is posted first: the acknowledgement promises room for another window. */
void traffic_acknowledge(struct traffic *traffic)
{
	const struct link *link = traffic->link;
	struct iovec iov = { link->out.base, link->out.prefix };

	while (traffic->ack.busy)
		traffic_wait(traffic);
	replace_receives(traffic);
	while (is_refused(traffic,
			  post_message(traffic, link->ep[0], &iov, &traffic->ack, FI_COMPLETION),
			  "sending an acknowledgement"))
		;
	traffic->ack.busy = true;
}

void traffic_begin_round(struct traffic *traffic, size_t size)
{
	const struct link *link = traffic->link;

	traffic->size = size;
	traffic->tally = (struct tally){ 0 };
	traffic->idle_since = 0;
	traffic->inject = op_is_message(traffic->op) && size <= link->info->tx_attr->inject_size &&
			  !link->out.prefix && link->setting[SET_CHAIN] == 1 &&
			  !link->setting[SET_NO_INJECT] && !link_is_on_gpu(link);
	if (traffic->verify && (traffic->op == OP_READ || traffic->op == OP_WRITE))
		for (size_t slot = 0; slot < link->in.count; slot++)
			memory_fill(&link->memory, area_slot(&link->in, slot), size,
				    traffic->op == OP_READ ? slot + 1 : 0);
	replace_receives(traffic);
	control_swap(NULL, NULL, 0);
}

static void check_incoming(const struct traffic *traffic, uint64_t count)
{
	const struct area *in = &traffic->link->in;
	uint64_t sum = 0;

	if (traffic->op == OP_WRITE) {
		/* Later writes have covered all but the last window. */
		for (uint64_t serial = count; serial && serial + in->count > count; serial--)
			pattern_check(view(traffic, area_slot(in, (serial - 1) % in->count)),
				      traffic->size, serial);
	} else if (op_is_message(traffic->op)) {
		for (uint64_t serial = 1; serial <= count; serial++)
			sum += pattern_clip(serial, traffic->size);
		if (sum != traffic->tally.serial_sum)
			fail("wrong data: a message was lost, repeated or misnumbered");
	}
}

void traffic_end_round(struct traffic *traffic, uint64_t incoming)
{
	bool sleep = traffic->link->setting[SET_WAIT] == WAIT_SLEEP;

	while (traffic->ack.busy || traffic->tally.completed < traffic->tally.started)
		traffic_wait(traffic);
	/* The target of RMA spends its whole round here, so this wait has no limit. */
	control_send(NULL, 0);
	while (!control_has_message())
		for (int i = 0; i < (sleep ? 1 : BATCH); i++)
			reap(traffic, sleep);
	control_receive(NULL, 0);
	if (traffic->verify)
		check_incoming(traffic, incoming);
}

void traffic_open(struct traffic *traffic, struct link *link)
{
	*traffic = (struct traffic){
		.link = link,
		.op = link->setting[SET_OP],
		.verify = link->setting[SET_VERIFY],
		.transmits = must_allocate(link->out.count, sizeof(struct request)),
		.receives = must_allocate(link->in.count, sizeof(struct request)),
		.spent = must_allocate(link->in.count, sizeof(struct request *)),
		.ack.kind = ACKNOWLEDGE,
	};
	for (size_t slot = 0; slot < link->out.count; slot++)
		traffic->transmits[slot] = (struct request){ .kind = TRANSMIT, .slot = slot };
	for (size_t slot = 0; op_is_message(traffic->op) && slot < link->in.count; slot++) {
		traffic->receives[slot] = (struct request){ .kind = RECEIVE, .slot = slot };
		traffic->spent[traffic->spent_count++] = &traffic->receives[slot];
	}
}

void traffic_close(struct traffic *traffic)
{
	free(traffic->transmits);
	free(traffic->receives);
	free(traffic->spent);
}
