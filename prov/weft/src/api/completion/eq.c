/* Event queues: one list of events and errors that never fills, and a descriptor to wait on. */
#include "api/completion/eq.h"
#include "api/domain/unsupported.h"
#include "base/compat.h"
#include "base/log.h"
#include "base/realtime.h"
#include "transport/transport.h"
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* InfiniBand's reasons for rejecting a connection. */
enum { REJECT_NO_LISTENER = 8, REJECT_BY_APPLICATION = 28 };

/* An object that events are queued about. NULL stands for the application's own. */
struct subject {
	struct weft_hash_node node;
	struct weft_list events;
};

struct event {
	struct weft_list link, error_link, subject_link;
	struct subject *subject;
	struct fi_info *info; /* ours until it has been read */
	bool error;
	uint32_t kind;
	size_t fixed, len; /* what a reader must have room for, and all of it */
	char bytes[];
};

static struct weft_eq *eq_of(struct fid_eq *fid)
{
	return weft_container(fid, struct weft_eq, fid);
}

/* This and the next two with the lock held. */
static struct subject *find_subject(struct weft_eq *eq, const struct fid *about)
{
	struct weft_hash_node *node = weft_hash_find(&eq->subjects, (uintptr_t)about);

	return node ? weft_container(node, struct subject, node) : NULL;
}

static int put(struct weft_eq *eq, const struct fid *about, struct event *event)
{
	struct subject *subject = find_subject(eq, about);

	if (!subject) {
		subject = malloc(sizeof(*subject));
		if (!subject)
			return -FI_ENOMEM;
		weft_list_init(&subject->events);
		weft_hash_insert(&eq->subjects, &subject->node, (uintptr_t)about);
	}
	event->subject = subject;
	weft_list_append(&subject->events, &event->subject_link);
	if (event->error)
		weft_list_append(&eq->errors, &event->error_link);
	if (weft_list_empty(&eq->events) && eq->fd >= 0)
		eventfd_write(eq->fd, 1);
	weft_list_append(&eq->events, &event->link);
	return 0;
}

static void take(struct weft_eq *eq, struct event *event)
{
	eventfd_t count;

	weft_list_unlink(&event->subject_link);
	if (weft_list_empty(&event->subject->events)) {
		weft_hash_remove(&eq->subjects, &event->subject->node);
		free(event->subject);
	}
	if (event->error)
		weft_list_unlink(&event->error_link);
	weft_list_unlink(&event->link);
	if (weft_list_empty(&eq->events) && eq->fd >= 0)
		eventfd_read(eq->fd, &count);
}

/* Queues a copy of `model`, with an entry of model->fixed bytes and then `len` bytes of data. */
static int add(struct weft_eq *eq, const struct fid *about, const struct event *model,
	       const void *entry, const void *data, size_t len)
{
	struct event *event = malloc(sizeof(*event) + model->fixed + len);
	int err;

	if (!event)
		return -FI_ENOMEM;
	*event = *model;
	event->len = model->fixed + len;
	if (model->fixed)
		memcpy(event->bytes, entry, model->fixed);
	if (len)
		memcpy(event->bytes + model->fixed, data, len);
	pthread_mutex_lock(&eq->lock);
	err = put(eq, about, event);
	pthread_mutex_unlock(&eq->lock);
	if (err)
		free(event);
	return err;
}

int weft_eq_add_cm(struct weft_eq *eq, uint32_t kind, struct fid *fid, struct fi_info *info,
		   const void *data, size_t len)
{
	struct fi_eq_cm_entry entry = { .fid = fid, .info = info };
	struct event event = { .info = info, .kind = kind, .fixed = sizeof(entry) };

	return add(eq, fid, &event, &entry, data, len);
}

int weft_eq_add(struct weft_eq *eq, uint32_t kind, struct fid *fid, void *context, uint64_t data)
{
	struct fi_eq_entry entry = { .fid = fid, .context = context, .data = data };
	struct event event = { .kind = kind, .fixed = sizeof(entry) };

	return add(eq, fid, &event, &entry, NULL, 0);
}

int weft_eq_add_error(struct weft_eq *eq, struct fid *fid, int err, int prov_errno,
		      const void *data, size_t len)
{
	struct fi_eq_err_entry entry = {
		.fid = fid, .context = fid->context, .err = -err, .prov_errno = prov_errno
	};
	struct event event = { .error = true, .fixed = sizeof(entry) };

	return add(eq, fid, &event, &entry, data, len);
}

static void discard(struct event *event)
{
	fi_freeinfo(event->info);
	free(event);
}

/* Takes the oldest event about an object, or returns NULL. */
static struct event *take_about(struct weft_eq *eq, const struct fid *about)
{
	struct event *event = NULL;
	struct subject *subject;

	pthread_mutex_lock(&eq->lock);
	subject = find_subject(eq, about);
	if (subject) {
		event = weft_list_first(&subject->events, struct event, subject_link);
		take(eq, event);
	}
	pthread_mutex_unlock(&eq->lock);
	return event;
}

void weft_eq_withdraw(struct weft_eq *eq, const struct fid *fid,
		      void (*unread)(const struct fi_info *info))
{
	struct event *event;

	while ((event = take_about(eq, fid))) {
		if (unread && event->info)
			unread(event->info);
		discard(event);
	}
}

void weft_eq_forget(struct weft_eq *eq, const struct fid *fid)
{
	weft_eq_withdraw(eq, fid, NULL);
}

int weft_eq_trywait(struct weft_eq *eq)
{
	bool empty;

	if (eq->fd < 0)
		return -FI_EINVAL;
	pthread_mutex_lock(&eq->lock);
	empty = weft_list_empty(&eq->events);
	pthread_mutex_unlock(&eq->lock);
	return empty ? 0 : -FI_EAGAIN;
}

static ssize_t read_first(struct weft_eq *eq, uint32_t *kind, void *buf, size_t len, bool peek)
{
	struct event *event;

	if (weft_list_empty(&eq->events))
		return -FI_EAGAIN;
	event = weft_list_first(&eq->events, struct event, link);
	if (event->error)
		return -FI_EAVAIL;
	if (len < event->fixed)
		return -FI_ETOOSMALL;
	len = weft_min(len, event->len);
	if (len)
		memcpy(buf, event->bytes, len);
	if (kind)
		*kind = event->kind;
	if (!peek) {
		take(eq, event);
		free(event);
	}
	return (ssize_t)len;
}

static ssize_t eq_read(struct fid_eq *fid, uint32_t *kind, void *buf, size_t len, uint64_t flags)
{
	struct weft_eq *eq = eq_of(fid);
	ssize_t result;

	if (len && !buf)
		return -FI_EINVAL;
	pthread_mutex_lock(&eq->lock);
	result = read_first(eq, kind, buf, len, flags & FI_PEEK);
	pthread_mutex_unlock(&eq->lock);
	if (result == -FI_EAGAIN)
		weft_realtime_give_way();
	return result;
}

static ssize_t eq_sread(struct fid_eq *fid, uint32_t *kind, void *buf, size_t len, int timeout,
			uint64_t flags)
{
	struct pollfd wait = { .fd = eq_of(fid)->fd, .events = POLLIN };
	int64_t deadline = weft_now_ms() + timeout + 1; /* the clock rounds down */

	if (wait.fd < 0) {
		weft_warn("fi_eq_sread needs an EQ that was opened with a wait object");
		return -FI_EINVAL;
	}
	for (;;) {
		ssize_t result = eq_read(fid, kind, buf, len, flags);

		/* A signal ends the wait too. */
		if (result != -FI_EAGAIN || !timeout || poll(&wait, 1, timeout) <= 0)
			return result;
		if (timeout > 0) {
			int64_t left = deadline - weft_now_ms();

			timeout = left > 0 ? (int)weft_min((size_t)left, (size_t)timeout) : 0;
		}
	}
}

/* Copies the data to the caller's buffer if there is one, else lends the event's own. */
static ssize_t give_error(struct weft_eq *eq, struct event *event, struct fi_eq_err_entry *to)
{
	bool sized = eq->fabric->fid.api_version >= WEFT_API_ERR_DATA_SIZE;
	size_t size = sized ? sizeof(*to) : offsetof(struct fi_eq_err_entry, err_data_size);
	size_t len = event->len - event->fixed;
	char *data = event->bytes + event->fixed;
	struct fi_eq_err_entry entry;

	memcpy(&entry, event->bytes, sizeof(entry));
	if (sized && to->err_data_size && to->err_data && to->err_data != eq->lent) {
		entry.err_data_size = weft_min(len, to->err_data_size);
		entry.err_data = memcpy(to->err_data, data, entry.err_data_size);
	} else {
		entry.err_data_size = len;
		entry.err_data = len ? data : NULL;
		eq->lent = entry.err_data;
	}
	memcpy(to, &entry, size);
	return (ssize_t)size;
}

static ssize_t eq_readerr(struct fid_eq *fid, struct fi_eq_err_entry *to, uint64_t flags)
{
	struct weft_eq *eq = eq_of(fid);
	ssize_t result = -FI_EAGAIN;
	struct event *event = NULL;

	if (!to)
		return -FI_EINVAL;
	pthread_mutex_lock(&eq->lock);
	if (!weft_list_empty(&eq->errors)) {
		event = weft_list_first(&eq->errors, struct event, error_link);
		result = give_error(eq, event, to);
	}
	if (event && !(flags & FI_PEEK)) {
		take(eq, event);
		free(eq->last_error);
		eq->last_error = event;
	}
	pthread_mutex_unlock(&eq->lock);
	return result;
}

static ssize_t eq_write(struct fid_eq *fid, uint32_t kind, const void *buf, size_t len,
			uint64_t flags)
{
	struct event event = { .kind = kind, .fixed = len };
	int err;

	if ((len && !buf) || len > INT32_MAX)
		return -FI_EINVAL;
	if (flags)
		return -FI_EBADFLAGS;
	err = add(eq_of(fid), NULL, &event, buf, NULL, 0);
	return err ? err : (ssize_t)len;
}

static const char *eq_strerror(struct fid_eq *fid, int prov_errno, const void *err_data, char *buf,
			       size_t len)
{
	const char *text = "the connection manager gave up on the connection";

	if (prov_errno >= WEFT_EQ_DEVICE_EVENT)
		text = weft_transports.device->event_text(prov_errno - WEFT_EQ_DEVICE_EVENT);
	else if (prov_errno == REJECT_NO_LISTENER)
		text = "nothing is listening at that address";
	else if (prov_errno == REJECT_BY_APPLICATION)
		text = "the peer rejected the connection";
	else if (!prov_errno)
		text = "no further detail";
	else if (prov_errno < 0 && prov_errno > -FI_ERRNO_OFFSET)
		text = fi_strerror(-prov_errno);
	if (!buf || !len)
		return text;
	snprintf(buf, len, "%s", text);
	return buf;
}

static int eq_control(struct fid *fid, int command, void *arg)
{
	struct weft_eq *eq = weft_container(fid, struct weft_eq, fid.fid);

	if (command != FI_GETWAIT && command != FI_GETWAITOBJ)
		return -FI_ENOSYS;
	if (!arg)
		return -FI_EINVAL;
	if (command == FI_GETWAITOBJ)
		*(enum fi_wait_obj *)arg = eq->fd < 0 ? FI_WAIT_NONE : FI_WAIT_FD;
	else if (eq->fd < 0)
		return -FI_ENODATA;
	else
		*(int *)arg = eq->fd;
	return 0;
}

static int eq_close(struct fid *fid)
{
	struct weft_eq *eq = weft_container(fid, struct weft_eq, fid.fid);
	unsigned users = atomic_load(&eq->users);

	if (users) {
		weft_warn("cannot close an EQ that %u objects are bound to", users);
		return -FI_EBUSY;
	}
	weft_list_each (&eq->events, struct event, link, event) {
		take(eq, event);
		discard(event);
	}
	weft_hash_destroy(&eq->subjects);
	if (eq->fd >= 0)
		close(eq->fd);
	free(eq->last_error);
	pthread_mutex_destroy(&eq->lock);
	atomic_fetch_sub(&eq->fabric->users, 1);
	free(eq);
	return 0;
}

static struct fi_ops eq_fid_ops =
	WEFT_FID_OPS(eq_close, weft_no_bind, eq_control, weft_no_ops_open);

static struct fi_ops_eq eq_ops = {
	.size = sizeof(struct fi_ops_eq),
	.read = eq_read,
	.readerr = eq_readerr,
	.write = eq_write,
	.sread = eq_sread,
	.strerror = eq_strerror,
};

static int check_attr(const struct fi_eq_attr *attr)
{
	if (attr->flags & ~(FI_WRITE | FI_AFFINITY))
		return -FI_EBADFLAGS;
	if (attr->wait_obj == FI_WAIT_NONE || attr->wait_obj == FI_WAIT_UNSPEC ||
	    attr->wait_obj == FI_WAIT_FD || attr->wait_obj == FI_WAIT_YIELD)
		return 0;
	weft_warn("an EQ can't have wait object %d; use FI_WAIT_FD", (int)attr->wait_obj);
	return -FI_ENOSYS;
}

int weft_eq_open(struct fid_fabric *fabric, struct fi_eq_attr *attr, struct fid_eq **result,
		 void *context)
{
	int err = attr && result ? check_attr(attr) : -FI_EINVAL;
	struct weft_eq *eq;

	if (err)
		return err;
	eq = calloc(1, sizeof(*eq));
	if (!eq)
		return -FI_ENOMEM;
	eq->fd = attr->wait_obj == FI_WAIT_NONE ? -1 : eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (eq->fd < 0 && attr->wait_obj != FI_WAIT_NONE) {
		err = -errno;
		weft_warn("cannot make an EQ's wait descriptor: %s", fi_strerror(-err));
		free(eq);
		return err;
	}
	eq->fid.fid = (struct fid){ FI_CLASS_EQ, context, &eq_fid_ops };
	eq->fid.ops = &eq_ops;
	eq->fabric = weft_container(fabric, struct weft_fabric, fid);
	pthread_mutex_init(&eq->lock, NULL);
	weft_list_init(&eq->events);
	weft_list_init(&eq->errors);
	weft_hash_init(&eq->subjects);
	atomic_fetch_add(&eq->fabric->users, 1);
	*result = &eq->fid;
	return 0;
}
