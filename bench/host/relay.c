/* Hands a timing to the ranks of an MPI job, through the named pipes order.RANK and answer.RANK. */
#include "host.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

struct order {
	int case_index, rounds;
};

struct relay {
	struct stack stack; /* first, so that each converts to the other */
	int orders, answers;
};

/* Waits until the other end is open too. */
static int open_pipe(const char *folder, const char *name, int flags)
{
	char path[PATH_MAX];
	int fd;

	snprintf(path, sizeof(path), "%s/%s.%d", folder, name, rank);
	fd = open(path, flags | O_CLOEXEC);
	if (fd < 0) {
		fprintf(stderr, "cannot open %s: %s\n", path, strerror(errno));
		exit(1);
	}
	return fd;
}

static double relay_time(struct stack *stack, const struct test_case *test, int rounds)
{
	struct order order = { .case_index = (int)(test - cases), .rounds = rounds };
	struct relay *relay = (struct relay *)stack;
	double ns;

	MUST(write(relay->orders, &order, sizeof(order)) != sizeof(order));
	MUST(read(relay->answers, &ns, sizeof(ns)) != sizeof(ns));
	return ns;
}

static void relay_close(struct stack *stack)
{
	struct relay *relay = (struct relay *)stack;

	close(relay->orders);
	close(relay->answers);
	free(relay);
}

struct stack *relay_open(const char *folder)
{
	struct relay *relay = calloc(1, sizeof(*relay));

	MUST(!relay);
	relay->orders = open_pipe(folder, "order", O_WRONLY);
	relay->answers = open_pipe(folder, "answer", O_RDONLY);
	relay->stack = (struct stack){
		.time = relay_time,
		.close = relay_close,
		.max_size = SIZE_MAX,
		.max_window = 1,
	};
	return &relay->stack;
}

void relay_serve(const char *folder, struct stack *stack)
{
	int orders = open_pipe(folder, "order", O_RDONLY);
	int answers = open_pipe(folder, "answer", O_WRONLY);
	struct order order;

	while (read(orders, &order, sizeof(order)) == sizeof(order)) {
		double ns = stack->time(stack, &cases[order.case_index], order.rounds);

		MUST(write(answers, &ns, sizeof(ns)) != sizeof(ns));
	}
	close(orders);
	close(answers);
}
