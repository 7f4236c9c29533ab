/* Address vectors. Any thread may use one, and may look addresses up from inside a gate. */
#ifndef WEFT_CORE_AV_H
#define WEFT_CORE_AV_H

#include "base/addr.h"
#include "base/list.h"
#include "core/domain.h"

struct weft_av_table;

struct weft_av {
	struct fid_av fid;
	struct weft_domain *domain;
	unsigned context_bits; /* the top bits of an fi_addr_t, which name a receive context */
	struct weft_av_table *table;
	bool read_only;
	pthread_mutex_t users_lock;
	struct weft_list users;
	atomic_uint sets; /* open AV sets */
};

/* An endpoint that remembers what addresses stand for. */
struct weft_av_user {
	struct weft_list link;
	/* Called outside any gate, after the address at `index` has been removed. */
	void (*forget)(struct weft_av_user *user, fi_addr_t index);
};

/* Rises after each change that this process makes to any address vector. */
extern atomic_uint weft_av_generation;

int weft_av_open(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **av,
		 void *context);

/* Both outside any gate. */
void weft_av_attach(struct weft_av *av, struct weft_av_user *user);
void weft_av_detach(struct weft_av *av, struct weft_av_user *user);

/*
 * In maps and tables alike, an fi_addr_t without its context bits is a small index. Inserting an
 * address again gives the same one. Returns -FI_EINVAL if nothing is at `index`.
 */
int weft_av_get(struct weft_av *av, fi_addr_t index, union weft_addr *addr);

/* Returns FI_ADDR_NOTAVAIL if the address has not been inserted. */
fi_addr_t weft_av_find(struct weft_av *av, const union weft_addr *addr);

#endif
