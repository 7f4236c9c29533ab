/* Keeps the list of what is private, and takes it all from a child. */
#include "transport/shm/private.h"
#include "base/fork.h"
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct weft_list items = { &items, &items };

static void lock_items(void)
{
	pthread_mutex_lock(&lock);
}

static void unlock_items(void)
{
	pthread_mutex_unlock(&lock);
}

static void take_from_child(void)
{
	weft_list_each (&items, struct weft_private, link, item) {
		if (item->map)
			(void)mmap(item->map, item->len, PROT_READ | PROT_WRITE,
				   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
		if (item->fd >= 0)
			close(item->fd);
		item->fd = -1;
	}
	unlock_items();
}

WEFT_AT_FORK(WEFT_FORK_SHM, lock_items, unlock_items, take_from_child)

static void keep(struct weft_private *item, int fd, void *map, size_t len)
{
	lock_items();
	*item = (struct weft_private){ .held = true, .fd = fd, .map = map, .len = len };
	weft_list_append(&items, &item->link);
	unlock_items();
}

void weft_private_keep_socket(struct weft_private *item, int fd)
{
	keep(item, fd, NULL, 0);
}

void weft_private_keep_map(struct weft_private *item, void *map, size_t len)
{
	keep(item, -1, map, len);
}

void weft_private_move(struct weft_private *to, struct weft_private *from)
{
	lock_items();
	*to = *from;
	weft_list_unlink(&from->link);
	weft_list_append(&items, &to->link);
	*from = (struct weft_private){ 0 };
	unlock_items();
}

void weft_private_drop(struct weft_private *item)
{
	if (!item->held)
		return;
	lock_items();
	weft_list_unlink(&item->link);
	if (item->map)
		munmap(item->map, item->len);
	if (item->fd >= 0) {
		/* A child of vfork or posix_spawn has a copy until it execs. */
		shutdown(item->fd, SHUT_RDWR);
		close(item->fd);
	}
	*item = (struct weft_private){ 0 };
	unlock_items();
}
