/* Moves the world on, brings it to rest, and checks what must be true at the end. */
#include "model.h"
#include "proto/framed.h"

/* A run that needs this many turns to end is stuck. */
enum { TURNS_MAX = 200000, TURNS_PER_ROUND = 20, CALM_TICKS = 3 };

void world_turn(void)
{
	struct node *node = &world.nodes[mock_random((uint64_t)world.count)];

	for (uint64_t steps = mock_random(4); steps; steps--)
		mock_step();
	if (node->ep && !node->computing)
		node_poll(node->id);
	if (mock_chance(5))
		mock_advance((int)MOCK_PICK(1, 10, 60));
}

static uint64_t activity(void)
{
	uint64_t count = world.entries + mock.calls;

	for (int kind = 0; kind < MOCK_KINDS; kind++)
		for (int from = 0; from < world.count; from++)
			for (int to = 0; to < world.count; to++)
				count += mock.requests[kind][from][to];
	return count;
}

/* Turns for a round, and says whether nothing has happened since `before`. */
static bool is_still(uint64_t before)
{
	for (int i = 0; i < TURNS_PER_ROUND; i++)
		world_turn();
	each_node (node)
		if (!node->computing && mock_has_news(node->id))
			return false;
	return before == activity() && mock_quiet();
}

/* Returns once `busy` has nothing to do, and several ticks in a row have started nothing. */
static void run_until_calm(bool (*busy)(void))
{
	uint64_t before = activity();
	int calm = 0;

	for (int turns = 0; calm < CALM_TICKS; turns += TURNS_PER_ROUND) {
		bool still = is_still(before);

		before = activity();
		mock_require(turns < TURNS_MAX, "there is no end to it; operation %d is the oldest",
			     world.oldest);
		calm = (busy && busy()) || !still ? 0 : calm + 1;
		if (still)
			mock_advance(WEFT_TICK_MS);
	}
}

void world_rest(void)
{
	run_until_calm(NULL);
}

static bool receive_all(void)
{
	bool busy = false;

	each_op (op) {
		if (op_has_claim(op))
			message_take_claimed(op, op->message->len, false);
		busy |= !op->ended && (op_transmits(op) || op->kind == OP_PEEK || op->message);
	}
	each_node (node) {
		while (node->ep && !weft_list_empty(&node->unexpected)) {
			const struct op *first =
				weft_list_first(&node->unexpected, struct op, link);

			message_receive(node->id, ANY_NODE, first->len, 0, UINT64_MAX,
					first->flags & (FI_MSG | FI_TAGGED));
			busy = true;
		}
		/* An inject may wait for a lost peer's credit until the next keepalive. */
		busy |= node->ep && weft_framed_of(weft_ep_of(&node->ep->fid))->unfinished;
	}
	return busy;
}

static bool any_open(void)
{
	each_recent_op (op)
		if (!op->ended)
			return true;
	return false;
}

/* What the sender was told agrees with what the receiver saw. */
static void check_outcomes(void)
{
	size_t lost[MOCK_NODES] = { 0 };

	each_op (op) {
		bool arrived =
			op->kind == OP_SEND ? op->fate > SKIPPED && !op->missing : op->noticed;

		if (op->discarded || (op->kind != OP_SEND && op->kind != OP_WRITE))
			continue;
		if (world.garbled[op->node][op->peer])
			continue;
		/* A closed endpoint takes its unread entries with it. */
		if (op->kind == OP_WRITE &&
		    (!(op->flags & FI_REMOTE_CQ_DATA) || world.tainted[op->node][op->peer]))
			continue;
		mock_require(arrived || op->err ||
				     (op->silent && world.tainted[op->node][op->peer]),
			     "transmit %d succeeded, but never arrived", op->id);
		mock_require(op->fate <= SKIPPED || op->err != FI_ECANCELED,
			     "send %d was cancelled, but arrived", op->id);
		lost[op->node] += op->silent && !arrived;
	}
	each_node (node)
		mock_require(lost[node->id] <= node->silent_errors,
			     "an inject of %d was lost with no error entry", node->id);
}

void world_drain(void)
{
	each_node (node)
		node->computing = false;
	run_until_calm(receive_all);
	each_recent_op (op)
		if (!op->ended)
			op_cancel(op);
	if (any_open())
		run_until_calm(any_open);
	check_outcomes();
	access_check_memory();
	each_node (node)
		node_check_counter(node->id);
}

void world_connect(int from, int to)
{
	message_send(from, to, 0, 0, FI_MSG | FI_REMOTE_CQ_DATA);
	world_drain();
}

void world_recover(void)
{
	each_node (node)
		if (!node->ep)
			node_reopen(node->id);
	world_drain();
	mock_heal();
	world_rest();
	each_node (node) {
		each_node (other) {
			world.harmed[node->id][other->id] = false;
			while (!message_send(node->id, other->id, EAGER_LEAST, 0,
					     FI_TAGGED | FI_REMOTE_CQ_DATA))
				world_turn();
		}
	}
	world_drain();
}
