/* Opens a link's endpoints and joins them to the other end's. */
#ifndef PERF_CONNECT_H
#define PERF_CONNECT_H

#include "link.h"

/* The client gets one endpoint for each peer. So does a MSG server; any other gets one. */
void connect_endpoints(struct link *link);

#endif
