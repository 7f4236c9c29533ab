/*
 * Watches accepted pairs for their first packet. The kernel is not told of it. After rdma_notify,
 * Linux stops repeating its reply only in deferred work, and not at all if either end disconnects
 * first. rdma_destroy_id then sleeps until the repeats have run out, which takes over a minute.
 */
#include "transport/verbs/cm/early.h"
#include "transport/verbs/qp.h"

/* Each look is a command to the device, so they grow rarer. */
enum { FIRST_LOOK_MS = 10, LONGEST_GAP_MS = 1000, PSN_MASK = 0xffffff, PACKETS_MAX = 1 << 20 };

void weft_early_watch(struct weft_cm *cm)
{
	struct weft_engine *engine = cm->qp->engine;

	cm->accepted_at = weft_now_ms();
	cm->look_at = cm->accepted_at + FIRST_LOOK_MS;
	weft_list_append(&engine->accepted, &cm->link);
	weft_engine_set_alarm(engine, cm->look_at);
}

/* A driver that reports no true sequence number is unlikely to give one that is just ahead. */
static bool has_received(const struct weft_qp *qp)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;
	uint32_t packets;

	if (qp->is_iwarp)
		return false;
	if (qp->contacted)
		return true;
	if (!qp->qp || ibv_query_qp(qp->qp, &attr, IBV_QP_RQ_PSN, &init))
		return false;
	packets = (attr.rq_psn - qp->first_psn) & PSN_MASK;
	return packets && packets <= PACKETS_MAX;
}

void weft_early_attend(struct weft_engine *engine)
{
	int64_t now = weft_now_ms(), next = INT64_MAX;
	struct weft_list due;

	/* There it is the poll of the READY packet that establishes a connection. */
	if (engine->cm.iwarp && !weft_list_empty(&engine->accepted))
		weft_engine_drain(engine);
	/* A handler may close any of them. */
	weft_list_move(&due, &engine->accepted);
	while (!weft_list_empty(&due)) {
		struct weft_cm *cm = weft_list_first(&due, struct weft_cm, link);

		weft_cm_unlist(cm);
		if (now >= cm->look_at || cm->qp->contacted) {
			if (has_received(cm->qp)) {
				weft_cm_establish(cm);
				continue;
			}
			cm->look_at = now + (int64_t)weft_min((size_t)(now - cm->accepted_at),
							      LONGEST_GAP_MS);
		}
		weft_list_append(&engine->accepted, &cm->link);
		next = cm->look_at < next ? cm->look_at : next;
	}
	/* Looks that fall due at about one time share a turn. */
	if (next != INT64_MAX)
		weft_engine_set_alarm(engine,
				      next > now + FIRST_LOOK_MS ? next : now + FIRST_LOOK_MS);
}
