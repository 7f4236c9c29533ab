/* The domain: one device, with the threading and progress rules of everything opened on it. */
#ifndef WEFT_API_DOMAIN_DOMAIN_H
#define WEFT_API_DOMAIN_DOMAIN_H

#include "api/completion/trigger.h"
#include "api/domain/fabric.h"
#include "api/domain/further.h"
#include "api/domain/region_events.h"
#include "api/info/info.h"
#include "mem/cache.h"
#include "transport/transport.h"

struct weft_domain {
	struct fid_domain fid;
	struct weft_fabric *fabric;
	struct fi_info *info; /* a copy of the one that opened it */
	struct weft_port port;
	struct weft_device *device;
	struct weft_cache *cache;
	struct weft_further_ports further;
	/* FI_THREAD_DOMAIN with manual progress: `lock` serves every loop and CQ. */
	bool serial;
	atomic_bool serial_in_use; /* a CQ, a counter or a loop has been built on that */
	struct weft_lock lock;
	bool automatic; /* FI_PROGRESS_AUTO for data */
	bool trust_desc; /* a desc that isn't NULL is ours: by its mr_mode, or API 1.22 and later */
	bool hmem; /* it was opened with FI_HMEM, so descriptors and keys may be a GPU's */
	bool device_atomics; /* the device, not the CPU, acts on our 64-bit integers */
	struct weft_eq *_Atomic eq; /* for device events, and endpoints with none; may be NULL */
	bool reports_regions; /* each registration gives that EQ an FI_MR_COMPLETE */
	atomic_uint_least64_t errors_read; /* from its CQs, by the application */
	pthread_mutex_t wake_lock; /* held to wake a dormant endpoint; before any other lock */
	struct weft_region_events region_events;
	struct weft_triggers triggers;
	atomic_uint users;
};

int weft_domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **domain,
		     void *context);

/* Whether its choice of actor for atomics allows the order that an info promises. */
bool weft_domain_keeps_order(const struct weft_domain *domain, const struct fi_info *info);

/* Checks, with a log line, that the domain can serve an endpoint or a context with this info. */
int weft_domain_check(const struct weft_domain *domain, const struct fi_info *info);

/* Takes locks from now on, whatever the threading model, unless it is too late for that. */
void weft_domain_expect_threads(struct weft_domain *domain);

/* With no lock held: opens a loop of the domain, with a rail of its device and these buffers. */
int weft_domain_loop(struct weft_domain *domain, size_t buffers, struct weft_loop **loop);

/*
 * Adds a rail for shared memory to such a loop, to hand packets to `deliver`, or with NULL only to
 * listen. Returns NULL if the domain has no other transport. If the rail can't be opened, it logs
 * the reason and returns NULL.
 */
struct weft_rail *weft_domain_local_rail(struct weft_domain *domain, struct weft_loop *loop,
					 weft_deliver *deliver);

/* Allocates a region for reads, dropping idle cache entries if it must. Logs why it fails. */
int weft_domain_alloc_region(struct weft_domain *domain, struct weft_region *region, size_t len,
			     const char *purpose, const char *setting);

/* Whether it has no device, and so reaches only the processes of this host. */
static inline bool weft_domain_is_local(const struct weft_domain *domain)
{
	return domain->port.transport && domain->port.transport == weft_transports.local;
}

#endif
