/* An endpoint's statistics, for the extension and for the log. With no lock held. */
#ifndef WEFT_EXT_STATS_H
#define WEFT_EXT_STATS_H

#include "api/ep/ep.h"

/* For fi_open_ops. */
int weft_stats_open(struct weft_ep *ep, void **ops);

/* Logs them if FI_WEFT_STATS asks for that. */
void weft_stats_log(struct weft_ep *ep);

#endif
