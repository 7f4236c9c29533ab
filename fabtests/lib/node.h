/*
 * A node is one party: an endpoint and the objects under it. It belongs to the thread that opened
 * it, whose waits progress it, and is closed when the case, peer or thread ends.
 */
#ifndef HARNESS_NODE_H
#define HARNESS_NODE_H

#include <netinet/in.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_ext_weft.h>

#include "check.h"
#include "runner.h"

/* How to open a node. Zero always means a sensible default. */
struct setup {
	enum kind kind; /* test_kind */
	uint64_t caps; /* on top of FI_MSG, and FI_TAGGED where the kind matches tags */
	const char *address; /* $WEFT_TEST_ADDRESS, or the first that fi_getinfo lists */
	const char *service;
	enum fi_threading threading; /* test_threading */
	enum fi_progress progress;
	uint64_t order; /* message order */
	uint64_t tx_flags, rx_flags; /* default operation flags */
	size_t tx_size, rx_size;
	bool descriptors; /* open the domain with FI_MR_LOCAL, though the provider doesn't ask */
	void (*adjust)(struct fi_info *hints); /* last word on the hints */

	enum fi_cq_format format; /* FI_CQ_FORMAT_TAGGED */
	enum fi_wait_obj wait; /* of CQs and counters */
	size_t cq_size;
	bool one_cq; /* rx_cq is tx_cq */
	bool selective;
	bool counters;
	bool shared_tx, shared_rx;
	enum fi_av_type av_type;
	/* Share this node's fabric, domain, AV and shared contexts. It must outlive ours. */
	struct node *beside;
	bool device_only; /* FI_OPT_SHARED_MEMORY_PERMITTED off, so it is as if on another host */
	bool no_endpoint; /* leave node_open_ep to the test */
	void (*before_enable)(struct node *node); /* for further bindings and options */
};

struct address {
	size_t len;
	union {
		struct sockaddr any;
		struct sockaddr_in in;
		struct sockaddr_in6 in6;
	};
};

struct node {
	struct setup setup;
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_eq *eq;
	struct fid_av *av; /* RDM and DGRAM */
	struct fid_pep *pep; /* once listening */
	struct fid_stx *stx;
	struct fid_ep *srx;
	struct fid_ep *ep; /* on MSG, only once connecting or accepting */
	struct fid_cq *tx_cq, *rx_cq;
	struct fid_cntr *tx_cntr, *rx_cntr; /* sends, writes and reads; receives */
	fi_addr_t peer; /* the party last connected */
	bool paused; /* waits on other parties leave this node alone */

	struct fid **owned;
	size_t owned_count;
	struct buffer *buffers;
	struct node *next;
};

struct pair {
	struct node *a, *b;
};

/* NODE(.caps = FI_RMA) opens a node. PAIR(...) opens two alike and connects them. */
#define NODE(...) TRACED(node_open(&(struct setup){ __VA_ARGS__ }))
#define PAIR(...) TRACED(pair_open(&(struct setup){ __VA_ARGS__ }))

/* The newest API version that both the headers and the library know. */
uint32_t test_api_version(void);

/* The second skips the case unless the first is true. Both are false with no device. */
bool device_has_srqs(void);
void require_srqs(void);
/* "weft", unless $WEFT_TEST_PROVIDER names another provider to compare with. */
const char *test_provider(void);
/* The hints that node_open would use; the caller frees them. */
struct fi_info *setup_hints(const struct setup *setup);

struct node *node_open(const struct setup *setup);
struct pair pair_open(const struct setup *setup);
/* Creates, binds and enables node->ep. */
void node_open_ep(struct node *node, struct fi_info *info);
void node_close(struct node *node);
void nodes_close_all(void);
/* For a forked child: leave the parent's nodes alone. */
void nodes_forget_all(void);
/* This thread's nodes, newest first. */
struct node *nodes_first(void);

/*
 * Have node_close close this object too; close such an object now. Closing an RDM endpoint
 * checks which transport carried its data.
 */
void node_own(struct node *node, struct fid *fid);
void node_drop(struct node *node, struct fid *fid);
/* A further CQ, like the node's own, or counter; the node owns it. */
struct fid_cq *node_add_cq(struct node *node);
struct fid_cntr *node_add_cntr(struct node *node);

/* Where others reach the node. A MSG node starts listening. */
struct address node_address(struct node *node);
/* Inserts the address (RDM, DGRAM) or calls fi_connect (MSG). Sets and returns node->peer. */
fi_addr_t node_dial(struct node *node, const struct address *address);
/* Accepts the next request at listener (which may be node) and waits for FI_CONNECTED. */
void node_accept(struct node *node, struct node *listener);
/* Lets a and b reach each other as a->peer and b->peer. On MSG, a connects and b accepts. */
void node_connect(struct node *a, struct node *b);

static inline bool node_is(const struct node *node, unsigned int kinds)
{
	return node->setup.kind & kinds;
}

static inline bool node_is_on_the_device(const struct node *node)
{
	return !node_is(node, RDM) || node->setup.device_only || test_carrier == VERBS;
}

/* Where receives are posted. */
static inline struct fid_ep *node_rx(const struct node *node)
{
	return node->srx ? node->srx : node->ep;
}

struct fi_weft_stats endpoint_stats(struct fid_ep *ep);

static inline struct fi_weft_stats node_stats(struct node *node)
{
	return endpoint_stats(node->ep);
}

#endif
