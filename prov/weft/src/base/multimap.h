/*
 * An intrusive hash table for keys that repeat. Entries with one key keep their order, and any
 * entry is removed in constant time. Not locked; must not be moved.
 */
#ifndef WEFT_BASE_MULTIMAP_H
#define WEFT_BASE_MULTIMAP_H

#include "base/hash.h"
#include "base/list.h"

struct weft_multimap_node {
	struct weft_list link;
	uint64_t key;
};

struct weft_multimap {
	struct weft_list *buckets;
	size_t mask;
	size_t count;
	struct weft_list first_bucket; /* so that an empty table allocates nothing */
};

void weft_multimap_init(struct weft_multimap *map);

/* Forgets every entry, and leaves the table empty and ready for use. */
void weft_multimap_destroy(struct weft_multimap *map);

/* Adds the newest entry of its key. Can't fail: without memory to grow, searches get longer. */
void weft_multimap_insert(struct weft_multimap *map, struct weft_multimap_node *node, uint64_t key);

/* A large table gives its memory back when its last entry goes. */
void weft_multimap_remove(struct weft_multimap *map, struct weft_multimap_node *node);

static inline struct weft_list *weft_multimap_bucket(const struct weft_multimap *map, uint64_t key)
{
	return &map->buckets[weft_hash_mix(key) & map->mask];
}

/* The first entry with this key from `at` on, in the key's bucket. */
static inline struct weft_multimap_node *weft_multimap_seek(const struct weft_list *bucket,
							    struct weft_list *at, uint64_t key)
{
	for (; at != bucket; at = at->next) {
		struct weft_multimap_node *node =
			weft_container(at, struct weft_multimap_node, link);

		if (node->key == key)
			return node;
	}
	return NULL;
}

/* The oldest entry with this key, or NULL. */
static inline struct weft_multimap_node *weft_multimap_first(const struct weft_multimap *map,
							     uint64_t key)
{
	const struct weft_list *bucket = weft_multimap_bucket(map, key);

	return weft_multimap_seek(bucket, bucket->next, key);
}

/* The next newer entry with the same key, or NULL. */
static inline struct weft_multimap_node *weft_multimap_next(const struct weft_multimap *map,
							    const struct weft_multimap_node *node)
{
	return weft_multimap_seek(weft_multimap_bucket(map, node->key), node->link.next, node->key);
}

/* Visits the entries of one key, oldest first. The body may return, but not remove or break. */
#define weft_multimap_each(map, key, type, member, entry) \
	for (struct weft_multimap_node *node_ = weft_multimap_first(map, key); node_; \
	     node_ = weft_multimap_next(map, node_)) \
		for (type *entry = weft_container(node_, type, member), *once_ = entry; once_; \
		     once_ = NULL)

#endif
