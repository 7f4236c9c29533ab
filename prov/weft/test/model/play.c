/* Does things at random, as often as a mix says, with the network moving in between. */
#include "model.h"

static int any_node(void)
{
	return (int)mock_random((uint64_t)world.count);
}

/* Now and then itself. */
static int any_peer(const struct mix *mix, int node)
{
	int peer = any_node();

	return peer == node && (mock_chance(70) || mix->to_others) ? (peer + 1) % world.count :
								     peer;
}

static int any_source(void)
{
	return mock_chance(50) ? ANY_NODE : any_node();
}

static uint64_t any_tag(void)
{
	return mock_random(4) | MOCK_PICK(0, 0, 0, 1ULL << 63);
}

static uint64_t any_mask(void)
{
	return MOCK_PICK(0, 0, 0, 1, 2, 3, 1ULL << 63, UINT64_MAX);
}

static size_t any_length(const struct mix *mix)
{
	if (mock_chance(mix->long_messages))
		return mock_chance(20) ?
			       MOCK_PICK(EAGER_LEAST, 8176, 8192, 20000) + mock_random(2) :
			       mock_random(LONGEST);
	return mock_random(MOCK_PICK(2, 40, 300, EAGER_LEAST));
}

static uint64_t transmit_flags(const struct mix *mix)
{
	return (mock_chance(mix->fences) ? FI_FENCE : 0) | (mock_chance(10) ? FI_MORE : 0);
}

/* The matcher knows a message by its header, so of two that look alike the second has CQ data. */
static bool has_twin(int to, size_t len)
{
	each_op (op)
		if (op->kind == OP_SEND && op->peer == to && op->len == len)
			return true;
	return false;
}

static void play_send(const struct mix *mix, int node)
{
	int to = any_peer(mix, node);
	size_t len = any_length(mix);
	uint64_t flags = MOCK_PICK(FI_MSG, FI_TAGGED, FI_TAGGED), tag = any_tag();

	if (has_twin(to, len) || mock_chance(20))
		flags |= FI_REMOTE_CQ_DATA;
	if (len <= EAGER_LEAST && mock_chance(30)) {
		message_inject(node, to, len, tag, flags);
		return;
	}
	flags |= transmit_flags(mix);
	if (mock_chance(25))
		flags |= MOCK_PICK(FI_DELIVERY_COMPLETE, FI_MATCH_COMPLETE, FI_TRANSMIT_COMPLETE);
	else if (len <= EAGER_LEAST && mock_chance(10))
		flags |= FI_INJECT;
	message_send(node, to, len, tag, flags);
}

static size_t any_room(const struct mix *mix)
{
	if (mock_chance(20))
		return any_length(mix);
	return mix->long_messages ? LONGEST : EAGER_LEAST;
}

static void play_receive(const struct mix *mix, int node)
{
	int from = any_source();
	size_t len = any_room(mix);
	uint64_t tag = any_tag(), ignore = any_mask();

	message_receive(node, from, len, tag, ignore, MOCK_PICK(FI_MSG, FI_TAGGED, FI_TAGGED));
}

static void play_multi_receive(const struct mix *mix, int node)
{
	int from = any_source();

	message_receive(node, from, MULTI_LEAST + mock_random(MOCK_PICK(500, LONGEST)), 0, 0,
			FI_MSG | FI_MULTI_RECV);
}

static void play_peek(const struct mix *mix, int node)
{
	int from = any_source();
	uint64_t tag = any_tag(), ignore = any_mask();

	each_op (op) {
		if (op->node == node && op_has_claim(op) && mock_chance(50)) {
			size_t len = any_room(mix);

			message_take_claimed(op, len, mock_chance(30));
			return;
		}
	}
	message_peek(node, from, tag, ignore, MOCK_PICK(0, FI_CLAIM, FI_CLAIM, FI_DISCARD));
}

/* Not an access, which the shadow of its target already shows. */
static void play_cancel(const struct mix *mix, int node)
{
	int back = (int)mock_random(MOCK_PICK(2, 20));

	for (int id = world.op_count - 1; id >= world.oldest; id--) {
		struct op *op = &world.ops[id];

		if (op->node == node && !op->ended && (op->kind == OP_SEND || !op_transmits(op)) &&
		    !back--) {
			op_cancel(op);
			return;
		}
	}
}

static void play_rma(const struct mix *mix, int node)
{
	int to = any_peer(mix, node);

	access_rma(node, to, transmit_flags(mix));
}

static void play_atomic(const struct mix *mix, int node)
{
	int to = any_peer(mix, node);

	access_atomic(node, to, transmit_flags(mix));
}

static void play_reinsert(const struct mix *mix, int node)
{
	node_reinsert(node, any_node());
}

static void play_cut(const struct mix *mix, int node)
{
	world_harm(node, mix->victim);
	mock_cut(node, mix->victim);
}

static void play_refusal(const struct mix *mix, int node)
{
	world_harm(node, mix->victim);
	if (mock_chance(50))
		mock_refuse_post(node, mix->victim);
	else
		mock_refuse_post(mix->victim, node);
}

static void play_wrong_key(const struct mix *mix, int node)
{
	access_with_wrong_key(node, mix->victim);
}

static void play_forgery(const struct mix *mix, int node)
{
	forge_packet(mix->victim, node);
}

/* It is closed in good order, or as if it had been killed, and may stay away for a while. */
static void play_restart(const struct mix *mix, int node)
{
	if (world.nodes[mix->victim].ep) {
		if (mock_chance(50))
			each_node (other)
				play_cut(mix, other->id);
		node_close(mix->victim);
		if (mock_chance(50))
			return;
	}
	node_reopen(mix->victim);
}

static void play_one(const struct mix *mix, int node)
{
	const struct {
		unsigned weight;
		void (*play)(const struct mix *mix, int node);
	} choices[] = {
		{ mix->sends, play_send },
		{ mix->receives, play_receive },
		{ mix->multi_receives, play_multi_receive },
		{ mix->peeks, play_peek },
		{ mix->cancels, play_cancel },
		{ mix->rma, play_rma },
		{ mix->atomics, play_atomic },
		{ mix->reinserts, play_reinsert },
		{ mix->cuts, play_cut },
		{ mix->refusals, play_refusal },
		{ mix->wrong_keys, play_wrong_key },
		{ mix->forgeries, play_forgery },
		{ mix->restarts, play_restart },
	};
	uint64_t total = 0, drawn;
	size_t i = 0;

	for (size_t j = 0; j < weft_count(choices); j++)
		total += choices[j].weight;
	for (drawn = mock_random(total); drawn >= choices[i].weight; i++)
		drawn -= choices[i].weight;
	choices[i].play(mix, node);
}

void world_play(const struct mix *mix, unsigned actions)
{
	uint64_t pace = MOCK_PICK(2, 4, 12);

	while (actions--) {
		int node = any_node();

		if (world.nodes[node].ep && !world.nodes[node].computing)
			play_one(mix, node);
		for (uint64_t turns = mock_random(pace); turns; turns--)
			world_turn();
	}
}
