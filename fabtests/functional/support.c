/* Operations with flags, vectors, streams and measurements for the functional tests. */
#include <linux/capability.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "support.h"

static struct iovec span(const struct buffer *buffer, const struct op *op)
{
	return (struct iovec){ buffer->data + op->offset, op->len ?: buffer->len - op->offset };
}

static fi_addr_t destination(const struct node *node, const struct op *op)
{
	return op->addr ? *op->addr : node->peer;
}

static ssize_t try_message(struct fid_ep *ep, bool send, fi_addr_t addr, struct buffer *buffer,
			   const struct op *op)
{
	struct iovec iov = span(buffer, op);
	void *context = op->context ?: buffer;
	struct fi_msg msg = { &iov, &buffer->desc, 1, addr, context, op->data };
	struct fi_msg_tagged tagged = { &iov,	 &buffer->desc, 1,	 addr,
					op->tag, op->ignore,	context, op->data };
	uint64_t flags = op->flags & ~FI_TAGGED;

	if (op->flags & FI_TAGGED)
		return send ? fi_tsendmsg(ep, &tagged, flags) : fi_trecvmsg(ep, &tagged, flags);
	return send ? fi_sendmsg(ep, &msg, flags) : fi_recvmsg(ep, &msg, flags);
}

ssize_t try_send(struct node *node, struct buffer *buffer, const struct op *op)
{
	return try_message(op->ep ?: node->ep, true, destination(node, op), buffer, op);
}

ssize_t try_recv(struct node *node, struct buffer *buffer, const struct op *op)
{
	return try_message(op->ep ?: node_rx(node), false, op->addr ? *op->addr : FI_ADDR_UNSPEC,
			   buffer, op);
}

static ssize_t try_rma(struct node *node, bool write, struct buffer *local,
		       const struct buffer *remote, const struct op *op)
{
	struct iovec iov = span(local, op);
	struct fi_rma_iov target = { remote->addr + op->remote_offset, iov.iov_len, remote->key };
	struct fi_msg_rma msg = {
		&iov, &local->desc,	    1,	     destination(node, op), &target,
		1,    op->context ?: local, op->data
	};
	struct fid_ep *ep = op->ep ?: node->ep;

	return write ? fi_writemsg(ep, &msg, op->flags) : fi_readmsg(ep, &msg, op->flags);
}

ssize_t try_write(struct node *node, struct buffer *local, const struct buffer *remote,
		  const struct op *op)
{
	return try_rma(node, true, local, remote, op);
}

ssize_t try_read(struct node *node, struct buffer *local, const struct buffer *remote,
		 const struct op *op)
{
	return try_rma(node, false, local, remote, op);
}

ssize_t try_fetch_add(struct node *node, struct buffer *local, const struct buffer *remote,
		      const struct op *op)
{
	struct fi_ioc operand = { local->data + op->offset, 1 };
	struct fi_ioc result = { local->data + op->offset + sizeof(uint64_t), 1 };
	struct fi_rma_ioc target = { remote->addr + op->remote_offset, 1, remote->key };
	struct fi_msg_atomic msg = { .msg_iov = &operand,
				     .desc = &local->desc,
				     .iov_count = 1,
				     .addr = destination(node, op),
				     .rma_iov = &target,
				     .rma_iov_count = 1,
				     .datatype = FI_UINT64,
				     .op = FI_SUM,
				     .context = op->context ?: local };

	return fi_fetch_atomicmsg(op->ep ?: node->ep, &msg, &result, &local->desc, 1, op->flags);
}

struct vector vector_new(struct node *node, size_t len, size_t parts)
{
	struct vector vector = { .count = parts, .len = len };

	CHECK_LE(parts, MAX_PARTS);
	for (size_t i = 0; i < parts; i++) {
		struct buffer *part = buffer_new(node, i == parts - 1 ? len : len / 3);

		vector.iov[i] = (struct iovec){ part->data, part->len };
		vector.desc[i] = part->desc;
		len -= part->len;
	}
	return vector;
}

void vector_fill(const struct vector *vector, uint64_t seed)
{
	uint8_t *whole = malloc(vector->len + 1);

	CHECK(whole);
	pattern_fill(whole, vector->len, seed);
	for (size_t i = 0, at = 0; i < vector->count; at += vector->iov[i++].iov_len)
		memcpy(view(vector->iov[i].iov_base), whole + at, vector->iov[i].iov_len);
	free(whole);
}

void vector_check(const struct vector *vector, uint64_t seed)
{
	uint8_t *whole = calloc(1, vector->len + 1);

	CHECK(whole);
	for (size_t i = 0, at = 0; i < vector->count; at += vector->iov[i++].iov_len)
		memcpy(whole + at, view(vector->iov[i].iov_base), vector->iov[i].iov_len);
	CHECK_PATTERN(whole, vector->len, seed);
	free(whole);
}

const size_t *telling_sizes(const struct node *node)
{
	static const size_t datagram[] = { 1, 8, 63, 200, 513, 1000, 0 };
	static const size_t reliable[] = { 1,	 8,	63,    200,   513,   4096,  4097,   8191,
					   8192, 16432, 16433, 40000, 65536, 65537, 300001, 0 };

	return node_is(node, DGRAM) ? datagram : reliable;
}

uint64_t cq_data_of(const struct node *node, uint64_t value)
{
	size_t size = node->info->domain_attr->cq_data_size;

	CHECK_GE(size, node_is(node, MATCHING) ? 8 : 4);
	return size < sizeof(value) ? value & ((1ULL << 8 * size) - 1) : value;
}

struct node *node_add_client(struct node *to, const struct setup *setup)
{
	struct node *client = node_open(setup);

	node_connect(client, to);
	return client;
}

void stream(struct node *from, struct node *to, size_t count, size_t len)
{
	const size_t window =
		MIN_OF(32, MIN_OF(from->info->tx_attr->size, to->info->rx_attr->size));
	struct buffer *out = buffer_new(from, window * len), *in = buffer_new(to, window * len);

	for (size_t first = 0; first < count; first += window) {
		size_t burst = MIN_OF(window, count - first);

		for (size_t i = 0; i < burst; i++)
			RECV(to, in, SLOT(i, len), .flags = FI_COMPLETION);
		for (size_t i = 0; i < burst; i++) {
			pattern_fill(out->data + i * len, len, first + i);
			SEND(from, out, SLOT(i, len), .flags = FI_COMPLETION);
		}
		expect_many(to->rx_cq, burst);
		expect_many(from->tx_cq, burst);
		for (size_t i = 0; i < burst; i++)
			CHECK_PATTERN(in->data + i * len, len, first + i);
	}
}

static bool peek_finds(struct node *node, uint64_t tag, struct entry *entry)
{
	struct fi_msg_tagged msg = { .addr = FI_ADDR_UNSPEC, .tag = tag, .context = &msg };

	POST(fi_trecvmsg(node_rx(node), &msg, FI_PEEK | FI_COMPLETION));
	*entry = next_entry(node->rx_cq);
	CHECK_EQ(entry->context, &msg);
	CHECK(!entry->err || entry->err == FI_ENOMSG);
	return !entry->err;
}

struct entry await_unexpected(struct node *node, uint64_t tag)
{
	struct entry entry;

	WAIT_UNTIL(peek_finds(node, tag, &entry));
	return entry;
}

static int log_file, real_stderr;

void log_capture(void)
{
	log_file = memfd_create("log", 0);
	real_stderr = dup(STDERR_FILENO);
	CHECK_GE(dup2(log_file, STDERR_FILENO), 0);
}

const char *log_release(void)
{
	static char text[256 * KIB];
	ssize_t len;

	fflush(stderr);
	len = pread(log_file, text, sizeof(text) - 1, 0);
	CHECK_GE(len, 0);
	text[len] = '\0';
	CHECK_GE(dup2(real_stderr, STDERR_FILENO), 0);
	close(real_stderr);
	close(log_file);
	return text;
}

size_t process_memory(const char *field)
{
	FILE *status = fopen("/proc/self/status", "r");
	char line[256];

	CHECK(status);
	do
		CHECK(fgets(line, sizeof(line), status));
	while (strncmp(line, field, strlen(field)) != 0);
	fclose(status);
	return strtoul(line + strlen(field) + 1, NULL, 10) * KIB;
}

/* Every sanitizer's run-time library defines it. */
extern void __sanitizer_set_report_path(const char *path) __attribute__((weak)); /* NOLINT */

bool memory_is_measurable(void)
{
	return !__sanitizer_set_report_path && !getenv("WEFT_SHIM");
}

void drop_privileges(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct none[2] = { 0 };

	CHECK_OK(syscall(SYS_capset, &header, none));
}
