/* The table through which the protocol reaches RDMA devices. */
#include "transport/verbs/verbs.h"
#include "transport/verbs/cm/channel.h"
#include "transport/verbs/join.h"
#include "transport/verbs/loopback.h"
#include "transport/verbs/ports.h"
#include "transport/verbs/request.h"
#include "transport/verbs/status.h"
#include "transport/verbs/window.h"

const struct weft_transport weft_verbs = {
	.name = "verbs",
	.path = WEFT_PATH_DEVICE,

	.list_ports = weft_verbs_list_ports,
	.open_device = weft_nic_open,
	.close_device = weft_nic_close,
	.local_atomic = weft_loopback_atomic,
	.status_text = weft_status_text,
	.event_text = weft_status_event_text,

	.open_rail = weft_engine_open,
	.start_rail = weft_engine_start,

	.bind = weft_verbs_bind,
	.listen = weft_verbs_listen,
	.unbind = weft_verbs_unbind,

	.open = weft_verbs_open,
	.connect = weft_verbs_connect,
	.accept = weft_verbs_accept,
	.reject = weft_verbs_reject,
	.locate = weft_verbs_locate,
	.join = weft_verbs_join,
	.knock = weft_verbs_knock,
	.stop = weft_qp_stop,
	.close = weft_verbs_close,

	.reserve = weft_verbs_reserve,
	.commit = weft_verbs_commit,
	.commit_revoking = weft_verbs_commit_revoking,
	.commit_from = weft_verbs_commit_from,
	.access = weft_verbs_access,

	.get_window = weft_window_get,
	.put_window = weft_window_put,
	.bind_window = weft_window_bind,
	.revoke_window = weft_window_revoke,

	.keepalive = weft_sendq_keepalive,
	.unacked = weft_qp_unacked,
	.count = weft_sendq_count,
};
