/* Tries ports, and knocks at hosts, with TCP sockets. */
#include "transport/verbs/cm/tcp.h"
#include <errno.h>
#include <unistd.h>

static int open_socket(const union weft_addr *addr)
{
	return socket(addr->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

bool weft_tcp_has(const union weft_addr *name)
{
	int fd = open_socket(name);
	bool taken;

	if (fd < 0)
		return false;
	taken = bind(fd, &name->any, (socklen_t)weft_addr_len(name)) && errno == EADDRINUSE;
	/* A child that another thread has just forked would otherwise keep the port. */
	setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int));
	close(fd);
	return taken;
}

void weft_tcp_knock(struct weft_cm *knock, struct weft_cm_channel *channel,
		    const union weft_addr *source, const union weft_addr *peer,
		    weft_cm_handler *handler)
{
	int fd = open_socket(peer);

	if (fd < 0)
		return;
	*knock = (struct weft_cm){ .handler = handler, .has_socket = true, .socket = fd };
	if (!bind(fd, &source->any, (socklen_t)weft_addr_len(source)) &&
	    connect(fd, &peer->any, (socklen_t)weft_addr_len(peer)) && errno == EINPROGRESS)
		weft_list_append(&channel->tcp_knocks, &knock->link);
	else
		weft_cm_close(knock);
}

/* A handler closes only its own. */
void weft_tcp_on_tick(struct weft_cm_channel *channel)
{
	weft_list_each (&channel->tcp_knocks, struct weft_cm, link, knock) {
		socklen_t len = sizeof(int);
		int err = 0;

		if (!getsockopt(knock->socket, SOL_SOCKET, SO_ERROR, &err, &len) && err)
			weft_cm_fail(knock, -err);
	}
}
