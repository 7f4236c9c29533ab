/* Remembers which name stands behind each origin of datagrams. */
#include "endpoint/dgram/senders.h"
#include "wire/datagram.h"
#include <stdlib.h>
#include <string.h>

enum { MEMORY_MS = 3 * WEFT_RESOLUTION_LIFE_MS };

/* How many are considered for expiry at once. Each addition does some, so expiry keeps up. */
enum { EXPIRED_PER_TICK = 64, EXPIRED_PER_ADDITION = 2 };

struct sender {
	struct weft_hash_node origin_node, name_node;
	struct weft_ud_origin origin;
	struct weft_sender known;
	unsigned generation; /* of the address vectors, when its source was looked up */
	struct weft_list link;
	int64_t due; /* to be considered for expiry */
};

void weft_senders_init(struct weft_senders *senders, struct weft_av *av)
{
	senders->av = av;
	weft_hash_init(&senders->by_origin);
	weft_hash_init(&senders->by_name);
	weft_list_init(&senders->by_age);
}

static void forget(struct weft_senders *senders, struct sender *sender)
{
	if (!sender)
		return;
	weft_hash_remove(&senders->by_origin, &sender->origin_node);
	weft_hash_remove(&senders->by_name, &sender->name_node);
	weft_list_unlink(&sender->link);
	free(sender);
}

void weft_senders_destroy(struct weft_senders *senders)
{
	weft_list_each (&senders->by_age, struct sender, link, sender)
		free(sender);
	weft_hash_destroy(&senders->by_origin);
	weft_hash_destroy(&senders->by_name);
}

static uint64_t key_of(const struct weft_ud_origin *origin)
{
	uint64_t host[2];

	memcpy(host, origin->host, sizeof(host));
	return (host[0] * 0x100000001b3ULL + host[1]) * 0x100000001b3ULL + origin->qp_number;
}

static struct sender *with_origin(struct weft_senders *senders, const struct weft_ud_origin *origin)
{
	uint64_t key = key_of(origin);

	for (struct weft_hash_node *node = weft_hash_find(&senders->by_origin, key); node;
	     node = weft_hash_seek(node->next, key)) {
		struct sender *sender = weft_container(node, struct sender, origin_node);

		if (!memcmp(&sender->origin, origin, sizeof(*origin)))
			return sender;
	}
	return NULL;
}

static struct sender *with_name(struct weft_senders *senders, const union weft_addr *name)
{
	uint64_t key = weft_addr_hash(name);

	for (struct weft_hash_node *node = weft_hash_find(&senders->by_name, key); node;
	     node = weft_hash_seek(node->next, key)) {
		struct sender *sender = weft_container(node, struct sender, name_node);

		if (!weft_addr_compare(&sender->known.name, name))
			return sender;
	}
	return NULL;
}

static const struct weft_sender *look_up(struct weft_senders *senders, struct sender *sender)
{
	unsigned generation = weft_av_generation;

	/* Another process may add to a named vector, which leaves the generation as it was. */
	if (sender->generation != generation || sender->known.source.index == FI_ADDR_NOTAVAIL) {
		sender->generation = generation;
		sender->known.source = weft_av_source(senders->av, &sender->known.name);
	}
	return &sender->known;
}

static void expire(struct weft_senders *senders, int64_t now, size_t most)
{
	weft_list_each (&senders->by_age, struct sender, link, sender) {
		if (sender->due > now || !most--)
			return;
		if (look_up(senders, sender)->source.index == FI_ADDR_NOTAVAIL) {
			forget(senders, sender);
			continue;
		}
		sender->due = now + MEMORY_MS;
		weft_list_unlink(&sender->link);
		weft_list_append(&senders->by_age, &sender->link);
	}
}

int weft_senders_add(struct weft_senders *senders, const struct weft_ud_origin *origin,
		     const union weft_addr *name)
{
	struct sender *sender = malloc(sizeof(*sender));
	int64_t now = weft_now_ms();

	if (!sender)
		return -FI_ENOMEM;
	expire(senders, now, EXPIRED_PER_ADDITION);
	forget(senders, with_origin(senders, origin));
	forget(senders, with_name(senders, name));
	*sender = (struct sender){ .origin = *origin,
				   .known = { WEFT_NO_SOURCE, *name },
				   .due = now + MEMORY_MS };
	weft_hash_insert(&senders->by_origin, &sender->origin_node, key_of(origin));
	weft_hash_insert(&senders->by_name, &sender->name_node, weft_addr_hash(name));
	weft_list_append(&senders->by_age, &sender->link);
	return 0;
}

const struct weft_sender *weft_senders_find(struct weft_senders *senders,
					    const struct weft_ud_origin *origin)
{
	struct sender *sender = with_origin(senders, origin);

	return sender ? look_up(senders, sender) : NULL;
}

void weft_senders_expire(struct weft_senders *senders, int64_t now)
{
	expire(senders, now, EXPIRED_PER_TICK);
}
