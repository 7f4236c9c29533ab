/* Opens and closes an rx context. */
#include "proto/rx.h"
#include "proto/arrive.h"
#include "proto/gpu/gpu.h"
#include "proto/op.h"
#include "proto/receive.h"
#include <stdlib.h>

int weft_rx_open_on(struct weft_rx **opened, struct weft_domain *domain, struct weft_loop *loop,
		    const struct weft_rail_counts *counts)
{
	struct weft_rx *rx = calloc(1, sizeof(*rx));

	if (!rx)
		return -FI_ENOMEM;
	rx->domain = domain;
	rx->loop = weft_loop_hold(loop);
	rx->counts = counts;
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
	weft_list_init(&rx->gpu_pieces);
	weft_multimap_init(&rx->backlogged);
	weft_hash_init(&rx->offers);
	*opened = rx;
	return 0;
}

int weft_rx_open(struct weft_rx **rx, struct weft_domain *domain, size_t buffers, bool shm)
{
	struct weft_loop *loop;
	struct weft_rail *rail;
	int err = weft_domain_loop(domain, buffers, &loop);

	if (err)
		return err;
	rail = weft_loop_rail(loop);
	rail->deliver = weft_arrive;
	err = rail->transport->start_rail(rail);
	if (!err)
		err = weft_rx_open_on(rx, domain, loop, &rail->counts);
	if (!err && shm)
		(*rx)->local = weft_domain_local_rail(domain, loop, weft_arrive);
	if (!err)
		(*rx)->further_count =
			weft_further_add_rails(&domain->further, loop, (*rx)->further);
	weft_loop_put(loop);
	return err;
}

void weft_rx_close(struct weft_rx *rx)
{
	weft_loop_put(rx->loop);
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
	weft_gpu_free_pieces(rx);
	free(rx);
}

void weft_rx_count(const struct weft_rx *rx, struct fi_weft_stats *stats)
{
	stats->srq_refills = rx->counts->refills;
	stats->srq_low_water = rx->counts->low_water;
	stats->unexpected_peak_messages = rx->peak_messages;
	stats->unexpected_peak_bytes = rx->peak_bytes;
}
