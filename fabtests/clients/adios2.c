/* ADIOS2's SST engine: old memory modes, automatic progress, and readers that pull each step. */
#include "client.h"

enum { STEP = 400 * 1024 };

/* FI_MR_BASIC and FI_LOCAL_MR, which newer headers warn of. */
enum { OLD_MR_BASIC = 1 };
#define OLD_LOCAL_MR (1ULL << 55)

struct stream {
	struct client client;
	struct fid_ep *ep;
	struct fid_cq *cq;
};

/* It takes the first provider with "verbs" in its name that has an address. */
static struct fi_info *choose_provider(void)
{
	struct fi_info *hints = client_hints(NULL, FI_MSG | FI_RMA | ACCESS_ALL), *all, *info;

	hints->mode = FI_CONTEXT | FI_CONTEXT2 | OLD_LOCAL_MR | FI_MSG_PREFIX | FI_ASYNC_IOV |
		      FI_RX_CQ_DATA;
	hints->domain_attr->mr_mode = OLD_MR_BASIC;
	hints->domain_attr->control_progress = FI_PROGRESS_AUTO;
	hints->domain_attr->data_progress = FI_PROGRESS_AUTO;
	CHECK_OK(fi_getinfo(FI_VERSION(1, 5), NULL, NULL, 0, hints, &all));
	for (info = all;
	     info && !(strstr(info->fabric_attr->prov_name, "verbs") && info->src_addr);)
		info = info->next;
	CHECK(info);
	CHECK_EQ(info->domain_attr->mr_mode, OLD_MR_BASIC);
	info = fi_dupinfo(info);
	fi_freeinfo(all);
	fi_freeinfo(hints);
	return info;
}

static struct stream open_stream(void)
{
	struct stream stream = { .client = client_open(choose_provider(), FI_AV_MAP) };

	CHECK_OK(fi_endpoint(stream.client.domain, stream.client.info, &stream.ep, NULL));
	CHECK_OK(fi_ep_bind(stream.ep, &stream.client.av->fid, 0));
	stream.cq = client_cq(&stream.client, FI_CQ_FORMAT_DATA, FI_WAIT_UNSPEC);
	CHECK_OK(fi_ep_bind(stream.ep, &stream.cq->fid, FI_TRANSMIT | FI_RECV));
	CHECK_OK(fi_enable(stream.ep));
	return stream;
}

static void close_stream(struct stream *stream)
{
	CLOSE(stream->ep);
	CLOSE(stream->cq);
	client_close(&stream->client);
}

TEST(reader_pulls_a_step_from_a_writer_that_makes_no_call)
{
	struct stream writer = open_stream(), reader = open_stream();
	struct buffer *step = client_register(&writer.client, STEP, FI_WRITE | FI_REMOTE_READ);
	struct address name = { .len = sizeof(name.in6) };
	struct fi_cq_data_entry entry;
	uint8_t *copy = malloc(STEP);
	fi_addr_t addr;

	pattern_fill(step->data, STEP, 8);
	CHECK_OK(fi_getname(&writer.ep->fid, &name.any, &name.len));
	CHECK_EQ(name.len, writer.client.info->src_addrlen);
	CHECK_EQ(fi_av_insert(reader.client.av, &name.any, 1, &addr, 0, NULL), 1);
	POST(fi_read(reader.ep, copy, STEP, NULL, addr, step->addr, step->key, copy));
	CHECK_EQ(fi_cq_sread(reader.cq, &entry, 1, NULL, 60000), 1);
	CHECK_EQ(entry.op_context, copy);
	CHECK_PATTERN(copy, STEP, 8);

	client_unregister(step);
	close_stream(&reader);
	close_stream(&writer);
	free(copy);
}
