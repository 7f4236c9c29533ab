/* An array that is at most half full, whose free places are taken in turn. */
#include "base/table.h"

#include <string.h>

/* Low numbers have meanings of their own, for queue pairs and for keys. */
enum { FIRST = 0x100, FIRST_SIZE = 1 << 16 };

static void grow(struct table *table)
{
	uint32_t size = MAX(2 * table->size, FIRST_SIZE);
	void **items = allocate(size * sizeof(*items));

	if (table->items)
		memcpy(items, table->items, table->size * sizeof(*items));
	free(table->items);
	table->items = items;
	table->size = size;
}

uint32_t table_add(struct table *table, void *item)
{
	if (2 * ++table->count > table->size)
		grow(table);
	do
		table->last = MAX((table->last + 1) % table->size, FIRST);
	while (table->items[table->last]);
	table->items[table->last] = item;
	return table->last;
}

void table_remove(struct table *table, uint32_t number)
{
	table->items[number] = NULL;
	table->count--;
}
