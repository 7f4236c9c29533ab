/* Insertion, removal and growth of a multimap. */
#include "base/multimap.h"
#include <stdlib.h>

enum { FIRST_SIZE = 16, KEPT_SIZE = 1024 };

void weft_multimap_init(struct weft_multimap *map)
{
	*map = (struct weft_multimap){ .buckets = &map->first_bucket };
	weft_list_init(&map->first_bucket);
}

void weft_multimap_destroy(struct weft_multimap *map)
{
	if (map->buckets != &map->first_bucket)
		free(map->buckets);
	weft_multimap_init(map);
}

static void grow(struct weft_multimap *map)
{
	size_t old_size = map->mask + 1, size = weft_max(FIRST_SIZE, 2 * old_size);
	struct weft_list *old = map->buckets, *buckets = calloc(size, sizeof(*buckets));

	if (!buckets)
		return;
	for (size_t i = 0; i < size; i++)
		weft_list_init(&buckets[i]);
	map->buckets = buckets;
	map->mask = size - 1;
	for (size_t i = 0; i < old_size; i++) {
		weft_list_each (&old[i], struct weft_multimap_node, link, node)
			weft_list_append(weft_multimap_bucket(map, node->key), &node->link);
	}
	if (old != &map->first_bucket)
		free(old);
}

void weft_multimap_insert(struct weft_multimap *map, struct weft_multimap_node *node, uint64_t key)
{
	if (2 * map->count > map->mask + 1)
		grow(map);
	node->key = key;
	weft_list_append(weft_multimap_bucket(map, key), &node->link);
	map->count++;
}

void weft_multimap_remove(struct weft_multimap *map, struct weft_multimap_node *node)
{
	weft_list_unlink(&node->link);
	if (!--map->count && map->mask >= KEPT_SIZE)
		weft_multimap_destroy(map);
}
