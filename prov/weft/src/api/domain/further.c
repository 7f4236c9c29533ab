/* Opens a domain's further ports, and puts them on its loops. */
#include "api/domain/further.h"
#include "base/log.h"

/* Together they get a quarter of the locked-memory limit, and their caches keep half of that. */
enum { LIMIT_SHARE = 4, CACHE_SHARE = 2 };

static int open_port(struct weft_further_port *own, const struct weft_port *port)
{
	int err = port->transport->open_device(&own->device, port, NULL, NULL);

	if (err)
		return err;
	err = weft_cache_open(&own->cache, &own->device->pd);
	if (err)
		port->transport->close_device(own->device);
	return err;
}

/* The first cache holds whole buffers, and each further one a part of each. */
static void share_cache_size(struct weft_further_ports *all, struct weft_cache *first)
{
	size_t part = weft_settings.mr_cache_size / (2 * all->count + 1);

	weft_cache_confine(first, part * (all->count + 1));
	for (size_t i = 0; i < all->count; i++)
		weft_cache_confine(all->ports[i].cache, part);
}

void weft_further_open(struct weft_further_ports *all, const struct weft_port *ports, size_t count,
		       struct weft_cache *first)
{
	for (const struct weft_port *port = ports; port < ports + count; port++) {
		if (open_port(&all->ports[all->count], port))
			continue;
		all->count++;
		weft_info("rail %zu, for long messages, is %s on %s", all->count,
			  weft_addr_str(&port->addr), port->device);
	}
	share_cache_size(all, first);
}

void weft_further_close(struct weft_further_ports *all)
{
	while (all->count) {
		struct weft_further_port *own = &all->ports[--all->count];

		weft_cache_close(own->cache);
		own->device->transport->close_device(own->device);
	}
}

size_t weft_further_add_rails(const struct weft_further_ports *all, struct weft_loop *loop,
			      struct weft_further_rail rails[WEFT_FURTHER_MAX])
{
	size_t limit = weft_loop_rail(loop)->pin_limit;

	for (size_t i = 0; i < all->count; i++) {
		struct weft_device *device = all->ports[i].device;
		struct weft_further_rail *own = &rails[i];
		int err = device->transport->open_rail(&own->rail, device, loop, 0);

		if (err) {
			weft_warn("this endpoint's long messages won't use %s: %s; check ulimit -l "
				  "and -n, or lower FI_WEFT_RAILS",
				  device->port.device, fi_strerror(-err));
			return i;
		}
		own->cache = all->ports[i].cache;
		own->pin_share = (limit ? limit : SIZE_MAX) / LIMIT_SHARE / all->count;
		weft_cache_confine(own->cache, own->pin_share / CACHE_SHARE);
	}
	return all->count;
}
