/* The fi_av_* calls. Inserting sends nothing: connections are made on first use. */
#include "api/av/av.h"
#include "api/av/av_set.h"
#include "api/av/av_source.h"
#include "api/av/av_table.h"
#include "api/domain/unsupported.h"
#include "api/info/siblings.h"
#include "base/compat.h"
#include "base/log.h"
#include <ctype.h>
#include <limits.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CONTEXT_BITS_MAX = 32 };

/* One call's insertions, and where their results go. */
struct batch {
	struct weft_av *av;
	fi_addr_t *indices;
	int *errors;
	size_t tried;
	int inserted;
	bool has_ids; /* `indices` holds user IDs at first */
};

static struct weft_av *av_of(struct fid_av *fid)
{
	return weft_container(fid, struct weft_av, fid);
}

static const union weft_addr *own_addr(const struct weft_av *av)
{
	return &av->domain->port.addr;
}

static fi_addr_t index_of(const struct weft_av *av, fi_addr_t addr)
{
	return addr & UINT64_MAX >> av->context_bits;
}

int weft_av_get(struct weft_av *av, fi_addr_t index, union weft_addr *addr)
{
	return weft_av_table_get(av->table, index, addr);
}

fi_addr_t weft_av_find(struct weft_av *av, const union weft_addr *addr)
{
	return weft_av_table_find(av->table, addr);
}

void weft_av_attach(struct weft_av *av, struct weft_av_user *user)
{
	pthread_mutex_lock(&av->users_lock);
	weft_list_append(&av->users, &user->link);
	pthread_mutex_unlock(&av->users_lock);
}

void weft_av_detach(struct weft_av *av, struct weft_av_user *user)
{
	pthread_mutex_lock(&av->users_lock);
	weft_list_remove(&user->link);
	pthread_mutex_unlock(&av->users_lock);
}

static int check_writable(const struct weft_av *av)
{
	if (!av->read_only)
		return 0;
	weft_warn("cannot change an address vector that was opened with FI_READ");
	return -FI_EACCES;
}

static int batch_start(struct batch *batch, struct fid_av *fid, size_t count, fi_addr_t *indices,
		       uint64_t flags, void *context)
{
	*batch = (struct batch){ av_of(fid), indices, flags & FI_SYNC_ERR ? context : NULL,
				 .has_ids = flags & FI_AV_USER_ID };
	if (flags & ~(FI_MORE | FI_SYNC_ERR | FI_AV_USER_ID))
		return -FI_EBADFLAGS;
	if (batch->has_ids && !indices) {
		weft_warn("inserting with FI_AV_USER_ID needs the IDs in fi_addr");
		return -FI_EINVAL;
	}
	if (count > INT_MAX || (flags & FI_SYNC_ERR && !context))
		return -FI_EINVAL;
	return check_writable(batch->av);
}

static int insert(struct weft_av *av, union weft_addr addr, const fi_addr_t *id, fi_addr_t *index)
{
	uint16_t port = weft_addr_port(&addr);

	if (weft_addr_is_any(&addr) || !port) {
		weft_warn("cannot insert %s: a peer has both a host and a port",
			  weft_addr_str(&addr));
		return -FI_EADDRNOTAVAIL;
	}
	if (weft_addr_is_loopback(&addr))
		addr = weft_siblings_resolve(own_addr(av), port);
	return weft_av_source_insert(av, &addr, id, index);
}

/* Inserts the next address, unless `err` says that there is none. */
static void batch_add(struct batch *batch, const union weft_addr *addr, int err)
{
	fi_addr_t index = FI_ADDR_NOTAVAIL;

	if (!err)
		err = insert(batch->av, *addr,
			     batch->has_ids ? &batch->indices[batch->tried] : NULL, &index);
	if (batch->indices)
		batch->indices[batch->tried] = err ? FI_ADDR_NOTAVAIL : index;
	if (batch->errors)
		batch->errors[batch->tried] = -err;
	batch->tried++;
	batch->inserted += !err;
}

static int av_insert(struct fid_av *fid, const void *addrs, size_t count, fi_addr_t *indices,
		     uint64_t flags, void *context)
{
	const union weft_addr *own = own_addr(av_of(fid));
	size_t len = weft_addr_len(own);
	struct batch batch;
	int err = batch_start(&batch, fid, count, indices, flags, context);

	if (err || (count && !addrs))
		return err ? err : -FI_EINVAL;
	for (size_t i = 0; i < count; i++) {
		union weft_addr addr;

		err = weft_addr_set(&addr, (const char *)addrs + i * len, len);
		if (err || addr.any.sa_family != own->any.sa_family) {
			weft_warn("cannot insert address %zu: it is not %s, as the domain's is", i,
				  own->any.sa_family == AF_INET ? "IPv4" : "IPv6");
			err = -FI_EINVAL;
		}
		batch_add(&batch, &addr, err);
	}
	return batch.inserted;
}

/* Adds `step` to the host, as to one big-endian number. */
static int step_host(union weft_addr *addr, size_t step)
{
	size_t len;
	uint8_t *host = (uint8_t *)weft_addr_host(addr, &len);

	for (; len && step; step >>= 8) {
		step += host[--len];
		host[len] = (uint8_t)step;
	}
	return step ? -FI_EADDRNOTAVAIL : 0;
}

/* Adds `step` to the number that ends a name, keeping its width: node09 is followed by node10. */
static int step_name(char *to, size_t room, const char *name, size_t step)
{
	size_t len = strlen(name), stem = len;

	while (stem && isdigit((unsigned char)name[stem - 1]))
		stem--;
	if (stem == len || len - stem > 18 || len + 20 > room)
		return -FI_EINVAL;
	snprintf(to, room, "%.*s%0*llu", (int)stem, name, (int)(len - stem),
		 strtoull(name + stem, NULL, 10) + step);
	return 0;
}

static int resolve_nth(const struct weft_av *av, union weft_addr *addr, const char *node,
		       const char *service, size_t step)
{
	int family = own_addr(av)->any.sa_family;
	char name[NI_MAXHOST];
	int err;

	if (!step)
		err = weft_addr_resolve(addr, node, service, family, false);
	else if (!weft_addr_resolve(addr, node, service, family, true))
		err = step_host(addr, step);
	else if (!(err = step_name(name, sizeof(name), node, step)))
		err = weft_addr_resolve(addr, name, service, family, false);
	if (err)
		weft_warn("cannot resolve node \"%s\" + %zu and service \"%s\" to an %s address",
			  node, step, service ? service : "", family == AF_INET ? "IPv4" : "IPv6");
	return err == -FI_ENODATA ? -FI_EADDRNOTAVAIL : err;
}

static int av_insertsym(struct fid_av *fid, const char *node, size_t nodes, const char *service,
			size_t services, fi_addr_t *indices, uint64_t flags, void *context)
{
	struct batch batch;
	size_t count;
	int err;

	if (!node || __builtin_mul_overflow(nodes, services, &count))
		return -FI_EINVAL;
	err = batch_start(&batch, fid, count, indices, flags, context);
	if (err)
		return err;
	for (size_t i = 0; count && i < nodes; i++) {
		union weft_addr addr = { 0 };
		size_t port;

		err = resolve_nth(batch.av, &addr, node, service, i);
		port = weft_addr_port(&addr);
		for (size_t end = port + services; port < end; port++) {
			weft_addr_set_port(&addr, (uint16_t)port);
			batch_add(&batch, &addr, port > UINT16_MAX ? -FI_EADDRNOTAVAIL : err);
		}
	}
	return batch.inserted;
}

static int av_insertsvc(struct fid_av *fid, const char *node, const char *service, fi_addr_t *index,
			uint64_t flags, void *context)
{
	return av_insertsym(fid, node, 1, service, 1, index, flags, context);
}

static int remove_one(struct weft_av *av, fi_addr_t index)
{
	union weft_addr addr;
	int left = weft_av_source_remove(av, index, &addr);

	if (left)
		return left < 0 ? left : 0;
	pthread_mutex_lock(&av->users_lock);
	weft_list_each (&av->users, struct weft_av_user, link, user) {
		if (user->forget)
			user->forget(user, index);
		if (user->dismiss)
			user->dismiss(user, &addr);
	}
	pthread_mutex_unlock(&av->users_lock);
	return 0;
}

/* Removes all that it can, even if some are not there. */
static int av_remove(struct fid_av *fid, fi_addr_t *addrs, size_t count, uint64_t flags)
{
	struct weft_av *av = av_of(fid);
	int err = flags ? -FI_EBADFLAGS : check_writable(av);

	if (err || (count && !addrs))
		return err ? err : -FI_EINVAL;
	for (size_t i = 0; i < count; i++)
		if (remove_one(av, index_of(av, addrs[i])))
			err = -FI_EINVAL;
	return err;
}

static int av_set_user_id(struct fid_av *fid, fi_addr_t addr, fi_addr_t id, uint64_t flags)
{
	struct weft_av *av = av_of(fid);

	return flags ? -FI_EBADFLAGS : weft_av_source_set_id(av, index_of(av, addr), id);
}

static int av_lookup(struct fid_av *fid, fi_addr_t index, void *to, size_t *len)
{
	union weft_addr addr;
	int err = weft_av_get(av_of(fid), index_of(av_of(fid), index), &addr);

	if (!err)
		err = weft_addr_get(&addr, to, len);
	return err == -FI_ETOOSMALL ? 0 : err; /* here, *len alone tells of truncation */
}

static const char *av_straddr(struct fid_av *fid, const void *from, char *buf, size_t *len)
{
	union weft_addr addr = { 0 };
	int needed;

	if (!len || (*len && !buf))
		return NULL;
	weft_addr_set(&addr, from, SIZE_MAX);
	needed = snprintf(buf, *len, "fi_sockaddr_in%s://%s",
			  addr.any.sa_family == AF_INET6 ? "6" : "", weft_addr_str(&addr));
	*len = (size_t)needed + 1;
	return buf;
}

static int av_close(struct fid *fid)
{
	struct weft_av *av = weft_container(fid, struct weft_av, fid.fid);
	bool used;

	pthread_mutex_lock(&av->users_lock);
	used = !weft_list_empty(&av->users) || atomic_load(&av->sets);
	pthread_mutex_unlock(&av->users_lock);
	if (used) {
		weft_warn("cannot close an address vector that an endpoint or a set still uses");
		return -FI_EBUSY;
	}
	weft_av_table_close(av->table);
	pthread_mutex_destroy(&av->users_lock);
	pthread_mutex_destroy(&av->ids_lock);
	free(av->ids);
	atomic_fetch_sub(&av->domain->users, 1);
	free(av);
	return 0;
}

static struct fi_ops av_fid_ops =
	WEFT_FID_OPS(av_close, weft_no_bind, weft_no_control, weft_no_ops_open);

static struct weft_ops_av av_ops = {
	.size = sizeof(struct weft_ops_av),
	.insert = av_insert,
	.insertsvc = av_insertsvc,
	.insertsym = av_insertsym,
	.remove = av_remove,
	.lookup = av_lookup,
	.straddr = av_straddr,
	.av_set = weft_av_set_open,
	.set_user_id = av_set_user_id,
};

static int check_attr(const struct fi_av_attr *attr)
{
	if (attr->flags & FI_EVENT) {
		weft_warn("inserting is always synchronous; open the AV without FI_EVENT");
		return -FI_ENOSYS;
	}
	if (attr->flags & ~(FI_READ | FI_SYMMETRIC | FI_AV_USER_ID))
		return -FI_EBADFLAGS;
	if (attr->flags & FI_READ && !attr->name)
		weft_warn("an address vector opened with FI_READ needs a name");
	else if (attr->rx_ctx_bits < 0 || attr->rx_ctx_bits > CONTEXT_BITS_MAX)
		weft_warn("rx_ctx_bits is %d; it takes 0 to %d", attr->rx_ctx_bits,
			  CONTEXT_BITS_MAX);
	else if (attr->type > FI_AV_TABLE)
		weft_warn("there is no address vector of type %d", (int)attr->type);
	else
		return 0;
	return -FI_EINVAL;
}

static int open_table(struct weft_av *av, const struct fi_av_attr *attr)
{
	char name[NAME_MAX + 2];

	if (!attr->name)
		return weft_av_table_open(&av->table, NULL, attr->count, false);
	/* A name holds for one domain and one kind of address. */
	snprintf(name, sizeof(name), "av%c-%s-%s",
		 own_addr(av)->any.sa_family == AF_INET ? '4' : '6', av->domain->port.device,
		 attr->name);
	return weft_av_table_open(&av->table, name, attr->count, av->read_only);
}

int weft_av_open(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **result,
		 void *context)
{
	int err = attr && result ? check_attr(attr) : -FI_EINVAL;
	struct weft_av *av;

	if (err)
		return err;
	av = calloc(1, sizeof(*av));
	if (!av)
		return -FI_ENOMEM;
	av->domain = weft_container(domain, struct weft_domain, fid);
	av->context_bits = (unsigned)attr->rx_ctx_bits;
	av->read_only = attr->flags & FI_READ;
	err = open_table(av, attr);
	if (err) {
		free(av);
		return err;
	}
	av->fid.fid = (struct fid){ FI_CLASS_AV, context, &av_fid_ops };
	av->fid.ops = (struct fi_ops_av *)&av_ops;
	av->ids_expected = attr->flags & FI_AV_USER_ID;
	pthread_mutex_init(&av->ids_lock, NULL);
	pthread_mutex_init(&av->users_lock, NULL);
	weft_list_init(&av->users);
	if (attr->type == FI_AV_UNSPEC)
		attr->type = FI_AV_TABLE;
	if (attr->name && !attr->map_addr)
		attr->map_addr = weft_av_table_base(av->table);
	atomic_fetch_add(&av->domain->users, 1);
	*result = &av->fid;
	return 0;
}
