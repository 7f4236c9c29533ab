/* Passive endpoints: their names, listening, and what they hand to active ones. */
#include "endpoint/msg/passive.h"
#include "api/domain/unsupported.h"
#include "api/ep/options.h"
#include "api/info/adapter.h"
#include "api/info/hints.h"
#include "api/info/siblings.h"
#include "base/log.h"
#include "endpoint/handshake.h"
#include "endpoint/msg/msg.h"
#include "endpoint/msg/request.h"
#include "transport/verbs/verbs.h"
#include <stdlib.h>

enum { DEFAULT_BACKLOG = 4096 };

struct passive {
	struct fid_pep fid;
	struct fi_ops_ep ops;
	struct weft_fabric *fabric;
	struct fi_info *info;
	union weft_addr home; /* the address of the port that `info` describes */
	struct weft_port *ports; /* as last listed; NULL until a request comes to another */
	size_t port_count;
	enum weft_handshake_kind kind;
	struct weft_eq *eq;
	struct weft_cm_channel *channel;
	struct weft_cm cm;
	union weft_addr name; /* what it is bound to, which may be the wildcard */
	int backlog;
	bool listening;
	struct weft_list link;
};

/* So that a handle can be looked up without being trusted. Under weft_listen_lock. */
static struct weft_list passives = { &passives, &passives };

static struct passive *passive_of(struct fid *fid)
{
	return weft_container(fid, struct passive, fid.fid);
}

/* For the wildcard, any port of its family will do. */
static const struct weft_port *listed_port(const struct passive *pep, const union weft_addr *addr)
{
	unsigned bits = weft_addr_is_any(addr) ? 0 : 128;

	for (size_t i = 0; i < pep->port_count; i++)
		if (weft_addr_shares(&pep->ports[i].addr, addr, bits))
			return &pep->ports[i];
	return NULL;
}

/* The usable port that has this address, or NULL. The address may be newer than the listener. */
static const struct weft_port *find_port(struct passive *pep, const union weft_addr *addr)
{
	if (!listed_port(pep, addr)) {
		int count;

		free(pep->ports);
		count = weft_port_list(&pep->ports, NULL);
		pep->port_count = count < 0 ? 0 : (size_t)count;
	}
	return listed_port(pep, addr);
}

/* Makes a copy of the listener's info describe the port that a request came to. */
static int relocate(struct fi_info *info, const struct weft_port *port)
{
	struct weft_attrs attrs;

	if (!info->domain_attr->name || strcmp(info->domain_attr->name, port->device) != 0)
		info->domain_attr->domain = NULL;
	free(info->domain_attr->name);
	info->domain_attr->name = strdup(port->device);
	if (info->fabric_attr) {
		free(info->fabric_attr->name);
		info->fabric_attr->name = strdup(port->fabric);
	}
	if (info->nic)
		fi_close(&info->nic->fid);
	info->nic = weft_adapter_describe(port);
	if (!info->domain_attr->name || (info->fabric_attr && !info->fabric_attr->name) ||
	    !info->nic)
		return -FI_ENOMEM;
	weft_attrs_make(&attrs, weft_flavor_on(weft_info_flavor(info), port), port);
	info->ep_attr->protocol = attrs.ep.protocol;
	weft_hints_lower(info, &attrs);
	return weft_info_check(info, port);
}

static int describe(struct passive *pep, struct weft_connreq *request, struct fi_info **copy)
{
	struct fi_info info = *pep->info;
	const struct weft_port *port;

	info.addr_format =
		request->local.any.sa_family == AF_INET ? FI_SOCKADDR_IN : FI_SOCKADDR_IN6;
	info.src_addr = &request->local;
	info.src_addrlen = weft_addr_len(&request->local);
	info.dest_addr = &request->peer;
	info.dest_addrlen = weft_addr_len(&request->peer);
	*copy = fi_dupinfo(&info);
	if (!*copy)
		return -FI_ENOMEM;
	(*copy)->handle = &request->handle;
	if (info.domain_attr->name && weft_addr_same_host(&request->local, &pep->home))
		return 0;
	port = find_port(pep, &request->local);
	if (port)
		return relocate(*copy, port);
	weft_warn("refusing a request to %s, which weft leaves out; FI_LOG_LEVEL=info says why",
		  weft_addr_str(&request->local));
	return -FI_EADDRNOTAVAIL;
}

/* On the wildcard, a plain listener may be on devices that emulate it and on others. */
static enum weft_handshake_kind kind_for(struct passive *pep, const struct weft_cm *request)
{
	const struct weft_port *port;
	union weft_addr local;

	weft_cm_local(request, &local);
	port = weft_addr_same_host(&local, &pep->home) ? NULL : find_port(pep, &local);
	return port ? weft_msg_handshake_kind(weft_flavor_on(weft_info_flavor(pep->info), port)) :
		      pep->kind;
}

static void on_request(struct weft_cm *listener, const struct weft_cm_event *event)
{
	struct passive *pep = weft_container(listener, struct passive, cm);
	struct weft_handshake handshake;
	struct weft_connreq *request;
	struct fi_info *info;
	int err;

	if (event->kind != WEFT_CM_REQUEST) {
		weft_eq_add_error(pep->eq, &pep->fid.fid, event->err, event->status, NULL, 0);
		return;
	}
	if (!weft_handshake_read_request(&weft_verbs, event, kind_for(pep, event->request),
					 &handshake))
		return;
	request = weft_connreq_open(pep->fabric, event->request, &handshake);
	if (!request) {
		weft_handshake_refuse(&weft_verbs, event->request,
				      (struct weft_handshake){ .reason = WEFT_REFUSED_BUSY });
		return;
	}
	err = describe(pep, request, &info);
	if (!err)
		err = weft_eq_add_cm(pep->eq, FI_CONNREQ, &pep->fid.fid, info, handshake.user,
				     handshake.user_len);
	if (err) {
		fi_freeinfo(info);
		weft_connreq_reject(request,
				    err == -FI_ENOMEM ? WEFT_REFUSED_BUSY : WEFT_REFUSED_BY_USER,
				    NULL, 0);
	}
}

static int bind_name(struct passive *pep)
{
	return pep->cm.id ? 0 : weft_cm_open_bound(&pep->cm, pep->channel, false, &pep->name, NULL);
}

/* Replaces the wildcard, or a loopback host, by an address that peers can connect to. */
static int make_reachable(struct passive *pep, union weft_addr *name)
{
	union weft_addr any = { 0 };
	uint16_t service = weft_addr_port(name);

	if (!weft_addr_is_any(name) && !weft_addr_is_loopback(name))
		return 0;
	any.any.sa_family = name->any.sa_family;
	if (any.any.sa_family == pep->home.any.sa_family) {
		*name = pep->home;
	} else {
		const struct weft_port *port = find_port(pep, &any);

		if (!port) {
			weft_warn("no RDMA port has an address of the same family as %s",
				  weft_addr_str(name));
			return -FI_EADDRNOTAVAIL;
		}
		*name = port->addr;
	}
	weft_addr_set_port(name, service);
	return 0;
}

/* Reads a name that the application gives. The wildcard stays as it is. */
static int read_name(struct passive *pep, const void *addr, size_t len, union weft_addr *name)
{
	union weft_addr reachable;
	int err = weft_addr_set(name, addr, len);

	if (err)
		return err;
	reachable = *name;
	err = make_reachable(pep, &reachable);
	if (!weft_addr_is_any(name))
		*name = reachable;
	return err;
}

static int check_device(const char *own, const struct weft_msg *msg)
{
	const char *device = msg->ep.domain->port.device;

	if (!own || !strcmp(own, device))
		return 0;
	weft_warn("the handle is on %s and the domain on %s; open a domain from the handle's own "
		  "fi_info",
		  own, device);
	return -FI_EDOMAIN;
}

static int hand_over_name(struct passive *pep, struct weft_msg *msg)
{
	int err = bind_name(pep);

	/* An active endpoint is on one device. It keeps the port number. */
	if (!err && weft_addr_is_any(&pep->name))
		err = weft_cm_rebind(&pep->cm, pep->channel, false, &pep->name,
				     &msg->ep.domain->port.addr);
	if (!err)
		err = check_device(weft_cm_device(&pep->cm), msg);
	if (!err)
		err = weft_cm_move(&pep->cm, NULL);
	if (err)
		return err;
	weft_cm_adopt(&msg->cm, &pep->cm, NULL);
	msg->name = pep->name;
	return 0;
}

static int hand_over_request(struct weft_connreq *request, struct weft_msg *msg)
{
	int err = check_device(request->device, msg);

	if (!err)
		err = weft_connreq_claim(request);
	if (err)
		return err;
	msg->request = request;
	msg->name = request->local;
	msg->peer = request->peer;
	return 0;
}

static int hand_over(const struct fid *handle, struct weft_msg *msg)
{
	struct weft_connreq *request = weft_connreq_find(handle);

	if (request && request->handshake.kind == weft_msg_handshake_kind(msg->ep.flavor))
		return hand_over_request(request, msg);
	weft_list_each (&passives, struct passive, link, pep)
		if (&pep->fid.fid == handle && !pep->listening)
			return hand_over_name(pep, msg);
	weft_warn("the info's handle is neither a waiting connection request of this protocol nor "
		  "an idle passive endpoint; use each request once, or set the handle to NULL");
	return -FI_EINVAL;
}

int weft_passive_hand_over(const struct fid *handle, struct weft_msg *msg)
{
	int err;

	weft_lock_enter(&weft_listen_lock);
	err = hand_over(handle, msg);
	weft_lock_leave(&weft_listen_lock);
	return err;
}

static int passive_setname(struct fid *fid, void *addr, size_t len)
{
	struct passive *pep = passive_of(fid);
	union weft_addr name;
	int err;

	weft_lock_enter(&weft_listen_lock);
	err = pep->listening ? -FI_EOPBADSTATE : read_name(pep, addr, len, &name);
	if (!err)
		err = weft_cm_rebind(&pep->cm, pep->channel, false, &pep->name, &name);
	weft_lock_leave(&weft_listen_lock);
	return err;
}

static int passive_getname(struct fid *fid, void *addr, size_t *len)
{
	struct passive *pep = passive_of(fid);
	union weft_addr name;
	int err;

	weft_lock_enter(&weft_listen_lock);
	/* Once its address has gone to an active endpoint, it still answers with that. */
	err = weft_addr_port(&pep->name) ? 0 : bind_name(pep);
	name = pep->name;
	if (!err)
		err = make_reachable(pep, &name);
	weft_lock_leave(&weft_listen_lock);
	return err ? err : weft_addr_get(&name, addr, len);
}

static int start_listening(struct passive *pep)
{
	int err = bind_name(pep);

	if (err)
		return err;
	pep->cm.handler = on_request;
	pep->cm.tclass = weft_info_tclass(pep->info);
	err = weft_cm_listen(&pep->cm, pep->backlog);
	pep->listening = !err;
	if (!err)
		weft_siblings_sign(pep, &pep->name);
	return err;
}

static int passive_listen(struct fid_pep *fid)
{
	struct passive *pep = passive_of(&fid->fid);
	int err;

	if (!pep->eq)
		return -FI_ENOEQ;
	weft_lock_enter(&weft_listen_lock);
	err = pep->listening ? -FI_EOPBADSTATE : start_listening(pep);
	weft_lock_leave(&weft_listen_lock);
	return err;
}

static int passive_reject(struct fid_pep *fid, struct fid *handle, const void *data, size_t len)
{
	struct weft_connreq *request;
	int err = -FI_EINVAL;

	if (len && !data)
		return -FI_EINVAL;
	weft_lock_enter(&weft_listen_lock);
	request = weft_connreq_find(handle);
	if (request)
		err = weft_connreq_reject(request, WEFT_REFUSED_BY_USER, data, len);
	else
		weft_warn("the handle is not that of a waiting request; answer each request once");
	weft_lock_leave(&weft_listen_lock);
	return err;
}

static int passive_getopt(struct fid *fid, int level, int name, void *value, size_t *len)
{
	size_t size = weft_handshake_room(passive_of(fid)->kind);

	if (level != FI_OPT_ENDPOINT || name != FI_OPT_CM_DATA_SIZE)
		return -FI_ENOPROTOOPT;
	return len ? weft_option_give(&size, sizeof(size), value, len) : -FI_EINVAL;
}

static int passive_bind(struct fid *fid, struct fid *bound, uint64_t flags)
{
	struct passive *pep = passive_of(fid);

	if (!bound || bound->fclass != FI_CLASS_EQ || pep->eq) {
		weft_warn("a passive endpoint takes one event queue, and nothing else");
		return -FI_EINVAL;
	}
	pep->eq = weft_container(bound, struct weft_eq, fid.fid);
	pep->eq->users++;
	return 0;
}

static int passive_control(struct fid *fid, int command, void *arg)
{
	if (command != FI_BACKLOG)
		return -FI_ENOSYS;
	if (!arg || *(int *)arg < 0)
		return -FI_EINVAL;
	passive_of(fid)->backlog = *(int *)arg;
	return 0;
}

/* The application may have peeked at the event, and have answered or claimed the request. */
static void reject_unread(const struct fi_info *info)
{
	struct weft_connreq *request;

	weft_lock_enter(&weft_listen_lock);
	request = weft_connreq_find(info->handle);
	if (request && !request->claimed)
		weft_connreq_reject(request, WEFT_REFUSED_BY_USER, NULL, 0);
	weft_lock_leave(&weft_listen_lock);
}

static int passive_close(struct fid *fid)
{
	struct passive *pep = passive_of(fid);

	weft_lock_enter(&weft_listen_lock);
	weft_list_remove(&pep->link);
	weft_cm_close(&pep->cm);
	weft_lock_leave(&weft_listen_lock);
	weft_siblings_sign(pep, NULL);
	if (pep->eq) {
		weft_eq_withdraw(pep->eq, fid, reject_unread);
		pep->eq->users--;
	}
	pep->fabric->users--;
	fi_freeinfo(pep->info);
	free(pep->ports);
	free(pep);
	return 0;
}

static int no_getpeer(struct fid_ep *ep, void *addr, size_t *len)
{
	return -FI_ENOSYS;
}

static int no_connect(struct fid_ep *ep, const void *addr, const void *data, size_t len)
{
	return -FI_ENOSYS;
}

static int no_accept(struct fid_ep *ep, const void *data, size_t len)
{
	return -FI_ENOSYS;
}

static int no_shutdown(struct fid_ep *ep, uint64_t flags)
{
	return -FI_ENOSYS;
}

static struct fi_ops passive_fid_ops =
	WEFT_FID_OPS(passive_close, passive_bind, passive_control, weft_no_ops_open);

static struct fi_ops_cm passive_cm_ops = {
	.size = offsetof(struct fi_ops_cm, join),
	.setname = passive_setname,
	.getname = passive_getname,
	.getpeer = no_getpeer,
	.connect = no_connect,
	.listen = passive_listen,
	.accept = no_accept,
	.reject = passive_reject,
	.shutdown = no_shutdown,
};

static int take_info(struct passive *pep, const struct fi_info *info)
{
	struct weft_port port;
	int err = weft_info_port(info, &port);

	if (!err)
		err = weft_info_check(info, &port);
	if (err)
		return err;
	if (info->ep_attr->type != FI_EP_MSG) {
		weft_warn("a passive endpoint needs an fi_info of type FI_EP_MSG");
		return -FI_EINVAL;
	}
	pep->home = port.addr;
	pep->kind = weft_msg_handshake_kind(weft_info_flavor(info));
	pep->info = fi_dupinfo(info);
	if (!pep->info)
		return -FI_ENOMEM;
	if (info->src_addr)
		return read_name(pep, info->src_addr, info->src_addrlen, &pep->name);
	pep->name.any.sa_family = port.addr.any.sa_family;
	return 0;
}

int weft_passive_open(struct weft_fabric *fabric, struct fi_info *info, struct fid_pep **fid,
		      void *context)
{
	struct passive *pep = calloc(1, sizeof(*pep));
	int err;

	if (!pep)
		return -FI_ENOMEM;
	pep->ops = weft_no_ep_ops;
	pep->ops.getopt = passive_getopt;
	pep->fid = (struct fid_pep){ { FI_CLASS_PEP, context, &passive_fid_ops },
				     &pep->ops,
				     &passive_cm_ops };
	pep->fabric = fabric;
	fabric->users++;
	pep->backlog = DEFAULT_BACKLOG;
	weft_list_init(&pep->link);
	err = take_info(pep, info);
	if (!err)
		err = weft_connreq_channel(fabric, &pep->channel);
	if (err) {
		passive_close(&pep->fid.fid);
		return err;
	}
	weft_lock_enter(&weft_listen_lock);
	weft_list_append(&passives, &pep->link);
	weft_lock_leave(&weft_listen_lock);
	*fid = &pep->fid;
	return 0;
}
