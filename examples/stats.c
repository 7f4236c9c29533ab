/* Statistics: send short and long messages, then ask the endpoint how they went. */
#include "common.h"

#include <inttypes.h>
#include <rdma/fi_ext_weft.h>
#include <stdio.h>

static const size_t sizes[] = { 8, 8, 1000, 1 << 20, 1 << 20 };
static char buffer[1 << 20];

enum { MESSAGES = sizeof(sizes) / sizeof(*sizes) };

static void print_traffic(const char *protocol, struct fi_weft_traffic traffic)
{
	printf("%-10s %" PRIu64 " messages, %" PRIu64 " bytes\n", protocol, traffic.messages,
	       traffic.bytes);
}

static void print_stats(struct fid_ep *ep)
{
	struct fi_weft_stats_ops *ops;
	struct fi_weft_stats stats;

	CHECK(fi_open_ops(&ep->fid, FI_WEFT_STATS_OPS, 0, (void **)&ops, NULL));
	CHECK(ops->read(ep, &stats, sizeof(stats)));
	EXPECT(stats.eager.messages + stats.rendezvous.messages + stats.copied.messages ==
	       MESSAGES);
	print_traffic("eager", stats.eager);
	print_traffic("rendezvous", stats.rendezvous);
	print_traffic("copied", stats.copied);
	printf("%" PRIu64 " requests in %" PRIu64 " posts; %" PRIu64 " cache hits; %" PRIu64
	       " bytes pinned\n",
	       stats.requests, stats.posts, stats.cache_hits, stats.pinned_bytes);
	printf("%" PRIu64 " requests through shared memory\n", stats.shm_requests);
}

int main(void)
{
	struct process self;

	start(&self, 2, 0);
	for (int i = 0; i < MESSAGES; i++) {
		if (self.rank)
			hear(&self, buffer, sizeof(buffer));
		else
			tell(&self, 1, buffer, sizes[i]);
	}
	if (!self.rank)
		print_stats(self.ep);
	finish(&self);
	return 0;
}
