/* Watches accepted pairs for their first packet, and tells rdma_cm of it. */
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

	/* There it is the poll of the READY packet that establishes a connection. */
	if (engine->cm.iwarp && !weft_list_empty(&engine->accepted))
		weft_engine_drain(engine);
	weft_list_each (&engine->accepted, struct weft_cm, link, cm) {
		if (now >= cm->look_at || cm->qp->contacted) {
			if (has_received(cm->qp)) {
				/* ESTABLISHED follows. It fails if that is on its way already. */
				rdma_notify(cm->id, IBV_EVENT_COMM_EST);
				weft_cm_unlist(cm);
				continue;
			}
			cm->look_at = now + (int64_t)weft_min((size_t)(now - cm->accepted_at),
							      LONGEST_GAP_MS);
		}
		next = cm->look_at < next ? cm->look_at : next;
	}
	/* Looks that fall due at about one time share a turn. */
	if (next != INT64_MAX)
		weft_engine_set_alarm(engine,
				      next > now + FIRST_LOOK_MS ? next : now + FIRST_LOOK_MS);
}
