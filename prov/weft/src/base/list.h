/* An intrusive, circular, doubly linked list. A link that is in no list points to itself. */
#ifndef WEFT_BASE_LIST_H
#define WEFT_BASE_LIST_H

#include "base/util.h"

struct weft_list {
	struct weft_list *next, *prev;
};

/* Visits each entry. The body may remove the current one, and may return but not break. */
#define weft_list_each(head, type, member, entry) \
	for (struct weft_list *at_ = (head)->next, *next_ = at_->next; at_ != (head); \
	     at_ = next_, next_ = at_->next) \
		for (type *entry = weft_container(at_, type, member), *once_ = entry; once_; \
		     once_ = NULL)

#define weft_list_first(head, type, member) weft_container((head)->next, type, member)

static inline void weft_list_init(struct weft_list *list)
{
	list->next = list->prev = list;
}

static inline bool weft_list_empty(const struct weft_list *list)
{
	return list->next == list;
}

static inline void weft_list_append(struct weft_list *list, struct weft_list *link)
{
	struct weft_list *last = list->prev;

	link->prev = last;
	link->next = list;
	last->next = link;
	list->prev = link;
}

/* Leaves the link's own pointers stale. */
static inline void weft_list_unlink(struct weft_list *link)
{
	struct weft_list *next = link->next, *prev = link->prev;

	prev->next = next;
	next->prev = prev;
}

/* The same for the link after this one: a head's first. */
static inline void weft_list_unlink_next(struct weft_list *link)
{
	link->next = link->next->next;
	link->next->prev = link;
}

/* May be repeated. */
static inline void weft_list_remove(struct weft_list *link)
{
	weft_list_unlink(link);
	weft_list_init(link);
}

/* Moves all that `from` holds to the end of `to`. */
static inline void weft_list_splice(struct weft_list *to, struct weft_list *from)
{
	if (weft_list_empty(from))
		return;
	from->next->prev = to->prev;
	to->prev->next = from->next;
	from->prev->next = to;
	to->prev = from->prev;
	weft_list_init(from);
}

/* Makes `to` the head of all that `from` held. */
static inline void weft_list_move(struct weft_list *to, struct weft_list *from)
{
	weft_list_append(from, to);
	weft_list_remove(from);
}

#endif
