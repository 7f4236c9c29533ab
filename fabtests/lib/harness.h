/* Everything that an end-to-end test needs. The harness supplies main(). */
#ifndef HARNESS_H
#define HARNESS_H

#include <rdma/fabric.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_ext_weft.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "buffer.h"
#include "check.h"
#include "memory.h"
#include "node.h"
#include "peer.h"
#include "runner.h"
#include "seccomp.h"
#include "traffic.h"
#include "transport.h"
#include "wait.h"

#endif
