/* A sign is a Unix socket in the abstract namespace that nobody reads. It goes with its process. */
#include "api/info/siblings.h"
#include "base/fork.h"
#include "base/list.h"
#include "base/log.h"
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/un.h>
#include <unistd.h>

struct sign {
	struct weft_list link;
	const void *owner;
	union weft_addr name;
	int fd;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static union weft_addr siblings[WEFT_SIBLINGS_MAX], moved;
static atomic_size_t sibling_count;
static struct weft_list signs = { &signs, &signs };

static void lock(void)
{
	pthread_mutex_lock(&mutex);
}

static void unlock(void)
{
	pthread_mutex_unlock(&mutex);
}

static void take_down(struct sign *sign)
{
	close(sign->fd);
	weft_list_unlink(&sign->link);
	free(sign);
}

static void leave_signs_to_parent(void)
{
	weft_list_each (&signs, struct sign, link, sign)
		take_down(sign);
	unlock();
}

WEFT_AT_FORK(WEFT_FORK_SIBLINGS, lock, unlock, leave_signs_to_parent)

void weft_siblings_note(const union weft_addr *hosts, size_t count, const union weft_addr *moved_to)
{
	lock();
	for (size_t i = 0; i < count; i++)
		siblings[i] = hosts[i];
	sibling_count = count;
	if (moved_to)
		moved = *moved_to;
	unlock();
}

bool weft_siblings_exist(void)
{
	return sibling_count;
}

static bool is_sibling(const union weft_addr *addr)
{
	for (size_t i = 0; i < sibling_count; i++)
		if (weft_addr_same_host(addr, &siblings[i]))
			return true;
	return false;
}

/* Returns a socket that is bound to the sign for `name`, or connected to it; or an error. */
static int open_sign(const union weft_addr *name, bool own)
{
	struct sockaddr_un path = { .sun_family = AF_UNIX };
	int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0), err;
	socklen_t len = offsetof(struct sockaddr_un, sun_path) + 1;

	if (fd < 0)
		return weft_errno();
	len += snprintf(path.sun_path + 1, sizeof(path.sun_path) - 1, "weft-sign/%s",
			weft_addr_str(name));
	if (!(own ? bind(fd, (void *)&path, len) || shutdown(fd, SHUT_RD) :
		    connect(fd, (void *)&path, len)))
		return fd;
	err = weft_errno();
	close(fd);
	return err;
}

static void put_up(const void *owner, const union weft_addr *name)
{
	struct sign *sign = malloc(sizeof(*sign));
	int fd = sign ? open_sign(name, true) : -FI_ENOMEM;

	if (fd >= 0) {
		*sign = (struct sign){ .owner = owner, .name = *name, .fd = fd };
		weft_list_append(&signs, &sign->link);
		return;
	}
	free(sign);
	if (fd != -FI_EADDRINUSE)
		weft_warn("a loopback address may not reach %s: %s; check ulimit -n",
			  weft_addr_str(name), fi_strerror(-fd));
}

void weft_siblings_sign(const void *owner, const union weft_addr *name)
{
	bool wanted;

	if (!weft_siblings_exist())
		return;
	lock();
	wanted = name && weft_addr_port(name) && is_sibling(name);
	weft_list_each (&signs, struct sign, link, sign) {
		if (sign->owner != owner)
			continue;
		if (wanted && !weft_addr_compare(&sign->name, name))
			wanted = false;
		else
			take_down(sign);
		break;
	}
	if (wanted)
		put_up(owner, name);
	unlock();
}

static union weft_addr with_service(union weft_addr host, uint16_t service)
{
	weft_addr_set_port(&host, service);
	return host;
}

static bool has_sign(const union weft_addr *host, uint16_t service)
{
	union weft_addr name = with_service(*host, service);
	int fd = open_sign(&name, false);

	return fd >= 0 && !close(fd);
}

/* A server that has not started yet will name its service, and so be on the first port. */
static const union weft_addr *find_host(const union weft_addr *own, uint16_t service)
{
	if (!is_sibling(own) || has_sign(own, service))
		return own;
	for (size_t i = 0; i < sibling_count; i++)
		if (has_sign(&siblings[i], service))
			return &siblings[i];
	return weft_addr_same_host(own, &moved) ? siblings : own;
}

union weft_addr weft_siblings_resolve(const union weft_addr *own, uint16_t service)
{
	union weft_addr host = *own;

	if (weft_siblings_exist()) {
		lock();
		host = *find_host(own, service);
		unlock();
	}
	return with_service(host, service);
}
