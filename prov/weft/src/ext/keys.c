/* Keeps the record of an endpoint's loans, and posts their binds and invalidates. */
#include "ext/keys.h"
#include "base/log.h"
#include "base/pool.h"
#include "ext/extension.h"
#include <stdlib.h>

struct loan {
	struct weft_hash_node node; /* by key, until the revoke is posted */
	fi_addr_t addr;
	struct weft_channel *channel; /* valid while `window` is */
	struct weft_window *window; /* NULL once the key has ended with its channel */
	void *context; /* of the revoke */
};

struct weft_lender {
	struct weft_hash loans;
	struct weft_pool pool;
};

static struct loan *loan_alloc(struct weft_ep *ep)
{
	if (!ep->lender) {
		ep->lender = malloc(sizeof(*ep->lender));
		if (!ep->lender)
			return NULL;
		weft_hash_init(&ep->lender->loans);
		weft_pool_init(&ep->lender->pool, sizeof(struct loan));
	}
	return weft_pool_get(&ep->lender->pool);
}

void weft_keys_close(struct weft_ep *ep)
{
	if (!ep->lender)
		return;
	weft_hash_destroy(&ep->lender->loans);
	weft_pool_destroy(&ep->lender->pool);
	free(ep->lender);
	ep->lender = NULL;
}

static int check_terms(const struct weft_ep *ep, const struct fi_weft_loan *terms)
{
	if (!terms || !terms->mr || terms->mr->fid.fclass != FI_CLASS_MR) {
		weft_warn("lend: no region was given");
		return -FI_EINVAL;
	}
	if (!terms->access || (terms->access & ~(FI_REMOTE_READ | FI_REMOTE_WRITE))) {
		weft_warn("lend: access must be FI_REMOTE_READ, FI_REMOTE_WRITE or both");
		return -FI_EINVAL;
	}
	if (!terms->len || terms->len > WEFT_WINDOW_MAX) {
		weft_warn("lend: cannot lend %zu bytes; a loan is from 1 byte to 2 GiB",
			  terms->len);
		return -FI_EINVAL;
	}
	return weft_extension_check_region(ep, "lend", fi_mr_desc(terms->mr), terms->buf,
					   terms->len, terms->access & FI_REMOTE_WRITE);
}

static int lend(struct weft_ep *ep, const struct fi_weft_loan *terms, uint64_t *key, uint64_t flags)
{
	struct weft_channel *channel;
	struct weft_region *region;
	struct loan *loan;
	int ret;

	if ((ret = check_terms(ep, terms)) || (ret = ep->class->route(ep, terms->addr, &channel)) ||
	    (ret = weft_extension_reserve(ep, channel, 1)))
		return ret;
	loan = loan_alloc(ep);
	if (!loan)
		return -FI_ENOMEM;
	ret = channel->transport->get_window(channel, &loan->window);
	if (ret)
		goto free_loan;
	region = fi_mr_desc(terms->mr);
	ret = channel->transport->bind_window(
		channel, loan->window,
		&(struct weft_loan){ region, terms->buf, terms->len, terms->access },
		weft_report_slot, terms->context, weft_report_silence(ep, flags | FI_RMA));
	if (ret)
		goto put_window;
	loan->addr = terms->addr;
	loan->channel = channel;
	loan->window->watcher = &loan->window;
	loan->window->lender = region;
	region->loans++;
	channel->loans++;
	*key = loan->window->key;
	weft_hash_insert(&ep->lender->loans, &loan->node, *key);
	return 0;

put_window:
	channel->transport->put_window(channel, loan->window, false);
free_loan:
	weft_pool_put(&ep->lender->pool, loan);
	return ret;
}

static void loan_end(struct weft_ep *ep, struct loan *loan, uint64_t flags, int err,
		     const struct weft_status *status)
{
	if (err)
		weft_report_failure(ep, loan->context, flags, err, status);
	else
		weft_report_sent(ep, loan->context, flags);
	weft_pool_put(&ep->lender->pool, loan);
}

static void revoke_done(struct weft_slot *slot, const struct weft_status *status, int err)
{
	struct loan *loan = slot->context;

	slot->channel->loans--;
	slot->channel->transport->put_window(slot->channel, loan->window, !err);
	loan_end(slot->owner, loan, slot->flags, err, status);
}

/* A key that ended with its channel may be given out again. The live loan goes first. */
static struct loan *loan_find(const struct weft_ep *ep, uint64_t key)
{
	struct weft_hash_node *node = ep->lender ? weft_hash_find(&ep->lender->loans, key) : NULL;
	struct loan *loan = NULL;

	for (; node && !(loan && loan->window); node = weft_hash_seek(node->next, key))
		loan = weft_container(node, struct loan, node);
	return loan;
}

static int revoke_key(struct weft_ep *ep, uint64_t key, void *context, uint64_t flags)
{
	struct loan *loan = loan_find(ep, key);
	struct weft_channel *routed = NULL;
	bool reachable;
	int ret;

	if (!loan)
		return -FI_ENOKEY;
	loan->context = context;

	/* Routing waits for earlier operations that are still queued in software. */
	if (loan->window && ep->class->route(ep, loan->addr, &routed) == -FI_EAGAIN)
		return -FI_EAGAIN;
	reachable = loan->window && loan->channel == routed;
	if (reachable && (ret = weft_extension_reserve(ep, routed, 1)))
		return ret;

	weft_hash_remove(&ep->lender->loans, &loan->node);
	if (loan->window)
		loan->window->watcher = NULL;
	if (reachable && loan->window && !loan->window->revoked &&
	    !routed->transport->revoke_window(routed, loan->window, revoke_done, loan,
					      flags | FI_FENCE))
		return 0;
	/* Nothing can be posted: the connection has ended, or the peer has left the AV. */
	if (loan->window) {
		loan->channel->loans--;
		loan->channel->transport->put_window(loan->channel, loan->window, false);
	}
	loan_end(ep, loan, flags, 0, NULL);
	return 0;
}

static ssize_t keys_lend(struct fid_ep *fid, const struct fi_weft_loan *terms, uint64_t *key,
			 uint64_t flags)
{
	struct weft_ep *ep = weft_ep_of(&fid->fid);
	int ret = weft_extension_enter(ep, flags, FI_COMPLETION | FI_MORE);

	return ret ? ret : weft_extension_leave(ep, key ? lend(ep, terms, key, flags) : -FI_EINVAL);
}

static ssize_t keys_revoke(struct fid_ep *fid, uint64_t key, void *context, uint64_t flags)
{
	struct weft_ep *ep = weft_ep_of(&fid->fid);
	int ret = weft_extension_enter(ep, flags, FI_COMPLETION | FI_MORE);

	return ret ? ret : weft_extension_leave(ep, revoke_key(ep, key, context, flags | FI_RMA));
}

int weft_keys_open(struct weft_ep *ep, void **ops)
{
	static struct fi_weft_key_ops table = {
		.size = sizeof(table),
		.lend = keys_lend,
		.revoke = keys_revoke,
	};

	if (!ep->class->route || !ep->domain->port.limits.windows)
		return -FI_ENOSYS;
	*ops = &table;
	return 0;
}
