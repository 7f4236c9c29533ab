/* One whole life of two endpoints, in which any call may fail and none may hang. */
#include "support.h"

enum { MAX_OBJECTS = 16, SHORT = 8, LONG = 100 * 1024 };

/* Passes an error on to the caller. */
#define TRY(call) \
	do { \
		ssize_t tried_ = (call); \
		if (tried_ < 0) \
			return (int)tried_; \
	} while (0)

struct side {
	struct fid_eq *eq;
	struct fid_cq *cq;
	struct fid_ep *ep;
	struct address address;
	fi_addr_t peer;
};

struct life {
	struct fi_info *info, *request;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_pep *pep;
	struct fid_mr *mr;
	struct side a, b;
	struct fid *objects[MAX_OBJECTS];
	size_t object_count;
};

static _Alignas(8) uint8_t memory[2][LONG];

/* Makes a call that opens `object`, and notes that for closing. */
#define OPEN(life, object, call) \
	do { \
		TRY(call); \
		(life)->objects[(life)->object_count++] = &(object)->fid; \
	} while (0)

static int find_info(struct life *life)
{
	struct fi_info *hints = setup_hints(&(struct setup){
		.caps = test_kind == DGRAM ? 0 : WORKOUT_CAPS, .tx_flags = FI_TRANSMIT_COMPLETE });
	const char *address = getenv("WEFT_TEST_ADDRESS");
	int ret = fi_getinfo(test_api_version(), address, NULL, address ? FI_SOURCE : 0, hints,
			     &life->info);

	fi_freeinfo(hints);
	return ret;
}

static int open_queues(struct life *life, struct side *side)
{
	struct fi_cq_attr cq_attr = { .format = FI_CQ_FORMAT_TAGGED, .wait_obj = FI_WAIT_FD };
	struct fi_eq_attr eq_attr = { .wait_obj = FI_WAIT_FD };

	OPEN(life, side->eq, fi_eq_open(life->fabric, &eq_attr, &side->eq, NULL));
	OPEN(life, side->cq, fi_cq_open(life->domain, &cq_attr, &side->cq, NULL));
	return 0;
}

static int open_domain(struct life *life)
{
	struct fi_av_attr av_attr = { .type = FI_AV_TABLE };

	TRY(find_info(life));
	OPEN(life, life->fabric, fi_fabric(life->info->fabric_attr, &life->fabric, NULL));
	OPEN(life, life->domain, fi_domain(life->fabric, life->info, &life->domain, NULL));
	OPEN(life, life->mr,
	     fi_mr_reg(life->domain, memory, sizeof(memory),
		       test_kind == DGRAM ? ACCESS_LOCAL : ACCESS_ALL, 0, 1, 0, &life->mr, NULL));
	if (test_kind & UNCONNECTED)
		OPEN(life, life->av, fi_av_open(life->domain, &av_attr, &life->av, NULL));
	TRY(open_queues(life, &life->a));
	return open_queues(life, &life->b);
}

static int open_endpoint(struct life *life, struct side *side, struct fi_info *info)
{
	OPEN(life, side->ep, fi_endpoint(life->domain, info, &side->ep, NULL));
	TRY(fi_ep_bind(side->ep, &side->eq->fid, 0));
	TRY(fi_ep_bind(side->ep, &side->cq->fid, FI_TRANSMIT | FI_RECV));
	if (life->av)
		TRY(fi_ep_bind(side->ep, &life->av->fid, 0));
	return fi_enable(side->ep);
}

static int read_name(struct fid *fid, struct side *side)
{
	side->address.len = sizeof(side->address.in6);
	return fi_getname(fid, &side->address.any, &side->address.len);
}

static int introduce(struct life *life, struct side *side, struct side *other)
{
	int inserted;

	TRY(open_endpoint(life, side, life->info));
	TRY(read_name(&side->ep->fid, side));
	inserted = fi_av_insert(life->av, &side->address.any, 1, &other->peer, 0, NULL);
	return inserted == 1 ? 0 : inserted ?: -FI_EOTHER;
}

/* Returns 1 with an event, 0 without one, or the error that the queue held. */
static int poll_event(struct life *life, struct side *side, uint32_t wanted)
{
	struct event event;

	if (!eq_take(&(struct node){ .eq = side->eq }, &event))
		return 0;
	if (event.err)
		return -event.err;
	if (event.type == FI_SHUTDOWN)
		return -FI_ECONNRESET;
	CHECK_EQ(event.type, wanted);
	if (wanted == FI_CONNREQ)
		life->request = event.info;
	return 1;
}

static int connect_sides(struct life *life)
{
	int a = 0, b = 0;

	OPEN(life, life->pep, fi_passive_ep(life->fabric, life->info, &life->pep, NULL));
	TRY(fi_pep_bind(life->pep, &life->b.eq->fid, 0));
	TRY(fi_listen(life->pep));
	TRY(read_name(&life->pep->fid, &life->b));
	TRY(open_endpoint(life, &life->a, life->info));
	TRY(fi_connect(life->a.ep, &life->b.address.any, NULL, 0));
	WAIT_UNTIL((a = poll_event(life, &life->a, FI_CONNECTED)) ||
		   (b = poll_event(life, &life->b, FI_CONNREQ)));
	TRY(a);
	TRY(b);
	TRY(open_endpoint(life, &life->b, life->request));
	TRY(fi_accept(life->b.ep, NULL, 0));
	b = 0;
	WAIT_UNTIL((a = a ?: poll_event(life, &life->a, FI_CONNECTED),
		    b = b ?: poll_event(life, &life->b, FI_CONNECTED), a < 0 || b < 0 || (a && b)));
	TRY(a);
	TRY(b);
	return 0;
}

static bool progress(struct life *life)
{
	fi_cq_read(life->a.cq, NULL, 0);
	fi_cq_read(life->b.cq, NULL, 0);
	return true;
}

#define START(life, call) TRY(RETRY((progress(life), call)))

static int finish(struct life *life, struct side *side)
{
	struct entry entry;

	WAIT_UNTIL(progress(life) && cq_take(side->cq, &entry));
	return -entry.err;
}

/* A message that the sender was told had gone must arrive, or fail at the receiver. */
static int send_message(struct life *life, size_t len, bool expected)
{
	void *desc = fi_mr_desc(life->mr);

	pattern_fill(memory[0], len, len);
	memset(memory[1], 0, len);
	if (expected)
		START(life, fi_recv(life->b.ep, memory[1], len, desc, FI_ADDR_UNSPEC, NULL));
	START(life, fi_send(life->a.ep, memory[0], len, desc, life->a.peer, NULL));
	TRY(finish(life, &life->a));
	if (!expected) {
		progress(life);
		START(life, fi_recv(life->b.ep, memory[1], len, desc, FI_ADDR_UNSPEC, NULL));
	}
	TRY(finish(life, &life->b));
	CHECK_PATTERN(memory[1], len, len);
	return 0;
}

static int reach_memory(struct life *life)
{
	void *desc = fi_mr_desc(life->mr);
	uint64_t target = (uintptr_t)memory[1], key = fi_mr_key(life->mr);
	struct side *a = &life->a;

	START(life, fi_write(a->ep, memory[0], LONG, desc, a->peer, target, key, NULL));
	TRY(finish(life, a));
	START(life, fi_read(a->ep, memory[0], LONG, desc, a->peer, target, key, NULL));
	TRY(finish(life, a));
	START(life, fi_fetch_atomic(a->ep, memory[0], 1, desc, memory[0] + 8, desc, a->peer, target,
				    key, FI_UINT64, FI_SUM, NULL));
	return finish(life, a);
}

static int live(struct life *life)
{
	TRY(open_domain(life));
	if (life->av) {
		TRY(introduce(life, &life->a, &life->b));
		TRY(introduce(life, &life->b, &life->a));
	} else {
		TRY(connect_sides(life));
	}
	TRY(send_message(life, SHORT, true));
	if (test_kind == DGRAM)
		return 0;
	if (test_kind & MATCHING)
		TRY(send_message(life, SHORT, false));
	TRY(send_message(life, LONG, true));
	return reach_memory(life);
}

int lifecycle_run(void)
{
	struct life life = { 0 };
	int ret = live(&life);

	while (life.object_count)
		CHECK_OK(fi_close(life.objects[--life.object_count]));
	fi_freeinfo(life.request);
	fi_freeinfo(life.info);
	return ret;
}
