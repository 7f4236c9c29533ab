/* Keeps user IDs, and a record of recent changes, so that endpoints need not look up every peer. */
#include "api/av/av_source.h"
#include "api/av/av_table.h"
#include <stdlib.h>

enum { CHANGES_KEPT = 4096 };

atomic_uint weft_av_generation;

/* Each holds the generation that a change made, above its address's key. */
static _Atomic uint64_t changes[CHANGES_KEPT];

static void record(const union weft_addr *addr)
{
	unsigned before = atomic_fetch_add(&weft_av_generation, 1);

	changes[before % CHANGES_KEPT] = (uint64_t)(before + 1) << 32 | weft_av_key(addr);
}

bool weft_av_change(unsigned generation, uint32_t *key)
{
	uint64_t change = changes[generation % CHANGES_KEPT];

	*key = (uint32_t)change;
	return change >> 32 == generation + 1;
}

static fi_addr_t default_id(const struct weft_av *av, fi_addr_t index)
{
	return av->ids_expected ? FI_ADDR_NOTAVAIL : index;
}

/* With ids_lock held. */
static int store_id(struct weft_av *av, fi_addr_t index, fi_addr_t id)
{
	if (index >= av->id_count) {
		size_t count = weft_max(index + 1, 2 * av->id_count);
		fi_addr_t *ids = reallocarray(av->ids, count, sizeof(*ids));

		if (!ids)
			return -FI_ENOMEM;
		for (av->ids = ids; av->id_count < count; av->id_count++)
			ids[av->id_count] = default_id(av, av->id_count);
	}
	av->ids[index] = id;
	return 0;
}

struct weft_source weft_av_source(struct weft_av *av, const union weft_addr *addr)
{
	struct weft_source source;

	pthread_mutex_lock(&av->ids_lock);
	source.index = weft_av_table_find(av->table, addr);
	source.id =
		source.index < av->id_count ? av->ids[source.index] : default_id(av, source.index);
	pthread_mutex_unlock(&av->ids_lock);
	return source;
}

int weft_av_source_insert(struct weft_av *av, const union weft_addr *addr, const fi_addr_t *id,
			  fi_addr_t *index)
{
	int err;

	pthread_mutex_lock(&av->ids_lock);
	err = weft_av_table_insert(av->table, addr, index);
	if (!err && id && (err = store_id(av, *index, *id)))
		weft_av_table_remove(av->table, *index);
	pthread_mutex_unlock(&av->ids_lock);
	if (!err)
		record(addr);
	return err;
}

int weft_av_source_remove(struct weft_av *av, fi_addr_t index, union weft_addr *addr)
{
	int left;

	pthread_mutex_lock(&av->ids_lock);
	left = weft_av_table_get(av->table, index, addr) ?: weft_av_table_remove(av->table, index);
	if (!left && index < av->id_count)
		av->ids[index] = default_id(av, index);
	pthread_mutex_unlock(&av->ids_lock);
	if (!left)
		record(addr);
	return left;
}

int weft_av_source_set_id(struct weft_av *av, fi_addr_t index, fi_addr_t id)
{
	union weft_addr addr;
	int err;

	pthread_mutex_lock(&av->ids_lock);
	err = weft_av_table_get(av->table, index, &addr) ?: store_id(av, index, id);
	pthread_mutex_unlock(&av->ids_lock);
	if (!err)
		record(&addr);
	return err;
}
