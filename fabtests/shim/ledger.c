/* Counts the provider's calls and live objects, and fails the call that a test chose. */
#include "internal.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

enum { BUCKETS = 16381 };

struct entry {
	struct entry *next;
	uintptr_t hidden; /* the address, complemented so that LeakSanitizer does not follow it */
	enum shim_kind kind;
	size_t bytes;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct entry *buckets[BUCKETS];
static struct shim_census live;

static struct {
	atomic_ulong seen, doomed;
	atomic_int error;
	const char *_Atomic victim;
} classes[SHIM_CLASSES];

void shim_lock(void)
{
	pthread_mutex_lock(&lock);
}

void shim_unlock(void)
{
	pthread_mutex_unlock(&lock);
}

/* Before the provider loads, so that fork takes this lock after all of the provider's. */
__attribute__((constructor)) static void handle_forks(void)
{
	pthread_atfork(shim_lock, shim_unlock, shim_unlock);
}

void shim_violation(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	fputs("weft-shim: ", stderr);
	vfprintf(stderr, format, arguments);
	fputc('\n', stderr);
	va_end(arguments);
	abort();
}

void shim_fail(enum shim_class class, unsigned long nth, int error)
{
	classes[class].victim = NULL;
	classes[class].error = error;
	classes[class].doomed = nth ? classes[class].seen + nth : 0;
}

const char *shim_failed(enum shim_class class)
{
	return classes[class].victim;
}

int shim_inject(enum shim_class class, const char *name)
{
	if (++classes[class].seen != classes[class].doomed)
		return 0;
	classes[class].victim = name;
	errno = classes[class].error;
	return errno;
}

void *shim_born(enum shim_kind kind, void *object, size_t bytes)
{
	struct entry **bucket = &buckets[(uintptr_t)object % BUCKETS];
	struct entry *entry;

	if (!object)
		return NULL;
	entry = malloc(sizeof(*entry));
	if (!entry)
		shim_violation("out of memory");
	shim_lock();
	*entry = (struct entry){ *bucket, ~(uintptr_t)object, kind, bytes };
	*bucket = entry;
	live.count[kind]++;
	live.bytes[kind] += bytes;
	shim_unlock();
	return object;
}

static struct entry **link_to(enum shim_kind kind, const void *object)
{
	struct entry **link = &buckets[(uintptr_t)object % BUCKETS];

	while (*link && ((*link)->hidden != ~(uintptr_t)object || (*link)->kind != kind))
		link = &(*link)->next;
	return link;
}

bool shim_is(enum shim_kind kind, const void *object)
{
	bool found;

	shim_lock();
	found = *link_to(kind, object);
	shim_unlock();
	return found;
}

size_t shim_gone(enum shim_kind kind, const void *object)
{
	struct entry **link, *entry;
	size_t bytes = 0;

	shim_lock();
	link = link_to(kind, object);
	entry = *link;
	if (entry) {
		*link = entry->next;
		bytes = entry->bytes;
		live.count[kind]--;
		live.bytes[kind] -= bytes;
	}
	shim_unlock();
	free(entry);
	return bytes;
}

int shim_destroyed(const char *name, int result)
{
	/* The kernel refuses some calls from a process whose credentials have changed. */
	if (result == EACCES || (result < 0 && errno == EACCES))
		return result;
	if (result)
		shim_violation("%s failed with %d: the object is still in use", name, result);
	return 0;
}

void shim_census(struct shim_census *census)
{
	shim_lock();
	*census = live;
	shim_unlock();
}

const char *shim_kind_name(enum shim_kind kind)
{
	static const char *const names[SHIM_KINDS] = {
		[SHIM_MEMORY] = "allocations",
		[SHIM_MAPPING] = "mappings",
		[SHIM_DEVICE_LIST] = "device lists",
		[SHIM_CONTEXT] = "device contexts",
		[SHIM_PD] = "protection domains",
		[SHIM_TD] = "thread domains",
		[SHIM_PARENT_DOMAIN] = "parent domains",
		[SHIM_MR] = "memory regions",
		[SHIM_MW] = "memory windows",
		[SHIM_AH] = "address handles",
		[SHIM_COMP_CHANNEL] = "completion channels",
		[SHIM_CQ] = "completion queues",
		[SHIM_SRQ] = "shared receive queues",
		[SHIM_QP] = "queue pairs",
		[SHIM_CM_CHANNEL] = "rdma_cm channels",
		[SHIM_CM_ID] = "rdma_cm identifiers",
		[SHIM_CM_EVENT] = "rdma_cm events",
	};

	return names[kind];
}
