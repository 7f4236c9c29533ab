/* What the shim's files share. */
#ifndef WEFT_SHIM_INTERNAL_H
#define WEFT_SHIM_INTERNAL_H

#include "shim.h"

#include <errno.h>
#include <infiniband/verbs.h>
#include <stdint.h>

/* Limits are 0 where the real device's own applies. */
struct shim_quirks {
	unsigned long slots, negative_errno, minus_one, no_bad_wr;
	unsigned long no_srq, no_atomics, no_windows, no_ud, no_send_imm;
	unsigned long erase, bad_opcode, late_established, zero_sge, tail_first;
	unsigned long big_endian_atomics, flush_twice, usnic;
	unsigned long inline_size, sge, sge_rd, read_depth, queue_depth, cq_depth, message_size;
	unsigned long fail_allocation, fail_call;
};

extern struct shim_quirks shim_quirks;

/* A function that the provider imports, and what it gets instead. Tables end in a NULL name. */
struct shim_hook {
	const char *name;
	void *function;
};

#define SHIM_HOOK(name) \
	{ \
#name, (void *)shim_##name \
	}

extern const struct shim_hook shim_libc_hooks[], shim_libfabric_hooks[], shim_device_hooks[],
	shim_queue_hooks[], shim_cm_hooks[];

/* One lock guards every table. It is never held over a call that can wait for another thread. */
void shim_lock(void);
void shim_unlock(void);

__attribute__((noreturn, format(printf, 1, 2))) void shim_violation(const char *format, ...);

/* Counts one event. Returns 0, or the error to fail it with, which is also left in errno. */
int shim_inject(enum shim_class class, const char *name);

/* Enter a new object in the census, and return it. NULL is passed through. */
void *shim_born(enum shim_kind kind, void *object, size_t bytes);

/* Whether the census has this object, of this kind. */
bool shim_is(enum shim_kind kind, const void *object);

/* Take an object out before it is destroyed. Returns its bytes; an unknown one is ignored. */
size_t shim_gone(enum shim_kind kind, const void *object);

/* Define the wrapper of a call that returns a new object, or NULL. */
#define SHIM_CREATOR(class, kind, bytes, type, name, parameters, ...) \
	static type shim_##name parameters \
	{ \
		if (shim_inject(class, #name)) \
			return NULL; \
		return shim_born(kind, (name)(__VA_ARGS__), bytes); \
	}

/* Define the wrapper of a call that destroys an object. A refusal means a wrong order of calls. */
#define SHIM_DESTROYER(kind, type, name) \
	static int shim_##name(type object) \
	{ \
		shim_gone(kind, object); \
		return shim_destroyed(#name, name(object)); \
	}

int shim_destroyed(const char *name, int result);

/* Define the wrapper of a call that fails with -1 and errno. */
#define SHIM_FALLIBLE(name, parameters, ...) \
	static int shim_##name parameters \
	{ \
		return shim_inject(SHIM_CALL, #name) ? -1 : (name)(__VA_ARGS__); \
	}

/* The quirk's limit, as it holds on this device. */
unsigned long shim_read_depth(const struct ibv_context *context);

/* For the keys that iWARP reads may use. The first returns `mr`, which may be NULL. */
struct ibv_mr *shim_iwarp_registered(struct ibv_mr *mr, unsigned int access);
void shim_iwarp_forget(uint32_t lkey);

/* Makes a device that the provider is about to see look like the kind being imitated. */
void shim_disguise(struct ibv_device *device);

static inline void *shim_refuse(int error)
{
	errno = error;
	return NULL;
}

static inline bool shim_over(unsigned long value, unsigned long limit)
{
	return limit && value > limit;
}

/* The driver's own entry points, which the shim replaced in each context. */
extern struct ibv_context_ops shim_driver;

#endif
