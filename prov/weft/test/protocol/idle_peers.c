/* Peers that have nothing to do cost nothing. */
#include "../model/model.h"
#include "../steps.h"
#include "base/settings.h"
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

static void contact(struct node *node, uint16_t port)
{
	union weft_addr name;
	fi_addr_t addr;

	assert_int_equal(weft_addr_set(&name, node->info->src_addr, node->info->src_addrlen), 0);
	weft_addr_set_port(&name, port);
	assert_int_equal(fi_av_insert(node->av, &name, 1, &addr, 0, NULL), 1);
	assert_int_equal(fi_inject(node->ep, "", 0, addr), 0);
	while (mock_step())
		;
	node_poll(node->id);
}

/* Node 0 waits for node 1 to receive a long message, and is idle towards the others. */
static uint64_t steps_beside(size_t others, void (*work)(void))
{
	uint64_t steps;

	mock_seed(1);
	mock_start();
	mock.odds = (struct mock_odds){ 0 };
	mock_allow_phantoms();
	mock.traits[MOCK_DEVICE].lazy = false;
	world_open(2);
	for (size_t i = 0; i < others; i++)
		contact(&world.nodes[0], (uint16_t)(10000 + i));
	assert_int_equal(node_stats(0).connects, others);
	message_send(0, 1, LONGEST, 0, FI_MSG);
	world_rest();
	steps = unit_steps;
	work();
	steps = unit_steps - steps;
	world_close();
	mock_finish();
	return steps;
}

static void tick_for_a_peer_timeout(void)
{
	for (int ms = 0; ms < weft_peer_timeout_ms(); ms += WEFT_TICK_MS)
		mock_advance(WEFT_TICK_MS);
	assert_int_not_equal(mock.keepalives, 0);
}

static uint64_t ticks_cost(size_t others)
{
	return steps_beside(others, tick_for_a_peer_timeout);
}

static void a_tick_visits_only_the_peers_that_are_waited_on(void **state)
{
	assert_flat(ticks_cost);
}

UNIT_MAIN(cmocka_unit_test(a_tick_visits_only_the_peers_that_are_waited_on))
