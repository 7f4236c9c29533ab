/* Works out which transmits a connection can make with a single post. */
#include "proto/conn.h"

/* `packet_size` is the longest packet that this path can build. */
static struct weft_shortcuts shortcuts_for(const struct weft_conn *conn, size_t packet_size)
{
	const struct weft_channel_caps *caps = &conn->channel->caps;
	size_t header = WEFT_HEADER_BYTES + WEFT_DATA_BYTES, any = conn->ep->max_message + 1;
	size_t send = packet_size >= header ?
			      weft_min(packet_size - header, conn->params.eager_size) + 1 :
			      0;
	size_t inject = weft_min(any, conn->ep->inject_size + 1);
	/* Neither a notice nor a fence comes with an access. */
	bool bare = !conn->params.rma_events && !conn->fence.owed && !conn->fence.asking;
	size_t write = bare ? caps->inline_size + 1 : 0;

	return (struct weft_shortcuts){
		.any = { weft_min(send, any), weft_min(write, any) },
		.injected = { weft_min(send, inject), weft_min(write, inject) },
		.atomics = bare && conn->params.device_atomics && caps->atomics &&
			   any > sizeof(uint64_t),
	};
}

void weft_conn_tune(struct weft_conn *conn)
{
	const struct weft_channel *channel = conn->channel;
	size_t packet_size = conn->params.packet_size;

	conn->shortcuts[channel->transport->path] =
		shortcuts_for(conn, weft_min(packet_size, channel->caps.inline_size));
	conn->shortcuts[WEFT_PATH_GENERAL] = shortcuts_for(conn, packet_size);
}
