/* A datagram endpoint, as the files of this folder share it. */
#ifndef WEFT_ENDPOINT_DGRAM_ENDPOINT_H
#define WEFT_ENDPOINT_DGRAM_ENDPOINT_H

#include "endpoint/dgram/rx.h"
#include "endpoint/dgram/senders.h"
#include "transport/verbs/cm/wait.h"
#include "transport/verbs/sendq.h"

/* An address that has been sent to. */
struct weft_destination {
	struct weft_ud_path *path; /* NULL until it has answered */
	int64_t fresh_until; /* then we ask again, in case it has restarted */
	int64_t answered_at;
	bool waiting; /* for an answer, while sends keep coming */
	struct weft_cm_wait wait; /* its clock tells the next two times */
	int64_t wanted_at;
	int64_t retry_at; /* when to ask again, even if a request is still out */
	struct weft_work tick; /* while waiting */
	int err; /* why the last request failed, or 0 */
	struct weft_cm cm; /* open while a request is out */
	struct weft_dgram *dgram;
	union weft_addr addr;
};

struct weft_dgram {
	struct weft_ep ep;
	struct weft_qp qp;
	struct weft_dgram_rx *rx;
	struct weft_destination **destinations; /* by index in the address vector */
	size_t destination_count;
	int64_t now; /* as of the last tick */
	struct weft_senders senders;
	struct weft_list retired_paths;
	struct weft_list membership; /* in the rx context */
	union weft_addr name;
	uint16_t lid;
	struct weft_cm listener;
	struct weft_av_user av_user;
	struct weft_work tick;
	struct weft_dgram_rx own_rx;
};

static inline struct weft_dgram *weft_dgram_of(struct weft_ep *ep)
{
	return weft_container(ep, struct weft_dgram, ep);
}

/* The rx context of a shared receive context. */
struct weft_dgram_rx *weft_dgram_srx_rx(struct weft_ep *srx);

#endif
