/* Gives numbers to things. A number is not given again soon, so a stale one finds nothing. */
#ifndef CARD_TABLE_H
#define CARD_TABLE_H

#include "base/util.h"

struct table {
	void **items;
	uint32_t size, count, last;
};

uint32_t table_add(struct table *table, void *item);
void table_remove(struct table *table, uint32_t number);

static inline void *table_find(const struct table *table, uint32_t number)
{
	return number < table->size ? table->items[number] : NULL;
}

#endif
