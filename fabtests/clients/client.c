/* The steps that the replayed programs have in common. */
#include "client.h"

struct fi_info *client_hints(const char *provider, uint64_t caps)
{
	struct fi_info *hints = fi_allocinfo();

	CHECK(hints);
	hints->fabric_attr->prov_name = provider ? strdup(provider) : NULL;
	hints->caps = caps;
	hints->ep_attr->type = FI_EP_RDM;
	return hints;
}

struct fi_info *client_find(uint32_t version, struct fi_info *hints, const char *provider)
{
	struct fi_info *info;

	CHECK_OK(fi_getinfo(version, NULL, NULL, 0, hints, &info));
	if (strcmp(info->fabric_attr->prov_name, provider) != 0)
		FAIL("the provider is %s, not %s", info->fabric_attr->prov_name, provider);
	fi_freeinfo(hints);
	return info;
}

struct client client_open(struct fi_info *info, enum fi_av_type av_type)
{
	struct fi_av_attr attr = { .type = av_type };
	struct client client = { .info = info };

	CHECK_OK(fi_fabric(info->fabric_attr, &client.fabric, NULL));
	CHECK_OK(fi_domain(client.fabric, info, &client.domain, NULL));
	CHECK_OK(fi_av_open(client.domain, &attr, &client.av, NULL));
	return client;
}

void client_close(struct client *client)
{
	CLOSE(client->av);
	CLOSE(client->domain);
	CLOSE(client->fabric);
	fi_freeinfo(client->info);
}

struct fid_cq *client_cq(struct client *client, enum fi_cq_format format, enum fi_wait_obj wait)
{
	struct fi_cq_attr attr = { .format = format, .wait_obj = wait };
	struct fid_cq *cq;

	CHECK_OK(fi_cq_open(client->domain, &attr, &cq, NULL));
	return cq;
}

struct fid_cntr *client_cntr(struct client *client, enum fi_wait_obj wait)
{
	struct fi_cntr_attr attr = { .events = FI_CNTR_EVENTS_COMP, .wait_obj = wait };
	struct fid_cntr *cntr;

	CHECK_OK(fi_cntr_open(client->domain, &attr, &cntr, NULL));
	return cntr;
}

fi_addr_t client_meet(struct client *client, struct fid_ep *ep, struct node *node)
{
	struct address own = { .len = sizeof(own.in6) }, other = node_address(node);
	fi_addr_t addr;

	CHECK_OK(fi_getname(&ep->fid, &own.any, &own.len));
	node_dial(node, &own);
	CHECK_EQ(fi_av_insert(client->av, &other.any, 1, &addr, 0, NULL), 1);
	return addr;
}

struct buffer *client_register(struct client *client, size_t len, uint64_t access)
{
	struct buffer *buffer = calloc(1, sizeof(*buffer));

	CHECK(buffer);
	buffer->data = calloc(1, len);
	CHECK(buffer->data);
	CHECK_OK(fi_mr_reg(client->domain, buffer->data, len, access, 0, 0, 0, &buffer->mr, NULL));
	buffer->len = len;
	buffer->desc = fi_mr_desc(buffer->mr);
	buffer->addr = (uintptr_t)buffer->data;
	buffer->key = fi_mr_key(buffer->mr);
	return buffer;
}

void client_unregister(struct buffer *buffer)
{
	CLOSE(buffer->mr);
	free(buffer->data);
	free(buffer);
}
