/* An endpoint's statistics, for the extension and for the log. */
#include "ext/stats.h"
#include "base/log.h"
#include "base/settings.h"
#include <inttypes.h>
#include <string.h>

_Static_assert((int)FI_WEFT_RAILS_MAX == (int)WEFT_RAILS_MAX, "each rail has its count");

static void add_port(struct fi_weft_stats *stats, const struct weft_further_port *port)
{
	uint64_t hits, misses;

	weft_cache_counts(port->cache, &hits, &misses);
	stats->cache_hits += hits;
	stats->cache_misses += misses;
	stats->pinned_bytes += port->device->pd.pinned;
}

static void collect(struct weft_ep *ep, struct fi_weft_stats *stats)
{
	struct weft_post_counts posts;

	if (ep->lock)
		weft_lock_enter(ep->lock);
	*stats = ep->stats;
	stats->gpu_direct_bytes = ep->gpu.direct;
	stats->gpu_moved_bytes = ep->gpu.moved;
	stats->gpu_copied_bytes = ep->gpu.copied;
	posts = ep->post_counts;
	if (ep->enabled && ep->class->count)
		ep->class->count(ep, stats, &posts);
	if (ep->lock)
		weft_lock_leave(ep->lock);

	stats->posts = posts.posts;
	stats->requests = posts.requests;
	stats->longest_chain = posts.longest_chain;
	stats->shm_channels = posts.shm_channels;
	stats->shm_requests = posts.shm_requests;
	stats->shm_bytes = posts.shm_bytes;
	weft_cache_counts(ep->domain->cache, &stats->cache_hits, &stats->cache_misses);
	stats->pinned_bytes = ep->domain->device->pd.pinned;
	for (size_t i = 0; i < ep->domain->further.count; i++)
		add_port(stats, &ep->domain->further.ports[i]);
}

static int stats_read(struct fid_ep *fid, struct fi_weft_stats *stats, size_t size)
{
	struct fi_weft_stats all;

	if (!fid || !stats)
		return -FI_EINVAL;
	collect(weft_handle_of(fid)->ep, &all);
	memset(stats, 0, size);
	memcpy(stats, &all, weft_min(size, sizeof(all)));
	return 0;
}

int weft_stats_open(struct weft_ep *ep, void **ops)
{
	static struct fi_weft_stats_ops table = { .size = sizeof(table), .read = stats_read };

	*ops = &table;
	return 0;
}

static void log_traffic(const char *name, struct fi_weft_traffic traffic)
{
	if (traffic.messages)
		weft_warn("stats: %s: %" PRIu64 " messages, %" PRIu64 " bytes", name,
			  traffic.messages, traffic.bytes);
}

static void log_rails(const struct weft_domain *domain, const struct fi_weft_stats *stats)
{
	log_traffic("stripes", stats->stripes);
	for (size_t i = 0; stats->rails > 1 && i < stats->rails; i++)
		weft_warn("stats: rail %zu, on %s: %" PRIu64 " bytes fetched", i,
			  i ? domain->further.ports[i - 1].device->port.device :
			      domain->port.device,
			  stats->rail_bytes[i]);
	if (stats->rail_failures)
		weft_warn("stats: further rails failed %" PRIu64 " times", stats->rail_failures);
}

void weft_stats_log(struct weft_ep *ep)
{
	struct fi_weft_stats s;

	if (!weft_settings.stats || !ep->enabled)
		return;
	collect(ep, &s);
	weft_warn("stats: endpoint %p on %s: %" PRIu64 " connects, %" PRIu64 " reconnects, %" PRIu64
		  " errors",
		  (void *)ep, ep->domain->port.device, s.connects, s.reconnects, s.errors);
	if (s.peak_connections)
		weft_warn("stats: queue pairs: at most %" PRIu64, s.peak_connections);
	if (s.idle_closes)
		weft_warn("stats: closed: %" PRIu64 " idle connections", s.idle_closes);
	log_traffic("eager", s.eager);
	log_traffic("rendezvous", s.rendezvous);
	log_traffic("copied", s.copied);
	log_traffic("received", s.received);
	log_traffic("write", s.write);
	log_traffic("read", s.read);
	log_traffic("device_atomic", s.device_atomic);
	log_traffic("target_atomic", s.target_atomic);
	log_rails(ep->domain, &s);
	weft_warn("stats: posts: %" PRIu64 ", of %" PRIu64 " requests; longest chain %" PRIu64,
		  s.posts, s.requests, s.longest_chain);
	if (s.shm_channels)
		weft_warn("stats: shared memory: %" PRIu64 " connections, %" PRIu64
			  " requests, %" PRIu64 " bytes",
			  s.shm_channels, s.shm_requests, s.shm_bytes);
	if (s.gpu_direct_bytes || s.gpu_moved_bytes || s.gpu_copied_bytes)
		weft_warn("stats: GPU memory: %" PRIu64 " bytes direct, %" PRIu64
			  " moved by the card, %" PRIu64 " copied",
			  s.gpu_direct_bytes, s.gpu_moved_bytes, s.gpu_copied_bytes);
	weft_warn("stats: FI_EAGAIN: send queue %" PRIu64 ", receive queue %" PRIu64
		  ", credit %" PRIu64 ", connecting %" PRIu64,
		  s.again_send_queue, s.again_receive_queue, s.again_credit, s.again_connecting);
	weft_warn("stats: SRQ: %" PRIu64 " refills, low water %" PRIu64
		  "; unexpected peak: %" PRIu64 " messages, %" PRIu64 " bytes",
		  s.srq_refills, s.srq_low_water, s.unexpected_peak_messages,
		  s.unexpected_peak_bytes);
	weft_warn("stats: domain: %" PRIu64 " cache hits, %" PRIu64 " misses, %" PRIu64
		  " bytes pinned",
		  s.cache_hits, s.cache_misses, s.pinned_bytes);
}
