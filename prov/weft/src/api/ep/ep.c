/* An endpoint's life, as far as all types share it: set up, enabled, closed. */
#include "api/ep/ep.h"
#include "api/completion/trigger.h"
#include "api/ep/bind.h"
#include "api/ep/features.h"
#include "api/ep/gpu.h"
#include "api/ep/naming.h"
#include "api/info/siblings.h"
#include "base/log.h"
#include "base/settings.h"
#include <stdlib.h>

enum { DEFAULT_MIN_MULTI_RECV = 16384, DRIVERS_MAX = 2 + WEFT_COUNTERS };

static struct fi_info *copy_info(const struct fi_info *info, const struct weft_domain *domain)
{
	struct fi_info whole = *info;
	struct fi_tx_attr tx_attr = { 0 };
	struct fi_rx_attr rx_attr = { 0 };

	whole.tx_attr = info->tx_attr ? info->tx_attr : &tx_attr;
	whole.rx_attr = info->rx_attr ? info->rx_attr : &rx_attr;
	whole.ep_attr = info->ep_attr ? info->ep_attr : domain->info->ep_attr;
	whole.domain_attr = info->domain_attr ? info->domain_attr : domain->info->domain_attr;
	return fi_dupinfo(&whole);
}

/* A limit left at 0 is the usual one. */
static size_t fill(size_t *limit, size_t usual, size_t most)
{
	*limit = weft_min(*limit ? *limit : usual, most);
	return *limit;
}

static void fill_limits(struct weft_ep *ep)
{
	const struct weft_limits *device = &ep->domain->port.limits;
	struct fi_tx_attr *tx = ep->info->tx_attr;
	struct fi_rx_attr *rx = ep->info->rx_attr;
	size_t message = WEFT_MESSAGE_MAX, inject = WEFT_INJECT_SIZE;
	size_t iovs = WEFT_IOV_LIMIT, rma_iovs = WEFT_IOV_LIMIT;
	size_t tx_most = SIZE_MAX, rx_most = SIZE_MAX;

	if (!weft_ep_framed(ep)) {
		bool datagram = ep->flavor == WEFT_DGRAM;

		message = datagram ? ep->domain->port.mtu : device->max_message;
		inject = device->max_inline;
		/* A datagram's receive spends one entry on the routing header. */
		iovs = weft_min(iovs, device->max_sge - datagram);
		rma_iovs = !datagram;
		tx_most = device->max_send_wr - 1;
		rx_most = ep->handle.fid.fid.fclass == FI_CLASS_SRX_CTX ? device->max_srq_wr :
									  device->max_recv_wr;
	}
	fill(&tx->size, weft_settings.tx_size, tx_most);
	fill(&rx->size, weft_settings.rx_size, rx_most);
	ep->max_message = fill(&ep->info->ep_attr->max_msg_size, message, message);
	ep->inject_size = fill(&tx->inject_size, inject, inject);
	ep->rma_iov_limit = fill(&tx->rma_iov_limit, rma_iovs, rma_iovs);
	ep->iov_limit =
		weft_max(fill(&tx->iov_limit, iovs, iovs), fill(&rx->iov_limit, iovs, iovs));
	tx->iov_limit = rx->iov_limit = ep->iov_limit;
}

/* A primary capability with none of its modifiers has them all. */
static uint64_t whole_caps(uint64_t caps)
{
	const uint64_t message = FI_SEND | FI_RECV;
	const uint64_t access = FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE;

	if ((caps & (FI_MSG | FI_TAGGED)) && !(caps & message))
		caps |= message;
	if ((caps & (FI_RMA | FI_ATOMIC)) && !(caps & access))
		caps |= access;
	return caps;
}

static uint64_t beyond_flavor(const struct weft_ep *ep)
{
	uint64_t unable = ep->flavor == WEFT_RDM ? 0 : FI_COLLECTIVE;

	if (ep->handle.fid.fid.fclass == FI_CLASS_SRX_CTX)
		unable |= FI_SEND | FI_RMA | FI_ATOMIC | FI_COLLECTIVE;
	if (ep->flavor == WEFT_RDM || ep->flavor == WEFT_MSG_FRAMED)
		return unable;
	unable |= FI_TAGGED | FI_MULTI_RECV | FI_MATCH_COMPLETE;
	if (ep->flavor == WEFT_DGRAM)
		unable |= FI_RMA | FI_ATOMIC;
	if (!ep->info->domain_attr->cq_data_size)
		unable |= FI_REMOTE_CQ_DATA;
	return unable;
}

int weft_ep_init(struct weft_ep *ep, const struct weft_ep_class *class, struct weft_domain *domain,
		 const struct fi_info *info, size_t fclass, void *context)
{
	ep->info = copy_info(info, domain);
	if (!ep->info)
		return -FI_ENOMEM;
	ep->class = class;
	ep->domain = domain;
	if (domain->hmem)
		weft_gpu_screen(ep);
	ep->flavor = weft_info_flavor(ep->info);
	ep->caps = whole_caps(info->caps ? info->caps : domain->info->caps);
	ep->shm = ep->flavor == WEFT_RDM && (weft_settings.shm || weft_domain_is_local(domain));
	ep->counted = WEFT_HOOKED;
	ep->min_multi_recv = DEFAULT_MIN_MULTI_RECV;
	weft_list_init(&ep->handles);
	weft_handle_init(&ep->handle, ep, fclass, context);
	fill_limits(ep);
	ep->unable = beyond_flavor(ep);
	domain->users++;
	return 0;
}

int weft_srx_open(struct weft_ep *ep, const struct weft_ep_class *class, struct weft_domain *domain,
		  const struct fi_rx_attr *attr, struct fid_ep **srx, void *context)
{
	struct fi_info info = *domain->info;
	struct fi_rx_attr rx_attr = *attr;
	int err;

	info.rx_attr = &rx_attr;
	err = weft_ep_init(ep, class, domain, &info, FI_CLASS_SRX_CTX, context);
	if (err) {
		free(ep);
		return err;
	}
	err = weft_ep_enable(ep);
	if (err)
		weft_ep_close(ep);
	else
		*srx = &ep->handle.fid;
	return err;
}

static bool on_own_port(const struct weft_domain *domain, union weft_addr host)
{
	struct weft_port *ports;
	bool found = false;
	int count;

	weft_addr_set_port(&host, 0);
	if (!weft_addr_compare(&host, &domain->port.addr))
		return true;
	count = weft_port_list(&ports, domain->port.device);
	if (count < 0)
		return false;
	for (int i = 0; i < count; i++)
		found |= !weft_addr_compare(&host, &ports[i].addr) &&
			 !strcmp(ports[i].device, domain->port.device);
	free(ports);
	return found;
}

int weft_ep_choose_name(const struct weft_ep *ep, const void *addr, size_t len,
			union weft_addr *name)
{
	int err = addr ? weft_addr_set(name, addr, len) : 0;

	if (err)
		return err;
	if (!addr || weft_addr_is_any(name)) {
		uint16_t port = addr ? weft_addr_port(name) : 0;

		*name = ep->domain->port.addr;
		weft_addr_set_port(name, port);
	} else if (!on_own_port(ep->domain, *name)) {
		weft_warn("%s is not an address of %s; take one from fi_getinfo for this domain",
			  weft_addr_str(name), ep->domain->port.device);
		return -FI_EADDRNOTAVAIL;
	}
	return 0;
}

void weft_ep_destroy(struct weft_ep *ep)
{
	weft_siblings_sign(ep, NULL);
	weft_collectives.close(ep);
	for (const struct weft_extension *extension = weft_extensions; extension->name; extension++)
		if (extension->close)
			extension->close(ep);
	weft_ep_stop(ep);
	weft_bind_release(ep);
	weft_handle_destroy(&ep->handle);
	fi_freeinfo(ep->info);
	ep->domain->users--;
}

/* Lists the CQs and counters, one for each binding. */
static size_t list_drivers(struct weft_ep *ep, struct weft_progress **drivers)
{
	size_t count = 0;

	if (ep->tx_cq)
		drivers[count++] = &ep->tx_cq->progress;
	if (ep->rx_cq)
		drivers[count++] = &ep->rx_cq->progress;
	for (size_t i = 0; i < WEFT_COUNTERS; i++)
		if (ep->counters[i])
			drivers[count++] = &ep->counters[i]->progress;
	return count;
}

static int serve_region_counters(struct weft_ep *ep)
{
	int err;

	ep->region_events.loop = ep->loop;
	err = weft_region_events_join(&ep->domain->region_events, &ep->region_events);
	if (err)
		weft_ep_stop(ep);
	return err;
}

static bool is_alone_on_loop(const struct weft_ep *ep)
{
	return !ep->srx && ep->handle.fid.fid.fclass != FI_CLASS_SRX_CTX;
}

int weft_ep_start(struct weft_ep *ep, struct weft_loop *loop)
{
	struct weft_progress *drivers[DRIVERS_MAX];
	size_t count = list_drivers(ep, drivers);

	/* A mere target of RMA and atomics gives the application nothing to poll. */
	if (ep->domain->automatic || (!count && is_alone_on_loop(ep))) {
		int err = weft_loop_automate(loop);

		if (err)
			return err;
	}
	for (size_t i = 0; i < count; i++) {
		int err = weft_progress_add(drivers[i], loop);

		if (err) {
			while (i--)
				weft_progress_remove(drivers[i], loop);
			return err;
		}
	}
	ep->loop = weft_loop_hold(loop);
	ep->lock = loop->lock;
	return ep->caps & FI_RMA_EVENT ? serve_region_counters(ep) : 0;
}

int weft_ep_start_own(struct weft_ep *ep, size_t buffers)
{
	struct weft_loop *loop;
	int err = weft_domain_loop(ep->domain, buffers, &loop);

	if (err)
		return err;
	err = weft_ep_start(ep, loop);
	weft_loop_put(loop);
	return err;
}

void weft_ep_stop(struct weft_ep *ep)
{
	struct weft_progress *drivers[DRIVERS_MAX];

	if (!ep->loop)
		return;
	weft_region_events_leave(&ep->domain->region_events, &ep->region_events);
	for (size_t i = list_drivers(ep, drivers); i; i--)
		weft_progress_remove(drivers[i - 1], ep->loop);
	weft_loop_put(ep->loop);
	ep->loop = NULL;
	ep->lock = NULL;
}

static int bring_up(struct weft_ep *ep)
{
	int err = ep->class->enable(ep);

	if (err)
		return err;
	weft_lock_enter(ep->lock);
	ep->enabled = true;
	weft_lock_leave(ep->lock);
	weft_ep_tune(ep);
	return 0;
}

int weft_ep_enable(struct weft_ep *ep)
{
	int err;

	if (ep->enabled || ep->dormant)
		return 0;
	err = weft_bind_check(ep);
	if (err)
		return err;
	ep->dormant = ep->class->lazy;
	if (ep->dormant)
		return 0;
	err = bring_up(ep);
	if (!err)
		weft_naming_sign(ep);
	return err;
}

int weft_ep_wake(struct weft_ep *ep)
{
	int err;

	if (ep->enabled)
		return 0;
	if (!ep->dormant)
		return -FI_EOPBADSTATE;
	pthread_mutex_lock(&ep->domain->wake_lock);
	err = ep->enabled ? 0 : bring_up(ep);
	pthread_mutex_unlock(&ep->domain->wake_lock);
	return err;
}

void weft_ep_close(struct weft_ep *ep)
{
	weft_trigger_drop(ep);
	for (const struct weft_extension *extension = weft_extensions; extension->name; extension++)
		if (extension->closing)
			extension->closing(ep);
	weft_ep_enter(ep);
	ep->closing = true;
	ep->tx_allowed = ep->rx_allowed = 0;
	weft_ep_leave(ep);
	ep->class->close(ep);
}
