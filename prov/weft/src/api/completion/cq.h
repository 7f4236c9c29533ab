/*
 * Completion queues. Entries wait in a buffer that grows, already in the reader's format, so a CQ
 * never overruns and reading is one copy. Write from under the lock of a loop that feeds it.
 */
#ifndef WEFT_API_COMPLETION_CQ_H
#define WEFT_API_COMPLETION_CQ_H

#include "api/completion/progress.h"

/* The prov_errno of an error entry is a completion status, or 0 if the device had no part in it. */
struct weft_cq_error {
	struct fi_cq_tagged_entry entry;
	size_t overflow; /* olen */
	int err; /* negative */
	int status;
	uint32_t vendor_err; /* the err_data, unless there is a detail */
	const void *detail;
	size_t detail_len; /* at most WEFT_ERR_DATA_MAX */
};

enum { WEFT_ERR_DATA_MAX = 64 };

struct weft_cq {
	struct fid_cq fid;
	/*
	 * How many entries may be written without weft_cq_write_slow: none while the CQ needs its
	 * lock, keeps source addresses or has a sleeper to wake. If it needs its lock, this field
	 * is never written.
	 */
	size_t fast;
	char *write, *read; /* a whole fi_cq_tagged_entry always fits at `write` */
	size_t stride; /* the size of an entry in the reader's format */
	struct weft_list errors; /* each knows its place among the entries */
	struct weft_domain *domain;
	struct weft_progress progress;
	atomic_uint users;
	uint8_t empty_reads; /* in a serial domain; each time it wraps, the reader gives way */
	struct weft_cq_rest *rest; /* what the data path doesn't touch */
};

int weft_cq_open(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **cq,
		 void *context);

/* From now on, keep source addresses for fi_cq_readfrom. With no lock held. */
int weft_cq_keep_sources(struct weft_cq *cq);

/* The loop that this CQ's MSG endpoints share, held for the caller. With no lock held. */
int weft_cq_loop(struct weft_cq *cq, struct weft_loop **loop);

int weft_cq_trywait(struct weft_cq *cq);

void weft_cq_write_error(struct weft_cq *cq, const struct weft_cq_error *error);
void weft_cq_write_slow(struct weft_cq *cq, const struct fi_cq_tagged_entry *entry,
			fi_addr_t source);

/* Whether `count` entries may be stored straight at `write`, `stride` apart. */
WEFT_INLINE bool weft_cq_is_fast(const struct weft_cq *cq, size_t count)
{
	return cq->fast >= count;
}

/* After that: at most `count` were stored, and they end at `write`. */
WEFT_INLINE void weft_cq_wrote(struct weft_cq *cq, char *write, size_t count)
{
	cq->fast -= count;
	cq->write = write;
}

WEFT_INLINE void weft_cq_write(struct weft_cq *cq, struct fi_cq_tagged_entry entry,
			       fi_addr_t source)
{
	if (likely(cq->fast)) {
		struct fi_cq_tagged_entry *to = (void *)cq->write;

		cq->fast--;
		cq->write += cq->stride;
		*to = entry;
	} else {
		struct fi_cq_tagged_entry copy = entry;

		weft_cq_write_slow(cq, &copy, source);
	}
}

#endif
