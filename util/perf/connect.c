/* Connects MSG endpoints, and introduces RDM and DGRAM ones through an address vector. */
#include "connect.h"

#include "clock.h"
#include "control.h"
#include "fail.h"

#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <stdlib.h>

enum { NAME_ROOM = 512, EVENT_WAIT_MS = 100 };

static struct fid_ep *add_endpoint(struct link *link, struct fi_info *info)
{
	struct fid_ep *ep = NULL;

	MUST(fi_endpoint, link->domain, info, &ep, NULL);
	link->ep[link->ep_count++] = ep;
	MUST(fi_ep_bind, ep, link->av ? &link->av->fid : &link->eq->fid, 0);
	MUST(fi_ep_bind, ep, &link->cq->fid, FI_TRANSMIT | FI_RECV);
	if (link->shared_rx)
		MUST(fi_ep_bind, ep, &link->shared_rx->fid, 0);
	MUST(fi_enable, ep);
	return ep;
}

static void send_name(struct fid *fid)
{
	char name[NAME_ROOM];
	size_t size = sizeof(name);

	MUST(fi_getname, fid, name, &size);
	control_send(name, size);
}

/* Returns the info of a connection request, or NULL for any other event. */
static struct fi_info *await_event(struct link *link, uint32_t wanted)
{
	uint64_t deadline = clock_now() + link->options->timeout * SECOND;
	struct fi_eq_err_entry error = { 0 };
	struct fi_eq_cm_entry entry;
	uint32_t event;
	ssize_t rc;

	for (;;) {
		rc = fi_eq_sread(link->eq, &event, &entry, sizeof(entry), EVENT_WAIT_MS, 0);
		if (rc != -FI_EAGAIN && rc != -FI_ETIMEDOUT && rc != -FI_EINTR)
			break;
		control_check();
		if (clock_now() > deadline)
			fail("no connection after %u s; check --source and --domain on both ends",
			     link->options->timeout);
	}
	if (rc == -FI_EAVAIL && fi_eq_readerr(link->eq, &error, 0) > 0)
		fail("cannot connect: %s; check --source and --domain on both ends",
		     fi_strerror(error.err));
	link_must(rc, "fi_eq_sread");
	if (event != wanted)
		fail("the connection closed as it was being made");
	return event == FI_CONNREQ ? entry.info : NULL;
}

/* The barrier after each connection keeps the events of two from mixing. */
static void accept_peers(struct link *link)
{
	if (link->setting[SET_PEERS] > 1)
		MUST(fi_srx_context, link->domain, link->info->rx_attr, &link->shared_rx, NULL);
	MUST(fi_passive_ep, link->fabric, link->info, &link->listener, NULL);
	MUST(fi_pep_bind, link->listener, &link->eq->fid, 0);
	MUST(fi_listen, link->listener);
	send_name(&link->listener->fid);
	while (link->ep_count < link->setting[SET_PEERS]) {
		struct fi_info *request = await_event(link, FI_CONNREQ);

		request->tx_attr->size = link->info->tx_attr->size;
		request->rx_attr->size = link->info->rx_attr->size;
		MUST(fi_accept, add_endpoint(link, request), NULL, 0);
		fi_freeinfo(request);
		await_event(link, FI_CONNECTED);
		control_swap(NULL, NULL, 0);
	}
}

static void connect_peers(struct link *link)
{
	struct fi_info *info = link->info;

	free(info->dest_addr);
	info->dest_addr = must_allocate(1, NAME_ROOM);
	info->dest_addrlen = control_receive(info->dest_addr, NAME_ROOM - 1);
	while (link->ep_count < link->setting[SET_PEERS]) {
		MUST(fi_connect, add_endpoint(link, info), info->dest_addr, NULL, 0);
		await_event(link, FI_CONNECTED);
		control_swap(NULL, NULL, 0);
	}
}

/* The server answers only the client's first endpoint, but some providers must know them all. */
static void introduce(struct link *link)
{
	struct fi_av_attr attr = { .type = link->info->domain_attr->av_type,
				   .count = link->setting[SET_PEERS] };
	size_t ours = link->client ? attr.count : 1, theirs = link->client ? 1 : attr.count;

	MUST(fi_av_open, link->domain, &attr, &link->av, NULL);
	while (link->ep_count < ours)
		send_name(&add_endpoint(link, link->info)->fid);
	for (size_t i = 0; i < theirs; i++) {
		char name[NAME_ROOM] = "";
		fi_addr_t address;

		control_receive(name, sizeof(name) - 1);
		if (fi_av_insert(link->av, name, 1, &address, 0, NULL) != 1)
			fail("the other end's address is of no use here; check --source and "
			     "--domain");
		if (!i)
			link->peer = address;
	}
}

void connect_endpoints(struct link *link)
{
	if (link->setting[SET_ENDPOINT] != ENDPOINT_MSG) {
		introduce(link);
	} else {
		MUST(fi_eq_open, link->fabric, &(struct fi_eq_attr){ .wait_obj = FI_WAIT_UNSPEC },
		     &link->eq, NULL);
		if (link->client)
			connect_peers(link);
		else
			accept_peers(link);
	}
	link->rx = link->shared_rx ? link->shared_rx : link->ep[0];
}
