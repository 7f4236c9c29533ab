/* Works out which transmits a connection can make with a single post. */
#include "proto/conn.h"

enum { ACCESS_MAX = 1 << 20 }; /* every device takes this in one request */

/* One more than the longest message that fits a packet of this size. */
static size_t send_bound(const struct weft_conn *conn, size_t packet_size)
{
	size_t header = WEFT_HEADER_BYTES + WEFT_DATA_BYTES;

	packet_size = weft_min(packet_size, conn->params.packet_size);
	return packet_size < header ? 0 :
				      weft_min(packet_size - header, conn->params.eager_size) + 1;
}

/* Neither a notice nor a fence comes with an access. */
static bool is_bare(const struct weft_conn *conn)
{
	return !conn->params.rma_events && !conn->fence.owed && !conn->fence.asking;
}

static struct weft_sizes sizes_up_to(const struct weft_conn *conn, size_t most)
{
	const struct weft_channel_caps *caps = &conn->channel->caps;
	/* In shared memory, the target serves any key. */
	bool keys_are_safe = !conn->gpu.checks_keys || !caps->pins;
	size_t access = is_bare(conn) && keys_are_safe ? weft_min(most, ACCESS_MAX) + 1 : 0;

	return (struct weft_sizes){
		.send = weft_min(send_bound(conn, caps->inline_size), most + 1),
		.write = weft_min(caps->inline_size + 1, access),
		.long_send = (uint32_t)weft_min(send_bound(conn, SIZE_MAX), most + 1),
		.long_access = (uint32_t)access,
	};
}

void weft_conn_tune(struct weft_conn *conn)
{
	const struct weft_channel *channel = conn->channel;
	const struct weft_ep *ep = conn->ep;
	struct weft_shortcuts shortcuts = {
		.any = sizes_up_to(conn, ep->max_message),
		.injected = sizes_up_to(conn, weft_min(ep->max_message, ep->inject_size)),
		.atomics = is_bare(conn) && conn->params.device_atomics && channel->caps.atomics &&
			   weft_min(ep->max_message, ep->inject_size) >= sizeof(uint64_t),
	};
	struct weft_shortcuts inlined =
		channel->caps.general_only ? (struct weft_shortcuts){ 0 } : shortcuts;

	/* The inlined posts don't count packets. */
	if (conn->params.buffers) {
		inlined.any.send = inlined.injected.send = 0;
		inlined.any.long_send = inlined.injected.long_send = 0;
	}
	conn->shortcuts[channel->transport->path] = inlined;
	conn->shortcuts[WEFT_PATH_GENERAL] = shortcuts;
}
