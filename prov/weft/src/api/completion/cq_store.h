/* Where a CQ's entries and errors wait. Only api/completion/cq.c uses this. */
#ifndef WEFT_API_COMPLETION_CQ_STORE_H
#define WEFT_API_COMPLETION_CQ_STORE_H

#include "api/completion/cq.h"

struct weft_cq_failure {
	struct weft_list link;
	uint64_t place; /* how many entries were written before it */
	struct weft_cq_error error; /* its detail is `data` */
	_Alignas(8) char data[WEFT_ERR_DATA_MAX];
};

struct weft_cq_rest {
	pthread_mutex_t lock; /* of the store, unless the domain's lock serves */
	char *start;
	size_t capacity; /* in entries */
	uint64_t dropped; /* how many entries came before `start` */
	fi_addr_t *sources; /* beside the entries, if they are kept */
	struct weft_cq_failure reserve; /* queued when memory has run out */
	_Alignas(8) char err_data[WEFT_ERR_DATA_MAX]; /* of the error read last */

	atomic_uint signals, heard; /* calls of fi_cq_signal, and how many have ended a wait */
	pthread_mutex_t loop_lock;
	struct weft_loop *loop;
};

int weft_cq_store_init(struct weft_cq *cq);
void weft_cq_store_destroy(struct weft_cq *cq);

/* Both with no lock held. */
void weft_cq_lock(struct weft_cq *cq);
void weft_cq_unlock(struct weft_cq *cq);

/* The rest with the lock held. How many entries there are before the first error. */
size_t weft_cq_readable(const struct weft_cq *cq);

/* As fi_cq_readfrom, with no progress. `sources` may be NULL. */
ssize_t weft_cq_take(struct weft_cq *cq, void *buf, size_t count, fi_addr_t *sources);

/* As fi_cq_readerr. */
ssize_t weft_cq_take_error(struct weft_cq *cq, struct fi_cq_err_entry *entry, uint32_t version);

#endif
