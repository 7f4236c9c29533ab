/* The tables of the two transports, which differ only in their traits and in whom they reach. */
#include "parts.h"

static int open_device_rail(struct weft_rail **rail, struct weft_device *device,
			    struct weft_loop *loop, size_t buffers)
{
	return mock_open_rail(MOCK_DEVICE, rail, device, loop);
}

static int open_local_rail(struct weft_rail **rail, struct weft_device *device,
			   struct weft_loop *loop, size_t buffers)
{
	return mock_open_rail(MOCK_LOCAL, rail, device, loop);
}

static int bind_device(struct weft_listener **listener, union weft_addr *name)
{
	return mock_bind(MOCK_DEVICE, listener, name);
}

static int bind_local(struct weft_listener **listener, union weft_addr *name)
{
	return mock_bind(MOCK_LOCAL, listener, name);
}

static int list_no_ports(struct weft_port **ports)
{
	*ports = NULL;
	return 0;
}

#define SHARED \
	.path = WEFT_PATH_GENERAL, .open_device = mock_open_device, \
	.close_device = mock_close_device, .local_atomic = mock_local_atomic, \
	.start_rail = mock_start_rail, .listen = mock_listen, .unbind = mock_unbind, \
	.open = mock_open, .connect = mock_connect, .accept = mock_accept, .reject = mock_reject, \
	.knock = mock_knock, .stop = mock_stop, .close = mock_close, .reserve = mock_reserve, \
	.commit = mock_commit, .commit_revoking = mock_commit_revoking, .access = mock_access, \
	.commit_from = mock_commit_from, .get_window = mock_get_window, \
	.put_window = mock_put_window, .bind_window = mock_bind_window, \
	.revoke_window = mock_revoke_window, .keepalive = mock_keepalive, .unacked = mock_unacked, \
	.count = mock_count

const struct weft_transport mock_transports[MOCK_KINDS] = {
	[MOCK_DEVICE] = { .name = "mock",
			  .list_ports = mock_list_ports,
			  .open_rail = open_device_rail,
			  .bind = bind_device,
			  SHARED },
	[MOCK_LOCAL] = { .name = "local mock",
			 .list_ports = list_no_ports,
			 .open_rail = open_local_rail,
			 .bind = bind_local,
			 SHARED },
};
