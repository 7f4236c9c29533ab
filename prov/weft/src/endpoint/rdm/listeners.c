/* Binds, starts and closes an endpoint's listeners. */
#include "endpoint/rdm/listeners.h"
#include "base/log.h"

static void unbind(struct weft_listener **listener)
{
	if (*listener)
		(*listener)->transport->unbind(*listener);
	*listener = NULL;
}

int weft_listeners_bind(struct weft_listeners *listeners, const struct weft_domain *domain,
			union weft_addr name)
{
	struct weft_listener *fresh;
	int err;

	if (listeners->own && !weft_addr_port(&name))
		weft_addr_set_port(&name, weft_addr_port(&listeners->name));
	if (listeners->own && !weft_addr_compare(&name, &listeners->name))
		return 0;
	err = domain->device->transport->bind(&fresh, &name);
	if (err)
		return err;
	weft_listeners_close(listeners);
	listeners->own = fresh;
	listeners->name = name;
	return 0;
}

static int listen_on(struct weft_listener **listener, struct weft_rail *rail, int tclass,
		     weft_listener_handler *on_event, void *user)
{
	int err;

	(*listener)->on_event = on_event;
	(*listener)->user = user;
	err = rail->transport->listen(*listener, rail, tclass);
	if (err)
		unbind(listener);
	return err;
}

int weft_listeners_start(struct weft_listeners *listeners, struct weft_loop *loop,
			 struct weft_rail *local, int tclass, weft_listener_handler *on_event,
			 void *user)
{
	union weft_addr name = listeners->name;
	int err, local_err = local ? local->transport->bind(&listeners->local, &name) : 0;

	weft_lock_enter(loop->lock);
	if (local && !local_err)
		local_err = listen_on(&listeners->local, local, tclass, on_event, user);
	err = listen_on(&listeners->own, weft_loop_rail(loop), tclass, on_event, user);
	if (err)
		weft_listeners_close(listeners);
	weft_lock_leave(loop->lock);
	if (local_err && !err)
		weft_warn("%s can't be reached through shared memory (%s), so local peers will use "
			  "the device; check ulimit -n, or set FI_WEFT_SHM=no",
			  weft_addr_str(&name), fi_strerror(-local_err));
	return err;
}

void weft_listeners_close(struct weft_listeners *listeners)
{
	unbind(&listeners->local);
	unbind(&listeners->own);
}
