/* Insertion, removal and growth of a hash table. */
#include "base/hash.h"
#include <stdlib.h>

enum { FIRST_SIZE = 16 };

void weft_hash_init(struct weft_hash *hash)
{
	*hash = (struct weft_hash){ .buckets = &hash->first_bucket };
}

void weft_hash_destroy(struct weft_hash *hash)
{
	if (hash->buckets != &hash->first_bucket)
		free(hash->buckets);
	weft_hash_init(hash);
}

static void push(struct weft_hash_node **buckets, size_t mask, struct weft_hash_node *node)
{
	struct weft_hash_node **bucket = &buckets[weft_hash_mix(node->key) & mask];

	node->next = *bucket;
	*bucket = node;
}

static void grow(struct weft_hash *hash)
{
	size_t size = weft_max(FIRST_SIZE, 2 * (hash->mask + 1));
	struct weft_hash_node **buckets = calloc(size, sizeof(void *));

	if (!buckets)
		return;
	for (size_t i = 0; i <= hash->mask; i++) {
		while (hash->buckets[i]) {
			struct weft_hash_node *node = hash->buckets[i];

			hash->buckets[i] = node->next;
			push(buckets, size - 1, node);
		}
	}
	if (hash->buckets != &hash->first_bucket)
		free(hash->buckets);
	hash->buckets = buckets;
	hash->mask = size - 1;
}

void weft_hash_insert(struct weft_hash *hash, struct weft_hash_node *node, uint64_t key)
{
	if (2 * hash->count > hash->mask + 1)
		grow(hash);
	node->key = key;
	push(hash->buckets, hash->mask, node);
	hash->count++;
}

void weft_hash_remove(struct weft_hash *hash, struct weft_hash_node *node)
{
	struct weft_hash_node **at = &hash->buckets[weft_hash_mix(node->key) & hash->mask];

	while (*at != node)
		at = &(*at)->next;
	*at = node->next;
	hash->count--;
}

/* FNV-1a. */
uint64_t weft_hash_bytes(const void *data, size_t len)
{
	const uint8_t *bytes = data;
	uint64_t key = 0xcbf29ce484222325ULL;

	for (size_t i = 0; i < len; i++)
		key = (key ^ bytes[i]) * 0x100000001b3ULL;
	return key;
}
