/*
 * aws-ofi-nccl 1.21, NCCL's plug-in, with buffers on the stand-in GPU. Its SENDRECV protocol uses
 * tagged messages, and its RDMA protocol writes with CQ data. Both parties are replayed.
 */
#include <unistd.h>

#include "client.h"
#include "gpu.h"

TESTS_ARE_OVER(VERBS);

/* libfabric 1.17's headers lack these. */
#define MR_DMABUF (1ULL << 40)
enum { OPT_CUDA_API_PERMITTED = 10, OPT_SHM_PERMITTED = 11, OPT_INJECT_RMA_SIZE = 18 };

struct dmabuf {
	int fd;
	uint64_t offset;
	size_t len;
	void *base_addr;
};

enum protocol { SENDRECV, RDMA };
enum { CQ_SIZE = 12288, TAG = 9, LINE = 64, EAGER_MAX = 8192, EAGER_BUFFERS = 64, HEADER = 8 };

static const size_t sizes[] = { 4, 200, EAGER_MAX, 100000, 2 * MIB };

/* An endpoint, with the vector that is its own. */
struct rail {
	struct fid_av *av;
	struct fid_ep *ep;
	fi_addr_t self, peer;
};

struct rank {
	enum protocol protocol;
	bool by_dmabuf;
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_cq *cq; /* for all of its endpoints */
	struct rail control, data; /* SENDRECV has only the second */
	struct buffer *buffers;
};

/* It asks for 1.20 if it can use dmabufs, and otherwise 1.18. Only SENDRECV goes on to 1.6. */
static uint32_t version_for(bool by_dmabuf)
{
	uint32_t wanted = by_dmabuf ? FI_VERSION(1, 20) : FI_VERSION(1, 18);

	return FI_VERSION_LT(fi_version(), wanted) ? FI_VERSION(1, 6) : wanted;
}

static struct fi_info *find(enum protocol protocol, bool by_dmabuf)
{
	struct fi_info *hints = client_hints(NULL, FI_MSG | FI_RMA | FI_HMEM);

	hints->caps |= FI_LOCAL_COMM | FI_REMOTE_COMM;
	hints->mode = FI_CONTEXT | FI_CONTEXT2;
	hints->domain_attr->mr_mode = BASIC_MR_BITS | FI_MR_LOCAL | FI_MR_HMEM | FI_MR_ENDPOINT;
	hints->domain_attr->mr_key_size = 2;
	if (protocol == RDMA) {
		hints->domain_attr->threading = FI_THREAD_COMPLETION;
		hints->domain_attr->cq_data_size = 4;
	} else {
		hints->caps |= FI_TAGGED | FI_READ;
		hints->domain_attr->threading = FI_THREAD_SAFE;
		hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
	}
	return client_find(version_for(by_dmabuf), hints, "weft");
}

static void forbid(struct fid_ep *ep, int option)
{
	CHECK_OK(fi_setopt(&ep->fid, FI_OPT_ENDPOINT, option, &(bool){ false }, sizeof(bool)));
}

static void insert(struct fid_av *av, struct fid_ep *ep, fi_addr_t *addr)
{
	char name[56];
	size_t len = sizeof(name);

	CHECK_OK(fi_getname(&ep->fid, name, &len));
	CHECK_EQ(fi_av_insert(av, name, 1, addr, 0, NULL), 1);
}

/* The plug-in would do without GPUDirect if the second option were refused. */
static void open_rail(struct rank *rank, struct rail *rail, uint32_t tclass)
{
	struct fi_info *info = fi_dupinfo(rank->info);

	info->tx_attr->tclass = tclass;
	CHECK_OK(fi_av_open(rank->domain, &(struct fi_av_attr){ 0 }, &rail->av, NULL));
	CHECK_OK(fi_endpoint(rank->domain, info, &rail->ep, NULL));
	fi_freeinfo(info);
	CHECK_OK(fi_ep_bind(rail->ep, &rank->cq->fid, FI_TRANSMIT | FI_RECV));
	CHECK_OK(fi_ep_bind(rail->ep, &rail->av->fid, 0));
	forbid(rail->ep, OPT_SHM_PERMITTED);
	forbid(rail->ep, OPT_CUDA_API_PERMITTED);
	CHECK_OK(fi_enable(rail->ep));
	insert(rail->av, rail->ep, &rail->self);
}

static void open_rank(struct rank *rank, enum protocol protocol, bool by_dmabuf)
{
	struct fi_cq_attr cq = { .size = CQ_SIZE };

	*rank = (struct rank){ protocol, by_dmabuf, .info = find(protocol, by_dmabuf) };
	CHECK_HAS(rank->info->caps, FI_RMA | FI_HMEM);
	CHECK_HAS(rank->info->domain_attr->mr_mode, FI_MR_VIRT_ADDR | FI_MR_PROV_KEY);
	CHECK_LACKS(rank->info->domain_attr->mr_mode, FI_MR_ENDPOINT);
	if (protocol == RDMA)
		CHECK_GE(rank->info->domain_attr->cq_data_size, 4);
	else
		CHECK(rank->info->ep_attr->mem_tag_format >> 32);
	cq.format = protocol == RDMA ? FI_CQ_FORMAT_DATA : FI_CQ_FORMAT_TAGGED;
	CHECK_OK(fi_fabric(rank->info->fabric_attr, &rank->fabric, NULL));
	CHECK_OK(fi_domain(rank->fabric, rank->info, &rank->domain, NULL));
	CHECK_OK(fi_cq_open(rank->domain, &cq, &rank->cq, NULL));
	if (protocol == RDMA)
		open_rail(rank, &rank->control, FI_TC_LOW_LATENCY);
	open_rail(rank, &rank->data, FI_TC_UNSPEC);
}

static uint64_t access_for(const struct rank *rank, bool on_gpu)
{
	if (rank->protocol == RDMA)
		return ACCESS_ALL;
	return FI_SEND | FI_RECV | (on_gpu ? FI_REMOTE_READ : FI_READ);
}

static struct buffer *add_buffer(struct rank *rank, size_t len, bool on_gpu)
{
	struct buffer *buffer = calloc(1, sizeof(*buffer));
	/* A newer libfabric's structure is longer. */
	union {
		char room[256];
		struct fi_mr_attr attr;
	} padded = { 0 };
	bool by_dmabuf = on_gpu && rank->by_dmabuf;
	struct dmabuf dmabuf = { .len = len };
	struct iovec iov = { on_gpu ? gpu_alloc(len) : calloc(1, len), len };

	CHECK(buffer && iov.iov_base);
	if (by_dmabuf) {
		dmabuf.fd = gpu_dmabuf(iov.iov_base, len, &dmabuf.offset);
		dmabuf.base_addr = (char *)iov.iov_base - dmabuf.offset;
	}
	padded.attr.mr_iov = by_dmabuf ? (void *)&dmabuf : &iov;
	padded.attr.iov_count = 1;
	padded.attr.access = access_for(rank, on_gpu);
	padded.attr.iface = on_gpu ? FI_HMEM_CUDA : FI_HMEM_SYSTEM;
	CHECK_OK(fi_mr_regattr(rank->domain, &padded.attr, by_dmabuf ? MR_DMABUF : 0, &buffer->mr));
	if (by_dmabuf)
		close(dmabuf.fd);
	*buffer = (struct buffer){ .data = iov.iov_base,
				   .len = len,
				   .mr = buffer->mr,
				   .desc = fi_mr_desc(buffer->mr),
				   .addr = (uintptr_t)iov.iov_base,
				   .key = fi_mr_key(buffer->mr),
				   .next = rank->buffers };
	return rank->buffers = buffer;
}

static void close_rail(struct rail *rail)
{
	if (!rail->ep)
		return;
	CLOSE(rail->ep);
	CLOSE(rail->av);
}

static void close_rank(struct rank *rank)
{
	close_rail(&rank->control);
	close_rail(&rank->data);
	for (struct buffer *buffer = rank->buffers, *next; buffer; buffer = next) {
		next = buffer->next;
		CLOSE(buffer->mr);
		(gpu_owns(buffer->data) ? gpu_free : free)(buffer->data);
		free(buffer);
	}
	CLOSE(rank->cq);
	CLOSE(rank->domain);
	CLOSE(rank->fabric);
	fi_freeinfo(rank->info);
}

static struct rank sender, receiver;

static void progress(void)
{
	fi_cq_read(sender.cq, NULL, 0);
	fi_cq_read(receiver.cq, NULL, 0);
}

#define START(call) POST((progress(), call))

/* A write's target gets an entry with no context. */
static struct fi_cq_tagged_entry await(struct rank *rank, void *context)
{
	struct fi_cq_tagged_entry entry = { 0 };
	ssize_t count;

	WAIT_UNTIL((progress(), count = fi_cq_read(rank->cq, &entry, 1)) != -FI_EAGAIN);
	CHECK_EQ(count, 1);
	CHECK_EQ(entry.op_context, context);
	return entry;
}

/* The request carries the sender's names, and the answer the receiver's. */
static void shake_hands(struct rank *from, struct rank *to)
{
	struct buffer *out = add_buffer(from, 256, false), *in = add_buffer(to, 256, false);

	insert(from->data.av, to->data.ep, &from->data.peer);
	if (from->control.ep)
		insert(from->control.av, to->control.ep, &from->control.peer);
	pattern_fill(out->data, out->len, 1);
	START(fi_recv(to->data.ep, in->data, in->len, in->desc, FI_ADDR_UNSPEC, in));
	START(fi_send(from->data.ep, out->data, out->len, out->desc, from->data.peer, out));
	await(to, in);
	await(from, out);
	CHECK_PATTERN(in->data, in->len, 1);
}

/* A read of its own GPU's memory, after which the GPU must see what came before. */
static void flush(const struct buffer *arrived, struct buffer *into, size_t len)
{
	START(fi_read(receiver.data.ep, into->data, len, into->desc, receiver.data.self,
		      arrived->addr, arrived->key, into));
	await(&receiver, into);
	CHECK(!memcmp(gpu_view(into->data), gpu_view(arrived->data), len));
}

static void post_tagged_receive(struct buffer *in)
{
	START(fi_trecv(receiver.data.ep, in->data, in->len, in->desc, FI_ADDR_UNSPEC, TAG, 0, in));
}

/* The peek is the test's own, to be sure that the message is there before its receive. */
static void await_arrival(void)
{
	struct fi_msg_tagged peek = { .addr = FI_ADDR_UNSPEC, .tag = TAG };
	struct entry entry;

	do {
		START(fi_trecvmsg(receiver.data.ep, &peek, FI_PEEK));
		WAIT_UNTIL(cq_take(receiver.cq, &entry));
	} while (entry.err == FI_ENOMSG);
	CHECK_EQ(entry.err, 0);
}

static void run_sendrecv(struct buffer *out, struct buffer *in)
{
	struct buffer *flushed = add_buffer(&receiver, 4, false);

	for (size_t i = 0; i < 2 * COUNT_OF(sizes); i++) {
		size_t len = sizes[i / 2];
		bool receive_first = i % 2;

		test_note("%zu bytes, %s", len, receive_first ? "expected" : "unexpected");
		pattern_fill(gpu_view(out->data), len, i);
		if (receive_first)
			post_tagged_receive(in);
		START(fi_tsend(sender.data.ep, out->data, len, out->desc, sender.data.peer, TAG,
			       out));
		if (!receive_first) {
			await_arrival();
			post_tagged_receive(in);
		}
		CHECK_EQ(await(&receiver, in).len, len);
		await(&sender, out);
		flush(in, flushed, 4);
		CHECK_PATTERN(gpu_view(in->data), len, i);
	}
}

static void post_eager_buffer(struct buffer *pool, size_t index, uint64_t flags)
{
	struct iovec iov = { pool->data + index * (HEADER + EAGER_MAX), HEADER + EAGER_MAX };
	struct fi_msg msg = { &iov, &pool->desc, 1, FI_ADDR_UNSPEC, iov.iov_base, 0 };

	START(fi_recvmsg(receiver.data.ep, &msg, flags));
}

/* A header on the host and data on the GPU go as one message, which a read takes to the GPU. */
static void send_eagerly(struct buffer *out, struct buffer *in, size_t len, struct buffer *pool,
			 size_t index)
{
	struct buffer *header = add_buffer(&sender, HEADER, false);
	struct iovec iov[] = { { header->data, HEADER }, { out->data, len } };
	void *desc[] = { header->desc, out->desc };
	struct fi_msg msg = { iov, desc, 2, sender.data.peer, out, 0xfeedf00d };
	size_t offset = index * (HEADER + EAGER_MAX);
	struct fi_cq_tagged_entry entry;

	START(fi_sendmsg(sender.data.ep, &msg, FI_REMOTE_CQ_DATA));
	entry = await(&receiver, pool->data + offset);
	CHECK_HAS(entry.flags, FI_RECV | FI_REMOTE_CQ_DATA);
	CHECK(entry.len == HEADER + len && entry.data == msg.data);
	await(&sender, out);
	START(fi_read(receiver.data.ep, in->data, len, in->desc, receiver.data.self,
		      pool->addr + offset + HEADER, pool->key, in));
	await(&receiver, in);
	post_eager_buffer(pool, index, 0);
}

/* The receiver writes where it wants the data into a mailbox, which the sender's CPU watches. */
static void write_on_request(struct buffer *out, struct buffer *in, size_t len)
{
	struct buffer *mailbox = add_buffer(&sender, LINE, false);
	struct buffer *request = add_buffer(&receiver, LINE, false);
	volatile struct fi_rma_iov *wanted = (void *)mailbox->data;
	struct fi_cq_tagged_entry entry;

	*(struct fi_rma_iov *)request->data = (struct fi_rma_iov){ in->addr, len, in->key };
	START(fi_write(receiver.control.ep, request->data, LINE, request->desc,
		       receiver.control.peer, mailbox->addr, mailbox->key, request));
	await(&receiver, request);
	WAIT_UNTIL((progress(), wanted->key == in->key && wanted->len == len));
	START(fi_writedata(sender.data.ep, out->data, len, out->desc, 0xc0ffee42, sender.data.peer,
			   wanted->addr, wanted->key, out));
	entry = await(&receiver, NULL);
	CHECK_HAS(entry.flags, FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA);
	CHECK(entry.len == len && entry.data == 0xc0ffee42);
	await(&sender, out);
}

static void run_rdma(struct buffer *out, struct buffer *in)
{
	struct buffer *pool =
		add_buffer(&receiver, EAGER_BUFFERS * (size_t)(HEADER + EAGER_MAX), false);
	struct buffer *flushed = add_buffer(&receiver, LINE, false);
	size_t inject, len = sizeof(inject);

	CHECK_OK(fi_getopt(&sender.data.ep->fid, FI_OPT_ENDPOINT, OPT_INJECT_RMA_SIZE, &inject,
			   &len));
	for (size_t i = 0; i < EAGER_BUFFERS; i++)
		post_eager_buffer(pool, i, i + 1 < EAGER_BUFFERS ? FI_MORE : 0);
	for (size_t i = 0; i < COUNT_OF(sizes); i++) {
		test_note("%zu bytes", sizes[i]);
		if (sizes[i] <= EAGER_MAX) {
			pattern_fill(gpu_view(out->data), sizes[i], 100 + i);
			send_eagerly(out, in, sizes[i], pool, i);
			CHECK_PATTERN(gpu_view(in->data), sizes[i], 100 + i);
		}
		pattern_fill(gpu_view(out->data), sizes[i], i);
		write_on_request(out, in, sizes[i]);
		flush(in, flushed, LINE);
		CHECK_PATTERN(gpu_view(in->data), sizes[i], i);
	}
}

static void replay(enum protocol protocol, bool by_dmabuf)
{
	struct buffer *out, *in;
	size_t calls;

	gpu_imitate(by_dmabuf ? "no-peer-memory" : "no-dmabuf");
	open_rank(&sender, protocol, by_dmabuf);
	open_rank(&receiver, protocol, by_dmabuf);
	shake_hands(&sender, &receiver);
	shake_hands(&receiver, &sender);
	out = add_buffer(&sender, 2 * MIB, true);
	in = add_buffer(&receiver, 2 * MIB, true);
	/* NCCL's kernels are running by now, and a call to CUDA could wait for them for ever. */
	calls = gpu_counts().calls;
	(protocol == RDMA ? run_rdma : run_sendrecv)(out, in);
	CHECK_EQ(gpu_counts().calls, calls);
	close_rank(&sender);
	close_rank(&receiver);
	CHECK_EQ(gpu_counts().regions, 0);
}

TEST(sendrecv_protocol_by_peer_memory, .env = "")
{
	replay(SENDRECV, false);
}

TEST(sendrecv_protocol_by_dmabuf, .env = "")
{
	replay(SENDRECV, true);
}

TEST(rdma_protocol_by_peer_memory, .env = "")
{
	replay(RDMA, false);
}

TEST(rdma_protocol_by_dmabuf, .env = "")
{
	replay(RDMA, true);
}
