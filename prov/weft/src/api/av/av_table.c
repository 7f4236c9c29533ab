/*
 * An array of addresses with a hash over it, linked by index so that processes can share both.
 *
 * The free entries form a skew heap whose root is at `lowest_free`. The heap is trusted only while
 * that entry is marked as its root, and is otherwise made anew. So it survives a process that dies
 * while changing it, and one of release 0.1.0, which shares the layout but keeps no heap.
 */
#include "api/av/av_table.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/shared.h"
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#define NONE UINT32_MAX
#define ROOT (UINT32_MAX - 1)

enum {
	LAYOUT = 0x77617601, /* the last byte is the version of the shared layout */
	PRIVATE_LEAST = 64,
	SHARED_LEAST = 4096,
	CAPACITY_MOST = 1 << 26,
};

struct entry {
	fi_addr_t index;
	union {
		union weft_addr addr;
		struct {
			uint32_t left, right;
		} heap; /* while free */
	};
	uint32_t insertions; /* 0 while free */
	uint32_t next; /* in its bucket; ROOT in the root of the heap */
	uint32_t bucket; /* the first entry whose hash is this index */
};

struct header {
	uint32_t layout;
	uint32_t capacity; /* a power of two */
	uint32_t lowest_free; /* `capacity` if none is free */
	pthread_mutex_t lock;
};

struct weft_av_table {
	struct header *header;
	struct entry *entries;
	struct header own_header;
	struct weft_shared shared; /* zeroed if the table is private */
};

/* A process that died with the lock had at worst not finished one insertion or removal. */
static void lock(struct weft_av_table *table)
{
	if (pthread_mutex_lock(&table->header->lock) == EOWNERDEAD)
		pthread_mutex_consistent(&table->header->lock);
}

static void unlock(struct weft_av_table *table)
{
	pthread_mutex_unlock(&table->header->lock);
}

static uint32_t *bucket_of(struct weft_av_table *table, const union weft_addr *addr)
{
	size_t at = weft_hash_mix(weft_addr_hash(addr)) & (table->header->capacity - 1);

	return &table->entries[at].bucket;
}

/* The link that points to this address's entry, or the one that ends its bucket. */
static uint32_t *link_to(struct weft_av_table *table, const union weft_addr *addr)
{
	uint32_t *link = bucket_of(table, addr);

	while (*link != NONE && weft_addr_compare(&table->entries[*link].addr, addr))
		link = &table->entries[*link].next;
	return link;
}

static void link_entry(struct weft_av_table *table, uint32_t index)
{
	uint32_t *bucket = bucket_of(table, &table->entries[index].addr);

	table->entries[index].next = *bucket;
	*bucket = index;
}

/* Takes over entries up to a new capacity, and hashes the old ones again. */
static void extend(struct weft_av_table *table, uint32_t capacity)
{
	uint32_t old = table->header->capacity;

	table->header->capacity = capacity;
	for (uint32_t i = 0; i < capacity; i++) {
		if (i >= old)
			table->entries[i] = (struct entry){ .index = FI_ADDR_NOTAVAIL };
		table->entries[i].bucket = NONE;
	}
	for (uint32_t i = 0; i < old; i++)
		if (table->entries[i].insertions)
			link_entry(table, i);
}

static int grow(struct weft_av_table *table, uint32_t capacity)
{
	struct entry *entries;

	if (table->shared.base || capacity > CAPACITY_MOST) {
		weft_warn("the address vector is full at %u addresses; open it with a larger count",
			  table->header->capacity);
		return -FI_ENOSPC;
	}
	entries = realloc(table->entries, capacity * sizeof(*entries));
	if (!entries)
		return -FI_ENOMEM;
	table->entries = entries;
	extend(table, capacity);
	return 0;
}

static struct entry *entry_at(struct weft_av_table *table, fi_addr_t index)
{
	if (index >= table->header->capacity || !table->entries[index].insertions)
		return NULL;
	return &table->entries[index];
}

/* Merges two heaps, and marks the root of the result. Neither of theirs may be marked. */
static void merge_free(struct weft_av_table *table, uint32_t a, uint32_t b)
{
	uint32_t root, *link = &root;

	while (a != NONE && b != NONE) {
		uint32_t low = a < b ? a : b, high = a < b ? b : a;
		struct entry *entry = &table->entries[low];

		*link = low;
		a = entry->heap.right;
		b = high;
		entry->heap.right = entry->heap.left;
		link = &entry->heap.left;
	}
	*link = a == NONE ? b : a;
	table->header->lowest_free = root == NONE ? table->header->capacity : root;
	atomic_signal_fence(memory_order_seq_cst);
	if (root != NONE)
		table->entries[root].next = ROOT;
}

static void rebuild_free(struct weft_av_table *table)
{
	uint32_t root = NONE;

	for (uint32_t i = table->header->capacity; i--;) {
		struct entry *entry = &table->entries[i];

		if (entry->insertions)
			continue;
		entry->next = entry->heap.right = NONE;
		entry->heap.left = root;
		root = i;
	}
	merge_free(table, root, NONE);
}

/* Returns the root of the heap, or NONE, unmarked until the next merge. */
static uint32_t open_free(struct weft_av_table *table)
{
	struct header *header = table->header;

	if (header->lowest_free < header->capacity &&
	    table->entries[header->lowest_free].next != ROOT)
		rebuild_free(table);
	if (header->lowest_free == header->capacity)
		return NONE;
	table->entries[header->lowest_free].next = NONE;
	atomic_signal_fence(memory_order_seq_cst);
	return header->lowest_free;
}

static int add(struct weft_av_table *table, const union weft_addr *addr, fi_addr_t *index)
{
	struct header *header = table->header;
	struct entry *entry;
	uint32_t lowest;

	/* The heap may lack entries that release 0.1.0 has freed. */
	if (header->lowest_free == header->capacity)
		rebuild_free(table);
	while ((lowest = open_free(table)) == NONE) {
		int err = grow(table, header->capacity * 2);

		if (err)
			return err;
	}
	entry = &table->entries[lowest];
	merge_free(table, entry->heap.left, entry->heap.right);
	*index = entry->index = lowest;
	entry->addr = *addr;
	link_entry(table, lowest);
	entry->insertions = 1;
	return 0;
}

static void release(struct weft_av_table *table, uint32_t index)
{
	struct entry *entry = &table->entries[index];
	uint32_t root = open_free(table);

	*link_to(table, &entry->addr) = entry->next;
	entry->index = FI_ADDR_NOTAVAIL;
	entry->insertions = 0;
	entry->heap.left = entry->heap.right = NONE;
	merge_free(table, root, index);
}

int weft_av_table_insert(struct weft_av_table *table, const union weft_addr *addr, fi_addr_t *index)
{
	uint32_t known;
	int err = 0;

	lock(table);
	known = *link_to(table, addr);
	if (known == NONE) {
		err = add(table, addr, index);
	} else {
		table->entries[known].insertions += table->entries[known].insertions < INT32_MAX;
		*index = known;
	}
	unlock(table);
	return err;
}

int weft_av_table_remove(struct weft_av_table *table, fi_addr_t index)
{
	struct entry *entry;
	int left;

	lock(table);
	entry = entry_at(table, index);
	left = entry ? (int)entry->insertions - 1 : -FI_EINVAL;
	if (left > 0)
		entry->insertions--;
	else if (entry)
		release(table, (uint32_t)index);
	unlock(table);
	return left;
}

int weft_av_table_get(struct weft_av_table *table, fi_addr_t index, union weft_addr *addr)
{
	const struct entry *entry;

	lock(table);
	entry = entry_at(table, index);
	if (entry)
		*addr = entry->addr;
	unlock(table);
	return entry ? 0 : -FI_EINVAL;
}

fi_addr_t weft_av_table_find(struct weft_av_table *table, const union weft_addr *addr)
{
	uint32_t index;

	lock(table);
	index = *link_to(table, addr);
	unlock(table);
	return index == NONE ? FI_ADDR_NOTAVAIL : index;
}

fi_addr_t weft_av_table_end(struct weft_av_table *table)
{
	fi_addr_t end;

	lock(table);
	end = table->header->capacity;
	unlock(table);
	return end;
}

void *weft_av_table_base(const struct weft_av_table *table)
{
	return table->entries;
}

static size_t shared_size(uint32_t capacity)
{
	return sizeof(struct header) + (size_t)capacity * sizeof(struct entry);
}

static void lay_out(struct weft_av_table *table, uint32_t capacity)
{
	pthread_mutexattr_t attr;

	pthread_mutexattr_init(&attr);
	pthread_mutexattr_setpshared(&attr, PTHREAD_PROCESS_SHARED);
	pthread_mutexattr_setrobust(&attr, PTHREAD_MUTEX_ROBUST);
	pthread_mutex_init(&table->header->lock, &attr);
	pthread_mutexattr_destroy(&attr);
	extend(table, capacity);
	table->header->layout = LAYOUT;
}

static int open_shared(struct weft_av_table *table, const char *name, size_t count, bool must_exist)
{
	uint32_t capacity = SHARED_LEAST;
	int created;

	while (capacity < count && capacity < CAPACITY_MOST)
		capacity *= 2;
	created = weft_shared_open(&table->shared, name, must_exist ? 0 : shared_size(capacity));
	if (created < 0) {
		weft_warn("cannot open the shared address vector %s: %s", name,
			  fi_strerror(-created));
		return created;
	}
	table->header = table->shared.base;
	table->entries = (struct entry *)(void *)(table->header + 1);
	if (created) {
		lay_out(table, capacity);
		weft_shared_publish(&table->shared);
	} else if (table->shared.len < sizeof(struct header) || table->header->layout != LAYOUT ||
		   table->shared.len != shared_size(table->header->capacity)) {
		weft_warn("the shared address vector %s was made by another version of weft", name);
		weft_shared_close(&table->shared);
		return -FI_EINVAL;
	}
	return 0;
}

static int open_private(struct weft_av_table *table)
{
	int err;

	table->header = &table->own_header;
	err = grow(table, PRIVATE_LEAST);
	if (!err)
		pthread_mutex_init(&table->header->lock, NULL);
	return err;
}

int weft_av_table_open(struct weft_av_table **result, const char *name, size_t count,
		       bool must_exist)
{
	struct weft_av_table *table = calloc(1, sizeof(*table));
	int err;

	if (!table)
		return -FI_ENOMEM;
	err = name ? open_shared(table, name, count, must_exist) : open_private(table);
	if (err)
		free(table);
	else
		*result = table;
	return err;
}

void weft_av_table_close(struct weft_av_table *table)
{
	if (table->shared.base) {
		weft_shared_close(&table->shared);
	} else {
		pthread_mutex_destroy(&table->header->lock);
		free(table->entries);
	}
	free(table);
}
