/* The list of watched descriptors, with no thread behind it. */
#include "service.h"
#include "base/service.h"
#include <poll.h>

static struct weft_list watches = { &watches, &watches };

int weft_service_watch(struct weft_watch *watch, int fd, void (*ready)(struct weft_watch *watch))
{
	watch->fd = fd;
	watch->ready = ready;
	watch->generation = 1;
	weft_list_append(&watches, &watch->link);
	return 0;
}

void weft_service_unwatch(struct weft_watch *watch)
{
	if (watch->generation)
		weft_list_remove(&watch->link);
	watch->generation = 0;
}

void weft_service_hurry(void)
{
}

bool weft_service_is_late(int64_t now)
{
	return false;
}

bool is_readable(int fd)
{
	return fd >= 0 && poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, 0) > 0;
}

bool service_run(void)
{
	bool any = false;

	weft_list_each (&watches, struct weft_watch, link, watch) {
		if (is_readable(watch->fd)) {
			watch->ready(watch);
			any = true;
		}
	}
	return any;
}
