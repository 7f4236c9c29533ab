/*
 * Compares what weft builds with what libmlx5 builds for the same random requests, byte for byte.
 * Each gets a ring of its own, filled with the same junk beforehand. WEFT_TEST_SEED changes the
 * requests.
 */
#include "support.h"
#include "transport/verbs/mlx5/cq.h"

enum {
	DEPTH = 16,
	SGES = 16,
	RECEIVE_SGES = 5,
	INLINE_SIZE = 512,
	HALF = 256, /* of a register */
	INDICES = 1 << 16,
	WRAPS = 100, /* the least number of entries that must lie across the ring's end */
};

static void seed(void)
{
	unsigned int value = strtoul(getenv("WEFT_TEST_SEED") ?: "1", NULL, 0);

	printf("# seed %u\n", value);
	srandom(value);
}

static size_t below(size_t bound)
{
	return (size_t)random() % bound;
}

static uint64_t any(void)
{
	return (uint64_t)random() << 42 ^ (uint64_t)random() << 21 ^ (uint64_t)random();
}

static void check_same(const uint8_t *ours, const uint8_t *theirs, size_t size)
{
	if (!memcmp(ours, theirs, size))
		return;
	for (size_t i = 0; i < size; i++)
		if (ours[i] != theirs[i])
			FAIL("byte %zu is %#x, where libmlx5 has %#x", i, ours[i], theirs[i]);
}

/* A pair in error flushes its requests unread, so their keys and addresses may be anything. */
static struct end *failed_end(struct weft_mlx5_doorbell *doorbell)
{
	struct end *end = END(.cq_entries = 255);
	struct ibv_qp_init_attr attr = {
		.send_cq = end->cq,
		.recv_cq = end->cq,
		.cap = { DEPTH, DEPTH, SGES, RECEIVE_SGES, INLINE_SIZE },
		.qp_type = IBV_QPT_RC,
	};

	CHECK(weft_mlx5_drives(end->context->device));
	CHECK_OK(weft_mlx5_doorbell_open(doorbell, end->pd));
	CHECK(end->qp = ibv_create_qp(doorbell->pd, &attr));
	end_connect(end, end->lid, end->qp->qp_num);
	CHECK_OK(ibv_modify_qp(end->qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR },
			       IBV_QP_STATE));
	fill(end->memory, MEMORY_SIZE, 0);
	return end;
}

struct request {
	struct ibv_send_wr wr;
	struct ibv_sge sges[SGES];
	struct ibv_mw window;
	struct ibv_mr region;
};

static void choose_buffers(struct request *request, const struct end *end, bool may_inline)
{
	size_t left = INLINE_SIZE;

	request->wr.num_sge = below(2) ? 1 : (int)below(SGES + 1);
	if (may_inline && below(2))
		request->wr.send_flags |= IBV_SEND_INLINE;
	for (int i = 0; i < request->wr.num_sge; i++) {
		struct ibv_sge *sge = &request->sges[i];

		*sge = (struct ibv_sge){ any(), below(8) ? below(1U << 31) : 0, any() };
		if (!(request->wr.send_flags & IBV_SEND_INLINE))
			continue;
		sge->addr = (uintptr_t)end->memory + below(MEMORY_SIZE - INLINE_SIZE);
		sge->length = below((below(2) ? left : MIN_OF(left, 48)) + 1);
		left -= sge->length;
	}
}

static void choose_binding(struct request *request)
{
	struct ibv_mw_bind_info *info = &request->wr.bind_mw.bind_info;

	request->window = (struct ibv_mw){ .rkey = any(), .type = IBV_MW_TYPE_2 };
	request->region.lkey = any();
	request->wr.bind_mw.mw = &request->window;
	request->wr.bind_mw.rkey = ibv_inc_rkey(request->window.rkey);
	*info = (struct ibv_mw_bind_info){ &request->region, any(), 0, 0 };
	info->length = below(8) ? 1 + below(1U << 31) : below(2) << 31;
	info->mw_access_flags =
		(below(2) ? IBV_ACCESS_REMOTE_READ : 0) | (below(2) ? IBV_ACCESS_REMOTE_WRITE : 0);
}

static void choose(struct request *request, const struct end *end)
{
	static const enum ibv_wr_opcode opcodes[] = {
		IBV_WR_SEND,
		IBV_WR_SEND_WITH_IMM,
		IBV_WR_SEND_WITH_INV,
		IBV_WR_RDMA_WRITE,
		IBV_WR_RDMA_WRITE_WITH_IMM,
		IBV_WR_RDMA_READ,
		IBV_WR_ATOMIC_FETCH_AND_ADD,
		IBV_WR_ATOMIC_CMP_AND_SWP,
		IBV_WR_BIND_MW,
		IBV_WR_LOCAL_INV,
	};
	struct ibv_send_wr *wr = &request->wr;

	*wr = (struct ibv_send_wr){
		.sg_list = request->sges,
		.opcode = opcodes[below(COUNT_OF(opcodes))],
		.send_flags = (below(2) ? IBV_SEND_SIGNALED : 0) | (below(4) ? 0 : IBV_SEND_FENCE) |
			      (below(4) ? 0 : IBV_SEND_SOLICITED),
		.imm_data = any(), /* also the key to invalidate */
	};
	if (wr->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD || wr->opcode == IBV_WR_ATOMIC_CMP_AND_SWP) {
		wr->wr.atomic = (__typeof__(wr->wr.atomic)){ any(), any(), any(), any() };
		request->sges[0] = (struct ibv_sge){ any(), sizeof(uint64_t), any() };
		wr->num_sge = 1;
	} else if (wr->opcode == IBV_WR_BIND_MW) {
		choose_binding(request);
	} else if (wr->opcode != IBV_WR_LOCAL_INV) {
		wr->wr.rdma = (__typeof__(wr->wr.rdma)){ any(), any() };
		choose_buffers(request, end, wr->opcode != IBV_WR_RDMA_READ);
	}
}

/* weft's side, whose ring, record and register are plain memory. */
struct shadow {
	_Alignas(2 * HALF) uint8_t doorbell_register[2 * HALF];
	struct weft_mlx5_doorbell doorbell;
	struct weft_mlx5_sq sq, theirs;
	size_t ring_size, rings, wraps, in_place;
	__be32 record;
};

static void shadow_open(struct shadow *shadow, struct end *end, struct weft_mlx5_doorbell *real)
{
	struct weft_mlx5_sq *sq = &shadow->sq;

	CHECK_OK(weft_mlx5_sq_open(&shadow->theirs, end->qp, real));
	CHECK_EQ(real->half, HALF);
	shadow->doorbell = *real;
	shadow->doorbell.next = (uintptr_t)shadow->doorbell_register;
	shadow->ring_size = (size_t)(shadow->theirs.end - shadow->theirs.start);
	*sq = shadow->theirs;
	CHECK(sq->next = sq->start = aligned_alloc(WEFT_MLX5_BLOCK, shadow->ring_size));
	sq->end = sq->start + shadow->ring_size;
	sq->record = &shadow->record;
	sq->doorbell = &shadow->doorbell;
	memcpy(sq->start, shadow->theirs.start, shadow->ring_size);
}

/*
 * libmlx5 leaves the unused fields of a window's entry as it found them, and weft clears them. So
 * there libmlx5 gets zeros to start from.
 */
static void spoil(struct shadow *shadow, const struct ibv_send_wr *wr)
{
	size_t start = (size_t)(shadow->sq.next - shadow->sq.start), zeros = 0;

	if (wr->opcode == IBV_WR_BIND_MW || wr->opcode == IBV_WR_LOCAL_INV)
		zeros = wr->opcode == IBV_WR_BIND_MW && wr->bind_mw.bind_info.length ? 192 : 128;
	for (size_t i = 0; i < INLINE_SIZE + WEFT_MLX5_BLOCK; i++) {
		size_t at = (start + i) % shadow->ring_size;

		shadow->sq.start[at] = random();
		shadow->theirs.start[at] = i < zeros ? 0 : shadow->sq.start[at];
	}
}

/* Sends that the fast path could take are built as it does, half of the time. */
static size_t build(struct shadow *shadow, const struct ibv_send_wr *wr)
{
	__be32 mode = weft_mlx5_mode_of(wr->send_flags);
	uint8_t *data = weft_mlx5_sq_send_data(&shadow->sq);
	size_t len = wr->num_sge == 1 ? wr->sg_list->length : 0;

	if (wr->opcode != IBV_WR_SEND || !len || data + len > shadow->sq.end ||
	    (wr->send_flags & (IBV_SEND_INLINE | IBV_SEND_FENCE)) != IBV_SEND_INLINE || below(2))
		return weft_mlx5_sq_build(&shadow->sq, wr, mode);
	shadow->in_place++;
	memcpy(data, (const void *)(uintptr_t)wr->sg_list->addr, len);
	return weft_mlx5_sq_build_send(&shadow->sq, len, mode);
}

/* The register's halves take turns, and get either all of the entry's blocks or its first word. */
static void ring_and_check(struct shadow *shadow, const uint8_t *entry, size_t size)
{
	size_t start = (size_t)(entry - shadow->sq.start), half = shadow->rings++ % 2 * HALF;
	bool whole = WEFT_MLX5_HAS_BLUEFLAME && size > WEFT_MLX5_SEGMENT && size <= HALF;
	size_t written = whole ? (size + 63) / 64 * 64 : 8;
	uint8_t wanted[2 * HALF] = { 0 };

	memset(shadow->doorbell_register, 0, sizeof(wanted));
	weft_mlx5_sq_ring(&shadow->sq, (const void *)entry, size);
	for (size_t i = 0; i < written; i++)
		wanted[half + i] = shadow->theirs.start[(start + i) % shadow->ring_size];
	check_same(shadow->doorbell_register, wanted, sizeof(wanted));
	CHECK_EQ(shadow->record, *shadow->theirs.record);
}

static void await_flushes(struct end *end, int count)
{
	settle();
	while (count--)
		COMPLETION(end, IBV_WC_WR_FLUSH_ERR);
}

TEST(send_entries_are_those_of_libmlx5)
{
	static struct shadow shadow;
	struct weft_mlx5_doorbell doorbell;
	size_t blocks = 0;
	struct end *end;

	ON_CARD("");
	seed();
	end = failed_end(&doorbell);
	shadow_open(&shadow, end, &doorbell);
	/* Past the point at which the 16-bit index wraps too. */
	for (size_t i = 1; blocks < INDICES + 1000 || shadow.wraps < WRAPS; i++) {
		const uint8_t *entry = shadow.sq.next;
		struct ibv_send_wr *bad;
		struct request request;
		size_t size;

		choose(&request, end);
		test_note("request %zu, with opcode %d and %d buffers, at byte %td", i,
			  request.wr.opcode, request.wr.num_sge, entry - shadow.sq.start);
		spoil(&shadow, &request.wr);
		CHECK_OK(ibv_post_send(end->qp, &request.wr, &bad));
		size = build(&shadow, &request.wr);
		check_same(shadow.sq.start, shadow.theirs.start, shadow.ring_size);
		ring_and_check(&shadow, entry, size);
		blocks += (size + 63) / 64;
		shadow.wraps += entry + size > shadow.sq.end;
		if (i % DEPTH == 0)
			await_flushes(end, DEPTH);
	}
	CHECK(shadow.in_place);
}

struct receive {
	struct ibv_recv_wr wr;
	struct ibv_sge sges[RECEIVE_SGES];
};

static void choose_receive(struct receive *receive, size_t most, bool may_be_empty)
{
	receive->wr = (struct ibv_recv_wr){ .sg_list = receive->sges, .num_sge = below(most + 1) };
	for (size_t i = 0; i < most; i++)
		receive->sges[i] = (struct ibv_sge){
			any(), may_be_empty && !below(8) ? 0 : 1 + below(1U << 31), any()
		};
}

/* Moves a ring that has been taken over to plain memory, and returns libmlx5's. */
static struct weft_mlx5_rq move_to_shadow(struct weft_mlx5_rq *rq, __be32 *record)
{
	size_t size = (rq->mask + 1) * rq->stride;
	struct weft_mlx5_rq theirs = *rq;

	CHECK(rq->start = malloc(size));
	memcpy(rq->start, theirs.start, size);
	rq->record = record;
	return theirs;
}

TEST(receive_entries_are_those_of_libmlx5)
{
	struct weft_mlx5_doorbell doorbell;
	struct weft_mlx5_rq rq, theirs;
	struct end *end;
	__be32 record;

	ON_CARD("");
	seed();
	end = failed_end(&doorbell);
	CHECK_OK(weft_mlx5_rq_open(&rq, end->qp));
	theirs = move_to_shadow(&rq, &record);
	for (size_t round = 0; round < 50; round++) {
		struct receive receives[DEPTH];
		size_t count = 1 + below(DEPTH);
		struct ibv_recv_wr *bad;

		for (size_t i = count; i--;) {
			choose_receive(&receives[i], RECEIVE_SGES, true);
			receives[i].wr.next = i + 1 < count ? &receives[i + 1].wr : NULL;
		}
		CHECK_OK(ibv_post_recv(end->qp, &receives->wr, &bad));
		weft_mlx5_rq_post(&rq, &receives->wr);
		check_same(rq.start, theirs.start, (rq.mask + 1) * rq.stride);
		CHECK_EQ(record, *theirs.record);
		/* The card looks at a failed pair's receives when it is rung. */
		POST_WR(end, 0, .opcode = IBV_WR_SEND);
		await_flushes(end, (int)count + 1);
		for (size_t i = 0; i < count; i++)
			CHECK(weft_mlx5_rq_end(&rq, 0) == &receives[i].wr);
	}
}

/* Versions of libmlx5 reuse entries in different orders, so this compares only the first lap. */
TEST(shared_receive_entries_are_those_of_libmlx5)
{
	struct end *end;

	ON_CARD("");
	seed();
	end = END();
	CHECK(weft_mlx5_drives(end->context->device));
	for (uint32_t sges = 1; sges <= RECEIVE_SGES; sges++) {
		struct ibv_srq_init_attr attr = { .attr = { 63, sges, 0 } };
		struct ibv_srq *srq = ibv_create_srq(end->pd, &attr);
		struct weft_mlx5_rq rq, theirs;
		struct ibv_recv_wr *bad;
		struct receive receive;
		__be32 record;

		CHECK(srq);
		CHECK_OK(weft_mlx5_rq_open_shared(&rq, srq));
		theirs = move_to_shadow(&rq, &record);
		for (int i = 0; i < 63; i++) {
			choose_receive(&receive, sges, false);
			CHECK_OK(ibv_post_srq_recv(srq, &receive.wr, &bad));
			weft_mlx5_rq_post(&rq, &receive.wr);
			check_same(rq.start, theirs.start, (rq.mask + 1) * rq.stride);
			CHECK_EQ(record, *theirs.record);
		}
	}
}

/*
 * Plays a card that follows the list, fills several entries at a time, and ends them in
 * any order.
 */
TEST(shared_list_survives_any_order_of_completion)
{
	enum { BUFFERS = 15 };
	struct ibv_srq_init_attr attr = { .attr = { BUFFERS, 1, 0 } };
	struct receive receives[BUFFERS];
	bool taken[BUFFERS] = { false };
	size_t filling[BUFFERS], count = 0, next = 0;
	const struct mlx5_mprq_wqe *entries;
	uint16_t fetched = 0;
	struct weft_mlx5_rq rq;
	struct end *end;

	ON_CARD("");
	seed();
	end = END();
	CHECK(weft_mlx5_drives(end->context->device));
	CHECK_OK(weft_mlx5_rq_open_shared(&rq, ibv_create_srq(end->pd, &attr)));
	CHECK_EQ(rq.mask, BUFFERS);
	entries = (const void *)rq.start;
	for (size_t i = 0; i < BUFFERS; i++) {
		receives[i] =
			(struct receive){ { i, NULL, receives[i].sges, 1 }, { { i, 100, 1 } } };
		weft_mlx5_rq_post(&rq, &receives[i].wr);
	}
	for (size_t step = 0; step < 4UL * INDICES; step++) {
		uint16_t posted = (uint16_t)(be32toh(*rq.record) - fetched);
		size_t choice = count ? below(count) : 0, buffer;
		__be16 named;

		CHECK_EQ(posted + count, BUFFERS);
		if (!count || (posted && below(2))) {
			buffer = be64toh(entries[next].dseg.addr);
			CHECK(buffer < BUFFERS && !taken[buffer]);
			taken[buffer] = true;
			filling[count++] = next;
			next = be16toh(entries[next].nseg.next_wqe_index);
			fetched++;
			continue;
		}
		named = htobe16(filling[choice]);
		buffer = be64toh(entries[filling[choice]].dseg.addr);
		CHECK(taken[buffer]);
		taken[buffer] = false;
		filling[choice] = filling[--count];
		if (below(2)) {
			CHECK_EQ(weft_mlx5_rq_recycle(&rq, named), buffer);
			weft_mlx5_rq_recycled(&rq, 1);
		} else {
			CHECK_EQ(weft_mlx5_rq_end(&rq, named)->wr_id, buffer);
			weft_mlx5_rq_post(&rq, &receives[buffer].wr);
		}
	}
}

/* Both read the same entry of the card, whose syndrome is changed to each value in turn. */
TEST(failures_are_read_as_libmlx5_reads_them)
{
	struct weft_mlx5_doorbell doorbell;
	struct weft_mlx5_cq cq;
	struct end *end;

	ON_CARD("");
	/* libmlx5 prints each failed entry. */
	setenv("MLX5_DEBUG_FILE", "/dev/null", 1);
	end = failed_end(&doorbell);
	CHECK_OK(weft_mlx5_cq_open(&cq, end->cq));
	for (unsigned int syndrome = 0; syndrome <= UINT8_MAX; syndrome++) {
		struct mlx5_err_cqe *entry = (void *)cq.next;
		struct ibv_wc ours, theirs;

		POST_WR(end, 0, .opcode = IBV_WR_SEND);
		settle();
		WAIT_UNTIL(weft_mlx5_cq_ready(&cq));
		entry->syndrome = syndrome;
		entry->vendor_err_synd = ~syndrome;
		weft_mlx5_read_failure(cq.next, &ours);
		CHECK_EQ(ibv_poll_cq(end->cq, 1, &theirs), 1);
		CHECK_EQ(ours.status, theirs.status);
		CHECK_EQ(ours.vendor_err, theirs.vendor_err);
		weft_mlx5_cq_consume(&cq, 1);
	}
}
