/* Opens and closes an inbox, and keeps its SRQ filled. */
#include "proto/inbox.h"
#include "base/log.h"
#include "base/settings.h"
#include "proto/arrive.h"
#include "proto/op.h"
#include "proto/receive.h"
#include <stdlib.h>

enum { BUFFERS_MIN = 16, BUFFERS_PER_BOUNCE = 4, REFILLS_PER_ROUND = 8 };

static int pin(struct weft_inbox *inbox, size_t count)
{
	struct weft_device *device = &inbox->domain->device;
	int err = weft_region_alloc(&inbox->buffers, device, count * inbox->buffer_size);

	if (err)
		return err;
	err = weft_staging_open(&inbox->staging, device, count / BUFFERS_PER_BOUNCE,
				inbox->buffer_size);
	if (err)
		weft_region_free(&inbox->buffers, device);
	return err;
}

static int pin_as_many(struct weft_inbox *inbox, size_t *count)
{
	size_t asked = *count, size = inbox->buffer_size;
	int err = pin(inbox, asked);

	if (err && weft_cache_trim())
		err = pin(inbox, asked);
	while (err == -FI_ENOMEM && *count / 2 >= BUFFERS_MIN) {
		*count /= 2;
		err = pin(inbox, *count);
	}
	if (err)
		weft_region_explain(&inbox->domain->device, err,
				    *count * size +
					    weft_staging_size(*count / BUFFERS_PER_BOUNCE, size),
				    "packet buffers", "FI_WEFT_BUFFER_SIZE");
	else if (*count < asked)
		weft_warn(
			"could pin only %zu of %zu receive buffers, which slows bursts; raise the "
			"locked-memory limit (ulimit -l) or lower FI_WEFT_RX_BUFFERS",
			*count, asked);
	return err;
}

static int fill(struct weft_inbox *inbox, size_t count)
{
	struct weft_recvq *queue = &inbox->recvq;
	int err = weft_recvq_open(queue, inbox->engine, count, 1, true, weft_arrive, inbox);

	if (err)
		return err;
	weft_recvq_reap_with(queue, weft_arrive_reap);
	for (size_t i = 0; i < count; i++) {
		struct weft_recv *recv = weft_recvq_take(queue);
		uintptr_t buffer = inbox->buffers.start + i * inbox->buffer_size;

		recv->slot.context = (void *)buffer;
		recv->sge[0] = (struct ibv_sge){ buffer, (uint32_t)inbox->buffer_size,
						 inbox->buffers.lkey };
		recv->wr.num_sge = 1;
		weft_recvq_chain(queue, recv);
	}
	weft_recvq_flush(queue);
	inbox->refill_batch = weft_max(1, count / REFILLS_PER_ROUND);
	inbox->low_water = count;
	return 0;
}

int weft_inbox_open(struct weft_inbox **opened, struct weft_domain *domain, size_t buffers,
		    struct weft_cq *cq)
{
	struct weft_inbox *inbox = calloc(1, sizeof(*inbox));
	size_t count = weft_min(buffers, domain->device.limits.max_srq_wr);
	int err;

	if (!inbox)
		return -FI_ENOMEM;
	inbox->domain = domain;
	inbox->buffer_size = weft_settings.buffer_size;
	for (size_t i = 0; i < WEFT_SPACES; i++)
		weft_match_init(&inbox->match[i]);
	weft_pool_init(&inbox->receives, sizeof(struct weft_receive));
	weft_pool_init(&inbox->ops, sizeof(struct weft_op));
	weft_pool_init(&inbox->copies, WEFT_COPY_MAX);
	weft_heap_init(&inbox->messages);
	weft_list_init(&inbox->members);
	weft_multimap_init(&inbox->origins);
	weft_multimap_init(&inbox->claimed);
	weft_multimap_init(&inbox->tracked);
	weft_list_init(&inbox->throttled);
	weft_multimap_init(&inbox->backlogged);
	weft_hash_init(&inbox->offers);

	err = pin_as_many(inbox, &count);
	if (!err)
		err = cq ? weft_cq_engine(cq, &inbox->engine) :
			   weft_domain_engine(domain, count, &inbox->engine);
	if (!err) {
		weft_gate_enter(inbox->engine->gate);
		err = fill(inbox, count);
		weft_gate_leave(inbox->engine->gate);
	}
	if (err)
		weft_inbox_close(inbox);
	else
		*opened = inbox;
	return err;
}

void weft_inbox_close(struct weft_inbox *inbox)
{
	if (inbox->engine) {
		weft_gate_enter(inbox->engine->gate);
		weft_recvq_close(&inbox->recvq);
		weft_gate_leave(inbox->engine->gate);
		weft_engine_put(inbox->engine);
	}
	weft_staging_close(&inbox->staging);
	weft_region_free(&inbox->buffers, &inbox->domain->device);
	for (size_t i = 0; i < WEFT_SPACES; i++)
		weft_match_destroy(&inbox->match[i]);
	weft_pool_destroy(&inbox->receives);
	weft_pool_destroy(&inbox->ops);
	weft_pool_destroy(&inbox->copies);
	weft_heap_destroy(&inbox->messages);
	weft_multimap_destroy(&inbox->origins);
	weft_multimap_destroy(&inbox->claimed);
	weft_multimap_destroy(&inbox->tracked);
	weft_multimap_destroy(&inbox->backlogged);
	weft_hash_destroy(&inbox->offers);
	free(inbox);
}

void weft_inbox_refill(struct weft_inbox *inbox)
{
	struct weft_recvq *queue = &inbox->recvq;

	inbox->refills++;
	inbox->low_water = weft_min(inbox->low_water, queue->depth - queue->chained);
	weft_recvq_flush(queue);
}

void weft_inbox_count(const struct weft_inbox *inbox, struct fi_weft_stats *stats)
{
	stats->srq_refills = inbox->refills;
	stats->srq_low_water = inbox->low_water;
	stats->unexpected_peak_messages = inbox->peak_messages;
	stats->unexpected_peak_bytes = inbox->peak_bytes;
}
