/* Every atomic operation, datatype and form of call, against the model. */
#include "atomic_model.h"
#include "support.h"

enum { MOST_ELEMENTS = 12, SPACE = (MOST_ELEMENTS + 1) * LARGEST_DATATYPE };
enum class { BASE, FETCH, COMPARE };
enum form { SINGLE, VECTOR, MESSAGE, INJECT };

/* One atomic call and the memory around it. */
struct trial {
	struct pair pair;
	struct buffer *operand, *compare, *result, *target;
	enum class class;
	enum form form;
	enum fi_datatype datatype;
	enum fi_op op;
	size_t count;
	uint64_t random;
};

static struct trial trial_open(uint64_t order, size_t space)
{
	struct pair pair = PAIR(.caps = FI_ATOMIC, .order = order);

	return (struct trial){ .pair = pair,
			       .operand = buffer_new(pair.a, space),
			       .compare = buffer_new(pair.a, space),
			       .result = buffer_new(pair.a, space),
			       .target = buffer_exposed(pair.b, space, ACCESS_ALL) };
}

static bool belongs(enum class class, enum fi_op op)
{
	if (class == COMPARE)
		return op >= FI_CSWAP;
	return op < FI_CSWAP && (class == FETCH || op != FI_ATOMIC_READ);
}

/* The most elements that one call takes, or 0. The endpoint and the domain must agree. */
static size_t most_elements(const struct trial *trial)
{
	static const uint64_t flags[] = { 0, FI_FETCH_ATOMIC, FI_COMPARE_ATOMIC };
	int (*const valid[])(struct fid_ep *, enum fi_datatype, enum fi_op,
			     size_t *) = { fi_atomicvalid, fi_fetch_atomicvalid,
					   fi_compare_atomicvalid };
	struct node *node = trial->pair.a;
	struct fi_atomic_attr attr;
	size_t count = 0;
	int ret = valid[trial->class](node->ep, trial->datatype, trial->op, &count);

	CHECK_EQ(fi_query_atomic(node->domain, trial->datatype, trial->op, &attr,
				 flags[trial->class]),
		 ret);
	if (ret)
		return 0;
	CHECK(count > 0 && attr.count == count);
	CHECK_EQ(attr.size, datatype_size(trial->datatype));
	return count;
}

static ssize_t post_single(struct trial *t)
{
	struct node *node = t->pair.a;
	const struct buffer *to = t->target;

	if (t->form == INJECT)
		return fi_inject_atomic(node->ep, view(t->operand->data), t->count, node->peer,
					to->addr, to->key, t->datatype, t->op);
	if (t->class == BASE)
		return fi_atomic(node->ep, t->operand->data, t->count, t->operand->desc, node->peer,
				 to->addr, to->key, t->datatype, t->op, t);
	if (t->class == FETCH)
		return fi_fetch_atomic(node->ep, t->op == FI_ATOMIC_READ ? NULL : t->operand->data,
				       t->count, t->operand->desc, t->result->data, t->result->desc,
				       node->peer, to->addr, to->key, t->datatype, t->op, t);
	return fi_compare_atomic(node->ep, t->operand->data, t->count, t->operand->desc,
				 t->compare->data, t->compare->desc, t->result->data,
				 t->result->desc, node->peer, to->addr, to->key, t->datatype, t->op,
				 t);
}

struct pieces {
	struct fi_ioc ioc[2];
	void *desc[2];
	size_t count;
};

/* Splits the elements after the first few, if there are more. */
static struct pieces split(const struct trial *t, const struct buffer *buffer, size_t first)
{
	first = MIN_OF(first, t->count);
	return (struct pieces){ { { buffer->data, first },
				  { buffer->data + first * datatype_size(t->datatype),
				    t->count - first } },
				{ buffer->desc, buffer->desc },
				first < t->count ? 2 : 1 };
}

static ssize_t post_vector(struct trial *t)
{
	struct pieces op = split(t, t->operand, 1), cmp = split(t, t->compare, 2);
	struct pieces res = split(t, t->result, 3);
	struct node *node = t->pair.a;
	struct fi_rma_ioc to = { t->target->addr, t->count, t->target->key };
	struct fi_msg_atomic msg = { op.ioc, op.desc,	  op.count, node->peer, &to,
				     1,	     t->datatype, t->op,    t,		0 };

	if (t->form == MESSAGE && t->class == BASE)
		return fi_atomicmsg(node->ep, &msg, 0);
	if (t->form == MESSAGE && t->class == FETCH)
		return fi_fetch_atomicmsg(node->ep, &msg, res.ioc, res.desc, res.count, 0);
	if (t->form == MESSAGE)
		return fi_compare_atomicmsg(node->ep, &msg, cmp.ioc, cmp.desc, cmp.count, res.ioc,
					    res.desc, res.count, 0);
	if (t->class == BASE)
		return fi_atomicv(node->ep, op.ioc, op.desc, op.count, node->peer, to.addr, to.key,
				  t->datatype, t->op, t);
	if (t->class == FETCH)
		return fi_fetch_atomicv(node->ep, op.ioc, op.desc, op.count, res.ioc, res.desc,
					res.count, node->peer, to.addr, to.key, t->datatype, t->op,
					t);
	return fi_compare_atomicv(node->ep, op.ioc, op.desc, op.count, cmp.ioc, cmp.desc, cmp.count,
				  res.ioc, res.desc, res.count, node->peer, to.addr, to.key,
				  t->datatype, t->op, t);
}

static bool all_equal(const struct trial *t, const uint8_t *a, const uint8_t *b, size_t count)
{
	size_t size = datatype_size(t->datatype);

	for (size_t at = 0; at < count * size; at += size)
		if (!model_equal(t->datatype, a + at, b + at))
			return false;
	return true;
}

static void trial_run(struct trial *t)
{
	size_t size = datatype_size(t->datatype), len = (t->count + 1) * size;
	uint8_t *before = calloc(2, len), *after = before + len;

	CHECK(before);
	test_note("class %d, form %d, datatype %d, operation %d, %zu elements", t->class, t->form,
		  t->datatype, t->op, t->count);
	for (size_t at = 0; at < len; at += size) {
		model_draw(t->datatype, before + at, &t->random);
		model_draw(t->datatype, view(t->operand->data + at), &t->random);
		model_draw(t->datatype, view(t->compare->data + at), &t->random);
	}
	memcpy(view(t->target->data), before, len);
	memcpy(after, before, len);
	memset(view(t->result->data), 0x3c, len);
	for (size_t at = 0; at < t->count * size; at += size)
		model_apply(t->datatype, t->op, after + at, view(t->operand->data + at),
			    view(t->compare->data + at));

	POST(t->form == SINGLE || t->form == INJECT ? post_single(t) : post_vector(t));
	if (t->form == INJECT) {
		memset(view(t->operand->data), 0x3c, len);
		/* It may have changed nothing, so wait in a way that doesn't rely on that. */
		SEND(t->pair.a, t->operand, .len = 1, .flags = FI_FENCE);
		post_recv(t->pair.b, buffer_new(t->pair.b, 1));
		next_done(t->pair.b->rx_cq);
		expect_done(t->pair.a->tx_cq, t->operand);
	} else {
		CHECK_EQ(expect_done(t->pair.a->tx_cq, t).flags,
			 FI_ATOMIC | (t->class == BASE ? FI_WRITE : FI_READ));
	}
	if (t->class == BASE)
		WAIT_UNTIL(all_equal(t, view(t->target->data), after, t->count + 1));
	else
		CHECK(all_equal(t, view(t->result->data), before, t->count));
	CHECK(all_equal(t, view(t->target->data), after, t->count + 1));
	free(before);
}

static bool device_must_offer(const struct trial *t)
{
	return (t->datatype == FI_INT64 || t->datatype == FI_UINT64) &&
	       (t->op == FI_SUM || t->op == FI_ATOMIC_READ || t->op == FI_CSWAP);
}

static void try_operation(struct trial *t)
{
	size_t most;

	test_note("class %d, datatype %d, operation %d", t->class, t->datatype, t->op);
	most = most_elements(t);
	if (!belongs(t->class, t->op) || !model_defines(t->datatype, t->op)) {
		CHECK_EQ(most, 0);
		return;
	}
	CHECK(most || (test_kind == PLAIN && !device_must_offer(t)));
	t->count = MIN_OF(most, MOST_ELEMENTS);
	for (size_t done = 0; most && done < MOST_ELEMENTS; done += t->count) {
		t->form = (t->form + 1) % (t->class == BASE ? INJECT + 1 : INJECT);
		trial_run(t);
	}
}

static void try_everything(uint64_t order)
{
	struct trial t = trial_open(order, SPACE);

	for (t.class = BASE; t.class <= COMPARE; t.class ++)
		for (int datatype = 0; datatype < DATATYPE_COUNT; datatype++)
			for (int op = 0; op < OPERATION_COUNT; op++) {
				t.datatype = datatype;
				t.op = op;
				try_operation(&t);
			}
	expect_quiet(t.pair.a->tx_cq);
}

TEST(every_operation_on_every_datatype, .kinds = RELIABLE)
{
	try_everything(0);
}

TEST(every_operation_when_ordering_is_asked_for, .kinds = RDM)
{
	try_everything(FI_ORDER_ATOMIC_RAW | FI_ORDER_ATOMIC_WAW | FI_ORDER_ATOMIC_WAR);
}

TEST(the_advertised_count_works_and_one_more_is_refused, .kinds = RELIABLE)
{
	struct trial t = trial_open(0, MIB);

	t.datatype = test_kind == PLAIN ? FI_UINT64 : FI_INT16;
	for (t.class = BASE; t.class <= COMPARE; t.class ++) {
		t.op = t.class == COMPARE ? FI_CSWAP : FI_SUM;
		t.count = most_elements(&t);
		CHECK_LE((t.count + 1) * datatype_size(t.datatype), MIB);
		trial_run(&t);
		t.count++;
		CHECK_REFUSED(post_single(&t));
	}
}

TEST(senseless_operations_are_refused, .kinds = RELIABLE)
{
	static const struct {
		enum class class;
		int datatype, op;
	} senseless[] = {
		{ BASE, FI_FLOAT, FI_BXOR },	{ BASE, FI_UINT64, FI_ATOMIC_READ },
		{ BASE, FI_UINT64, FI_CSWAP },	{ FETCH, FI_DOUBLE_COMPLEX, FI_MIN },
		{ FETCH, FI_UINT64, FI_MSWAP }, { COMPARE, FI_UINT64, FI_SUM },
		{ BASE, 1000, FI_SUM },		{ FETCH, FI_UINT64, 1000 },
		{ COMPARE, -1, FI_CSWAP },
	};
	struct trial t = trial_open(0, SPACE);
	struct fi_atomic_attr attr;

	t.count = 1;
	for (size_t i = 0; i < COUNT_OF(senseless); i++) {
		test_note("row %zu", i);
		t.class = senseless[i].class;
		t.datatype = senseless[i].datatype;
		t.op = senseless[i].op;
		CHECK_EQ(most_elements(&t), 0);
		CHECK_REFUSED(post_single(&t));
	}
	CHECK_REFUSED(fi_query_atomic(t.pair.a->domain, FI_UINT64, FI_SUM, &attr,
				      FI_FETCH_ATOMIC | FI_COMPARE_ATOMIC));
}

static void expect_denial(enum fi_datatype datatype, uint64_t access, uint64_t key_change,
			  size_t offset)
{
	struct trial t = trial_open(0, SPACE);

	test_note("datatype %d, access %#jx, offset %zu", datatype, (uintmax_t)access, offset);
	t.target = buffer_exposed(t.pair.b, 64, access);
	t.target->key ^= key_change;
	t.target->addr += offset;
	t.class = FETCH;
	t.datatype = datatype;
	t.op = FI_SUM;
	t.count = 1;
	memset(view(t.operand->data), 1, SPACE);
	POST(post_single(&t));
	CHECK_HAS(expect_error(t.pair.a->tx_cq, &t, FI_EACCES).flags, FI_ATOMIC);
	CHECK_ZEROS(t.target->data, t.target->len);
	node_close(t.pair.a);
	node_close(t.pair.b);
}

static void expect_denials(enum fi_datatype datatype)
{
	expect_denial(datatype, ACCESS_ALL, 0x55, 0);
	expect_denial(datatype, ACCESS_ALL, 0, 64);
	expect_denial(datatype, FI_REMOTE_READ, 0, 0);
	expect_denial(datatype, ACCESS_LOCAL, 0, 0);
}

TEST(device_atomics_respect_keys_bounds_and_access, .kinds = RELIABLE)
{
	expect_denials(FI_UINT64);
}

TEST(target_atomics_respect_keys_bounds_and_access, .kinds = MATCHING)
{
	expect_denials(FI_UINT32);
}

TEST(misaligned_target_is_an_error_on_the_device, .kinds = PLAIN, .not_on_iwarp = PLAIN)
{
	struct trial t = trial_open(0, SPACE);
	ssize_t ret = try_fetch_add(t.pair.a, t.operand, t.target, OP(.remote_offset = 4));

	CHECK(ret ? ret != -FI_EAGAIN : next_entry(t.pair.a->tx_cq).err);
}

TEST(ordered_atomics_take_effect_in_order, .kinds = RDM)
{
	enum { ROUNDS = 40 };
	struct pair pair =
		PAIR(.caps = FI_ATOMIC,
		     .order = FI_ORDER_ATOMIC_RAW | FI_ORDER_ATOMIC_WAW | FI_ORDER_ATOMIC_WAR);
	struct buffer *target = buffer_exposed(pair.b, 8, ACCESS_ALL);
	const uint64_t three = 3;
	uint64_t seen[ROUNDS];
	struct node *node = pair.a;

	for (uint64_t i = 0; i < ROUNDS; i++) {
		POST(fi_inject_atomic(node->ep, &i, 1, node->peer, target->addr, target->key,
				      FI_UINT64, FI_ATOMIC_WRITE));
		POST(fi_inject_atomic(node->ep, &three, 1, node->peer, target->addr, target->key,
				      FI_UINT64, FI_PROD));
		POST(fi_fetch_atomic(node->ep, &three, 1, NULL, &seen[i], NULL, node->peer,
				     target->addr, target->key, FI_UINT64, FI_SUM, NULL));
	}
	expect_many(node->tx_cq, ROUNDS);
	for (uint64_t i = 0; i < ROUNDS; i++)
		CHECK_EQ(seen[i], 3 * i);
}
