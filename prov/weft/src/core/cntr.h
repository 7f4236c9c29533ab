/* Counters. Any thread may count, from inside a gate or not. */
#ifndef WEFT_CORE_CNTR_H
#define WEFT_CORE_CNTR_H

#include "core/progress.h"

struct weft_cntr {
	struct fid_cntr fid;
	struct weft_domain *domain;
	atomic_uint_least64_t value, errors;
	struct weft_progress progress;
	atomic_uint users;
	atomic_bool unseen_error; /* an operation has failed since the application last looked */
	atomic_uint_least64_t tried_at; /* value + errors at the last fi_trywait */
	atomic_bool has_triggers;
	struct weft_list triggers; /* by threshold; core/trigger.c's */
};

int weft_cntr_open(struct fid_domain *domain, struct fi_cntr_attr *attr, struct fid_cntr **cntr,
		   void *context);

/* Counts one success, or one error. Triggers that fall due wait for weft_trigger_fire. */
void weft_cntr_count(struct weft_cntr *cntr, bool failed);

int weft_cntr_trywait(struct weft_cntr *cntr);

#endif
