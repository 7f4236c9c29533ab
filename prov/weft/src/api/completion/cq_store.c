/*
 * Where a CQ's entries and errors wait. Entries are written along a flat buffer; at its end, those
 * still unread move to the start, of a larger or smaller buffer if need be.
 */
#include "api/completion/cq_store.h"
#include "base/compat.h"
#include "base/log.h"
#include <stdlib.h>
#include <string.h>

enum { LEAST_CAPACITY = 256 };

static size_t index_of(const struct weft_cq *cq, const char *entry)
{
	return (size_t)(entry - cq->rest->start) / cq->stride;
}

static size_t room(const struct weft_cq *cq)
{
	return cq->rest->capacity - index_of(cq, cq->write);
}

static char *alloc_entries(const struct weft_cq *cq, size_t capacity)
{
	return malloc(capacity * cq->stride + sizeof(struct fi_cq_tagged_entry));
}

int weft_cq_store_init(struct weft_cq *cq)
{
	struct weft_cq_rest *rest = cq->rest;

	rest->start = cq->read = cq->write = alloc_entries(cq, LEAST_CAPACITY);
	if (!rest->start)
		return -FI_ENOMEM;
	rest->capacity = LEAST_CAPACITY;
	pthread_mutex_init(&rest->lock, NULL);
	weft_list_init(&cq->errors);
	weft_list_init(&rest->reserve.link);
	return 0;
}

static void drop_failure(struct weft_cq *cq, struct weft_cq_failure *failure)
{
	weft_list_remove(&failure->link);
	if (failure != &cq->rest->reserve)
		free(failure);
}

void weft_cq_store_destroy(struct weft_cq *cq)
{
	weft_list_each (&cq->errors, struct weft_cq_failure, link, failure)
		drop_failure(cq, failure);
	pthread_mutex_destroy(&cq->rest->lock);
	free(cq->rest->sources);
	free(cq->rest->start);
}

/* A writer is under a loop's lock, which in a serial domain is the lock. */
static void begin_write(struct weft_cq *cq)
{
	if (!cq->domain->serial)
		pthread_mutex_lock(&cq->rest->lock);
}

static void end_write(struct weft_cq *cq)
{
	if (!cq->domain->serial)
		pthread_mutex_unlock(&cq->rest->lock);
	weft_progress_wake(&cq->progress);
}

void weft_cq_lock(struct weft_cq *cq)
{
	if (cq->domain->serial)
		weft_lock_enter(&cq->domain->lock);
	else
		pthread_mutex_lock(&cq->rest->lock);
}

void weft_cq_unlock(struct weft_cq *cq)
{
	if (cq->domain->serial)
		weft_lock_leave(&cq->domain->lock);
	else
		pthread_mutex_unlock(&cq->rest->lock);
}

int weft_cq_keep_sources(struct weft_cq *cq)
{
	struct weft_cq_rest *rest = cq->rest;
	int err = 0;

	weft_cq_lock(cq);
	if (!rest->sources) {
		rest->sources = malloc(rest->capacity * sizeof(fi_addr_t));
		if (!rest->sources)
			err = -FI_ENOMEM;
		for (size_t i = 0; !err && i < rest->capacity; i++)
			rest->sources[i] = FI_ADDR_NOTAVAIL;
		if (cq->fast)
			cq->fast = 0;
	}
	weft_cq_unlock(cq);
	return err;
}

/* Moves what is unread to the start of these buffers, which may be the present ones. */
static void move_to(struct weft_cq *cq, char *start, fi_addr_t *sources, size_t capacity)
{
	struct weft_cq_rest *rest = cq->rest;
	size_t first = index_of(cq, cq->read), bytes = (size_t)(cq->write - cq->read);

	memmove(start, cq->read, bytes);
	if (sources)
		memmove(sources, rest->sources + first, bytes / cq->stride * sizeof(fi_addr_t));
	if (start != rest->start) {
		free(rest->start);
		free(rest->sources);
	}
	rest->start = cq->read = start;
	cq->write = start + bytes;
	rest->sources = sources;
	rest->capacity = capacity;
	rest->dropped += first;
}

static bool resize(struct weft_cq *cq, size_t capacity)
{
	char *start = alloc_entries(cq, capacity);
	fi_addr_t *sources = cq->rest->sources ? malloc(capacity * sizeof(fi_addr_t)) : NULL;

	if (!start || (cq->rest->sources && !sources)) {
		free(start);
		free(sources);
		return false;
	}
	move_to(cq, start, sources, capacity);
	return true;
}

static bool make_room(struct weft_cq *cq)
{
	struct weft_cq_rest *rest = cq->rest;
	size_t unread = (size_t)(cq->write - cq->read) / cq->stride, capacity = rest->capacity;

	if (unread > capacity / 2)
		capacity *= 2;
	else if (unread < capacity / 16 && capacity > (size_t)16 * LEAST_CAPACITY)
		capacity /= 4;
	if (capacity == rest->capacity || !resize(cq, capacity))
		move_to(cq, rest->start, rest->sources, rest->capacity);
	return unread < rest->capacity;
}

static void add_error(struct weft_cq *cq, const struct weft_cq_error *error)
{
	struct weft_cq_rest *rest = cq->rest;
	struct weft_cq_failure *failure = malloc(sizeof(*failure));

	if (!failure) {
		failure = &rest->reserve;
		if (!weft_list_empty(&failure->link)) {
			weft_warn("out of memory: a completion is lost; read the CQ more often");
			failure->error.err = -FI_EOVERRUN;
			return;
		}
	}
	failure->place = rest->dropped + index_of(cq, cq->write);
	failure->error = *error;
	if (!error->detail) {
		failure->error.detail = &error->vendor_err;
		failure->error.detail_len = sizeof(error->vendor_err);
	}
	failure->error.detail_len = weft_min(failure->error.detail_len, WEFT_ERR_DATA_MAX);
	memcpy(failure->data, failure->error.detail, failure->error.detail_len);
	failure->error.detail = failure->data;
	weft_list_append(&cq->errors, &failure->link);
}

void weft_cq_write_error(struct weft_cq *cq, const struct weft_cq_error *error)
{
	begin_write(cq);
	add_error(cq, error);
	end_write(cq);
}

void weft_cq_write_slow(struct weft_cq *cq, const struct fi_cq_tagged_entry *entry,
			fi_addr_t source)
{
	struct weft_cq_rest *rest = cq->rest;

	begin_write(cq);
	if (likely(cq->write != rest->start + rest->capacity * cq->stride) || make_room(cq)) {
		if (rest->sources)
			rest->sources[index_of(cq, cq->write)] = source;
		memcpy(cq->write, entry, sizeof(*entry));
		cq->write += cq->stride;
		if (cq->domain->serial && !rest->sources)
			cq->fast = room(cq);
	} else {
		add_error(cq, &(struct weft_cq_error){ .entry = *entry, .err = -FI_ENOMEM });
	}
	end_write(cq);
}

static struct weft_cq_failure *first_failure(const struct weft_cq *cq)
{
	return weft_list_first(&cq->errors, struct weft_cq_failure, link);
}

size_t weft_cq_readable(const struct weft_cq *cq)
{
	uint64_t next;

	if (likely(weft_list_empty(&cq->errors)))
		return (size_t)(cq->write - cq->read) / cq->stride;
	next = cq->rest->dropped + index_of(cq, cq->read);
	return (size_t)(first_failure(cq)->place - next);
}

ssize_t weft_cq_take(struct weft_cq *cq, void *buf, size_t count, fi_addr_t *sources)
{
	size_t readable = weft_cq_readable(cq);

	if (!readable && weft_list_empty(&cq->errors))
		return -FI_EAGAIN;
	if (!count)
		return 0;
	if (!readable)
		return -FI_EAVAIL;
	if (!buf)
		return -FI_EINVAL;
	count = weft_min(count, readable);
	memcpy(buf, cq->read, count * cq->stride);
	if (sources && cq->rest->sources)
		memcpy(sources, cq->rest->sources + index_of(cq, cq->read),
		       count * sizeof(*sources));
	else if (sources)
		for (size_t i = 0; i < count; i++)
			sources[i] = FI_ADDR_NOTAVAIL;
	cq->read += count * cq->stride;
	return (ssize_t)count;
}

/* The reader's struct is only as long as its API version made it. */
static size_t error_entry_size(uint32_t version)
{
	if (version >= WEFT_API_ERR_SOURCE)
		return sizeof(struct weft_cq_err_entry);
	if (version >= WEFT_API_ERR_DATA_SIZE)
		return offsetof(struct weft_cq_err_entry, src_addr);
	return offsetof(struct weft_cq_err_entry, err_data_size);
}

ssize_t weft_cq_take_error(struct weft_cq *cq, struct fi_cq_err_entry *entry, uint32_t version)
{
	const struct weft_cq_error *error;
	struct weft_cq_err_entry out;

	if (weft_list_empty(&cq->errors))
		return -FI_EAGAIN;
	error = &first_failure(cq)->error;
	out = (struct weft_cq_err_entry){ .olen = error->overflow,
					  .err = -error->err,
					  .prov_errno = error->status,
					  .err_data = cq->rest->err_data,
					  .err_data_size = error->detail_len,
					  .src_addr = FI_ADDR_NOTAVAIL };
	memcpy(&out, &error->entry, sizeof(error->entry));
	/* Readers often pass the same entry again, with our own buffer still in it. */
	if (version >= WEFT_API_ERR_DATA_SIZE && entry->err_data_size && entry->err_data &&
	    entry->err_data != cq->rest->err_data) {
		out.err_data = entry->err_data;
		out.err_data_size = weft_min(out.err_data_size, entry->err_data_size);
	}
	memcpy(out.err_data, error->detail, out.err_data_size);
	memcpy(entry, &out, error_entry_size(version));
	drop_failure(cq, first_failure(cq));
	return 1;
}
