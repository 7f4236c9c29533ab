/* A device context, and what all the objects in it have in common. */
#ifndef CARD_OBJECT_H
#define CARD_OBJECT_H

#include "base/file.h"
#include "nic/port.h"

enum object_type { OBJECT_PD, OBJECT_KEY, OBJECT_CQ, OBJECT_SRQ, OBJECT_QP };

struct object {
	TAILQ_ENTRY(object) link;
	enum object_type type;
	uint32_t number; /* its handle, and its number on the wire */
	struct context *context;
	struct process *process; /* which made it, and has its memory */
	unsigned int users; /* the objects that keep it from being destroyed */
	uint64_t user_handle;
	unsigned int events; /* the asynchronous ones that were raised */
	struct pin pin;
	struct record_page *record_page;
	uint64_t record, last_record; /* the address of its doorbell record, and what that held */
	void (*stop)(struct object *object); /* or NULL */
};

struct context {
	LIST_ENTRY(context) link;
	struct port *port;
	struct file *events; /* asynchronous */
	struct uar *uar;
	TAILQ_HEAD(objects, object) objects; /* each after those that it uses */
	LIST_HEAD(, record_page) record_pages;
};

/* It takes over the region. The caller sets `events`. */
struct context *context_create(struct port *port, struct uar *uar);
void context_destroy(struct context *context);

/* Tells every context on the port. */
void context_announce(const struct port *port, enum ibv_event_type type);

/* Returns `size` bytes of zeros that begin with a struct object. */
void *object_create(struct context *context, struct process *process, enum object_type type,
		    size_t size);

/* Pins a queue and its doorbell record. Returns 0 or an errno. */
int object_pin_queue(struct object *object, uint64_t address, uint64_t length, uint64_t record);

/* Returns how many of its asynchronous events the process has read. */
unsigned int object_destroy(struct object *object);

/* Looks in every context if `context` is NULL. */
void *object_find(const struct context *context, enum object_type type, uint32_t number);

void object_raise(struct object *object, enum ibv_event_type type);

/* Reads both words of the doorbell record. Returns false if the process is gone. */
bool object_read_record(struct object *object, uint32_t words[2]);

#endif
