/* Event queues. Any thread may add to one, from under a lock or not. */
#ifndef WEFT_API_COMPLETION_EQ_H
#define WEFT_API_COMPLETION_EQ_H

#include "api/domain/fabric.h"
#include "base/hash.h"
#include "base/list.h"
#include <pthread.h>

/* An error's prov_errno is rdma_cm's status, or this plus the number of a device's event. */
enum { WEFT_EQ_DEVICE_EVENT = 1 << 16 };

struct weft_eq {
	struct fid_eq fid;
	struct weft_fabric *fabric;
	pthread_mutex_t lock;
	struct weft_list events; /* errors too, in order */
	struct weft_list errors;
	struct weft_hash subjects; /* the events again, by the object that they are about */
	void *last_error; /* kept, since its data may be on loan */
	const void *lent; /* that data: an entry that is used again still points to it */
	int fd; /* readable while anything is queued; -1 with no wait object */
	atomic_uint users;
};

int weft_eq_open(struct fid_fabric *fabric, struct fi_eq_attr *attr, struct fid_eq **eq,
		 void *context);

/* Adds an fi_eq_cm_entry. On success the queue owns `info`, which may be NULL. */
int weft_eq_add_cm(struct weft_eq *eq, uint32_t event, struct fid *fid, struct fi_info *info,
		   const void *data, size_t len);

/* Adds an fi_eq_entry. */
int weft_eq_add(struct weft_eq *eq, uint32_t event, struct fid *fid, void *context, uint64_t data);

/* Adds an error entry with the fid's context. `err` is negative. */
int weft_eq_add_error(struct weft_eq *eq, struct fid *fid, int err, int prov_errno,
		      const void *data, size_t len);

/* Drops what is queued about an object that is closing. */
void weft_eq_forget(struct weft_eq *eq, const struct fid *fid);

/* The same, first showing each unread event's info to `unread`, outside the queue's lock. */
void weft_eq_withdraw(struct weft_eq *eq, const struct fid *fid,
		      void (*unread)(const struct fi_info *info));

/* For fi_trywait: 0 if it is safe to sleep on the descriptor, else -FI_EAGAIN or -FI_EINVAL. */
int weft_eq_trywait(struct weft_eq *eq);

#endif
