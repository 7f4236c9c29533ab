/* Carries a pair's options to and from rdma_cm, which does so itself only for its own pairs. */
#include "transport/verbs/cm/ece.h"

static bool query(struct ibv_qp *qp, struct ibv_ece *own)
{
	*own = (struct ibv_ece){ 0 };
	return !ibv_query_ece(qp, own) && own->vendor_id && own->options;
}

void weft_ece_offer(struct rdma_cm_id *id, struct ibv_qp *qp)
{
	struct ibv_ece own;

	if (query(qp, &own))
		rdma_set_local_ece(id, &own);
}

bool weft_ece_take(struct rdma_cm_id *id, struct ibv_qp *qp)
{
	struct ibv_ece own, theirs = { 0 };

	return !rdma_get_remote_ece(id, &theirs) && theirs.options && query(qp, &own) &&
	       theirs.vendor_id == own.vendor_id && !ibv_set_ece(qp, &theirs);
}
