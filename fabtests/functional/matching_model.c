/* A seeded run of sends, receives and cancellations agrees with two plain lists. */
#include "support.h"

enum { SENDERS = 2, ANYONE = SENDERS, STEPS = 500, TAGS = 8 };

/* A receive or a message; its number is its place in the run. */
struct item {
	bool waiting, is_receive;
	size_t source;
	uint64_t tag, ignore;
};

struct model {
	struct node *receiver, *senders[SENDERS];
	fi_addr_t addrs[SENDERS + 1];
	struct buffer *inbox;
	struct item items[STEPS];
};

static bool fits(const struct item *receive, const struct item *message)
{
	return !((receive->tag ^ message->tag) & ~receive->ignore) &&
	       (receive->source == ANYONE || receive->source == message->source);
}

static void expect_match(struct model *model, size_t receive, size_t message)
{
	struct entry entry = expect_done(model->receiver->rx_cq, CONTEXT(receive + 1));

	CHECK_EQ(words(model->inbox)[receive], message);
	CHECK_EQ(entry.tag, model->items[message].tag);
	CHECK_EQ(entry.source, model->addrs[model->items[message].source]);
	model->items[receive].waiting = model->items[message].waiting = false;
}

/* Pairs the newest item with the oldest waiting one that it fits. */
static void settle(struct model *model, size_t newest)
{
	bool is_receive = model->items[newest].is_receive;

	for (size_t old = 0; old < newest; old++) {
		size_t receive = is_receive ? newest : old, message = is_receive ? old : newest;

		if (model->items[old].waiting && model->items[old].is_receive != is_receive &&
		    fits(&model->items[receive], &model->items[message])) {
			expect_match(model, receive, message);
			return;
		}
	}
}

static void cancel(struct model *model, size_t number)
{
	if (!model->items[number].waiting || !model->items[number].is_receive)
		return;
	CHECK_OK(fi_cancel(&model->receiver->ep->fid, CONTEXT(number + 1)));
	expect_error(model->receiver->rx_cq, CONTEXT(number + 1), FI_ECANCELED);
	model->items[number].waiting = false;
}

static void take_step(struct model *model, uint64_t step, uint64_t *random)
{
	struct item *item = &model->items[step];

	/* Receives and messages take turns at being the commoner, so that both lists grow. */
	item->is_receive = (random_next(random) % 4 == 0) == (step / 50 % 2);
	item->waiting = true;
	item->tag = random_next(random) % TAGS;
	item->source = random_next(random) % (SENDERS + item->is_receive);
	if (item->is_receive) {
		item->ignore = random_next(random) % 2 ? random_next(random) % TAGS : 0;
		RECV(model->receiver, model->inbox, SLOT(step, sizeof(step)), .flags = FI_TAGGED,
		     .tag = item->tag, .ignore = item->ignore, .addr = &model->addrs[item->source]);
	} else {
		struct node *sender = model->senders[item->source];

		POST(fi_tsend(sender->ep, &step, sizeof(step), NULL, sender->peer, item->tag,
			      NULL));
		next_done(sender->tx_cq);
	}
	settle(model, step);
	cancel(model, random_next(random) % (step + 1));
}

TEST(matching_agrees_with_the_model, .kinds = RDM)
{
	static struct model model = { .addrs[ANYONE] = FI_ADDR_UNSPEC };
	uint64_t random = 1;

	model.receiver = NODE(.caps = FI_DIRECTED_RECV | FI_SOURCE);
	model.inbox = buffer_new(model.receiver, STEPS * sizeof(uint64_t));
	for (size_t i = 0; i < SENDERS; i++) {
		model.senders[i] = node_add_client(
			model.receiver, &(struct setup){ .tx_flags = FI_DELIVERY_COMPLETE });
		model.addrs[i] = model.receiver->peer;
	}
	for (size_t step = 0; step < STEPS; step++) {
		test_note("step %zu", step);
		take_step(&model, step, &random);
	}
	expect_quiet(model.receiver->rx_cq);
}
