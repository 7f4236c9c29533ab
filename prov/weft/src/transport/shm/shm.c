/* The table through which the protocol reaches shared memory. */
#include "transport/shm/shm.h"
#include "transport/shm/connect.h"
#include "transport/shm/device.h"
#include "transport/shm/listener.h"
#include "transport/shm/post.h"
#include "transport/shm/send.h"
#include "transport/shm/window.h"

const struct weft_transport weft_shm = {
	.name = "shm",
	.path = WEFT_PATH_LOCAL,

	.list_ports = weft_shm_list_ports,
	.open_device = weft_shm_device_open,
	.close_device = weft_shm_device_close,
	.local_atomic = weft_shm_atomic,
	.status_text = weft_shm_status_text,

	.open_rail = weft_shm_rail_open,
	.start_rail = weft_shm_rail_start,

	.bind = weft_shm_bind,
	.listen = weft_shm_listen,
	.unbind = weft_shm_unbind,

	.open = weft_shm_open,
	.connect = weft_shm_connect,
	.accept = weft_shm_accept,
	.reject = weft_shm_reject,
	.knock = weft_shm_knock,
	.stop = weft_shm_stop,
	.close = weft_shm_close,

	.reserve = weft_shm_reserve,
	.commit = weft_shm_commit,
	.access = weft_shm_access,

	.get_window = weft_shm_window_get,
	.put_window = weft_shm_window_put,
	.bind_window = weft_shm_window_bind,
	.revoke_window = weft_shm_window_revoke,

	.keepalive = weft_shm_keepalive,
	.unacked = weft_shm_unacked,
	.count = weft_shm_count,
};
