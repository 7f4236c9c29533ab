/* A place where a domain can be opened: an address on a device, and that device's limits. */
#ifndef WEFT_TRANSPORT_PORT_H
#define WEFT_TRANSPORT_PORT_H

#include "base/addr.h"
#include <net/if.h>

enum { WEFT_SEND_SGES = 16 }; /* the most that any of our send queues asks for */

/* What a device was found able to do. */
struct weft_limits {
	size_t max_qp, max_cq, max_mr;
	size_t max_cqe;
	size_t max_send_wr, max_recv_wr; /* small enough that one of each fits a hardware CQ */
	size_t max_srq_wr; /* likewise; 0 without SRQs, or without the RNR retry that they need */
	size_t max_sge; /* for sends, writes and receives, on SRQs too */
	size_t max_sge_rd;
	size_t max_inline; /* no more than FI_WEFT_INLINE_SIZE */
	size_t max_message;
	uint8_t max_reads_out, max_reads_in;
	bool queue_pairs; /* it has them, as MSG endpoints need */
	bool atomics; /* and results come in host order */
	bool windows; /* of type 2 */
	bool datagrams;
	bool send_immediate;
	bool resizes_cqs; /* safely */
	bool rnr_retry; /* a send that finds no receive posted is repeated until it does */
	bool iwarp;
	bool soft_roce;
	bool pins_queues; /* as cards do, and software devices don't */
	bool mlx5; /* libmlx5 drives it */
	bool direct_queues; /* weft may write its rings itself */
};

/* What a device is, and where it sits. */
struct weft_hardware {
	char vendor[12], part[12], revision[12], firmware[64];
	bool on_pci;
	struct fi_pci_attr pci;
};

struct weft_port {
	const struct weft_transport *transport;
	char device[64];
	char iface[IF_NAMESIZE];
	char fabric[64]; /* the name of the subnet */
	union weft_addr addr; /* with port 0 */
	uint8_t prefix_len; /* of the subnet */
	uint8_t number;
	uint16_t pkey_index; /* of the partition that addr is in */
	int gid_index; /* of the GID that stands for addr, routable where there is a choice */
	char gid[INET6_ADDRSTRLEN];
	bool ethernet;
	size_t mtu;
	uint64_t speed; /* bits a second; 0 if unknown */
	struct weft_limits limits;
	struct weft_hardware hardware;
};

/*
 * Lists each address of each active port that the settings allow, and logs why others are left out.
 * The local transport's port is listed only if `named`, which may be NULL, or FI_WEFT_DEVICE names
 * it. Returns how many, or an error. The caller frees *ports.
 */
int weft_port_list(struct weft_port **ports, const char *named);

/* The port that reaches `dest`, by the kernel's routes: sets *source, or returns an error. */
int weft_port_route(const union weft_addr *dest, union weft_addr *source);

#endif
