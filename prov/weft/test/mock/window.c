/* Windows, whose keys work only from the carrying out of their bind until that of their revoke. */
#include "parts.h"

struct mock_window {
	struct weft_window window;
	struct weft_list link;
	struct mock_grant grant; /* listed from the post of its bind until its key ends */
};

static struct mock_window *window_of(struct weft_window *window)
{
	return weft_container(window, struct mock_window, window);
}

static bool is_bound(const struct mock_window *own)
{
	return !weft_list_empty(&own->grant.link);
}

int mock_get_window(struct weft_channel *channel, struct weft_window **window)
{
	struct mock_window *own;

	if (!channel->caps.windows)
		return -FI_EOPNOTSUPP;
	if (channel->error)
		return -FI_ENOTCONN;
	if (mock_chance(mock.odds.no_window))
		return -FI_ENOMEM;
	own = mock_alloc(sizeof(*own));
	weft_list_init(&own->grant.link);
	weft_list_append(&mock_channel_of(channel)->windows, &own->link);
	*window = &own->window;
	return 0;
}

void mock_put_window(struct weft_channel *channel, struct weft_window *window, bool revoked)
{
	struct mock_window *own = window_of(window);

	mock_require(!revoked || !is_bound(own), "a window that still works was called revoked");
	window->watcher = NULL;
	weft_window_ended(window);
	weft_list_remove(&own->grant.link);
	weft_list_unlink(&own->link);
	mock_free(own);
}

static void post(struct mock_channel *channel, enum mock_post kind, uint32_t key, weft_done *done,
		 void *context, uint64_t flags)
{
	struct mock_request *request = mock_request_alloc(kind, 0);

	request->access.key = key;
	mock_post(channel, request, done, context, flags);
}

int mock_bind_window(struct weft_channel *channel, struct weft_window *window,
		     const struct weft_loan *loan, weft_done *done, void *context, uint64_t flags)
{
	struct mock_channel *own = mock_channel_of(channel);
	struct mock_grant *grant = &window_of(window)->grant;
	const struct weft_region *region = channel->caps.pins ? loan->region : NULL;
	int err = mock_post_admit(own);

	mock_require(!is_bound(window_of(window)), "a window was bound twice");
	mock_require(!channel->caps.pins ||
			     (region && region->bindable &&
			      region->pd == &channel->rail->device->pd &&
			      weft_region_holds(region, (uintptr_t)loan->buf, loan->len)),
		     "a window doesn't lie in a region that takes one");
	if (err)
		return err;
	*grant = (struct mock_grant){ .device = channel->rail->device,
				      .start = (uintptr_t)loan->buf,
				      .len = loan->len,
				      .access = loan->access,
				      .channel = own,
				      .region = region ? region->handle : NULL };
	mock_grant_add(grant);
	window->key = grant->key;
	post(own, MOCK_BIND, grant->key, done, context, flags);
	return 0;
}

int mock_revoke_window(struct weft_channel *channel, struct weft_window *window, weft_done *done,
		       void *context, uint64_t flags)
{
	int err = mock_post_admit(mock_channel_of(channel));

	if (err)
		return err;
	mock_require(is_bound(window_of(window)), "a window that isn't bound was revoked");
	post(mock_channel_of(channel), MOCK_REVOKE, window->key, done, context, flags);
	return 0;
}

void mock_window_carry_out(const struct mock_request *request)
{
	struct mock_grant *grant = mock_grant_find(request->access.key);

	if (!grant)
		return;
	grant->active = request->post == MOCK_BIND;
	if (!grant->active)
		weft_list_remove(&grant->link);
}

void mock_window_revoke_from_afar(struct mock_channel *owner, uint32_t key)
{
	struct mock_grant *grant = mock_grant_find(key);

	/* Its owner may have ended the key by force. */
	if (!grant)
		return;
	mock_require(grant->channel == owner,
		     "a packet ended a key that was not lent to its sender");
	weft_container(grant, struct mock_window, grant)->window.revoked = true;
	weft_list_remove(&grant->link);
}

void mock_windows_end(struct mock_channel *channel)
{
	weft_list_each (&channel->windows, struct mock_window, link, own) {
		weft_list_remove(&own->grant.link);
		weft_window_ended(&own->window);
	}
}
