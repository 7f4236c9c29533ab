/* What the files of this folder share. */
#ifndef WEFT_PROTO_RAILS_BRANCH_H
#define WEFT_PROTO_RAILS_BRANCH_H

#include "base/stopwatch.h"
#include "proto/rails/rails.h"

/* An endpoint's part. Its rails are the first `count` of its rx context's further ones. */
struct weft_rails {
	struct weft_ep *ep;
	struct weft_rx *rx;
	const struct weft_rails_budget *budget;
	size_t count;
	struct weft_listener *listeners[WEFT_FURTHER_MAX];
	union weft_addr names[WEFT_FURTHER_MAX];
	struct weft_hash tickets; /* of its connections */
	struct weft_list kept; /* branches that have not been told to close, oldest first */
	size_t kept_count;
	struct weft_pool stripes;
	int64_t rest_until; /* it pins nothing before then, since that has failed */
};

/* The peer's listener that one of our rails is paired with. */
struct weft_invitation {
	union weft_addr name; /* unset until there is one */
	uint64_t ticket;
	struct weft_branch *branch;
	int64_t retry_at;
	int pause_ms; /* after the last branch ended; 0 once one has carried a stripe */
};

/* A connection's part. Arrays are by our own rail. */
struct weft_branches {
	struct weft_conn *conn;
	struct weft_rails *rails;
	struct weft_list all;

	/* For the messages that we send. */
	struct weft_hash_node ticket; /* its key is the secret that lets the peer in */
	unsigned to_invite; /* a bit for each rail that the peer must be told of */
	struct weft_branch *lending[WEFT_FURTHER_MAX];
	uint32_t accepted[WEFT_FURTHER_MAX]; /* the latest serial number */

	/* For those that we receive. */
	struct weft_invitation invitations[WEFT_FURTHER_MAX];
	uint32_t serial; /* of our latest request */
	struct weft_list arriving; /* stripes of the next offer */
	size_t arriving_count;
	struct weft_list unmatched; /* those of offers that no receive has taken */
	struct weft_multimap offered; /* the same, by the offer's number */
};

/*
 * Data goes one way on it. The receiver asks for it, and only reads. The sender only binds and
 * revokes, so it never waits for the link.
 */
struct weft_branch {
	struct weft_branches *owner;
	struct weft_channel *channel;
	size_t index; /* of its rail */
	uint32_t serial;
	bool lends;
	struct weft_list waiting; /* stripes with requests to post, in order */
	struct weft_list posted; /* the others */
	struct weft_list finished; /* but for those that are ready to end */
	struct weft_work work;
	struct weft_work tick; /* while it connects */
	struct weft_stopwatch clock; /* likewise */
	struct weft_list link, kept_link;
};

struct weft_stripe;

/* Posts what it can, with weft_stripe_post around each post. Returns 0, or that post's error. */
typedef int weft_stripe_step(struct weft_stripe *stripe);

struct weft_stripe {
	struct weft_list link; /* in one of its branch's lists, `arriving` or `unmatched` */
	union {
		struct weft_list sibling; /* among those that its operation lends */
		struct weft_multimap_node by_offer;
	};
	struct weft_op *op;
	struct weft_branch *branch;
	uint32_t serial; /* of that, as a STRIPE names it */
	size_t offset, len; /* in the message */
	struct weft_buffers local;
	size_t remote_count;
	struct fi_rma_iov remote[WEFT_IOV_LIMIT];
	size_t region_count;
	struct weft_region *regions[WEFT_IOV_LIMIT];
	struct weft_window *windows[WEFT_IOV_LIMIT]; /* the sender's, for each region; or NULL */
	weft_stripe_step *step; /* NULL once it has posted everything */
	size_t progress; /* the step's own */
	size_t requests; /* in flight */
	bool is_last_step, failed, announced;
	/* Once its last step has succeeded, with `whole`; or else once its branch has stopped. */
	void (*end)(struct weft_stripe *stripe, bool whole);
};

/* A shorter part would gain less than its keys cost. */
static inline size_t weft_stripe_least(const struct weft_conn *conn)
{
	return 2 * (size_t)conn->params.eager_size;
}

static inline struct weft_further_rail *weft_branch_rail(const struct weft_branch *branch)
{
	return &branch->owner->rails->rx->further[branch->index];
}

static inline bool weft_branch_is_up(const struct weft_branch *branch)
{
	return branch && weft_channel_up(branch->channel);
}

/* Whether the requests of its step have all succeeded. */
static inline bool weft_stripe_is_settled(const struct weft_stripe *stripe)
{
	return !stripe->step && !stripe->requests && !stripe->failed;
}

/* branch.c. This gives a connection its part, if it has none; or returns NULL. */
struct weft_branches *weft_branches_of(struct weft_conn *conn);

/* Returns one that is ready to connect or to accept; or NULL. */
struct weft_branch *weft_branch_open(struct weft_branches *owner, size_t index, uint32_t serial,
				     bool lends);
void weft_branch_drop(struct weft_branch *branch);

/* connect.c. This asks for the branches that are missing and due. */
void weft_branches_ask(struct weft_branches *own);
weft_step weft_branches_invite;
void weft_branch_on_request(struct weft_listener *listener, const struct weft_cm_event *event);

/* A branch has stopped. `cut_short` says that stripes were lost with it. */
void weft_branch_forget(struct weft_branch *branch, bool cut_short);

/* stripe.c. A new one is zeroed, and in no list. Freeing unpins it. */
struct weft_stripe *weft_stripe_alloc(struct weft_rails *rails);
void weft_stripe_free(struct weft_rails *rails, struct weft_stripe *stripe);

/* Copies the part of a list that starts at `offset`. The second returns its count. */
void weft_stripe_cut(struct weft_buffers *part, const struct weft_buffers *whole, size_t offset,
		     size_t len);
size_t weft_stripe_cut_remote(struct fi_rma_iov *part, const struct fi_rma_iov *whole,
			      size_t offset, size_t len);

/* Pins its next buffer on its branch's device, if memory can be spared; or returns NULL. */
struct weft_region *weft_stripe_pin(struct weft_stripe *stripe, enum weft_pin_use use);
void weft_stripe_unpin_last(struct weft_stripe *stripe);

/* Queues it on its branch, and steps it if it can. */
void weft_stripe_run(struct weft_stripe *stripe, weft_stripe_step *step, bool last);

/*
 * A step calls the first before each post, and passes the second the post's error, which it
 * returns. The request's `done` is the third, and its context the stripe. That only notes the
 * outcome, so a further rail may be polled from anywhere.
 */
void weft_stripe_post(struct weft_stripe *stripe);
int weft_stripe_posted(struct weft_stripe *stripe, int err);
weft_done weft_stripe_done;

/* A branch's `work`: ends the stripes that have finished, and steps those that wait. */
void weft_stripes_advance(struct weft_work *work);

/* Ends all those of a branch that has stopped. Returns whether any was not whole. */
bool weft_stripes_end_all(struct weft_branch *branch);

/* fetch.c. Frees those that were announced, and never fetched. */
void weft_stripes_purge(struct weft_branches *own);

#endif
