/* Opens and closes an rx context, and keeps its SRQ filled. */
#include "proto/rx.h"
#include "base/log.h"
#include "base/settings.h"
#include "proto/arrive.h"
#include "proto/op.h"
#include "proto/receive.h"
#include <stdlib.h>

enum { BUFFERS_MIN = 16, BUFFERS_PER_BOUNCE = 4, REFILLS_PER_ROUND = 8 };

static int pin(struct weft_rx *rx, size_t count)
{
	struct weft_device *device = &rx->domain->device;
	int err = weft_region_alloc(&rx->buffers, device, count * rx->buffer_size);

	if (err)
		return err;
	err = weft_staging_open(&rx->staging, device, count / BUFFERS_PER_BOUNCE,
				rx->buffer_size);
	if (err)
		weft_region_free(&rx->buffers, device);
	return err;
}

static int pin_as_many(struct weft_rx *rx, size_t *count)
{
	size_t asked = *count, size = rx->buffer_size;
	int err = pin(rx, asked);

	if (err && weft_cache_trim())
		err = pin(rx, asked);
	while (err == -FI_ENOMEM && *count / 2 >= BUFFERS_MIN) {
		*count /= 2;
		err = pin(rx, *count);
	}
	if (err)
		weft_region_explain(&rx->domain->device, err,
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

static int fill(struct weft_rx *rx, size_t count)
{
	struct weft_recvq *queue = &rx->recvq;
	int err = weft_recvq_open(queue, rx->engine, count, 1, true, weft_arrive, rx);

	if (err)
		return err;
	weft_recvq_reap_with(queue, weft_arrive_reap);
	for (size_t i = 0; i < count; i++) {
		struct weft_recv *recv = weft_recvq_take(queue);
		uintptr_t buffer = rx->buffers.start + i * rx->buffer_size;

		recv->slot.context = (void *)buffer;
		recv->sge[0] = (struct ibv_sge){ buffer, (uint32_t)rx->buffer_size,
						 rx->buffers.lkey };
		recv->wr.num_sge = 1;
		weft_recvq_chain(queue, recv);
	}
	weft_recvq_flush(queue);
	rx->refill_batch = weft_max(1, count / REFILLS_PER_ROUND);
	rx->low_water = count;
	return 0;
}

int weft_rx_open(struct weft_rx **opened, struct weft_domain *domain, size_t buffers,
		    struct weft_cq *cq)
{
	struct weft_rx *rx = calloc(1, sizeof(*rx));
	size_t count = weft_min(buffers, domain->device.limits.max_srq_wr);
	int err;

	if (!rx)
		return -FI_ENOMEM;
	rx->domain = domain;
	rx->buffer_size = weft_settings.buffer_size;
	for (size_t i = 0; i < WEFT_SPACES; i++)
		weft_match_init(&rx->match[i]);
	weft_pool_init(&rx->receives, sizeof(struct weft_receive));
	weft_pool_init(&rx->ops, sizeof(struct weft_op));
	weft_pool_init(&rx->copies, WEFT_COPY_MAX);
	weft_heap_init(&rx->messages);
	weft_list_init(&rx->members);
	weft_multimap_init(&rx->origins);
	weft_multimap_init(&rx->claimed);
	weft_multimap_init(&rx->tracked);
	weft_list_init(&rx->throttled);
	weft_multimap_init(&rx->backlogged);
	weft_hash_init(&rx->offers);

	err = pin_as_many(rx, &count);
	if (!err)
		err = cq ? weft_cq_engine(cq, &rx->engine) :
			   weft_domain_engine(domain, count, &rx->engine);
	if (!err) {
		weft_lock_enter(rx->engine->lock);
		err = fill(rx, count);
		weft_lock_leave(rx->engine->lock);
	}
	if (err)
		weft_rx_close(rx);
	else
		*opened = rx;
	return err;
}

void weft_rx_close(struct weft_rx *rx)
{
	if (rx->engine) {
		weft_lock_enter(rx->engine->lock);
		weft_recvq_close(&rx->recvq);
		weft_lock_leave(rx->engine->lock);
		weft_engine_put(rx->engine);
	}
	weft_staging_close(&rx->staging);
	weft_region_free(&rx->buffers, &rx->domain->device);
	for (size_t i = 0; i < WEFT_SPACES; i++)
		weft_match_destroy(&rx->match[i]);
	weft_pool_destroy(&rx->receives);
	weft_pool_destroy(&rx->ops);
	weft_pool_destroy(&rx->copies);
	weft_heap_destroy(&rx->messages);
	weft_multimap_destroy(&rx->origins);
	weft_multimap_destroy(&rx->claimed);
	weft_multimap_destroy(&rx->tracked);
	weft_multimap_destroy(&rx->backlogged);
	weft_hash_destroy(&rx->offers);
	free(rx);
}

void weft_rx_refill(struct weft_rx *rx)
{
	struct weft_recvq *queue = &rx->recvq;

	rx->refills++;
	rx->low_water = weft_min(rx->low_water, queue->depth - queue->chained);
	weft_recvq_flush(queue);
}

void weft_rx_count(const struct weft_rx *rx, struct fi_weft_stats *stats)
{
	stats->srq_refills = rx->refills;
	stats->srq_low_water = rx->low_water;
	stats->unexpected_peak_messages = rx->peak_messages;
	stats->unexpected_peak_bytes = rx->peak_bytes;
}
