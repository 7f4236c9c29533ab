/* What to measure, as read from the command line and then agreed with the other end. */
#ifndef PERF_OPTIONS_H
#define PERF_OPTIONS_H

#include "memory.h"

#include <stdbool.h>
#include <stdint.h>

/* The numbers in these enums cross the control connection: add at the end only. */
enum test { TEST_LATENCY, TEST_BANDWIDTH, TEST_RATE };
enum op { OP_SEND, OP_TAGGED, OP_WRITE, OP_READ, OP_COMPARE_SWAP, OP_FETCH_ADD };
enum endpoint { ENDPOINT_RDM, ENDPOINT_MSG, ENDPOINT_DGRAM };
enum wait { WAIT_POLL, WAIT_SLEEP };
enum setting {
	SET_TEST,
	SET_OP,
	SET_ENDPOINT,
	SET_WAIT,
	SET_MIN_SIZE,
	SET_MAX_SIZE,
	SET_ITERATIONS,
	SET_WINDOW,
	SET_CHAIN,
	SET_PEERS,
	SET_BOTH_WAYS,
	SET_VERIFY,
	SET_NO_INJECT,
	SETTING_COUNT
};

enum { MAX_PEERS = 1024 };

/* The settings that both ends share. Those not `given` are filled in by options_settle. */
struct settings {
	uint64_t value[SETTING_COUNT];
	uint64_t given; /* a bit for each setting */
};

struct options {
	struct settings shared;
	const char *host; /* NULL on the server */
	const char *port, *provider, *domain, *source, *json;
	int gpu; /* that holds this end's buffers, or MEMORY_HOST */
	unsigned int timeout; /* seconds */
	bool local, quiet;
};

/* Exits with one line if the command line makes no sense. */
void options_parse(struct options *options, int argc, char **argv);
void options_print_help(void);

/* Fills in defaults, and exits with one line if the settings contradict each other. */
void options_settle(struct settings *settings);

/* Exits with one line if this end's memory doesn't suit the operation. */
void options_check_memory(const struct options *options);

/* The server takes the client's settled settings, and fails if it was given other ones. */
void options_adopt(struct settings *server, const struct settings *client);

/* The word for a setting that is a choice, such as "tagged" for SET_OP. */
const char *options_word(const struct settings *settings, enum setting which);

static inline bool op_is_message(enum op op)
{
	return op == OP_SEND || op == OP_TAGGED;
}

static inline bool op_is_atomic(enum op op)
{
	return op == OP_COMPARE_SWAP || op == OP_FETCH_ADD;
}

#endif
