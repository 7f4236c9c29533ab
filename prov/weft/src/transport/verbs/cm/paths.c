/* Keeps each host's path, and judges when it has gone stale. */
#include "transport/verbs/cm/paths.h"
#include "base/service.h"
#include "base/settings.h"
#include <endian.h>
#include <stdlib.h>
#include <string.h>

enum {
	DOUBTS_PER_TIMEOUT = 3, /* after a knock has had its turn, with time left to connect */
	QUERIES_PER_TIMEOUT = 4,
	STRIKES_MAX = 6,
	FAILURES_MAX = 2,
	SELECTOR_SHIFT = 6,
	REVERSIBLE_SHIFT = 7,
};

struct key {
	union ibv_gid source, dest;
	uint32_t pkey;
	int32_t tclass;
};

struct weft_host_path {
	struct weft_hash_node node;
	struct weft_host_path *next;
	struct key key;
	struct ibv_path_record record;
	unsigned epoch; /* of the record; 0 while it must be asked for */
	unsigned version;
	unsigned failures; /* of queries, in a row */
	unsigned strikes; /* doubts that proved wrong, each of which doubles our patience */
	int64_t silent_ms, ticked_at; /* for which requests have waited since any answer */
	int64_t refused_at; /* first, since a listener last answered; or 0 */
};

void weft_paths_init(struct weft_paths *paths)
{
	pthread_mutex_init(&paths->lock, NULL);
	weft_hash_init(&paths->by_host);
	paths->all = NULL;
	atomic_init(&paths->epoch, 1);
}

void weft_paths_destroy(struct weft_paths *paths)
{
	for (struct weft_host_path *path = paths->all, *next; path; path = next) {
		next = path->next;
		free(path);
	}
	weft_hash_destroy(&paths->by_host);
	pthread_mutex_destroy(&paths->lock);
}

static struct weft_host_path *find_or_add(struct weft_paths *paths, const struct key *key)
{
	uint64_t hash = weft_hash_bytes(key, sizeof(*key));
	struct weft_host_path *path;

	for (struct weft_hash_node *node = weft_hash_find(&paths->by_host, hash); node;
	     node = weft_hash_seek(node->next, hash)) {
		path = weft_container(node, struct weft_host_path, node);
		if (!memcmp(&path->key, key, sizeof(*key)))
			return path;
	}
	path = calloc(1, sizeof(*path));
	if (!path)
		return NULL;
	path->key = *key;
	path->next = paths->all;
	paths->all = path;
	weft_hash_insert(&paths->by_host, &path->node, hash);
	return path;
}

/* By GID, so an address that has moved to another card finds no old path. */
struct weft_host_path *weft_paths_find(struct weft_paths *paths, const struct rdma_cm_id *id,
				       int tclass)
{
	const struct rdma_ib_addr *addr = &id->route.addr.addr.ibaddr;
	struct key key = { addr->sgid, addr->dgid, addr->pkey, tclass };
	struct weft_host_path *path;

	pthread_mutex_lock(&paths->lock);
	path = find_or_add(paths, &key);
	pthread_mutex_unlock(&paths->lock);
	return path;
}

unsigned weft_paths_get(struct weft_paths *paths, struct weft_host_path *path,
			struct ibv_path_record *record)
{
	unsigned version;

	pthread_mutex_lock(&paths->lock);
	version = path->epoch == paths->epoch ? path->version : 0;
	if (record)
		*record = path->record;
	pthread_mutex_unlock(&paths->lock);
	return version;
}

/* A lost query holds up all who wait for it, but an overloaded administrator needs its time. */
int weft_paths_timeout_ms(struct weft_paths *paths, struct weft_host_path *path)
{
	int64_t timeout = weft_peer_timeout_ms() / QUERIES_PER_TIMEOUT;

	pthread_mutex_lock(&paths->lock);
	timeout <<= path->failures;
	pthread_mutex_unlock(&paths->lock);
	return (int)timeout;
}

static struct ibv_path_record pack(const struct ibv_sa_path_rec *path)
{
	return (struct ibv_path_record){
		.dgid = path->dgid,
		.sgid = path->sgid,
		.dlid = path->dlid,
		.slid = path->slid,
		.flowlabel_hoplimit = htobe32(be32toh(path->flow_label) << 8 | path->hop_limit),
		.tclass = path->traffic_class,
		.reversible_numpath = (uint8_t)(!!path->reversible << REVERSIBLE_SHIFT | 1),
		.pkey = path->pkey,
		.qosclass_sl = htobe16(path->sl),
		.mtu = (uint8_t)(path->mtu_selector << SELECTOR_SHIFT | path->mtu),
		.rate = (uint8_t)(path->rate_selector << SELECTOR_SHIFT | path->rate),
		.packetlifetime = (uint8_t)(path->packet_life_time_selector << SELECTOR_SHIFT |
					    path->packet_life_time),
	};
}

static void take(struct weft_paths *paths, struct weft_host_path *path,
		 const struct ibv_sa_path_rec *answer)
{
	struct ibv_path_record record = pack(answer);

	if (!path->version || memcmp(&record, &path->record, sizeof(record)) != 0) {
		path->record = record;
		path->version++;
		path->strikes = 0;
	}
	path->epoch = paths->epoch;
	path->failures = 0;
	path->silent_ms = path->refused_at = 0;
}

void weft_paths_answer(struct weft_paths *paths, struct weft_host_path *path,
		       const struct ibv_sa_path_rec *answer)
{
	pthread_mutex_lock(&paths->lock);
	/* If we had misread the host's GID, its path must not serve other hosts. */
	if (answer && !memcmp(&answer->dgid, &path->key.dest, sizeof(answer->dgid)))
		take(paths, path, answer);
	else
		path->failures += path->failures < FAILURES_MAX;
	pthread_mutex_unlock(&paths->lock);
}

/* Returns for how long the path has been failing. */
static int64_t weigh(struct weft_host_path *path, enum weft_omen omen)
{
	int64_t now = weft_now_ms();

	if (omen == WEFT_OMEN_SILENCE) {
		/* Many requests may be waiting, on several loops. */
		if (now - path->ticked_at >= WEFT_TICK_MS / 2) {
			path->ticked_at = now;
			path->silent_ms += WEFT_TICK_MS;
		}
		return path->silent_ms;
	}
	path->silent_ms = 0;
	if (omen == WEFT_OMEN_REFUSAL) {
		path->refused_at = path->refused_at ? path->refused_at : now;
		return now - path->refused_at;
	}
	if (omen == WEFT_OMEN_PEER)
		path->refused_at = path->strikes = 0;
	return 0;
}

void weft_paths_note(struct weft_paths *paths, struct weft_host_path *path, enum weft_omen omen)
{
	int64_t failing_ms;

	pthread_mutex_lock(&paths->lock);
	failing_ms = weigh(path, omen);
	if (path->epoch && failing_ms >= weft_peer_timeout_ms() / DOUBTS_PER_TIMEOUT
						 << path->strikes) {
		path->epoch = 0;
		path->strikes += path->strikes < STRIKES_MAX;
	}
	pthread_mutex_unlock(&paths->lock);
}
