/* Starts a process on each plug-in, and brings their endpoints together. */
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>

#include "../shim/shim.h"
#include "sides.h"

const char *current_quirks;

struct script {
	part *round;
	const void *arg;
};

struct conversation {
	const struct setup *setup;
	part *initiator, *target;
};

static const char *plug_in_folder(bool released)
{
	const char *name = released ? "WEFT_TEST_RELEASED" : "WEFT_TEST_CURRENT";
	const char *folder = getenv(name);

	if (!folder)
		FAIL("%s is not set: fabtests/release/run starts this program", name);
	return folder;
}

static void play(struct peer *other, bool released, const struct script *script)
{
	CHECK_OK(setenv("FI_PROVIDER_PATH", plug_in_folder(released), 1));
	if (!released && current_quirks)
		shim_imitate(current_quirks);
	for (int round = 0; round < 2; round++) {
		struct side side = { .other = other,
				     .released = released,
				     .connects = round == released,
				     .arg = script->arg };

		test_note("the %s plug-in, which %s", released ? "released" : "current",
			  side.connects ? "connects" : "accepts");
		script->round(&side);
		peer_sync(other);
		nodes_close_all();
	}
}

static void play_released(struct peer *parent, void *script)
{
	play(parent, true, script);
}

void with_the_release(part *round, const void *arg)
{
	struct script script = { round, arg };

	CHECK(strcmp(plug_in_folder(true), plug_in_folder(false)) != 0);
	test_carrier = VERBS; /* The release has no shared memory. */
	play(peer_fork(play_released, &script), false, &script);
}

struct node *side_open(struct side *side, const struct setup *setup)
{
	char wanted[PATH_MAX];
	Dl_info loaded;

	side->node = node_open(setup);
	snprintf(wanted, sizeof(wanted), "%s/libweft-fi.so", plug_in_folder(side->released));
	CHECK(dladdr(side->node->domain->ops, &loaded));
	if (strcmp(loaded.dli_fname, wanted) != 0)
		FAIL("the domain is served by %s, not by %s", loaded.dli_fname, wanted);
	return side->node;
}

void side_meet(struct side *side)
{
	struct node *node = side->node;
	bool connected = node_is(node, CONNECTED);
	struct address address;

	if (!connected || !side->connects) {
		address = node_address(node);
		peer_put(side->other, &address, sizeof(address));
	}
	if (connected && !side->connects) {
		node_accept(node, node);
		return;
	}
	peer_get(side->other, &address, sizeof(address));
	node_dial(node, &address);
	if (connected)
		expect_event(node, FI_CONNECTED);
}

static void take_turns(struct side *side)
{
	const struct conversation *conversation = side->arg;

	side_open(side, conversation->setup);
	side_meet(side);
	(side->connects ? conversation->initiator : conversation->target)(side);
	peer_sync(side->other);
	(side->connects ? conversation->target : conversation->initiator)(side);
}

void converse(const struct setup *setup, part *initiator, part *target)
{
	with_the_release(take_turns, &(struct conversation){ setup, initiator, target });
}

struct buffer *side_expose(struct side *side, size_t len)
{
	struct buffer *buffer = buffer_exposed(side->node, len, ACCESS_ALL);

	peer_put(side->other, buffer, sizeof(*buffer));
	return buffer;
}

struct buffer side_learn(struct side *side)
{
	struct buffer theirs;

	peer_get(side->other, &theirs, sizeof(theirs));
	return (struct buffer){ .addr = theirs.addr, .key = theirs.key, .len = theirs.len };
}
