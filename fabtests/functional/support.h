/* What the functional tests share beyond the harness. */
#ifndef FUNCTIONAL_SUPPORT_H
#define FUNCTIONAL_SUPPORT_H

#include "harness.h"

/* Sizes that take each protocol under the default settings. */
#define ONE_PIECE ((size_t)1000)
#define SEVERAL_PIECES (40 * KIB)
#define RENDEZVOUS (200 * KIB)
#define MAX_PARTS 8

/* The details of an operation made with an fi_*msg call. Zero means the default. */
struct op {
	uint64_t flags; /* FI_TAGGED picks the tagged call */
	void *context; /* the buffer */
	size_t offset, len; /* in the local buffer; all the rest of it */
	size_t remote_offset;
	uint64_t tag, ignore, data;
	const fi_addr_t *addr; /* node->peer; for a receive, anyone */
	struct fid_ep *ep; /* the node's */
};

ssize_t try_send(struct node *node, struct buffer *buffer, const struct op *op);
ssize_t try_recv(struct node *node, struct buffer *buffer, const struct op *op);
ssize_t try_write(struct node *node, struct buffer *local, const struct buffer *remote,
		  const struct op *op);
ssize_t try_read(struct node *node, struct buffer *local, const struct buffer *remote,
		 const struct op *op);
/* Adds the 64-bit integer at the offset to the remote one; the old value lands after it. */
ssize_t try_fetch_add(struct node *node, struct buffer *local, const struct buffer *remote,
		      const struct op *op);

#define OP(...) (&(struct op){ __VA_ARGS__ })
#define SEND(node, buffer, ...) POST(try_send(node, buffer, OP(__VA_ARGS__)))
#define RECV(node, buffer, ...) POST(try_recv(node, buffer, OP(__VA_ARGS__)))
#define WRITE(node, local, remote, ...) POST(try_write(node, local, remote, OP(__VA_ARGS__)))
#define READ(node, local, remote, ...) POST(try_read(node, local, remote, OP(__VA_ARGS__)))
#define FETCH_ADD(node, local, remote, ...) \
	POST(try_fetch_add(node, local, remote, OP(__VA_ARGS__)))
/* As fields of an op: slot number i of a buffer, with i + 1 as the context. */
#define SLOT(i, size) .offset = (i) * (size), .len = (size), .context = CONTEXT((i) + 1)

static inline uint64_t *words(const struct buffer *buffer)
{
	return view(buffer->data);
}

/* Separate buffers of unequal sizes, which together hold one message. */
struct vector {
	struct iovec iov[MAX_PARTS];
	void *desc[MAX_PARTS];
	size_t count, len;
};

struct vector vector_new(struct node *node, size_t len, size_t parts);
void vector_fill(const struct vector *vector, uint64_t seed);
void vector_check(const struct vector *vector, uint64_t seed);

/* A zero-terminated list of sizes on both sides of every limit, up to what the node can send. */
const size_t *telling_sizes(const struct node *node);
/* The bits of value that fit in the node's remote CQ data. */
uint64_t cq_data_of(const struct node *node, uint64_t value);

/* A new node like `to`, in its own domain, whose peer is `to`. It becomes to's peer too. */
struct node *node_add_client(struct node *to, const struct setup *setup);

/* Sends count numbered messages, a window at a time, and checks that they arrive in order. */
void stream(struct node *from, struct node *to, size_t count, size_t len);

/* Peeks until the message with this tag has arrived, and returns what the peek said. */
struct entry await_unexpected(struct node *node, uint64_t tag);

/* Collects standard error, where libfabric logs. The text lasts until the next capture. */
void log_capture(void);
const char *log_release(void);
#define CHECK_MENTIONS(text, word) \
	(strcasestr(text, word) ? (void)0 : FAIL("\"%s\" is not in: %s", word, text))

/* A field of /proc/self/status, such as "VmRSS", in bytes. */
size_t process_memory(const char *field);
/* Under a sanitizer or the shim, much resident memory is theirs. */
bool memory_is_measurable(void);
/* Gives up the calling thread's capabilities, and so root's exemption from limits. */
void drop_privileges(void);

#endif
