/* Queries paths, hands them to identifiers, and watches how their requests fare. */
#include "transport/verbs/cm/router.h"
#include "base/settings.h"
#include "transport/verbs/status.h"
#include <stdlib.h>

struct query {
	struct weft_cm cm;
	struct weft_router *router;
	struct weft_host_path *path;
	struct weft_hash_node node;
	struct weft_list link, waiters;
	int64_t deadline;
};

void weft_router_open(struct weft_router *router, struct weft_cm_channel *channel,
		      struct weft_paths *paths)
{
	router->paths = paths;
	router->channel = channel;
	weft_hash_init(&router->by_path);
	weft_list_init(&router->queries);
	weft_list_init(&router->asking);
	channel->router = router;
}

static void free_query(struct query *query)
{
	weft_cm_close(&query->cm);
	weft_hash_remove(&query->router->by_path, &query->node);
	weft_list_unlink(&query->link);
	free(query);
}

void weft_router_close(struct weft_router *router)
{
	if (!router->paths)
		return;
	weft_list_each (&router->queries, struct query, link, query)
		free_query(query);
	weft_hash_destroy(&router->by_path);
}

static int resolve_alone(struct weft_cm *cm)
{
	cm->path = NULL;
	return weft_status_call(rdma_resolve_route(cm->id, (int)weft_peer_timeout_ms()));
}

/* The kernel then says that the route is resolved, as if it had asked. */
static bool apply(struct weft_cm *cm)
{
	struct ibv_path_data data = { .flags = IBV_PATH_FLAG_GMP | IBV_PATH_FLAG_PRIMARY |
					       IBV_PATH_FLAG_BIDIRECTIONAL };

	cm->path_version = weft_paths_get(cm->router->paths, cm->path, &data.path);
	if (!cm->path_version ||
	    rdma_set_option(cm->id, RDMA_OPTION_IB, RDMA_OPTION_IB_PATH, &data, sizeof(data)))
		return false;
	weft_list_append(&cm->router->asking, &cm->link);
	return true;
}

static struct weft_cm *pop(struct weft_list *list)
{
	struct weft_cm *cm = weft_list_first(list, struct weft_cm, link);

	weft_cm_unlist(cm);
	return cm;
}

/* A waiter's handler may close other identifiers, or ask for this path anew. */
static void end_query(struct query *query, int err)
{
	const struct rdma_route *route = &query->cm.id->route;
	struct weft_list waiters;

	weft_paths_answer(query->router->paths, query->path,
			  !err && route->num_paths ? route->path_rec : NULL);
	weft_list_move(&waiters, &query->waiters);
	free_query(query);
	while (!weft_list_empty(&waiters)) {
		struct weft_cm *cm = pop(&waiters);
		int own = err || apply(cm) ? err : resolve_alone(cm);

		if (own)
			weft_cm_fail(cm, own);
	}
}

static void on_answer(struct weft_cm *cm, const struct weft_cm_event *event)
{
	end_query(weft_container(cm, struct query, cm), event->err);
}

/* Returns the query for this identifier's path, or NULL if none can be started. */
static struct query *query_for(const struct weft_cm *cm)
{
	struct weft_router *router = cm->router;
	struct weft_hash_node *node = weft_hash_find(&router->by_path, (uintptr_t)cm->path);
	int timeout = weft_paths_timeout_ms(router->paths, cm->path);
	union weft_addr source, dest;
	struct query *query;

	if (node)
		return weft_container(node, struct query, node);
	query = calloc(1, sizeof(*query));
	if (!query)
		return NULL;
	query->router = router;
	query->path = cm->path;
	query->deadline = weft_now_ms() + weft_peer_timeout_ms() + timeout;
	weft_list_init(&query->waiters);
	weft_hash_insert(&router->by_path, &query->node, (uintptr_t)cm->path);
	weft_list_append(&router->queries, &query->link);
	weft_cm_local(cm, &source);
	weft_cm_peer(cm, &dest);
	weft_addr_set_port(&source, 0);
	if (!weft_cm_open(&query->cm, router->channel, cm->id->ps == RDMA_PS_UDP, on_answer)) {
		query->cm.tclass = cm->tclass;
		query->cm.query_ms = timeout;
		if (!weft_cm_connect(&query->cm, NULL, &source, &dest, "", 0))
			return query;
	}
	free_query(query);
	return NULL;
}

int weft_router_resolve(struct weft_cm *cm)
{
	struct query *query = NULL;

	cm->path = cm->router ? weft_paths_find(cm->router->paths, cm->id, cm->tclass) : NULL;
	if (cm->path && apply(cm))
		return 0;
	if (cm->path && !cm->path_version)
		query = query_for(cm);
	if (!query)
		return resolve_alone(cm);
	weft_list_append(&query->waiters, &cm->link);
	return 0;
}

void weft_router_hear(struct weft_cm *cm, const struct weft_cm_event *event)
{
	struct weft_host_path *path = cm->path;
	enum weft_omen omen = WEFT_OMEN_REFUSAL;

	cm->path = NULL;
	if (!path || (event->kind != WEFT_CM_CONNECTED && event->err != -FI_ECONNREFUSED))
		return;
	if (event->kind == WEFT_CM_CONNECTED || (event->kind == WEFT_CM_REJECTED && event->len))
		omen = WEFT_OMEN_PEER;
	else if (!rdma_get_dst_port(cm->id))
		omen = WEFT_OMEN_HOST;
	weft_paths_note(cm->router->paths, path, omen);
}

static void check_request(struct weft_router *router, struct weft_cm *cm)
{
	unsigned version = weft_paths_get(router->paths, cm->path, NULL);

	if (version && version != cm->path_version) {
		weft_cm_fail(cm, -FI_EHOSTUNREACH);
		return;
	}
	weft_list_append(&router->asking, &cm->link);
	if (version)
		weft_paths_note(router->paths, cm->path, WEFT_OMEN_SILENCE);
	else
		query_for(cm);
}

void weft_router_on_tick(struct weft_router *router)
{
	int64_t now = weft_now_ms();
	struct weft_list due;

	if (!router->paths)
		return;
	/* Resolving an address is repeated without end. Ending a query frees no other. */
	weft_list_each (&router->queries, struct query, link, query)
		if (now >= query->deadline)
			end_query(query, -FI_EHOSTUNREACH);
	weft_list_move(&due, &router->asking);
	while (!weft_list_empty(&due))
		check_request(router, pop(&due));
}
