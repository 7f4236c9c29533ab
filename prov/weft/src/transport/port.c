/* Lists the ports of the transports that may be used. */
#include "base/settings.h"
#include "base/spelling.h"
#include "transport/transport.h"
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Adds a transport's ports to the `count` in *ports. A failure counts only if it leaves none. */
static int append(struct weft_port **ports, int count, const struct weft_transport *transport)
{
	struct weft_port *more = NULL, *all;
	int added = transport->list_ports(&more);

	if (added <= 0) {
		free(more);
		return count > 0 ? count : added;
	}
	count = count > 0 ? count : 0;
	all = reallocarray(*ports, (size_t)count + (size_t)added, sizeof(*all));
	for (int i = 0; all && i < added; i++) {
		all[count] = more[i];
		all[count++].transport = transport;
	}
	free(more);
	if (all)
		*ports = all;
	return count ? count : -FI_ENOMEM;
}

int weft_port_list(struct weft_port **ports, const char *named)
{
	const struct weft_transport *local = weft_transports.local;
	const char *allowed =
		local && named && !strcmp(named, local->name) ? named : weft_settings.device;
	bool with_local = local && allowed && weft_spelling_lists(allowed, local->name);
	bool only_local = with_local && weft_spelling_lists(local->name, allowed);
	int count;

	*ports = NULL;
	count = only_local ? 0 : append(ports, 0, weft_transports.device);
	return with_local ? append(ports, count, local) : count;
}

int weft_port_route(const union weft_addr *dest, union weft_addr *source)
{
	union weft_addr target = *dest, found;
	socklen_t len = sizeof(found);
	int err, fd = socket(dest->any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return weft_errno();
	/* Connecting a datagram socket sends nothing; it only picks the route. */
	weft_addr_set_port(&target, 1);
	if (connect(fd, &target.any, weft_addr_len(&target)) || getsockname(fd, &found.any, &len))
		err = weft_errno();
	else
		err = weft_addr_set(source, &found, len);
	close(fd);
	if (!err)
		weft_addr_set_port(source, 0);
	return err;
}
