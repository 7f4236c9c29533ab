/*
 * A transport with no device, whose nodes all live in one thread. It also stands in for the clock
 * and the service thread, so nothing moves unless the test moves it, and a run repeats from its
 * seed. It fails the test when the provider breaks a rule of transport/transport.h.
 */
#ifndef WEFT_TEST_MOCK_MOCK_H
#define WEFT_TEST_MOCK_MOCK_H

#include "../unit.h"
#include "transport/transport.h"
#include <rdma/fi_endpoint.h>

enum { MOCK_NODES = 4, MOCK_SGES = 4, MOCK_RAILS = 3 };

/* Node N opens the domain "mockN". Nodes on one host have one address. */
#define MOCK_DOMAIN "mock%d"

enum mock_kind { MOCK_DEVICE, MOCK_LOCAL, MOCK_KINDS };

/* What one of the two transports is like in this run. */
struct mock_traits {
	struct weft_channel_caps caps;
	size_t depth;
	bool chains; /* it holds back requests that have FI_MORE */
	bool lazy; /* a request with WEFT_SILENT ends only with a later one, or a keepalive */
};

/* Chances in a hundred of things that must cost no operation. */
struct mock_odds {
	unsigned late, stall, full, partial, no_buffers, no_pin, no_window, lost_request;
};

/* mock_start draws the traits and odds. A test may change anything here before it opens a node. */
struct mock {
	struct mock_traits traits[MOCK_KINDS];
	struct mock_odds odds;
	int hosts[MOCK_NODES];
	bool no_local[MOCK_NODES]; /* the local transport can't take a name for it */
	bool stopped[MOCK_NODES]; /* it hears nothing about connections until this is cleared */
	bool frozen[MOCK_NODES]; /* nor do its polls, on either thread, find anything */
	size_t most_pairs[MOCK_NODES]; /* the device's channels that it has memory for, or 0 */
	bool no_pairs[MOCK_NODES]; /* it has memory for none */
	/*
	 * With several rails in the settings, only `viewer`'s ports are listed, these
	 * among them.
	 */
	size_t further_ports[MOCK_NODES];
	int viewer;
	bool further_down[MOCK_NODES]; /* no request to connect passes its further ports */
	bool phantoms; /* see mock_allow_phantoms */
	bool opening; /* meanwhile pinning doesn't fail, and the trace has no log */
	/* Told of each packet just before the provider is. */
	void (*on_packet)(int from, int to, const uint8_t *data, size_t len);
	/* Runs whenever the provider sleeps, which it does with no lock held. */
	void (*on_sleep)(void);
	size_t requests[MOCK_KINDS][MOCK_NODES][MOCK_NODES]; /* carried out, from and to */
	size_t bytes_read[MOCK_NODES][MOCK_NODES]; /* by those requests */
	size_t calls, keepalives, warnings; /* the first are requests to connect */
};

extern struct mock mock;

/* Calls `run` for each of `count` seeds, between mock_start and mock_finish. See seed.c. */
void mock_each_seed(unsigned count, void (*run)(void));

/* Defines a test whose body runs so. */
#define SEEDED(name, count) \
	static void name##_once(void); \
	static void name(void **state) \
	{ \
		mock_each_seed(count, name##_once); \
	} \
	static void name##_once(void)

/* In place of cmocka_unit_test for those: names the seed after a failure. */
#define seeded_test(name) cmocka_unit_test_teardown(name, mock_name_seed)
int mock_name_seed(void **state);

void mock_seed(unsigned long seed);

/* Installs the device transport alone. A run that wants both calls mock_add_local first. */
void mock_start(void);
void mock_add_local(void);
void mock_finish(void); /* checks that everything was closed and given back */

/* Before opening a node: a name with no listener accepts, and swallows all that it is sent. */
void mock_allow_phantoms(void);

uint64_t mock_random(uint64_t bound);
#define mock_chance(percent) (mock_random(100) < (percent))
#define MOCK_PICK(...) \
	((const uint64_t[]){ __VA_ARGS__ })[mock_random(weft_count(((uint64_t[]){ __VA_ARGS__ })))]

__attribute__((format(printf, 1, 2), noreturn)) void mock_fail(const char *format, ...);
#define mock_require(condition, ...) ((condition) ? (void)0 : mock_fail(__VA_ARGS__))

/* Prints a line if WEFT_TEST_SEED chose this run. */
__attribute__((format(printf, 1, 2))) void mock_trace(const char *format, ...);

/* Does one of the things that are waiting to happen, if there are any. With no lock held. */
bool mock_step(void);

/* Lets time pass, and does what the service thread would do in it. With no lock held. */
void mock_advance(int ms);

/* Whether nothing is in flight; and whether a poll on this node would find anything. */
bool mock_quiet(void);
bool mock_has_news(int node);

/* Breaks the channels between two nodes. An end may not be told until it posts, or mock_heal. */
void mock_cut(int a, int b);
void mock_heal(void);

/* The same for the channels on a node's further ports. */
void mock_cut_further(int node);

/* Has the next post from one node to the other refused, as by a faulty device, until mock_heal. */
void mock_refuse_post(int from, int to);

/*
 * Slips a bad packet in among those that have come from one node to the other, if they are
 * connected. The provider must drop that connection, so `on_packet` is told of no more on it.
 */
void mock_forge(int from, int to, const void *data, size_t len);

/* Has an enabled endpoint's calls try endpoint/fast/calls.h first, as they do on a device. */
void mock_use_fast_paths(struct fid_ep *ep);

/* How many channels `from` has, up or not, that lead to `to`. */
size_t mock_channels(int from, int to);

/* Fails the test if a request, a window or a region still covers any of these bytes. */
void mock_require_unused(const void *buf, size_t len);

#endif
