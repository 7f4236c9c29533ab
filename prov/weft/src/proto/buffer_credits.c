/* Gives credits for buffers back, and takes them. */
#include "proto/buffer_credits.h"
#include "proto/post.h"

void weft_buffer_credits_start(struct weft_conn *conn)
{
	conn->packet_limit = conn->params.buffers ? conn->params.buffers : INT64_MAX;
}

/*
 * Half of what the peer's application may spend, so a peer that waits is always due a packet. That
 * packet takes a buffer too, so with a batch of one the two ends would never fall silent.
 */
static size_t batch_of(const struct weft_channel *channel)
{
	return weft_max(2, (channel->caps.buffers - WEFT_SENDER_APPLICATION) / 2);
}

/* It passes the connection's queues, since what heads them may wait for the peer's like packet. */
void weft_buffer_credits_repay(struct weft_work *on_repost)
{
	struct weft_channel *channel = weft_container(on_repost, struct weft_channel, on_repost);
	struct weft_packet packet = { .type = WEFT_PACKET_REPOSTED,
				      .number = (uint32_t)channel->reposted };
	struct weft_conn *conn = weft_conn_of(channel);
	struct weft_tx tx = { .size = WEFT_HEADER_BYTES };
	int err;

	if (channel->error || channel->reposted < batch_of(channel) ||
	    !conn->params.counts_buffers || !weft_buffer_credits_allow(conn, WEFT_SENDER_REPOSTS))
		return;
	err = weft_conn_up(conn) ? channel->transport->reserve(channel, &tx, tx.size) : -FI_EAGAIN;
	if (!err) {
		weft_packet_encode(&packet, tx.start);
		err = channel->transport->commit(channel, &tx, weft_post_control_done, NULL,
						 WEFT_SILENT);
	}
	if (!err)
		channel->reposted = 0;
	else if (weft_post_result(conn, err) == -FI_EAGAIN)
		weft_loop_retry(channel->loop, on_repost);
}

const char *weft_buffer_credits_on_packet(struct weft_conn *conn, const struct weft_packet *packet)
{
	struct weft_channel *channel = conn->channel;

	if (!conn->params.buffers || !packet->number ||
	    conn->packet_limit + packet->number > channel->packets + conn->params.buffers)
		return "credits for buffers that we had not filled";
	conn->packet_limit += packet->number;
	weft_loop_defer(channel->loop, &channel->on_repost);
	weft_loop_defer(channel->loop, &conn->pump);
	return NULL;
}
