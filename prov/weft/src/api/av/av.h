/* Address vectors. Any thread may use one, and may look addresses up from under a lock. */
#ifndef WEFT_API_AV_AV_H
#define WEFT_API_AV_AV_H

#include "api/domain/domain.h"
#include "base/addr.h"
#include "base/list.h"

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
	bool ids_expected; /* opened with FI_AV_USER_ID */
	pthread_mutex_t ids_lock; /* taken before the table's */
	fi_addr_t *ids; /* by index, as far as any has been set */
	size_t id_count;
};

/* What an address vector calls a sender. Both are FI_ADDR_NOTAVAIL for a stranger. */
struct weft_source {
	fi_addr_t index; /* as directed receives name it */
	fi_addr_t id; /* as completions show it: the index, or what FI_AV_USER_ID has set */
};

#define WEFT_NO_SOURCE ((struct weft_source){ FI_ADDR_NOTAVAIL, FI_ADDR_NOTAVAIL })

/* An endpoint that remembers what addresses stand for. */
struct weft_av_user {
	struct weft_list link;
	/* Called with no lock held, after the address at `index` has been removed. */
	void (*forget)(struct weft_av_user *user, fi_addr_t index);
	/* Likewise, after `forget`, with the address itself. Either may be NULL. */
	void (*dismiss)(struct weft_av_user *user, const union weft_addr *addr);
};

/* Rises after each change that this process makes to any address vector. */
extern atomic_uint weft_av_generation;

/* The key of the address whose change raised it from `generation`, unless that is forgotten. */
bool weft_av_change(unsigned generation, uint32_t *key);

static inline uint32_t weft_av_key(const union weft_addr *addr)
{
	return (uint32_t)weft_hash_mix(weft_addr_hash(addr));
}

int weft_av_open(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **av,
		 void *context);

/* Both with no lock held. */
void weft_av_attach(struct weft_av *av, struct weft_av_user *user);
void weft_av_detach(struct weft_av *av, struct weft_av_user *user);

/*
 * In maps and tables alike, an fi_addr_t without its context bits is a small index. Inserting an
 * address again gives the same one. Returns -FI_EINVAL if nothing is at `index`.
 */
int weft_av_get(struct weft_av *av, fi_addr_t index, union weft_addr *addr);

/* Returns FI_ADDR_NOTAVAIL if the address has not been inserted. */
fi_addr_t weft_av_find(struct weft_av *av, const union weft_addr *addr);

struct weft_source weft_av_source(struct weft_av *av, const union weft_addr *addr);

#endif
