/* What one message asks of the card and the kernel, at both ends together. */
#include "card.h"

#include <rdma/fi_ext_weft.h>
#include <string.h>

/* A whole number of the periods in which credits are returned. */
enum { MESSAGES = 256, WARM_MESSAGES = 32, MAX_SIZE = 256 << 10 };
enum { SENDER, RECEIVER };

static const struct message {
	const char *name;
	size_t size;
	enum { INJECTED, UNREGISTERED, REGISTERED } form;
} messages[] = {
	{ "short-8", 8, INJECTED },
	{ "eager-2k", 2 << 10, UNREGISTERED },
	{ "eager-48k", 48 << 10, UNREGISTERED },
	{ "eager-48k-registered", 48 << 10, REGISTERED },
	{ "rendezvous-256k-registered", MAX_SIZE, REGISTERED },
	{ "rendezvous-256k-cached", MAX_SIZE, UNREGISTERED },
};

static struct end {
	struct fid_cq *cq;
	struct fid_ep *ep;
	fi_addr_t address;
	char *registered, *unregistered;
	void *desc;
} ends[2];

static const _Atomic long *syscalls;
static long syscalls_in_waits;

static char *new_buffer(void)
{
	char *buffer = aligned_alloc(4096, MAX_SIZE);

	MUST(!buffer);
	return memset(buffer, 0, MAX_SIZE);
}

static void open_end(struct end *end)
{
	struct sockaddr_in name;
	struct fid_mr *mr;

	end->cq = cq_open();
	end->ep = endpoint_open(end->cq, NULL, &name);
	end->address = address_insert(&name);
	end->registered = new_buffer();
	end->unregistered = new_buffer();
	MUST(fi_mr_reg(domain, end->registered, MAX_SIZE, FI_SEND | FI_RECV, 0, 0, 0, &mr, NULL));
	end->desc = fi_mr_desc(mr);
}

/* Returns how many operations completed. */
static int advance(void)
{
	struct fi_cq_tagged_entry entries[BURST];
	long before = *syscalls;

	model_settle();
	syscalls_in_waits += *syscalls - before;
	return cq_take(ends[RECEIVER].cq, entries) + cq_take(ends[SENDER].cq, entries);
}

static void transfer(const struct message *message)
{
	static uint64_t stamp;
	const struct end *sender = &ends[SENDER], *receiver = &ends[RECEIVER];
	bool registered = message->form == REGISTERED, injected = message->form == INJECTED;
	char *from = registered ? sender->registered : sender->unregistered;
	char *to = registered ? receiver->registered : receiver->unregistered;
	size_t size = message->size, last = size - sizeof(stamp);

	stamp++;
	memcpy(from + last, &stamp, sizeof(stamp));
	MUST(fi_trecv(receiver->ep, to, size, registered ? receiver->desc : NULL, FI_ADDR_UNSPEC, 0,
		      0, NULL));
	while (!accepted(injected ?
				 fi_tinject(sender->ep, from, size, receiver->address, 0) :
				 fi_tsend(sender->ep, from, size, registered ? sender->desc : NULL,
					  receiver->address, 0, NULL)))
		MUST(advance());
	for (int left = injected ? 1 : 2; left > 0;)
		left -= advance();
	MUST(memcmp(to + last, &stamp, sizeof(stamp)));
}

/* The model reads its registers by polling, so it can't count the rings. weft does. */
static long doorbells(void)
{
	long sum = 0;

	for (size_t i = 0; i < COUNT_OF(ends); i++) {
		struct fi_weft_stats_ops *ops;
		struct fi_weft_stats stats;

		MUST(fi_open_ops(&ends[i].ep->fid, FI_WEFT_STATS_OPS, 0, (void **)&ops, NULL));
		MUST(ops->read(ends[i].ep, &stats, sizeof(stats)));
		sum += (long)stats.posts;
	}
	return sum;
}

static void report(const struct message *message, const char *what, long count)
{
	printf("card-traffic/%s/%s %.4f\n", message->name, what, (double)count / MESSAGES);
}

static void measure(const struct message *message)
{
	struct model_counts before, after;
	long rings, calls;

	for (int i = 0; i < WARM_MESSAGES; i++)
		transfer(message);
	before = model_counts();
	rings = doorbells();
	calls = *syscalls - syscalls_in_waits;
	for (int i = 0; i < MESSAGES; i++)
		transfer(message);
	calls = *syscalls - syscalls_in_waits - calls;
	rings = doorbells() - rings;
	after = model_counts();
	report(message, "requests", after.requests - before.requests);
	report(message, "doorbells", rings);
	report(message, "system-calls", calls);
	report(message, "verbs-commands", after.commands - before.commands);
}

void traffic_run(void)
{
	syscalls = syscalls_watch();
	domain_open(false);
	open_end(&ends[SENDER]);
	open_end(&ends[RECEIVER]);
	for (size_t i = 0; i < COUNT_OF(messages); i++)
		measure(&messages[i]);
}
