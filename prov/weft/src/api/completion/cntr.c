/* Counters: counting, reading and waiting. */
#include "api/completion/cntr.h"
#include "api/completion/trigger.h"
#include "api/domain/unsupported.h"
#include "base/log.h"
#include <stdlib.h>

static struct weft_cntr *cntr_of(struct fid_cntr *fid)
{
	return weft_container(fid, struct weft_cntr, fid);
}

WEFT_INLINE void announce(struct weft_cntr *cntr)
{
	if (unlikely(cntr->has_triggers))
		weft_trigger_release(cntr);
	weft_progress_wake(&cntr->progress);
}

void weft_cntr_fail(struct weft_cntr *cntr)
{
	pthread_mutex_lock(&cntr->error_lock);
	cntr->errors++;
	cntr->error_changes++;
	cntr->failed_at = cntr->domain->errors_read + 1;
	pthread_mutex_unlock(&cntr->error_lock);
	announce(cntr);
}

void weft_cntr_add(struct weft_cntr *cntr, uint64_t count)
{
	cntr->value += count;
	announce(cntr);
}

static uint64_t cntr_read(struct fid_cntr *fid)
{
	struct weft_cntr *cntr = cntr_of(fid);

	weft_progress_poll(&cntr->progress);
	return cntr->value;
}

/* Those that it returns are old from now on. */
static uint64_t read_errors(struct weft_cntr *cntr)
{
	uint64_t errors;

	pthread_mutex_lock(&cntr->error_lock);
	cntr->failed_at = 0;
	errors = cntr->errors;
	pthread_mutex_unlock(&cntr->error_lock);
	return errors;
}

static uint64_t cntr_readerr(struct fid_cntr *fid)
{
	weft_progress_poll(&cntr_of(fid)->progress);
	return read_errors(cntr_of(fid));
}

static int changed(struct weft_cntr *cntr)
{
	announce(cntr);
	weft_trigger_poll(cntr->domain);
	return 0;
}

static int cntr_add(struct fid_cntr *fid, uint64_t value)
{
	cntr_of(fid)->value += value;
	return changed(cntr_of(fid));
}

static int cntr_set(struct fid_cntr *fid, uint64_t value)
{
	cntr_of(fid)->value = value;
	return changed(cntr_of(fid));
}

static int cntr_adderr(struct fid_cntr *fid, uint64_t value)
{
	struct weft_cntr *cntr = cntr_of(fid);

	cntr->errors += value;
	if (value)
		cntr->error_changes++;
	return changed(cntr);
}

static int cntr_seterr(struct fid_cntr *fid, uint64_t value)
{
	struct weft_cntr *cntr = cntr_of(fid);

	cntr->failed_at = 0;
	if (atomic_exchange(&cntr->errors, value) != value)
		cntr->error_changes++;
	return changed(cntr);
}

struct threshold_wait {
	struct weft_cntr *cntr;
	uint64_t threshold, error_changes;
	int result;
};

/*
 * The service thread may fail an operation between its post and the wait for it. That error is new
 * to the application until it reads the counter's errors, or an error entry.
 */
static bool has_unread_failure(const struct weft_cntr *cntr)
{
	return cntr->failed_at == cntr->domain->errors_read + 1;
}

static bool try_wait(void *arg)
{
	struct threshold_wait *wait = arg;
	struct weft_cntr *cntr = wait->cntr;

	if (cntr->value >= wait->threshold) {
		wait->result = 0;
	} else if (cntr->error_changes != wait->error_changes || has_unread_failure(cntr)) {
		read_errors(cntr);
		wait->result = -FI_EAVAIL;
	}
	return wait->result != -FI_ETIMEDOUT;
}

static int cntr_wait(struct fid_cntr *fid, uint64_t threshold, int timeout)
{
	struct weft_cntr *cntr = cntr_of(fid);
	struct threshold_wait wait = { cntr, threshold, cntr->error_changes, -FI_ETIMEDOUT };

	weft_progress_wait(&cntr->progress, try_wait, &wait, timeout, WEFT_SIGNAL_RESUMES);
	return wait.result;
}

/* A counter has nothing to consume, so each change is answered with one -FI_EAGAIN. */
int weft_cntr_trywait(struct weft_cntr *cntr)
{
	int err = weft_progress_trywait(&cntr->progress);
	uint64_t total = cntr->value + cntr->errors;

	if (err)
		return err;
	return atomic_exchange(&cntr->tried_at, total) == total ? 0 : -FI_EAGAIN;
}

static int cntr_control(struct fid *fid, int command, void *arg)
{
	struct weft_cntr *cntr = weft_container(fid, struct weft_cntr, fid.fid);
	uint64_t *flags = arg;

	if (command != FI_GETOPSFLAG && command != FI_SETOPSFLAG)
		return weft_progress_control(&cntr->progress, command, arg);
	if (!flags)
		return -FI_EINVAL;
	/* No flag is defined for a counter. */
	if (command == FI_GETOPSFLAG)
		*flags = 0;
	return *flags ? -FI_EBADFLAGS : 0;
}

static int cntr_close(struct fid *fid)
{
	struct weft_cntr *cntr = weft_container(fid, struct weft_cntr, fid.fid);

	if (cntr->users || cntr->has_triggers)
		return -FI_EBUSY;
	weft_progress_destroy(&cntr->progress);
	pthread_mutex_destroy(&cntr->error_lock);
	cntr->domain->users--;
	free(cntr);
	return 0;
}

static struct fi_ops cntr_fid_ops =
	WEFT_FID_OPS(cntr_close, weft_no_bind, cntr_control, weft_no_ops_open);

static struct fi_ops_cntr cntr_ops = {
	.size = sizeof(cntr_ops),
	.read = cntr_read,
	.readerr = cntr_readerr,
	.add = cntr_add,
	.set = cntr_set,
	.wait = cntr_wait,
	.adderr = cntr_adderr,
	.seterr = cntr_seterr,
};

int weft_cntr_open(struct fid_domain *domain, struct fi_cntr_attr *attr, struct fid_cntr **fid,
		   void *context)
{
	struct weft_cntr *cntr;
	int err;

	if (!attr || !fid)
		return -FI_EINVAL;
	if (attr->events != FI_CNTR_EVENTS_COMP) {
		weft_warn("counters count only completions: use FI_CNTR_EVENTS_COMP");
		return -FI_EOPNOTSUPP;
	}
	if (attr->flags) {
		weft_warn("counter flags %#llx are not supported", (unsigned long long)attr->flags);
		return -FI_EBADFLAGS;
	}
	cntr = calloc(1, sizeof(*cntr));
	if (!cntr)
		return -FI_ENOMEM;
	cntr->domain = weft_container(domain, struct weft_domain, fid);
	err = weft_progress_init(&cntr->progress, cntr->domain, attr->wait_obj);
	if (err) {
		free(cntr);
		return err;
	}
	pthread_mutex_init(&cntr->error_lock, NULL);
	cntr->fid.fid = (struct fid){ FI_CLASS_CNTR, context, &cntr_fid_ops };
	cntr->fid.ops = &cntr_ops;
	cntr->domain->users++;
	*fid = &cntr->fid;
	return 0;
}
