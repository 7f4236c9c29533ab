/* An endpoint's statistics, for the extension and for the log. Outside any gate. */
#ifndef WEFT_CORE_STATS_H
#define WEFT_CORE_STATS_H

#include "core/ep.h"

extern struct fi_weft_stats_ops weft_stats_ops;

void weft_stats_log(struct weft_ep *ep);

#endif
