/* The table of the regions that peers may reach. */
#include "mem/region.h"

void weft_pd_init(struct weft_pd *pd, const char *name)
{
	pd->name = name;
	atomic_init(&pd->pinned, 0);
	pthread_mutex_init(&pd->lock, NULL);
	weft_hash_init(&pd->regions);
	weft_hash_init(&pd->gpu.regions);
	weft_list_init(&pd->gpu.all);
}

void weft_pd_destroy(struct weft_pd *pd)
{
	weft_hash_destroy(&pd->regions);
	weft_hash_destroy(&pd->gpu.regions);
	pthread_mutex_destroy(&pd->lock);
}

void weft_pd_lock(struct weft_pd *pd)
{
	pthread_mutex_lock(&pd->lock);
}

void weft_pd_unlock(struct weft_pd *pd)
{
	pthread_mutex_unlock(&pd->lock);
}

void weft_pd_expose(struct weft_pd *pd, struct weft_region *region)
{
	if (!region->len)
		return;
	weft_pd_lock(pd);
	weft_hash_insert(&pd->regions, &region->by_key, region->rkey);
	weft_pd_unlock(pd);
}

void weft_pd_hide(struct weft_pd *pd, struct weft_region *region)
{
	if (!region->len)
		return;
	weft_pd_lock(pd);
	weft_hash_remove(&pd->regions, &region->by_key);
	weft_pd_unlock(pd);
}

WEFT_INLINE struct weft_region *find(struct weft_pd *pd, uint64_t key)
{
	struct weft_hash_node *node = weft_hash_find(&pd->regions, key);

	return node ? weft_container(node, struct weft_region, by_key) : NULL;
}

/* A key that the card has is found with or without its high half, as the card finds it. */
struct weft_region *weft_pd_find_gpu(struct weft_pd *pd, uint64_t key)
{
	struct weft_hash_node *node =
		weft_hash_find(&pd->gpu.regions, (uint32_t)key ? (uint32_t)key : key);

	return node ? weft_container(node, struct weft_region, by_key) : NULL;
}

struct weft_region *weft_pd_find(struct weft_pd *pd, uint64_t key)
{
	struct weft_region *region = find(pd, key);

	return region ? region : weft_pd_find_gpu(pd, key);
}

bool weft_pd_grants(struct weft_pd *pd, uint64_t key, uint64_t addr, size_t len, uint64_t access)
{
	const struct weft_region *region = find(pd, key);

	/* Devices don't look at the key of an empty transfer either. */
	return !len || (region && !(access & ~region->access) && addr == (uintptr_t)addr &&
			weft_region_holds(region, (uintptr_t)addr, len));
}
