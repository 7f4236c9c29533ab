/* A soak worker's sends and receives. A message's number is its CQ data and its pattern's seed. */
#include "soak.h"

enum { UNTAGGED, TAGGED };

static void finish_receive(struct operation *slot, const struct entry *entry)
{
	struct message *message;

	slot->number = 0;
	if (entry->err) {
		bool explained = false;

		for (int i = 0; i < journal->workers; i++)
			explained |= disturbed(i, slot->posted, soak_clock());
		if (!explained)
			FAIL("a receive failed for no reason: %s", fi_strerror(entry->err));
		journal->failures++;
		return;
	}
	CHECK_HAS(entry->flags, FI_REMOTE_CQ_DATA);
	CHECK(entry->data && entry->data <= journal->message_count);
	message = &journal->messages[entry->data];
	test_note("message %ju from %d to %d", (uintmax_t)entry->data, message->sender,
		  message->target);
	CHECK_EQ(message->target, worker.index);
	CHECK_EQ(entry->len, message->len);
	CHECK_EQ(message->arrivals++, 0);
	if (entry->flags & FI_TAGGED)
		CHECK_EQ(entry->tag, ~entry->data);
	CHECK_PATTERN(slot->data, entry->len, entry->data);
	journal->bytes_checked += entry->len;
	slot->number = entry->data;
}

static void post_receive(int queue, struct operation *slot)
{
	struct fid_ep *ep = worker.node->ep;

	/* New memory now and then, often at an address that the registration cache has seen. */
	if (!slot->data || !worker_random(16)) {
		free(slot->data);
		slot->data = malloc(LONGEST_MESSAGE);
		CHECK(slot->data);
	}
	slot->finish = finish_receive;
	slot->posted = soak_clock();
	slot->busy = true;
	if (queue == TAGGED)
		POST(fi_trecv(ep, slot->data, LONGEST_MESSAGE, NULL, FI_ADDR_UNSPEC, 0, ~0ULL,
			      slot));
	else
		POST(fi_recv(ep, slot->data, LONGEST_MESSAGE, NULL, FI_ADDR_UNSPEC, slot));
}

void messages_start(void)
{
	for (int queue = UNTAGGED; queue <= TAGGED; queue++)
		for (int i = 0; i < RECEIVES; i++)
			post_receive(queue, &worker.inboxes[queue].slots[i]);
}

static void check_order(struct inbox *inbox, uint64_t number)
{
	const struct message *message = &journal->messages[number];
	uint64_t *last = &inbox->last_from[message->sender];

	if (number < *last)
		FAIL("message %ju from %d came after %ju", (uintmax_t)number, message->sender,
		     (uintmax_t)*last);
	*last = number;
}

void messages_check_arrivals(void)
{
	for (int queue = UNTAGGED; queue <= TAGGED; queue++) {
		struct inbox *inbox = &worker.inboxes[queue];
		struct operation *slot;

		while (!(slot = &inbox->slots[inbox->oldest])->busy) {
			if (slot->number)
				check_order(inbox, slot->number);
			post_receive(queue, slot);
			inbox->oldest = (inbox->oldest + 1) % RECEIVES;
		}
	}
}

static void finish_send(struct operation *send, const struct entry *entry)
{
	struct message *message = &journal->messages[send->number];

	message->ended = soak_clock();
	message->ending = entry->err ? FAILED : SUCCEEDED;
	if (entry->err)
		worker_excuse(send->target, send->posted, entry->err);
	free(send->data);
}

static ssize_t post_inject(const struct operation *send, bool tagged)
{
	struct fid_ep *ep = worker.node->ep;

	if (tagged)
		return fi_tinjectdata(ep, send->data, send->len, send->number, send->target,
				      ~send->number);
	return fi_injectdata(ep, send->data, send->len, send->number, send->target);
}

static ssize_t post_pieces(struct operation *send, bool tagged)
{
	size_t cut = worker_random(2) ? send->len : worker_random(send->len);
	struct iovec iov[] = { { send->data, cut }, { send->data + cut, send->len - cut } };
	struct fi_msg_tagged msg = { .msg_iov = iov,
				     .iov_count = cut == send->len ? 1 : 2,
				     .addr = send->target,
				     .tag = ~send->number,
				     .context = send,
				     .data = send->number };
	uint64_t flags = FI_COMPLETION | FI_REMOTE_CQ_DATA | (worker_random(4) ? 0 : FI_MORE) |
			 (worker_random(2) ? FI_TRANSMIT_COMPLETE : FI_DELIVERY_COMPLETE);

	if (tagged)
		return fi_tsendmsg(worker.node->ep, &msg, flags);
	return fi_sendmsg(worker.node->ep,
			  &(struct fi_msg){ iov, NULL, msg.iov_count, msg.addr, send, msg.data },
			  flags);
}

void messages_send_one(int target)
{
	struct operation *send = &worker.sends[worker_random(SENDS)];
	bool tagged = worker_random(2);
	struct message *message;
	ssize_t ret;

	if (send->busy)
		return;
	*send = (struct operation){ .finish = finish_send,
				    .target = target,
				    .posted = soak_clock(),
				    .len = worker_random_size(LONGEST_MESSAGE),
				    .number = ++journal->message_count };
	CHECK(send->number < MAX_MESSAGES);
	send->data = malloc(send->len);
	CHECK(send->data);
	pattern_fill(send->data, send->len, send->number);
	message = &journal->messages[send->number];
	message->posted = send->posted;
	message->sender = (uint8_t)worker.index;
	message->target = (uint8_t)target;
	message->injected =
		send->len <= worker.node->info->tx_attr->inject_size && !worker_random(4);
	message->len = (uint32_t)send->len;
	ret = message->injected ? post_inject(send, tagged) : post_pieces(send, tagged);
	if (ret == -FI_EAGAIN) {
		message->len = 0;
		free(send->data);
	} else if (message->injected) {
		finish_send(send, &(struct entry){ .err = (int)-ret });
	} else {
		worker_posted(send, ret);
	}
}
