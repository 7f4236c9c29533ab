/* The `nic` of an fi_info, by which MPIs choose the adapter nearest to a process. */
#ifndef WEFT_API_INFO_ADAPTER_H
#define WEFT_API_INFO_ADAPTER_H

#include "transport/port.h"

/* Returns NULL when memory has run out. fi_freeinfo frees it, and fi_dupinfo copies it. */
struct fid_nic *weft_adapter_describe(const struct weft_port *port);

#endif
