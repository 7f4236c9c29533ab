/* The commands that librdmacm writes to /dev/infiniband/rdma_cm. */
#ifndef CARD_UCMA_H
#define CARD_UCMA_H

#include "base/file.h"

int ucma_open(struct call *call);

#endif
