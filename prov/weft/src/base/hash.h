/* An intrusive hash table with 64-bit keys, which may repeat. Not locked; must not be moved. */
#ifndef WEFT_BASE_HASH_H
#define WEFT_BASE_HASH_H

#include "base/util.h"

struct weft_hash_node {
	struct weft_hash_node *next;
	uint64_t key;
};

struct weft_hash {
	struct weft_hash_node **buckets;
	size_t mask;
	size_t count;
	struct weft_hash_node *first_bucket; /* so that an empty table allocates nothing */
};

void weft_hash_init(struct weft_hash *hash);
void weft_hash_destroy(struct weft_hash *hash);

/* Can't fail: without memory to grow, the chains get longer. */
void weft_hash_insert(struct weft_hash *hash, struct weft_hash_node *node, uint64_t key);
void weft_hash_remove(struct weft_hash *hash, struct weft_hash_node *node);

/* A key for data that is wider than one. Callers compare the data of each node that they find. */
uint64_t weft_hash_bytes(const void *data, size_t len);

static inline size_t weft_hash_mix(uint64_t key)
{
	return (key ^ key >> 32) * 0x9e3779b97f4a7c15ULL >> 32;
}

/* The first node with this key, from `node` on along its chain. */
static inline struct weft_hash_node *weft_hash_seek(struct weft_hash_node *node, uint64_t key)
{
	while (node && node->key != key)
		node = node->next;
	return node;
}

static inline struct weft_hash_node *weft_hash_find(const struct weft_hash *hash, uint64_t key)
{
	return weft_hash_seek(hash->buckets[weft_hash_mix(key) & hash->mask], key);
}

#endif
