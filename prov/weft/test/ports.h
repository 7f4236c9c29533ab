/* Made-up ports and addresses, for tests that have no device. */
#ifndef WEFT_TEST_PORTS_H
#define WEFT_TEST_PORTS_H

#include "transport/port.h"
#include "unit.h"
#include <stdio.h>

static inline union weft_addr address(const char *host, const char *service)
{
	union weft_addr addr;

	assert_int_equal(weft_addr_resolve(&addr, host, service, AF_UNSPEC, true), 0);
	return addr;
}

/* An active port of a device that can do everything. */
static inline struct weft_port made_up_port(const char *device, const char *host)
{
	struct weft_port port = {
		.addr = address(host, NULL),
		.prefix_len = 24,
		.number = 1,
		.mtu = 1024,
		.limits = { .max_qp = 5000,
			    .max_cq = 5000,
			    .max_mr = 5000,
			    .max_cqe = 4100,
			    .max_send_wr = 2000,
			    .max_recv_wr = 2048,
			    .max_srq_wr = 2048,
			    .max_sge = 4,
			    .max_sge_rd = 2,
			    .max_inline = 96,
			    .max_message = 1 << 30,
			    .queue_pairs = true,
			    .atomics = true,
			    .datagrams = true,
			    .send_immediate = true,
			    .rnr_retry = true },
	};

	snprintf(port.device, sizeof(port.device), "%s", device);
	snprintf(port.fabric, sizeof(port.fabric), "%s/24", host);
	return port;
}

#endif
