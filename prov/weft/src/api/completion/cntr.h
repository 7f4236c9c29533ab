/* Counters. Any thread may count, from under a lock or not. */
#ifndef WEFT_API_COMPLETION_CNTR_H
#define WEFT_API_COMPLETION_CNTR_H

#include "api/completion/progress.h"
#include "api/completion/thresholds.h"

struct weft_cntr {
	struct fid_cntr fid;
	struct weft_domain *domain;
	atomic_uint_least64_t value, errors;
	struct weft_progress progress;
	atomic_uint users;
	pthread_mutex_t error_lock; /* held to count a failure, and to read the errors */
	atomic_uint_least64_t error_changes; /* each ends the waits that are under way */
	/* 1 + the domain's errors_read when an operation last failed; 0 once that is known. */
	atomic_uint_least64_t failed_at;
	atomic_uint_least64_t tried_at; /* value + errors at the last fi_trywait */
	atomic_bool has_triggers;
	struct weft_thresholds triggers; /* api/completion/trigger.c's */
};

int weft_cntr_open(struct fid_domain *domain, struct fi_cntr_attr *attr, struct fid_cntr **cntr,
		   void *context);

/* Count successes, or one error. Triggers that fall due wait for weft_trigger_poll. */
void weft_cntr_add(struct weft_cntr *cntr, uint64_t count);
void weft_cntr_fail(struct weft_cntr *cntr);

int weft_cntr_trywait(struct weft_cntr *cntr);

#endif
