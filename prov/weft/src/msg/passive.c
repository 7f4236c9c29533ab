/* Passive endpoints, and the connection requests that wait on them. */
#include "msg/passive.h"
#include "base/log.h"
#include "core/greet.h"
#include "core/options.h"
#include "core/unsupported.h"
#include "msg/endpoint.h"
#include "msg/msg.h"
#include <stdlib.h>

enum { DEFAULT_BACKLOG = 4096 };

struct passive {
	struct fid_pep fid;
	struct fi_ops_ep ops;
	struct weft_fabric *fabric;
	struct fi_info *info;
	enum weft_flavor flavor;
	struct weft_eq *eq;
	struct weft_cm_channel channel;
	struct weft_cm cm;
	union weft_addr name;
	int backlog;
	bool listening;
	struct weft_list link, requests;
};

struct request {
	struct fid handle;
	struct weft_cm cm;
	struct weft_terms terms;
	struct weft_list link;
};

/* One gate and one list for all, so that a handle can be looked up without being trusted. */
static struct weft_gate gate = { .closed = true, .mutex = PTHREAD_MUTEX_INITIALIZER };
static struct weft_list passives = { &passives, &passives };

static struct passive *passive_of(struct fid *fid)
{
	return weft_container(fid, struct passive, fid.fid);
}

static struct request *find_request(struct passive *pep, const struct fid *handle)
{
	weft_list_each (&pep->requests, struct request, link, request)
		if (&request->handle == handle)
			return request;
	return NULL;
}

static void drop(struct request *request)
{
	weft_cm_close(&request->cm);
	weft_list_unlink(&request->link);
	free(request);
}

static int refuse(struct request *request, enum weft_refusal reason, const void *data, size_t len)
{
	int err = weft_greet_refuse(
		&request->cm,
		(struct weft_greeting){ .reason = reason, .user = data, .user_len = len });

	drop(request);
	return err;
}

static int close_request(struct fid *handle)
{
	weft_gate_enter(&gate);
	refuse(weft_container(handle, struct request, handle), WEFT_REFUSED_BY_USER, NULL, 0);
	weft_gate_leave(&gate);
	return 0;
}

static struct fi_ops request_ops =
	WEFT_FID_OPS(close_request, weft_no_bind, weft_no_control, weft_no_ops_open);

static struct fi_info *describe(const struct passive *pep, struct request *request)
{
	struct fi_info info = *pep->info, *copy;
	union weft_addr local, peer;
	char *name = strdup(weft_cm_device(&request->cm));

	weft_cm_local(&request->cm, &local);
	weft_cm_peer(&request->cm, &peer);
	info.src_addr = &local;
	info.src_addrlen = weft_addr_len(&local);
	info.dest_addr = &peer;
	info.dest_addrlen = weft_addr_len(&peer);
	info.handle = &request->handle;
	copy = name ? fi_dupinfo(&info) : NULL;
	if (!copy) {
		free(name);
		return NULL;
	}
	free(copy->domain_attr->name);
	copy->domain_attr->name = name;
	return copy;
}

static void on_request(struct weft_cm *listener, const struct weft_cm_event *event)
{
	struct passive *pep = weft_container(listener, struct passive, cm);
	struct weft_greeting greeting;
	struct request *request;
	struct fi_info *info;

	if (event->kind != WEFT_CM_REQUEST) {
		weft_eq_add_error(pep->eq, &pep->fid.fid, event->err, event->status, NULL, 0);
		return;
	}
	if (!weft_greet_read_request(event, weft_msg_greeting_kind(pep->flavor), &greeting))
		return;
	request = malloc(sizeof(*request));
	if (!request) {
		weft_greet_refuse(event->request,
				  (struct weft_greeting){ .reason = WEFT_REFUSED_BUSY });
		return;
	}
	request->handle = (struct fid){ FI_CLASS_CONNREQ, NULL, &request_ops };
	request->terms = greeting.terms;
	weft_cm_adopt(&request->cm, event->request, NULL);
	weft_list_append(&pep->requests, &request->link);
	info = describe(pep, request);
	if (!info || weft_eq_add_cm(pep->eq, FI_CONNREQ, &pep->fid.fid, info, greeting.user,
				    greeting.user_len)) {
		fi_freeinfo(info);
		refuse(request, WEFT_REFUSED_BUSY, NULL, 0);
	}
}

static int bind_name(struct passive *pep)
{
	int err;

	if (pep->cm.id)
		return 0;
	if (!pep->name.any.sa_family) {
		struct weft_port port;

		err = weft_info_port(pep->info, &port);
		if (err)
			return err;
		pep->name = port.addr;
	}
	return weft_cm_open_bound(&pep->cm, &pep->channel, false, &pep->name, NULL);
}

static int take(struct weft_cm *to, struct weft_cm *from, const char *device)
{
	const char *own = weft_cm_device(from);
	int err;

	if (own && strcmp(own, device) != 0) {
		weft_warn("the handle is on %s and the domain on %s; open a domain from the "
			  "handle's own fi_info",
			  own, device);
		return -FI_EDOMAIN;
	}
	err = weft_cm_move(from, NULL);
	if (!err)
		weft_cm_adopt(to, from, NULL);
	return err;
}

static int hand_over(const struct fid *handle, enum weft_flavor flavor, const char *device,
		     struct weft_cm *cm, bool *requested, struct weft_terms *terms)
{
	weft_list_each (&passives, struct passive, link, pep) {
		struct request *request = find_request(pep, handle);
		int err;

		if (&pep->fid.fid == handle && !pep->listening) {
			err = bind_name(pep);
			return err ? err : take(cm, &pep->cm, device);
		}
		if (!request || pep->flavor != flavor)
			continue;
		*requested = true;
		*terms = request->terms;
		err = take(cm, &request->cm, device);
		if (!err)
			drop(request);
		return err;
	}
	weft_warn("the info's handle is neither a waiting connection request of this protocol nor "
		  "an idle passive endpoint; use each request once, or set the handle to NULL");
	return -FI_EINVAL;
}

int weft_passive_hand_over(const struct fid *handle, enum weft_flavor flavor, const char *device,
			   struct weft_cm *cm, bool *requested, struct weft_terms *terms)
{
	int err;

	weft_gate_enter(&gate);
	err = hand_over(handle, flavor, device, cm, requested, terms);
	weft_gate_leave(&gate);
	return err;
}

static int passive_setname(struct fid *fid, void *addr, size_t len)
{
	struct passive *pep = passive_of(fid);
	union weft_addr name;
	int err = weft_addr_set(&name, addr, len);

	if (err)
		return err;
	weft_gate_enter(&gate);
	err = pep->listening ? -FI_EOPBADSTATE :
			       weft_cm_rebind(&pep->cm, &pep->channel, false, &pep->name, &name);
	weft_gate_leave(&gate);
	return err;
}

static int passive_getname(struct fid *fid, void *addr, size_t *len)
{
	struct passive *pep = passive_of(fid);
	int err;

	weft_gate_enter(&gate);
	/* Once its address has gone to an active endpoint, it still answers with that. */
	err = weft_addr_port(&pep->name) ? 0 : bind_name(pep);
	if (!err)
		err = weft_addr_get(&pep->name, addr, len);
	weft_gate_leave(&gate);
	return err;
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
	return err;
}

static int passive_listen(struct fid_pep *fid)
{
	struct passive *pep = passive_of(&fid->fid);
	int err;

	if (!pep->eq)
		return -FI_ENOEQ;
	weft_gate_enter(&gate);
	err = pep->listening ? -FI_EOPBADSTATE : start_listening(pep);
	weft_gate_leave(&gate);
	return err;
}

static int passive_reject(struct fid_pep *fid, struct fid *handle, const void *data, size_t len)
{
	struct passive *pep = passive_of(&fid->fid);
	struct request *request;
	int err = -FI_EINVAL;

	if (len && !data)
		return -FI_EINVAL;
	weft_gate_enter(&gate);
	request = find_request(pep, handle);
	if (request)
		err = refuse(
			request, WEFT_REFUSED_BY_USER, data,
			weft_min(len, weft_greeting_room(weft_msg_greeting_kind(pep->flavor))));
	weft_gate_leave(&gate);
	return err;
}

static int passive_getopt(struct fid *fid, int level, int name, void *value, size_t *len)
{
	size_t size = weft_greeting_room(weft_msg_greeting_kind(passive_of(fid)->flavor));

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

static int passive_close(struct fid *fid)
{
	struct passive *pep = passive_of(fid);

	weft_gate_enter(&gate);
	weft_list_remove(&pep->link);
	weft_list_each (&pep->requests, struct request, link, request)
		refuse(request, WEFT_REFUSED_BY_USER, NULL, 0);
	weft_cm_close(&pep->cm);
	weft_gate_leave(&gate);
	weft_cm_channel_close(&pep->channel);
	if (pep->eq) {
		weft_eq_forget(pep->eq, fid);
		pep->eq->users--;
	}
	pep->fabric->users--;
	fi_freeinfo(pep->info);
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

int weft_passive_open(struct weft_fabric *fabric, struct fi_info *info, struct fid_pep **fid,
		      void *context)
{
	struct passive *pep = calloc(1, sizeof(*pep));
	int err = -FI_ENOMEM;

	if (!pep)
		return err;
	pep->ops = weft_no_ep_ops;
	pep->ops.getopt = passive_getopt;
	pep->fid = (struct fid_pep){ { FI_CLASS_PEP, context, &passive_fid_ops },
				     &pep->ops,
				     &passive_cm_ops };
	pep->fabric = fabric;
	fabric->users++;
	pep->flavor = weft_info_flavor(info);
	pep->backlog = DEFAULT_BACKLOG;
	weft_list_init(&pep->link);
	weft_list_init(&pep->requests);
	pep->info = fi_dupinfo(info);
	if (pep->info)
		err = info->src_addr ?
			      weft_addr_set(&pep->name, info->src_addr, info->src_addrlen) :
			      0;
	if (!err)
		err = weft_cm_channel_open(&pep->channel, &gate);
	if (err) {
		passive_close(&pep->fid.fid);
		return err;
	}
	weft_gate_enter(&gate);
	weft_list_append(&passives, &pep->link);
	weft_gate_leave(&gate);
	*fid = &pep->fid;
	return 0;
}
