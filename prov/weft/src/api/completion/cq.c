/* The completion queue as the application sees it: opening, reading and waiting. */
#include "api/completion/cq.h"
#include "api/completion/cq_store.h"
#include "api/completion/trigger.h"
#include "api/domain/unsupported.h"
#include "base/log.h"
#include "base/realtime.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct weft_cq *cq_of(struct fid_cq *fid)
{
	return weft_container(fid, struct weft_cq, fid);
}

static ssize_t cq_readfrom(struct fid_cq *fid, void *buf, size_t count, fi_addr_t *sources)
{
	struct weft_cq *cq = cq_of(fid);
	ssize_t result;

	weft_progress_poll(&cq->progress);
	weft_cq_lock(cq);
	result = weft_cq_take(cq, buf, count, sources);
	weft_cq_unlock(cq);
	return result;
}

static ssize_t cq_read(struct fid_cq *fid, void *buf, size_t count)
{
	return cq_readfrom(fid, buf, count, NULL);
}

WEFT_COLD static ssize_t leave_and_give_way(struct weft_domain *domain)
{
	weft_lock_leave(&domain->lock);
	weft_trigger_poll(domain);
	weft_realtime_give_way();
	return -FI_EAGAIN;
}

WEFT_COLD static ssize_t fire_and_return(struct weft_domain *domain, ssize_t result)
{
	weft_trigger_fire(domain);
	return result;
}

/* As weft_cq_take, for a CQ that has entries and no error. */
WEFT_INLINE ssize_t take_entries(struct weft_cq *cq, void *buf, size_t count)
{
	size_t ready = (size_t)(cq->write - cq->read);
	const char *from = cq->read;

	if (unlikely(!buf || !count))
		return count ? -FI_EINVAL : 0;
	/* The one tagged entry that an MPI program is waiting for. */
	if (ready == sizeof(struct fi_cq_tagged_entry) && ready == cq->stride) {
		cq->read = cq->write;
		memcpy(buf, from, sizeof(struct fi_cq_tagged_entry));
		return 1;
	}
	count = weft_min(count, ready / cq->stride);
	cq->read += count * cq->stride;
	memcpy(buf, from, count * cq->stride);
	return (ssize_t)count;
}

/* Once the loops have been polled. `biased` is a constant: the lock was tried, and not entered. */
WEFT_INLINE ssize_t take_and_leave(struct weft_cq *cq, void *buf, size_t count, bool biased)
{
	ssize_t result = -FI_EAGAIN;

	if (unlikely(!weft_list_empty(&cq->errors)))
		result = weft_cq_take(cq, buf, count, NULL);
	else if (cq->read != cq->write)
		result = take_entries(cq, buf, count);
	else if (unlikely(!--cq->empty_reads))
		return leave_and_give_way(cq->domain);
	if (biased)
		weft_lock_quit(&cq->domain->lock, true);
	else
		weft_lock_leave(&cq->domain->lock);
	if (unlikely(weft_trigger_any_pending()))
		return fire_and_return(cq->domain, result);
	return result;
}

/* One lock covers every loop and the entries. */
WEFT_NOINLINE static ssize_t read_any_serial(struct weft_cq *cq, void *buf, size_t count)
{
	const struct weft_feed *feed;

	weft_lock_enter(&cq->domain->lock);
	feed = cq->progress.feeds;
	for (size_t left = cq->progress.count; left; left--)
		weft_loop_poll(feed++->loop);
	return take_and_leave(cq, buf, count, false);
}

/* Most CQs have one loop, and find the service thread outside. */
static ssize_t cq_read_serial(struct fid_cq *fid, void *buf, size_t count)
{
	struct weft_cq *cq = cq_of(fid);

	if (unlikely(cq->progress.count != 1 || !weft_lock_try(&cq->domain->lock, true)))
		return read_any_serial(cq, buf, count);
	weft_loop_poll(cq->progress.feeds->loop);
	return take_and_leave(cq, buf, count, true);
}

static ssize_t cq_readerr(struct fid_cq *fid, struct fi_cq_err_entry *entry, uint64_t flags)
{
	struct weft_cq *cq = cq_of(fid);
	ssize_t result;

	if (!entry)
		return -FI_EINVAL;
	weft_cq_lock(cq);
	result = weft_cq_take_error(cq, entry, cq->domain->fabric->fid.api_version);
	weft_cq_unlock(cq);
	if (result > 0) {
		/* The thread that wrote the entry may not have counted the error yet. */
		weft_progress_sync(&cq->progress);
		cq->domain->errors_read++;
	}
	return result;
}

/* With the lock held. If the answer is no, the next write goes the way that wakes sleepers. */
static bool has_news(struct weft_cq *cq)
{
	if (!weft_list_empty(&cq->errors) || weft_cq_readable(cq))
		return true;
	if (cq->fast)
		cq->fast = 0;
	return false;
}

/* Whether fi_cq_signal has been called more often than `known`. If so, it has now been heard. */
static bool hear_signal(struct weft_cq *cq, unsigned known)
{
	unsigned signals = cq->rest->signals;

	if (signals == known)
		return false;
	cq->rest->heard = signals;
	return true;
}

struct blocking_read {
	struct weft_cq *cq;
	void *buf;
	size_t count;
	fi_addr_t *sources;
	unsigned heard;
	ssize_t result;
};

static bool try_read(void *arg)
{
	struct blocking_read *read = arg;
	struct weft_cq *cq = read->cq;
	bool done;

	weft_cq_lock(cq);
	done = has_news(cq) || hear_signal(cq, read->heard);
	if (done)
		read->result = weft_cq_take(cq, read->buf, read->count, read->sources);
	weft_cq_unlock(cq);
	return done;
}

/* A threshold in `cond` is only a hint, and waiting for it would save no wake-up. */
static ssize_t cq_sreadfrom(struct fid_cq *fid, void *buf, size_t count, fi_addr_t *sources,
			    const void *cond, int timeout)
{
	struct weft_cq *cq = cq_of(fid);
	struct blocking_read read = { cq, buf, count, sources, cq->rest->heard, -FI_EAGAIN };

	if (cq->progress.wait_obj == FI_WAIT_NONE) {
		weft_warn("fi_cq_sread needs a CQ with a wait object: open it with FI_WAIT_UNSPEC");
		return -FI_EINVAL;
	}
	weft_progress_wait(&cq->progress, try_read, &read, timeout, WEFT_SIGNAL_ENDS);
	return read.result;
}

static ssize_t cq_sread(struct fid_cq *fid, void *buf, size_t count, const void *cond, int timeout)
{
	return cq_sreadfrom(fid, buf, count, NULL, cond, timeout);
}

/* Comes from another thread even in a serial domain, so it stays out of the lock. */
static int cq_signal(struct fid_cq *fid)
{
	struct weft_cq *cq = cq_of(fid);

	if (cq->progress.wait_obj == FI_WAIT_NONE)
		return -FI_EINVAL;
	cq->rest->signals++;
	weft_progress_ring(&cq->progress);
	return 0;
}

int weft_cq_trywait(struct weft_cq *cq)
{
	int err = weft_progress_trywait(&cq->progress);

	if (err)
		return err;
	weft_cq_lock(cq);
	if (has_news(cq) || hear_signal(cq, cq->rest->heard))
		err = -FI_EAGAIN;
	weft_cq_unlock(cq);
	return err;
}

/* The codes of the two transports don't overlap. */
static const char *describe_status(const struct weft_domain *domain, int code)
{
	const struct weft_transport *transports[] = { weft_transports.local,
						      domain->port.transport };
	const char *text = NULL;

	for (size_t i = 0; code && !text && i < weft_count(transports); i++)
		if (transports[i] && transports[i]->status_text)
			text = transports[i]->status_text(code);
	return text ? text : "not an error of the device: see the entry's err";
}

static const char *cq_strerror(struct fid_cq *fid, int prov_errno, const void *err_data, char *buf,
			       size_t len)
{
	const char *text = describe_status(cq_of(fid)->domain, prov_errno);

	if (!buf || !len)
		return text;
	snprintf(buf, len, "%s", text);
	return buf;
}

int weft_cq_loop(struct weft_cq *cq, struct weft_loop **loop)
{
	struct weft_cq_rest *rest = cq->rest;
	struct weft_loop *opened;
	int err = 0;

	pthread_mutex_lock(&rest->loop_lock);
	if (!rest->loop) {
		err = weft_domain_loop(cq->domain, 0, &opened);
		if (!err)
			rest->loop = opened;
	}
	if (!err)
		*loop = weft_loop_hold(rest->loop);
	pthread_mutex_unlock(&rest->loop_lock);
	return err;
}

static int cq_control(struct fid *fid, int command, void *arg)
{
	return weft_progress_control(&weft_container(fid, struct weft_cq, fid.fid)->progress,
				     command, arg);
}

static int cq_close(struct fid *fid)
{
	struct weft_cq *cq = weft_container(fid, struct weft_cq, fid.fid);

	if (cq->users)
		return -FI_EBUSY;
	if (cq->rest->loop)
		weft_loop_put(cq->rest->loop);
	pthread_mutex_destroy(&cq->rest->loop_lock);
	weft_cq_store_destroy(cq);
	weft_progress_destroy(&cq->progress);
	cq->domain->users--;
	free(cq);
	return 0;
}

static struct fi_ops cq_fid_ops =
	WEFT_FID_OPS(cq_close, weft_no_bind, cq_control, weft_no_ops_open);

#define CQ_OPS(read_) \
	{ \
		.size = sizeof(struct fi_ops_cq), .read = (read_), .readfrom = cq_readfrom, \
		.readerr = cq_readerr, .sread = cq_sread, .sreadfrom = cq_sreadfrom, \
		.signal = cq_signal, .strerror = cq_strerror, \
	}

static struct fi_ops_cq locked_ops = CQ_OPS(cq_read), serial_ops = CQ_OPS(cq_read_serial);

static const size_t strides[] = {
	[FI_CQ_FORMAT_UNSPEC] = sizeof(struct fi_cq_entry),
	[FI_CQ_FORMAT_CONTEXT] = sizeof(struct fi_cq_entry),
	[FI_CQ_FORMAT_MSG] = sizeof(struct fi_cq_msg_entry),
	[FI_CQ_FORMAT_DATA] = sizeof(struct fi_cq_data_entry),
	[FI_CQ_FORMAT_TAGGED] = sizeof(struct fi_cq_tagged_entry),
};

static int check_attr(const struct fi_cq_attr *attr)
{
	if ((size_t)attr->format >= weft_count(strides)) {
		weft_warn("CQ format %d is unknown", (int)attr->format);
		return -FI_EINVAL;
	}
	if (attr->wait_obj != FI_WAIT_NONE && attr->wait_cond != FI_CQ_COND_NONE &&
	    attr->wait_cond != FI_CQ_COND_THRESHOLD) {
		weft_warn("CQ wait condition %d is unknown", (int)attr->wait_cond);
		return -FI_EINVAL;
	}
	if (attr->flags & ~FI_AFFINITY) {
		weft_warn("CQ flags %#llx are not supported", attr->flags & ~FI_AFFINITY);
		return -FI_EBADFLAGS;
	}
	return 0;
}

int weft_cq_open(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **fid,
		 void *context)
{
	struct {
		struct weft_cq cq;
		struct weft_cq_rest rest;
	} * whole;
	struct weft_cq *cq;
	int err = attr && fid ? check_attr(attr) : -FI_EINVAL;

	if (err)
		return err;
	whole = calloc(1, sizeof(*whole));
	if (!whole)
		return -FI_ENOMEM;
	cq = &whole->cq;
	cq->rest = &whole->rest;
	cq->domain = weft_container(domain, struct weft_domain, fid);
	cq->stride = strides[attr->format];
	err = weft_progress_init(&cq->progress, cq->domain, attr->wait_obj);
	if (err)
		goto free_cq;
	err = weft_cq_store_init(cq);
	if (err)
		goto destroy_progress;
	pthread_mutex_init(&cq->rest->loop_lock, NULL);
	cq->fid.fid = (struct fid){ FI_CLASS_CQ, context, &cq_fid_ops };
	cq->fid.ops = cq->domain->serial ? &serial_ops : &locked_ops;
	cq->domain->users++;
	*fid = &cq->fid;
	return 0;

destroy_progress:
	weft_progress_destroy(&cq->progress);
free_cq:
	free(whole);
	return err;
}
