/* The lives of contexts and objects. */
#include "nic/object.h"

#include <rdma/ib_user_verbs.h>

#include "base/table.h"
#include "nic/doorbell.h"

/* Doorbell records share pages, and the kernel pins each page once. */
struct record_page {
	LIST_ENTRY(record_page) link;
	uint64_t address;
	unsigned int users;
	struct pin pin;
};

static struct table objects;
static LIST_HEAD(, context) contexts;

struct context *context_create(struct port *port, struct uar *uar)
{
	struct context *context = allocate(sizeof(*context));

	context->port = port;
	context->uar = uar;
	TAILQ_INIT(&context->objects);
	LIST_INSERT_HEAD(&contexts, context, link);
	return context;
}

void context_destroy(struct context *context)
{
	struct object *object = TAILQ_LAST(&context->objects, objects), *earlier;

	for (; object; object = earlier) {
		earlier = TAILQ_PREV(object, objects, link);
		object_destroy(object);
	}
	uar_close(context->uar);
	file_release(context->events);
	LIST_REMOVE(context, link);
	free(context);
}

static void post_event(struct context *context, uint64_t subject, enum ibv_event_type type)
{
	struct ib_uverbs_async_event_desc event = { .element = subject, .event_type = type };

	file_post(context->events, &event, sizeof(event));
}

void context_announce(const struct port *port, enum ibv_event_type type)
{
	struct context *context;

	LIST_FOREACH (context, &contexts, link)
		if (context->port == port)
			post_event(context, 1, type);
}

void *object_create(struct context *context, struct process *process, enum object_type type,
		    size_t size)
{
	struct object *object = allocate(size);

	object->type = type;
	object->number = table_add(&objects, object);
	object->context = context;
	object->process = process_hold(process);
	TAILQ_INSERT_TAIL(&context->objects, object, link);
	return object;
}

static int pin_record(struct object *object, uint64_t record)
{
	uint64_t address = record - record % PAGE;
	struct record_page *page;
	struct pin pin;
	int err;

	LIST_FOREACH (page, &object->context->record_pages, link)
		if (page->address == address && page->pin.process == object->process)
			break;
	if (!page) {
		err = process_pin(object->process, address, PAGE, &pin);
		if (err)
			return err;
		page = allocate(sizeof(*page));
		*page = (struct record_page){ .address = address, .pin = pin };
		LIST_INSERT_HEAD(&object->context->record_pages, page, link);
	}
	page->users++;
	object->record_page = page;
	object->record = record;
	return 0;
}

int object_pin_queue(struct object *object, uint64_t address, uint64_t length, uint64_t record)
{
	int err = length ? process_pin(object->process, address, length, &object->pin) : 0;

	return err ? err : pin_record(object, record);
}

unsigned int object_destroy(struct object *object)
{
	struct record_page *page = object->record_page;
	unsigned int read = object->events;

	if (object->stop)
		object->stop(object);
	if (read)
		read -= file_withdraw(object->context->events, object->user_handle,
				      sizeof(struct ib_uverbs_async_event_desc));
	if (page && !--page->users) {
		process_unpin(&page->pin);
		LIST_REMOVE(page, link);
		free(page);
	}
	process_unpin(&object->pin);
	process_release(object->process);
	table_remove(&objects, object->number);
	TAILQ_REMOVE(&object->context->objects, object, link);
	free(object);
	return read;
}

void *object_find(const struct context *context, enum object_type type, uint32_t number)
{
	struct object *object = table_find(&objects, number);

	if (!object || object->type != type || (context && object->context != context))
		return NULL;
	return object;
}

void object_raise(struct object *object, enum ibv_event_type type)
{
	object->events++;
	post_event(object->context, object->user_handle, type);
}

/* The kernel's copy may be torn by a store, so a new value counts once it has been read twice. */
bool object_read_record(struct object *object, uint32_t words[2])
{
	uint64_t before;

	do {
		before = object->last_record;
		if (!process_read(object->process, object->record, &object->last_record,
				  sizeof(before)))
			return false;
	} while (object->last_record != before);
	words[0] = be64toh(before) >> 32;
	words[1] = be64toh(before);
	return true;
}
