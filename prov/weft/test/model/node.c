/* Opens and closes the nodes, with attributes and settings that are drawn from the seed. */
#include "base/log.h"
#include "base/settings.h"
#include "model.h"
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PORT = 7000, API = FI_VERSION(1, 17) };

#define MUST(call) mock_require((call) == 0, "%s failed", #call)

struct world world;

static void choose_info(struct node *node)
{
	struct fi_info *hints = fi_allocinfo();

	mock_require(hints && asprintf(&hints->domain_attr->name, MOCK_DOMAIN, node->id) > 0,
		     "out of memory");
	hints->caps = FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_DIRECTED_RECV | FI_MULTI_RECV |
		      FI_FENCE | MOCK_PICK(0, FI_SOURCE) | MOCK_PICK(0, 0, FI_RMA_EVENT);
	hints->ep_attr->type = FI_EP_RDM;
	hints->tx_attr->size = MOCK_PICK(0, 0, 8);
	hints->tx_attr->msg_order = MOCK_PICK(0, 0, FI_ORDER_ATOMIC_RAW | FI_ORDER_ATOMIC_WAW);
	hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
	hints->domain_attr->threading = MOCK_PICK(FI_THREAD_DOMAIN, FI_THREAD_SAFE);
	hints->domain_attr->data_progress = mock_chance(15) ? FI_PROGRESS_AUTO : FI_PROGRESS_MANUAL;
	MUST(weft_provider.getinfo(API, NULL, NULL, 0, hints, &node->info));
	fi_freeinfo(hints);
	node->info->fabric_attr->api_version = API;
	node->info->domain_attr->mr_mode |= MOCK_PICK(0, 0, FI_MR_LOCAL);
	weft_addr_set_port(node->info->src_addr, (uint16_t)(PORT + node->id));
}

static void open_domain(struct node *node)
{
	struct fi_av_attr attr = { .type = FI_AV_TABLE };

	mock.opening = true;
	mock.viewer = node->id;
	choose_info(node);
	MUST(weft_provider.fabric(node->info->fabric_attr, &node->fabric, NULL));
	MUST(fi_domain(node->fabric, node->info, &node->domain, NULL));
	MUST(fi_av_open(node->domain, &attr, &node->av, NULL));
	node->memory = calloc(1, sizeof(*node->memory));
	node->shadow = calloc(1, sizeof(*node->shadow));
	mock_require(node->memory && node->shadow, "out of memory");
	MUST(fi_mr_reg(node->domain, node->memory, sizeof(*node->memory),
		       FI_REMOTE_READ | FI_REMOTE_WRITE, 0, 0, 0, &node->mr, NULL));
	mock.opening = false;
}

static struct fid_cntr *bind_counter(struct node *node, uint64_t flags)
{
	struct fi_cntr_attr attr = { .events = FI_CNTR_EVENTS_COMP };
	struct fid_cntr *counter;

	MUST(fi_cntr_open(node->domain, &attr, &counter, NULL));
	MUST(fi_ep_bind(node->ep, &counter->fid, flags));
	return counter;
}

void node_reopen(int id)
{
	struct fi_cq_attr attr = { .format = FI_CQ_FORMAT_TAGGED, .size = MOCK_PICK(4, 64) };
	struct node *node = &world.nodes[id];
	size_t least = MULTI_LEAST;

	mock_trace("%d: opens", id);
	mock.opening = true;
	MUST(fi_cq_open(node->domain, &attr, &node->cq, NULL));
	MUST(fi_endpoint(node->domain, node->info, &node->ep, NULL));
	MUST(fi_ep_bind(node->ep, &node->av->fid, 0));
	MUST(fi_ep_bind(node->ep, &node->cq->fid, FI_TRANSMIT | FI_RECV));
	MUST(fi_setopt(&node->ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &least,
		       sizeof(least)));
	node->transmits = mock_chance(20) ? bind_counter(node, FI_SEND | FI_READ | FI_WRITE) : NULL;
	MUST(fi_enable(node->ep));
	if (mock_chance(70))
		mock_use_fast_paths(node->ep);
	mock.opening = false;
	weft_list_init(&node->posted);
	weft_list_init(&node->unexpected);
	node->unexpected_count = node->silent_errors = 0;
}

/* The others go on while one waits in fi_close. */
static void poll_open_nodes(void)
{
	each_node (node)
		if (node->ep && !node->computing)
			node_poll(node->id);
}

void world_open(int count)
{
	world.count = count;
	world.op_count = world.oldest = 0;
	memset(world.nodes, 0, sizeof(world.nodes));
	memset(world.harmed, 0, sizeof(world.harmed));
	memset(world.tainted, 0, sizeof(world.tainted));
	memset(world.garbled, 0, sizeof(world.garbled));
	weft_settings.eager_size = MOCK_PICK(EAGER_LEAST, 20000);
	weft_settings.copy_size = MOCK_PICK(0, 30000);
	weft_settings.buffer_size = mock.traits[MOCK_DEVICE].caps.packet_size;
	mock.on_packet = matcher_on_packet;
	mock.on_sleep = poll_open_nodes;
	each_node (node) {
		node->id = (int)(node - world.nodes);
		open_domain(node);
	}
	each_node (node) {
		each_node (other)
			MUST(fi_av_insert(node->av, other->info->src_addr, 1, NULL, 0, NULL) - 1);
		node_reopen(node->id);
	}
}

void world_harm(int a, int b)
{
	world.harmed[a][b] = world.harmed[b][a] = true;
	world.tainted[a][b] = world.tainted[b][a] = true;
}

void node_close(int id)
{
	struct node *node = &world.nodes[id];
	struct fid_ep *ep = node->ep;

	mock_trace("%d: closes", id);
	each_node (other) {
		world_harm(id, other->id);
		other->from[id].fence = NULL;
	}
	node->ep = NULL;
	MUST(fi_close(&ep->fid));
	MUST(fi_close(&node->cq->fid));
	if (node->transmits)
		MUST(fi_close(&node->transmits->fid));
	node->transmits = NULL;
	each_op (op) {
		if (op->node == id) {
			op->discarded = op->ended = true;
			op_free_buffers(op);
		}
	}
}

void world_close(void)
{
	each_node (node)
		if (node->ep)
			node_close(node->id);
	each_node (node) {
		MUST(fi_close(&node->mr->fid));
		MUST(fi_close(&node->av->fid));
		MUST(fi_close(&node->domain->fid));
		MUST(fi_close(&node->fabric->fid));
		fi_freeinfo(node->info);
		free(node->memory);
		free(node->shadow);
	}
}

void node_reinsert(int id, int peer)
{
	struct fid_av *av = world.nodes[id].av;
	fi_addr_t addr = (fi_addr_t)peer;

	mock_trace("%d: removes %d, and inserts it again", id, peer);
	MUST(fi_av_remove(av, &addr, 1, 0));
	MUST(fi_av_insert(av, world.nodes[peer].info->src_addr, 1, &addr, 0, NULL) - 1);
	mock_require(addr == (fi_addr_t)peer, "an address didn't take the one free index");
}

/* Unlike the CQ, it shows that each inject has ended, and only once. */
void node_check_counter(int id)
{
	const struct node *node = &world.nodes[id];
	uint64_t accepted = 0, failed = node->silent_errors;

	if (!node->transmits)
		return;
	/* An inject may be waiting on a link whose loss is yet to be noticed. */
	each_node (other)
		if (world.harmed[id][other->id])
			return;
	each_op (op) {
		if (op->node == id && op_transmits(op) && !op->discarded) {
			accepted++;
			failed += op->err != 0;
		}
	}
	mock_require(fi_cntr_read(node->transmits) == accepted - failed &&
			     fi_cntr_readerr(node->transmits) == failed,
		     "the counter of %d disagrees with its CQ", id);
}

struct fi_weft_stats node_stats(int id)
{
	struct fid_ep *ep = world.nodes[id].ep;
	struct fi_weft_stats_ops *ops;
	struct fi_weft_stats stats;

	MUST(fi_open_ops(&ep->fid, FI_WEFT_STATS_OPS, 0, (void **)&ops, NULL));
	MUST(ops->read(ep, &stats, sizeof(stats)));
	return stats;
}
