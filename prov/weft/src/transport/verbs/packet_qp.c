/* Sizes a queue pair that carries packets, and gives it its buffers. */
#include "transport/verbs/packet_qp.h"
#include "mem/cache.h"
#include "transport/verbs/footprint.h"
#include "transport/verbs/mlx5/post.h"

enum {
	/* Devices allocate in powers of two. One slot is for stopping, and some keep a spare. */
	FRAMED_DEPTH = 62,
	SHALLOW_DEPTH = 30,
	DEEP_PAIRS = 16,
};

static struct weft_qp_attr framed_attr(const struct weft_engine *engine,
				       const struct weft_channel_attr *channel)
{
	const struct weft_limits *limits = weft_nic_limits(engine->nic);

	return (struct weft_qp_attr){
		.channel = *channel,
		.depth = weft_min(FRAMED_DEPTH, limits->max_send_wr - 1),
		.max_sge = weft_min(WEFT_SEND_SGES, limits->max_sge),
		.max_inline = weft_min(WEFT_TX_SPACE, limits->max_inline),
	};
}

static void use_packets(struct weft_qp *qp, struct weft_packets *packets)
{
	qp->packets = packets;
	qp->staging = &packets->staging;
}

int weft_qp_open_framed(struct weft_qp *qp, struct weft_packets *packets,
			const struct weft_channel_attr *channel)
{
	struct weft_qp_attr attr = framed_attr(packets->recvq.engine, channel);
	int err;

	attr.recvq = &packets->recvq;
	err = weft_qp_open(qp, packets->recvq.engine, &attr);
	use_packets(qp, packets);
	return err;
}

static int open_on_srq(struct weft_qp *qp, struct weft_engine *engine, struct weft_qp_attr *attr)
{
	int err;

	attr->recvq = &engine->packets.recvq;
	err = weft_qp_open_quietly(qp, engine, attr, weft_nic_limits(engine->nic)->mlx5);
	if (!err)
		use_packets(qp, &engine->packets);
	return err;
}

static int open_on_own_recvq(struct weft_qp *qp, struct weft_engine *engine,
			     struct weft_qp_attr *attr)
{
	struct weft_own_recvq *own;
	int err = weft_own_recvq_open(&own, engine);

	if (err == -FI_ENOMEM && weft_cache_trim())
		err = weft_own_recvq_open(&own, engine);
	if (err)
		return err;
	attr->recvq = &own->recvq;
	err = weft_qp_open_quietly(qp, engine, attr, weft_nic_limits(engine->nic)->mlx5);
	if (err) {
		weft_own_recvq_close(own);
		return err;
	}
	qp->own_recvq = own;
	qp->staging = &engine->own.staging;
	qp->channel.caps.buffers = WEFT_OWN_BUFFERS;
	qp->channel.caps.packet_size = WEFT_OWN_BUFFER_SIZE;
	/* For iWARP, see cm/ready.h. */
	err = qp->is_iwarp ? 0 : weft_own_recvq_fill(own, &qp->channel);
	if (err)
		weft_qp_close(qp);
	return err;
}

/* A stream to one peer needs depth, and many peers make up for it. */
int weft_qp_open_peer(struct weft_qp *qp, struct weft_engine *engine,
		      const struct weft_channel_attr *channel)
{
	const struct weft_limits *limits = weft_nic_limits(engine->nic);
	struct weft_qp_attr attr = framed_attr(engine, channel);
	bool deep = limits->soft_roce || (limits->max_srq_wr && engine->deep_pairs < DEEP_PAIRS);
	int err;

	if (!deep)
		attr.depth = weft_min(attr.depth, SHALLOW_DEPTH + limits->mlx5);
	if (limits->mlx5) {
		attr.max_sge = weft_min(attr.max_sge, WEFT_MLX5_SLIM_SGES);
		attr.max_inline = weft_min(attr.max_inline, WEFT_MLX5_SLIM_INLINE);
	}
	err = limits->max_srq_wr ? open_on_srq(qp, engine, &attr) :
				   open_on_own_recvq(qp, engine, &attr);
	/* The endpoint makes room and tries again, perhaps for each of thousands of peers. */
	if (err == -FI_ENOMEM && !engine->was_short) {
		engine->was_short = true;
		weft_qp_explain_shortage(engine->nic, attr.depth);
	}
	if (err)
		return err;
	qp->deep = deep;
	engine->deep_pairs += deep;
	return 0;
}

size_t weft_qp_peer_footprint(const struct weft_nic *nic)
{
	const struct weft_limits *limits = weft_nic_limits(nic);
	uint32_t buffers = limits->max_srq_wr ? 0 : WEFT_OWN_BUFFERS;
	uint32_t per_slot = limits->iwarp ? WEFT_IWARP_REQUESTS_PER_SLOT : 1;
	struct ibv_qp_init_attr attr = {
		.qp_type = IBV_QPT_RC,
		.cap = { .max_send_wr = (SHALLOW_DEPTH + 2) * per_slot,
			 .max_recv_wr = buffers,
			 .max_send_sge = (uint32_t)weft_min(WEFT_SEND_SGES, limits->max_sge),
			 .max_recv_sge = 1,
			 .max_inline_data = (uint32_t)limits->max_inline },
	};

	/* CQs double as they grow, so half of their entries may be spare. */
	return weft_footprint_qp(nic, &attr, limits->mlx5) +
	       weft_footprint_cq(nic, 2 * (attr.cap.max_send_wr + buffers) - 1) +
	       (size_t)buffers * WEFT_OWN_BUFFER_SIZE;
}
