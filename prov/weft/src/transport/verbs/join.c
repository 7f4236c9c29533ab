/* Says where a queue pair is, and connects one to another that has said so. */
#include "transport/verbs/join.h"
#include "transport/verbs/loopback.h"
#include "transport/verbs/qp.h"
#include "wire/bytes.h"

int weft_verbs_locate(struct weft_channel *channel, uint8_t locator[WEFT_LOCATOR_BYTES])
{
	struct weft_qp *qp = weft_qp_of(channel);
	const struct weft_port *port = &qp->engine->nic->device.port;
	struct weft_far_end own;
	uint8_t *at = locator;
	int err = weft_loopback_locate(qp->qp, port, &own);

	if (err)
		return err;
	weft_put(&at, own.qp_number, 4);
	weft_put(&at, own.lid, 2);
	weft_put(&at, own.mtu, 1);
	weft_put(&at, port->limits.max_reads_in, 1);
	memcpy(at, own.gid.raw, sizeof(own.gid.raw));
	return 0;
}

int weft_verbs_join(struct weft_channel *channel, const uint8_t locator[WEFT_LOCATOR_BYTES])
{
	struct weft_qp *qp = weft_qp_of(channel);
	const struct weft_port *port = &qp->engine->nic->device.port;
	const uint8_t *at = locator;
	struct weft_far_end far, own;
	int err = weft_loopback_locate(qp->qp, port, &own);

	if (err)
		return err;
	far.qp_number = (uint32_t)weft_get(&at, 4);
	far.lid = (uint16_t)weft_get(&at, 2);
	far.mtu = (enum ibv_mtu)weft_min(weft_get(&at, 1), own.mtu);
	far.reads_out = (uint8_t)weft_min(weft_get(&at, 1), port->limits.max_reads_out);
	far.reads_in = port->limits.max_reads_in;
	memcpy(far.gid.raw, at, sizeof(far.gid.raw));
	err = weft_loopback_aim(qp->qp, port, &far,
				IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE);
	channel->live = !err;
	weft_channel_hold(channel, WEFT_HOLD_DOWN, err != 0);
	return err;
}
