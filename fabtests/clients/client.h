/*
 * A client is the party whose calls a case replays, one by one and in that program's order. Its
 * partner is an ordinary node of the harness.
 */
#ifndef CLIENTS_CLIENT_H
#define CLIENTS_CLIENT_H

#include "../functional/support.h"

#define ALIAS "verbs;ofi_rxm"
#define BASIC_MR_BITS (FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY)

struct client {
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
};

/* Hints for an RDM endpoint of this provider, which may be NULL. */
struct fi_info *client_hints(const char *provider, uint64_t caps);

/* fi_getinfo, whose first answer must be from this provider. Frees the hints. */
struct fi_info *client_find(uint32_t version, struct fi_info *hints, const char *provider);

/* Opens the fabric, the domain and an address vector. The client takes over the info. */
struct client client_open(struct fi_info *info, enum fi_av_type av_type);
/* Closes those, in the reverse order. */
void client_close(struct client *client);

struct fid_cq *client_cq(struct client *client, enum fi_cq_format format, enum fi_wait_obj wait);
struct fid_cntr *client_cntr(struct client *client, enum fi_wait_obj wait);

/* Makes `ep` the node's peer, and returns the node's address in the client's vector. */
fi_addr_t client_meet(struct client *client, struct fid_ep *ep, struct node *node);

/* Zeroed and registered memory, which the harness can aim at. */
struct buffer *client_register(struct client *client, size_t len, uint64_t access);
void client_unregister(struct buffer *buffer);

#define CLOSE(object) CHECK_OK(fi_close(&(object)->fid))

#endif
