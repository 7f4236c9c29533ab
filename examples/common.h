/* What the examples share: a few processes on one host, each with an RDM endpoint. */
#ifndef EXAMPLE_COMMON_H
#define EXAMPLE_COMMON_H

#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_tagged.h>
#include <stdbool.h>

/* Exit with a message if a libfabric call fails. */
#define CHECK(call) check((call), #call)

/* Exit with a message if something is not as it should be. */
#define EXPECT(condition) check((condition) ? 0 : -FI_EOTHER, "expected " #condition)

/* Post an operation, driving progress while there is no room for it. */
#define POST(cq, call) \
	do { \
		ssize_t posted; \
		while ((posted = (call)) == -FI_EAGAIN) \
			fi_cq_read((cq), NULL, 0); \
		check(posted, #call); \
	} while (0)

struct process {
	int rank; /* also its fi_addr_t at the others */
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_cq *cq;
	struct fid_ep *ep;
	struct directory *directory;
};

/* What a peer needs to reach registered memory. */
struct remote {
	uint64_t addr;
	uint64_t key;
};

ssize_t check(ssize_t ret, const char *what);

/* weft's first entry of this type and capabilities. `mr_mode` is what the caller can live with. */
struct fi_info *find_weft(enum fi_ep_type type, uint64_t caps, int mr_mode);

/* Become `count` processes, each with an endpoint that knows all the others. */
void start(struct process *self, int count, uint64_t caps);

/* Wait for all the others, through the launcher and not over the fabric. */
void meet(struct process *self);

/* Close everything. Rank 0 also waits for the others, and exits if one has failed. */
void finish(struct process *self);

/* Fork, and return true in the child, which will not outlive its parent. */
bool fork_child(void);

/* Exit unless every child process succeeds. */
void await_children(void);

/* Sleep until the next completion, which must be a success. */
struct fi_cq_tagged_entry await(struct fid_cq *cq);

/* Sleep until the next completion, which must be an error. */
struct fi_cq_err_entry await_error(struct fid_cq *cq);

/* A blocking send and receive, for keys and for "ready" and "done". */
void tell(struct process *self, int rank, const void *data, size_t size);
void hear(struct process *self, void *data, size_t size);

#endif
