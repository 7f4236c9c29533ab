/* weft's extensions to libfabric. Open each on an endpoint with fi_open_ops(). */
#ifndef FI_EXT_WEFT_H
#define FI_EXT_WEFT_H

#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ep_attr->protocol of RDM endpoints, and of MSG endpoints that frame their messages. */
#define FI_PROTO_WEFT (0x80000000U | 0x7765U)

/* Protected transfers: T10-DIF tuples beside each remote block. See fi_weft_protect(3). */
#define FI_WEFT_PROTECT_OPS "weft_protect_v1"

enum { FI_WEFT_TUPLE_SIZE = 8 }; /* guard (2), application tag (2), reference tag (4); big-endian */

enum fi_weft_field {
	FI_WEFT_GUARD = 1 << 0,
	FI_WEFT_APP_TAG = 1 << 1,
	FI_WEFT_REF_TAG = 1 << 2,
};

struct fi_weft_protected_msg {
	void *buf; /* plain local data */
	size_t len; /* a multiple of block_size */
	void *desc; /* of a region that holds buf; required */
	fi_addr_t addr; /* the peer, on RDM endpoints */
	uint64_t remote_addr; /* of the first block; each takes block_size + 8 bytes there */
	uint64_t key;
	void *context;
	uint32_t block_size; /* 512 or 4096 */
	uint32_t ref_tag; /* of the first block; rises by one for each */
	uint16_t app_tag;
	uint16_t check; /* the fi_weft_field bits that a read checks */
};

/* The err_data of an FI_ECRC entry: the first mismatch. */
struct fi_weft_protect_error {
	uint64_t block; /* counted from 0 within the transfer */
	uint32_t field; /* one fi_weft_field */
	uint32_t expected;
	uint32_t found;
};

struct fi_weft_protect_ops {
	size_t size;
	/* flags: FI_COMPLETION, FI_MORE, FI_FENCE */
	ssize_t (*write)(struct fid_ep *ep, const struct fi_weft_protected_msg *msg,
			 uint64_t flags);
	ssize_t (*read)(struct fid_ep *ep, const struct fi_weft_protected_msg *msg, uint64_t flags);
	/* The most blocks that one call takes. */
	size_t (*max_blocks)(struct fid_ep *ep);
};

/* One-shot keys: part of a region, lent to one connected peer. See fi_weft_keys(3). */
#define FI_WEFT_KEY_OPS "weft_keys_v1"

struct fi_weft_loan {
	struct fid_mr *mr;
	void *buf; /* within mr; the peer addresses it by this virtual address */
	size_t len;
	uint64_t access; /* FI_REMOTE_READ, FI_REMOTE_WRITE */
	fi_addr_t addr; /* the peer, on RDM endpoints */
	void *context;
};

/* flags: FI_COMPLETION (without it only a failure makes an entry), FI_MORE */
struct fi_weft_key_ops {
	size_t size;
	ssize_t (*lend)(struct fid_ep *ep, const struct fi_weft_loan *loan, uint64_t *key,
			uint64_t flags);
	ssize_t (*revoke)(struct fid_ep *ep, uint64_t key, void *context, uint64_t flags);
};

/* Statistics since the endpoint opened. See fi_weft_stats(3). */
#define FI_WEFT_STATS_OPS "weft_stats_v1"

struct fi_weft_traffic {
	uint64_t messages;
	uint64_t bytes;
};

enum { FI_WEFT_RAILS_MAX = 8 };

/* Later releases only add fields at the end. */
struct fi_weft_stats {
	struct fi_weft_traffic eager; /* sent without a handshake */
	struct fi_weft_traffic rendezvous; /* sent by zero-copy rendezvous */
	struct fi_weft_traffic copied; /* sent by rendezvous in copied pieces */
	struct fi_weft_traffic received;
	struct fi_weft_traffic write;
	struct fi_weft_traffic read;
	struct fi_weft_traffic device_atomic;
	struct fi_weft_traffic target_atomic; /* run by the target's CPU */
	uint64_t posts; /* calls of ibv_post_send */
	uint64_t requests; /* work requests in them; the mean chain is requests / posts */
	uint64_t longest_chain;
	uint64_t again_send_queue; /* -FI_EAGAIN, by cause */
	uint64_t again_receive_queue;
	uint64_t again_credit;
	uint64_t again_connecting;
	uint64_t srq_refills;
	uint64_t srq_low_water; /* fewest buffers posted at a refill */
	uint64_t unexpected_peak_messages;
	uint64_t unexpected_peak_bytes;
	uint64_t cache_hits; /* these three cover the whole domain */
	uint64_t cache_misses;
	uint64_t pinned_bytes;
	uint64_t connects;
	uint64_t reconnects;
	uint64_t errors; /* operations that ended in an error entry */
	uint64_t shm_channels; /* connections made through shared memory */
	uint64_t shm_requests; /* packets and accesses on them, which `requests` leaves out */
	uint64_t shm_bytes;
	uint64_t connections; /* the queue pairs that an RDM endpoint has now */
	uint64_t peak_connections;
	uint64_t idle_closes; /* connections closed by agreement, at either end's wish */
	uint64_t gpu_direct_bytes; /* sent, written or read straight between the card and a GPU */
	uint64_t gpu_moved_bytes; /* moved by the card between a host buffer and a GPU */
	uint64_t gpu_copied_bytes; /* copied by the CUDA driver or the application's functions */
	uint64_t rails; /* the ports that an RDM endpoint can spread a long message over */
	uint64_t rail_bytes[FI_WEFT_RAILS_MAX]; /* of long messages received; the first rail is 0 */
	uint64_t rail_failures; /* of further rails, in mid-transfer */
	struct fi_weft_traffic stripes; /* parts of `rendezvous` that were lent on further rails */
};

struct fi_weft_stats_ops {
	size_t size;
	/* Fills the first `size` bytes of *stats; pass sizeof(*stats). */
	int (*read)(struct fid_ep *ep, struct fi_weft_stats *stats, size_t size);
};

#ifdef __cplusplus
}
#endif

#endif
