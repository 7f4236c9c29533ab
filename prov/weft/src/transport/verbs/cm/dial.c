/* Makes iWARP requests on threads of their own, and disposes of those that nobody waits for. */
#include "transport/verbs/cm/dial.h"
#include "base/log.h"
#include "base/thread.h"
#include "transport/verbs/qp.h"
#include "transport/verbs/status.h"
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

struct weft_dial {
	struct weft_engine *engine;
	struct weft_list link; /* in the engine's `dials` */
	struct weft_cm *cm; /* its owner's, or `orphan` */
	pthread_t thread;
	struct rdma_cm_id *id; /* for that thread, like the next three */
	struct rdma_conn_param param;
	uint8_t data[WEFT_HANDSHAKE_MAX + WEFT_BEACON_BYTES];
	atomic_int err;

	struct weft_cm orphan; /* once it is abandoned, like the rest */
	struct ibv_qp *qp;
	struct weft_hwcq *hwcq;
};

static void *call(void *arg)
{
	struct weft_dial *dial = arg;

	dial->err = weft_status_call(rdma_connect(dial->id, &dial->param));
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
	if (dial->err)
		weft_engine_set_alarm(dial->engine, 0);
	return NULL;
}

int weft_dial_start(struct weft_cm *cm, const struct rdma_conn_param *param)
{
	struct weft_dial *dial = calloc(1, sizeof(*dial));
	int err;

	if (!dial)
		return -FI_ENOMEM;
	dial->engine = cm->qp->engine;
	dial->cm = cm;
	dial->id = cm->id;
	dial->param = *param;
	dial->param.private_data = memcpy(dial->data, param->private_data, param->private_data_len);
	err = weft_thread_start(&dial->thread, call, dial);
	if (err) {
		weft_warn("cannot start a thread to connect over %s; check ulimit -u",
			  weft_nic_name(dial->engine->nic));
		free(dial);
		return err;
	}
	weft_list_append(&dial->engine->dials, &dial->link);
	cm->qp->iwarp.dial = dial;
	cm->qp->channel.spent = true;
	return 0;
}

/* With an outcome, the call is over or is returning. */
static void destroy(struct weft_dial *dial)
{
	pthread_join(dial->thread, NULL);
	weft_cm_close(&dial->orphan);
	if (dial->qp) {
		ibv_destroy_qp(dial->qp);
		dial->hwcq->reserved--;
	}
	free(dial);
}

void weft_dial_end(struct weft_cm *cm)
{
	struct weft_dial *dial = cm->qp ? cm->qp->iwarp.dial : NULL;

	if (!dial)
		return;
	cm->qp->iwarp.dial = NULL;
	weft_list_unlink(&dial->link);
	destroy(dial);
}

static void bury(struct weft_cm *cm, const struct weft_cm_event *event)
{
	struct weft_dial *dial = weft_container(cm, struct weft_dial, orphan);

	weft_list_unlink(&dial->link);
	destroy(dial);
}

/* The pair has no receives yet, so it completes nothing. In the error state it can't connect. */
void weft_dial_abandon(struct weft_dial *dial)
{
	struct weft_qp *qp = dial->cm->qp;

	ibv_modify_qp(qp->qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR }, IBV_QP_STATE);
	pthread_mutex_lock(&dial->engine->nic->event_lock);
	qp->qp->qp_context = NULL;
	pthread_mutex_unlock(&dial->engine->nic->event_lock);
	dial->qp = qp->qp;
	dial->hwcq = qp->hwcq;
	dial->hwcq->reserved++;
	qp->iwarp.dial = NULL;
	weft_cm_adopt(&dial->orphan, dial->cm, bury);
	dial->cm = &dial->orphan;
	dial->cm->qp = NULL;
}

/* A handler may end or abandon any of them. */
void weft_dials_attend(struct weft_engine *engine)
{
	struct weft_list due;

	weft_list_move(&due, &engine->dials);
	while (!weft_list_empty(&due)) {
		struct weft_dial *dial = weft_list_first(&due, struct weft_dial, link);

		weft_list_unlink(&dial->link);
		weft_list_append(&engine->dials, &dial->link);
		if (dial->err)
			weft_cm_fail(dial->cm, dial->err);
	}
}

/* The kernel's wait for TCP can be interrupted. glibc would abort if it could not load this. */
static void interrupt(struct weft_dial *dial)
{
	if (dlopen("libgcc_s.so.1", RTLD_NOW))
		pthread_cancel(dial->thread);
}

void weft_dials_close(struct weft_engine *engine)
{
	struct weft_lock *lock = weft_engine_loop(engine)->lock;
	struct weft_list left;

	weft_lock_enter(lock);
	weft_list_move(&left, &engine->dials);
	weft_list_each (&left, struct weft_dial, link, dial)
		dial->id->context = NULL;
	weft_lock_leave(lock);
	weft_list_each (&left, struct weft_dial, link, dial) {
		interrupt(dial);
		destroy(dial);
	}
}
