/* Several actors work on one word at once, with different operations; no update may be lost. */
#include "support.h"

enum { ACTORS = 3, ROUNDS = 41, COUNT_BITS = 16 };

struct contest {
	enum fi_datatype datatype;
	uint64_t actor_order;
	size_t actor;
	struct buffer word;
};

static uint64_t load(const struct contest *contest, const void *value)
{
	return contest->datatype == FI_UINT64 ? *(const uint64_t *)value : *(const uint32_t *)value;
}

static void store(const struct contest *contest, void *to, uint64_t value)
{
	if (contest->datatype == FI_UINT64)
		*(uint64_t *)to = value;
	else
		*(uint32_t *)to = (uint32_t)value;
}

/* Runs one operation and returns the old value. scratch holds operand, compare and result. */
static uint64_t apply(struct node *node, const struct contest *contest, struct buffer *scratch,
		      enum fi_op op, uint64_t operand, uint64_t compare)
{
	const struct buffer *word = &contest->word;
	uint64_t *slots = words(scratch);
	void *desc = scratch->desc;

	store(contest, &slots[0], operand);
	store(contest, &slots[1], compare);
	if (op == FI_CSWAP)
		POST(fi_compare_atomic(node->ep, &slots[0], 1, desc, &slots[1], desc, &slots[2],
				       desc, node->peer, word->addr, word->key, contest->datatype,
				       op, NULL));
	else
		POST(fi_fetch_atomic(node->ep, &slots[0], 1, desc, &slots[2], desc, node->peer,
				     word->addr, word->key, contest->datatype, op, NULL));
	next_done(node->tx_cq);
	return load(contest, &slots[2]);
}

/* Each round adds two to the low bits, in two ways, and flips the actor's own high bit. */
static void compete(struct node *node, const struct contest *contest)
{
	struct buffer *scratch = buffer_new(node, 3 * sizeof(uint64_t));
	uint64_t own_bit = 1ULL << (COUNT_BITS + contest->actor);

	for (int round = 0; round < ROUNDS; round++) {
		uint64_t guess, seen = apply(node, contest, scratch, FI_SUM, 1, 0) + 1;

		do {
			guess = seen;
			seen = apply(node, contest, scratch, FI_CSWAP, guess + 1, guess);
		} while (seen != guess);
		if (node_is(node, PLAIN))
			continue;
		seen = apply(node, contest, scratch, FI_BXOR, own_bit, 0);
		CHECK_EQ(seen & own_bit, round % 2 ? own_bit : 0);
	}
}

static void act(struct peer *parent, void *arg)
{
	struct contest *contest = arg;
	struct node *node = NODE(.caps = FI_ATOMIC, .order = contest->actor_order);

	peer_connect(parent, node);
	peer_get(parent, &contest->word, sizeof(contest->word));
	compete(node, contest);
	peer_sync(parent);
}

static void hold_contest(enum fi_datatype datatype, uint64_t target_order, uint64_t actor_order)
{
	struct contest contest = { .datatype = datatype };
	struct peer *actors[ACTORS];
	size_t count = ACTORS;
	struct node *target;

	for (contest.actor = 0; contest.actor < ACTORS; contest.actor++) {
		contest.actor_order = contest.actor % 2 ? actor_order : target_order;
		actors[contest.actor] = peer_fork(act, &contest);
	}
	target = NODE(.caps = FI_ATOMIC, .order = target_order);
	contest.word = *buffer_exposed(target, sizeof(uint64_t), ACCESS_ALL);
	for (size_t i = 0; i < ACTORS; i++)
		peer_connect(actors[i],
			     test_kind == RDM ? target : NODE(.caps = FI_ATOMIC, .beside = target));
	for (size_t i = 0; i < ACTORS; i++)
		peer_put(actors[i], &contest.word, sizeof(contest.word));
	if (test_kind == RDM) {
		node_connect(target, target);
		compete(target, &contest);
		count++;
	}
	for (size_t i = 0; i < ACTORS; i++)
		peer_sync(actors[i]);
	CHECK_EQ(load(&contest, contest.word.data),
		 2 * count * ROUNDS + (test_kind == PLAIN ? 0 : ((1U << count) - 1) << COUNT_BITS));
}

TEST(no_update_is_lost_on_64_bits, .kinds = RELIABLE)
{
	hold_contest(FI_UINT64, 0, 0);
}

TEST(no_update_is_lost_on_32_bits, .kinds = MATCHING)
{
	hold_contest(FI_UINT32, 0, 0);
}

TEST(no_update_is_lost_when_only_the_target_wants_order, .kinds = RDM)
{
	hold_contest(FI_UINT64, FI_ORDER_ATOMIC_WAW, 0);
}

TEST(no_update_is_lost_when_only_an_actor_wants_order, .kinds = RDM)
{
	hold_contest(FI_UINT64, 0, FI_ORDER_ATOMIC_WAW);
}
