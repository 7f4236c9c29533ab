/*
 * The paths that InfiniBand's subnet administrator has given a domain, one for each host. A path is
 * kept until the subnet changes, or until requests along it have fared badly for a while. Any
 * thread.
 */
#ifndef WEFT_TRANSPORT_VERBS_CM_PATHS_H
#define WEFT_TRANSPORT_VERBS_CM_PATHS_H

#include "base/hash.h"
#include <pthread.h>
#include <rdma/rdma_cma.h>
#include <stdatomic.h>

struct weft_host_path;

struct weft_paths {
	pthread_mutex_t lock;
	struct weft_hash by_host;
	struct weft_host_path *all;
	atomic_uint epoch; /* paths from an earlier one must be asked for again */
};

/* What came of a request along a path. */
enum weft_omen {
	WEFT_OMEN_SILENCE, /* nothing yet, at a tick */
	WEFT_OMEN_HOST, /* some host has answered a knock */
	WEFT_OMEN_REFUSAL, /* nobody listens there, so it may be the wrong host */
	WEFT_OMEN_PEER, /* a listener has answered */
};

void weft_paths_init(struct weft_paths *paths);
void weft_paths_destroy(struct weft_paths *paths);

/* For the device's events. */
static inline void weft_paths_forget_all(struct weft_paths *paths)
{
	atomic_fetch_add(&paths->epoch, 1);
}

/* The entry for an identifier whose address is resolved, good until the destroy; or NULL. */
struct weft_host_path *weft_paths_find(struct weft_paths *paths, const struct rdma_cm_id *id,
				       int tclass);

/*
 * Returns 0 if the path must be asked for. Otherwise fills in `record`, which may be NULL, and
 * returns a number that changes whenever the path does.
 */
unsigned weft_paths_get(struct weft_paths *paths, struct weft_host_path *path,
			struct ibv_path_record *record);

/* How long the next query may take. */
int weft_paths_timeout_ms(struct weft_paths *paths, struct weft_host_path *path);

/* Takes a query's answer, which is NULL if there was none. */
void weft_paths_answer(struct weft_paths *paths, struct weft_host_path *path,
		       const struct ibv_sa_path_rec *answer);

void weft_paths_note(struct weft_paths *paths, struct weft_host_path *path, enum weft_omen omen);

#endif
