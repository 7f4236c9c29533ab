/* An endpoint's statistics, for the extension and for the log. With no lock held. */
#ifndef WEFT_EXT_STATS_H
#define WEFT_EXT_STATS_H

#include "api/ep/ep.h"

extern struct fi_weft_stats_ops weft_stats_ops;

void weft_stats_log(struct weft_ep *ep);

#endif
