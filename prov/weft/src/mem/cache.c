/*
 * The registration cache. An entry covers just the pages of the buffer that made it: a neighbouring
 * page may be on its way out, since madvise sends its event before it drops the pages. No kept
 * entry lies within another, so one array holds them in order of both start and end.
 */
#include "mem/cache.h"
#include "base/fork.h"
#include "base/log.h"
#include "base/service.h"
#include "base/settings.h"
#include "mem/monitor.h"
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#define LOCAL_WRITE (FI_RECV | FI_READ)

struct entry {
	struct weft_region region;
	struct weft_list link; /* while it has no users: among the idle, or on its way out */
	size_t users;
	bool kept;
};

enum watching { NOT_YET, WATCHING, UNABLE };

struct weft_cache {
	pthread_mutex_t lock; /* not held while the device registers or deregisters */
	struct weft_pd *pd;
	struct weft_monitor_reader reader;
	struct weft_watch tick;
	_Atomic enum watching watching;
	atomic_bool forked; /* since the entries were last checked */
	struct entry **entries;
	size_t count, room, bytes;
	size_t max_count, max_bytes, page_size;
	struct weft_list idle; /* least recently used first */
	struct weft_list dropped; /* to be deregistered by the next unlock */
	atomic_uint_least64_t hits, misses;
	struct weft_list link;
};

/* The locked-memory limit is the whole process's, so trimming concerns every cache in it. */
static struct weft_list caches = { &caches, &caches };
static pthread_mutex_t caches_lock = PTHREAD_MUTEX_INITIALIZER;
static bool swept; /* a tick has made room since the last trim */

static void lock_caches(void)
{
	pthread_mutex_lock(&caches_lock);
}

static void unlock_caches(void)
{
	pthread_mutex_unlock(&caches_lock);
}

static uintptr_t end_of(const struct entry *entry)
{
	return entry->region.start + entry->region.len;
}

static void destroy(struct weft_cache *cache, struct entry *entry)
{
	weft_region_close(&entry->region);
	free(entry);
}

static void unlock(struct weft_cache *cache)
{
	struct weft_list dropped;

	weft_list_move(&dropped, &cache->dropped);
	pthread_mutex_unlock(&cache->lock);
	weft_list_each (&dropped, struct entry, link, entry)
		destroy(cache, entry);
}

/* The index of the first entry that ends at or after `end`. */
static size_t seek(const struct weft_cache *cache, uintptr_t end)
{
	size_t low = 0, high = cache->count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (end_of(cache->entries[middle]) < end)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* Stops keeping the entries from `first` up to `last`. Those in use go with their last user. */
static void drop(struct weft_cache *cache, size_t first, size_t last)
{
	if (first == last)
		return;
	for (size_t i = first; i < last; i++) {
		struct entry *entry = cache->entries[i];

		entry->kept = false;
		cache->bytes -= entry->region.len;
		if (!entry->users) {
			weft_list_unlink(&entry->link);
			weft_list_append(&cache->dropped, &entry->link);
		}
	}
	memmove(&cache->entries[first], &cache->entries[last],
		(cache->count - last) * sizeof(struct entry *));
	cache->count -= last - first;
}

static bool drop_oldest(struct weft_cache *cache)
{
	size_t at;

	if (weft_list_empty(&cache->idle))
		return false;
	at = seek(cache, end_of(weft_list_first(&cache->idle, struct entry, link)));
	drop(cache, at, at + 1);
	return true;
}

static void drop_stale(struct weft_cache *cache)
{
	struct weft_span span;

	if (unlikely(cache->forked) && atomic_exchange(&cache->forked, false))
		drop(cache, 0, cache->count);
	while (weft_monitor_next(&cache->reader, &span)) {
		size_t first = seek(cache, span.start + 1), last = first;

		while (last < cache->count && cache->entries[last]->region.start < span.end)
			last++;
		drop(cache, first, last);
	}
}

/* Drops the entries that lie within the span, and any that it lies within. */
static void drop_nested(struct weft_cache *cache, struct weft_span span)
{
	size_t first = seek(cache, span.end), last = first;

	while (last < cache->count && (cache->entries[last]->region.start <= span.start ||
				       end_of(cache->entries[last]) == span.end))
		last++;
	while (first && cache->entries[first - 1]->region.start >= span.start)
		first--;
	drop(cache, first, last);
}

static bool make_room(struct weft_cache *cache, size_t len)
{
	size_t room = weft_max(2 * cache->room, 16);
	struct entry **entries;

	while (cache->count >= cache->max_count || len > cache->max_bytes - cache->bytes) {
		if (!drop_oldest(cache))
			return false;
	}
	if (cache->count < cache->room)
		return true;
	entries = reallocarray(cache->entries, room, sizeof(struct entry *));
	if (!entries)
		return false;
	cache->entries = entries;
	cache->room = room;
	return true;
}

static void keep(struct weft_cache *cache, struct entry *entry)
{
	pthread_mutex_lock(&cache->lock);
	drop_stale(cache);
	drop_nested(cache, (struct weft_span){ entry->region.start, end_of(entry) });
	if (make_room(cache, entry->region.len)) {
		size_t at = seek(cache, end_of(entry));

		memmove(&cache->entries[at + 1], &cache->entries[at],
			(cache->count++ - at) * sizeof(struct entry *));
		cache->entries[at] = entry;
		cache->bytes += entry->region.len;
		entry->kept = true;
	}
	unlock(cache);
}

static struct entry *covering(const struct weft_cache *cache, struct weft_span span)
{
	size_t at = seek(cache, span.end);

	if (at == cache->count || cache->entries[at]->region.start > span.start)
		return NULL;
	return cache->entries[at];
}

static struct entry *look_up(struct weft_cache *cache, struct weft_span span, uint64_t access)
{
	struct entry *entry;

	if (!weft_monitor_settle(&cache->reader))
		return NULL;
	pthread_mutex_lock(&cache->lock);
	drop_stale(cache);
	entry = covering(cache, span);
	if (entry && access & ~entry->region.access)
		entry = NULL;
	if (entry && !entry->users++)
		weft_list_unlink(&entry->link);
	unlock(cache);
	if (!entry || likely(weft_monitor_confirm(span)))
		return entry;
	weft_cache_unpin(cache, &entry->region);
	return NULL;
}

/* Unpins what has been unmapped, though the application may never pin anything again. */
static void sweep(struct weft_watch *watch)
{
	struct weft_cache *cache = weft_container(watch, struct weft_cache, tick);

	if (cache->watching != WATCHING)
		return;
	lock_caches();
	pthread_mutex_lock(&cache->lock);
	drop_stale(cache);
	swept |= !weft_list_empty(&cache->dropped);
	unlock(cache);
	unlock_caches();
}

/* The first caller opens the monitor. Any that come meanwhile do without the cache. */
static bool is_watching(struct weft_cache *cache)
{
	enum watching state = cache->watching;
	int err;

	if (likely(state != NOT_YET) ||
	    !atomic_compare_exchange_strong(&cache->watching, &state, UNABLE))
		return state == WATCHING;
	err = weft_monitor_open(&cache->reader);
	if (err)
		weft_info(
			"cannot use userfaultfd (%s), so buffers are registered for each transfer",
			strerror(-err));
	else
		cache->watching = WATCHING;
	return !err;
}

/* Finds a buffer's pages, and returns whether an entry for them could be kept. */
static bool may_keep(struct weft_cache *cache, uintptr_t start, size_t len, struct weft_span *pages)
{
	uintptr_t mask = cache->page_size - 1;

	if (!len || len > cache->max_bytes || start + len + mask < start)
		return false;
	*pages = (struct weft_span){ start & ~mask, (start + len + mask) & ~mask };
	return pages->end - pages->start <= cache->max_bytes && is_watching(cache);
}

static int open_region(struct weft_cache *cache, struct weft_region *region, uintptr_t start,
		       size_t len, uint64_t access)
{
	int err = weft_region_open(region, cache->pd, (void *)start, len, access);

	if (err && err != -FI_EFAULT && weft_cache_trim())
		err = weft_region_open(region, cache->pd, (void *)start, len, access);
	return err;
}

/* Most buffers that are asked for so were never kept, and a miss makes no system call. */
static int pin_if_kept(struct weft_cache *cache, uintptr_t start, size_t len,
		       struct weft_region **region)
{
	struct entry *entry = NULL;
	struct weft_span pages;
	bool likely_kept;

	if (cache->watching != WATCHING || !may_keep(cache, start, len, &pages))
		return -FI_ENOENT;
	pthread_mutex_lock(&cache->lock);
	likely_kept = covering(cache, pages);
	pthread_mutex_unlock(&cache->lock);
	if (likely_kept)
		entry = look_up(cache, pages, 0);
	if (!entry)
		return -FI_ENOENT;
	atomic_fetch_add_explicit(&cache->hits, 1, memory_order_relaxed);
	*region = &entry->region;
	return 0;
}

/* A region whose key a peer has seen would let that peer in for as long as it was kept. */
static bool is_kept(const struct weft_cache *cache, enum weft_pin_use use)
{
	if (use == WEFT_PIN_EXPOSED)
		return weft_settings.keep_keys;
	return use != WEFT_PIN_SINK || !cache->pd->exposes_sinks;
}

static int pin(struct weft_cache *cache, const void *buf, size_t len, enum weft_pin_use use,
	       struct weft_region **region)
{
	static const uint64_t access[] = {
		[WEFT_PIN_SOURCE] = 0,
		[WEFT_PIN_SINK] = LOCAL_WRITE,
		[WEFT_PIN_EXPOSED] = FI_REMOTE_READ,
	};
	struct weft_span pages;
	uint64_t remote = access[use] & FI_REMOTE_READ;
	bool keeping = is_kept(cache, use) && may_keep(cache, (uintptr_t)buf, len, &pages);
	struct entry *entry = keeping ? look_up(cache, pages, remote) : NULL;
	int err;

	atomic_fetch_add_explicit(entry ? &cache->hits : &cache->misses, 1, memory_order_relaxed);
	if (entry) {
		*region = &entry->region;
		return 0;
	}
	entry = calloc(1, sizeof(*entry));
	if (!entry)
		return -FI_ENOMEM;
	entry->users = 1;
	keeping = keeping && weft_monitor_watch(&cache->reader, pages);
	if (keeping)
		err = open_region(cache, &entry->region, pages.start, pages.end - pages.start,
				  remote | (cache->pd->exposes_sinks ? FI_RECV : LOCAL_WRITE));
	else
		err = open_region(cache, &entry->region, (uintptr_t)buf, len, access[use]);
	if (err) {
		free(entry);
		return err;
	}
	if (keeping)
		keep(cache, entry);
	*region = &entry->region;
	return 0;
}

int weft_cache_pin(struct weft_cache *cache, const void *buf, size_t len, enum weft_pin_use use,
		   struct weft_region **region)
{
	if (use == WEFT_PIN_KEPT_SOURCE)
		return pin_if_kept(cache, (uintptr_t)buf, len, region);
	return pin(cache, buf, len, use, region);
}

void weft_cache_unpin(struct weft_cache *cache, struct weft_region *region)
{
	struct entry *entry = weft_container(region, struct entry, region);

	pthread_mutex_lock(&cache->lock);
	if (!--entry->users)
		weft_list_append(entry->kept ? &cache->idle : &cache->dropped, &entry->link);
	unlock(cache);
}

/* With the caches locked. */
static bool drop_all_idle(void)
{
	bool any = false;

	weft_list_each (&caches, struct weft_cache, link, each) {
		pthread_mutex_lock(&each->lock);
		while (drop_oldest(each))
			any = true;
		unlock(each);
	}
	return any;
}

bool weft_cache_trim(void)
{
	bool any;

	lock_caches();
	any = drop_all_idle() || swept;
	swept = false;
	unlock_caches();
	return any;
}

/* A child gets a copy of each pinned page, or after ibv_fork_init no such page at all. */
static void empty_caches(void)
{
	lock_caches();
	drop_all_idle();
}

/* Before Linux 5.12, a parent that writes to a pinned page is given a copy of it. */
static void doubt_caches(void)
{
	weft_list_each (&caches, struct weft_cache, link, cache)
		cache->forked = true;
	unlock_caches();
}

/* The registrations that a child inherits are still its parent's. */
static void forget_caches(void)
{
	weft_list_each (&caches, struct weft_cache, link, cache)
		weft_list_remove(&cache->link);
	swept = false;
	unlock_caches();
}

WEFT_AT_FORK(WEFT_FORK_CACHES, empty_caches, doubt_caches, forget_caches)

void weft_cache_counts(struct weft_cache *cache, uint64_t *hits, uint64_t *misses)
{
	*hits = cache->hits;
	*misses = cache->misses;
}

/* Leaves half of a limit on locked memory to queues and to other libraries, which can't trim us. */
static size_t byte_limit(void)
{
	struct rlimit limit;

	if (!weft_settings.mr_cache_count)
		return 0;
	if (!geteuid() || getrlimit(RLIMIT_MEMLOCK, &limit) || limit.rlim_cur == RLIM_INFINITY)
		return weft_settings.mr_cache_size;
	return weft_min(weft_settings.mr_cache_size, limit.rlim_cur / 2);
}

int weft_cache_open(struct weft_cache **result, struct weft_pd *pd)
{
	struct weft_cache *cache = calloc(1, sizeof(*cache));
	int err;

	if (!cache)
		return -FI_ENOMEM;
	pthread_mutex_init(&cache->lock, NULL);
	cache->pd = pd;
	cache->max_count = weft_settings.mr_cache_count;
	cache->max_bytes = byte_limit();
	cache->page_size = (size_t)sysconf(_SC_PAGESIZE);
	weft_list_init(&cache->idle);
	weft_list_init(&cache->dropped);
	err = weft_service_watch(&cache->tick, -1, sweep);
	if (err) {
		pthread_mutex_destroy(&cache->lock);
		free(cache);
		return err;
	}

	lock_caches();
	weft_list_append(&caches, &cache->link);
	unlock_caches();
	*result = cache;
	return 0;
}

void weft_cache_confine(struct weft_cache *cache, size_t bytes)
{
	pthread_mutex_lock(&cache->lock);
	if (!cache->count && bytes < cache->max_bytes)
		cache->max_bytes = bytes;
	pthread_mutex_unlock(&cache->lock);
}

void weft_cache_close(struct weft_cache *cache)
{
	weft_service_unwatch(&cache->tick);
	lock_caches();
	weft_list_remove(&cache->link);
	unlock_caches();

	pthread_mutex_lock(&cache->lock);
	drop(cache, 0, cache->count);
	unlock(cache);
	weft_monitor_close(&cache->reader);
	pthread_mutex_destroy(&cache->lock);
	free(cache->entries);
	free(cache);
}
