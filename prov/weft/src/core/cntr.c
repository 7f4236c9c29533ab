/* Counters: counting, reading and waiting. */
#include "core/cntr.h"
#include "base/log.h"
#include "core/trigger.h"
#include "core/unsupported.h"
#include <stdlib.h>

static struct weft_cntr *cntr_of(struct fid_cntr *fid)
{
	return weft_container(fid, struct weft_cntr, fid);
}

static void announce(struct weft_cntr *cntr)
{
	if (unlikely(cntr->has_triggers))
		weft_trigger_release(cntr);
	weft_progress_wake(&cntr->progress);
}

void weft_cntr_count(struct weft_cntr *cntr, bool failed)
{
	if (unlikely(failed)) {
		cntr->errors++;
		cntr->unseen_error = true;
	} else {
		cntr->value++;
	}
	announce(cntr);
}

static uint64_t cntr_read(struct fid_cntr *fid)
{
	struct weft_cntr *cntr = cntr_of(fid);

	weft_progress_poll(&cntr->progress);
	return cntr->value;
}

static uint64_t cntr_readerr(struct fid_cntr *fid)
{
	struct weft_cntr *cntr = cntr_of(fid);

	weft_progress_poll(&cntr->progress);
	cntr->unseen_error = false;
	return cntr->errors;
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
	cntr_of(fid)->errors += value;
	return changed(cntr_of(fid));
}

static int cntr_seterr(struct fid_cntr *fid, uint64_t value)
{
	cntr_of(fid)->unseen_error = false;
	cntr_of(fid)->errors = value;
	return changed(cntr_of(fid));
}

struct threshold_wait {
	struct weft_cntr *cntr;
	uint64_t threshold, errors;
	int result;
};

/* A failure just before the wait ends it too: the count that it replaced will never come. */
static bool try_wait(void *arg)
{
	struct threshold_wait *wait = arg;
	struct weft_cntr *cntr = wait->cntr;

	if (cntr->value >= wait->threshold) {
		wait->result = 0;
	} else if (cntr->unseen_error || cntr->errors != wait->errors) {
		cntr->unseen_error = false;
		wait->result = -FI_EAVAIL;
	}
	return wait->result != -FI_ETIMEDOUT;
}

static int cntr_wait(struct fid_cntr *fid, uint64_t threshold, int timeout)
{
	struct weft_cntr *cntr = cntr_of(fid);
	struct threshold_wait wait = { cntr, threshold, cntr->errors, -FI_ETIMEDOUT };

	weft_progress_wait(&cntr->progress, try_wait, &wait, timeout);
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
	return weft_progress_control(&weft_container(fid, struct weft_cntr, fid.fid)->progress,
				     command, arg);
}

static int cntr_close(struct fid *fid)
{
	struct weft_cntr *cntr = weft_container(fid, struct weft_cntr, fid.fid);

	if (cntr->users || cntr->has_triggers)
		return -FI_EBUSY;
	weft_progress_destroy(&cntr->progress);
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
	weft_list_init(&cntr->triggers);
	cntr->fid.fid = (struct fid){ FI_CLASS_CNTR, context, &cntr_fid_ops };
	cntr->fid.ops = &cntr_ops;
	cntr->domain->users++;
	*fid = &cntr->fid;
	return 0;
}
