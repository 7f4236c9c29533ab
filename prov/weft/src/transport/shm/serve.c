/* The target's side of reads, writes and atomics. Each piece is checked as it is copied. */
#include "transport/shm/serve.h"
#include "base/handover.h"
#include "base/log.h"
#include "mem/gpu.h"
#include "transport/shm/poll.h"
#include "transport/shm/send.h"
#include "transport/shm/window.h"
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* A program may watch memory that its peers reach, so ThreadSanitizer must see us as a device. */
#ifdef __SANITIZE_THREAD__
void AnnotateIgnoreWritesBegin(const char *file, int line);
void AnnotateIgnoreWritesEnd(const char *file, int line);
#else
#define AnnotateIgnoreWritesBegin(file, line) ((void)0)
#define AnnotateIgnoreWritesEnd(file, line) ((void)0)
#endif

static struct weft_pd *pd_of(const struct weft_shm_channel *shm)
{
	return &shm->rail->rail.device->pd;
}

/* Keeps every region open until the end. */
static void begin_access(const struct weft_shm_channel *shm)
{
	weft_pd_lock(pd_of(shm));
	AnnotateIgnoreWritesBegin(__FILE__, __LINE__);
}

static void end_access(const struct weft_shm_channel *shm)
{
	AnnotateIgnoreWritesEnd(__FILE__, __LINE__);
	weft_pd_unlock(pd_of(shm));
}

/* Within an access. */
static bool grants(const struct weft_shm_channel *shm, const struct weft_record_target *target,
		   uint64_t access)
{
	return target->len == (size_t)target->len &&
	       (weft_shm_window_grants(shm, target, access) ||
		weft_pd_grants(pd_of(shm), target->key, target->addr, (size_t)target->len, access));
}

/* Likewise, for a key that is none of those. */
static const struct weft_gpu_region *find_gpu(const struct weft_shm_channel *shm,
					      const struct weft_record_target *target,
					      uint64_t access)
{
	return weft_gpu_granted(pd_of(shm), target->key, target->addr, target->len, access);
}

WEFT_COLD static bool write_gpu(const struct weft_shm_channel *shm,
				const struct weft_record_target *target, const void *data,
				size_t len)
{
	const struct weft_gpu_region *own = find_gpu(shm, target, FI_REMOTE_WRITE);

	return own && !(len == target->len ? weft_gpu_land : weft_gpu_put)(shm->channel.gpu, own,
									   target->addr, data, len);
}

WEFT_COLD static bool read_gpu(const struct weft_shm_channel *shm,
			       const struct weft_record_target *target, void *to, size_t len)
{
	const struct weft_gpu_region *own = find_gpu(shm, target, FI_REMOTE_READ);

	return own && !weft_gpu_get(shm->channel.gpu, own, to, target->addr, len);
}

/* Where no card can act on it, the lock of the access makes two copies one atomic step. */
WEFT_COLD static bool change_gpu(const struct weft_shm_channel *shm,
				 const struct weft_record_target *target,
				 const struct weft_request *request, uint64_t *old)
{
	const struct weft_gpu_region *own = find_gpu(shm, target, FI_REMOTE_WRITE);
	struct weft_device *device = shm->rail->rail.device;
	uint64_t value;

	if (!own)
		return false;
	if (own->reached)
		return !device->transport->local_atomic(device, request, old);
	if (weft_gpu_get(shm->channel.gpu, own, old, target->addr, sizeof(*old)))
		return false;
	if (request->opcode == WEFT_COMPARE_SWAP && *old != request->compare)
		return true;
	value = request->operand + (request->opcode == WEFT_FETCH_ADD ? *old : 0);
	return !weft_gpu_put(shm->channel.gpu, own, target->addr, &value, sizeof(value));
}

static void owe(struct weft_shm_channel *shm, struct weft_shm_answer answer)
{
	if (!shm->answers)
		shm->answers = calloc(WEFT_RING_REQUESTS, sizeof(answer));
	if (!shm->answers) {
		shm->deaf = true;
		weft_channel_fail(&shm->channel, -FI_ENOMEM);
	} else if (shm->answer_count == WEFT_RING_REQUESTS) {
		weft_shm_nonsense(shm, "more reads than it may have open");
	} else {
		shm->answers[(shm->first_answer + shm->answer_count++) % WEFT_RING_REQUESTS] =
			answer;
		shm->out.limit = 0;
	}
}

static void refuse(struct weft_shm_channel *shm, const struct weft_record_target *target)
{
	owe(shm, (struct weft_shm_answer){ .kind = WEFT_RECORD_REFUSAL, .target = *target });
	shm->deaf = true;
	weft_shm_shut(shm);
}

/* memcpy may store a short value twice, and so undo what a program that saw it has stored since. */
static void place(void *to, const void *from, size_t len)
{
	if (len == sizeof(uint64_t))
		memcpy(to, from, sizeof(uint64_t));
	else if (len == sizeof(uint32_t))
		memcpy(to, from, sizeof(uint32_t));
	else if (len == sizeof(uint16_t))
		memcpy(to, from, sizeof(uint16_t));
	else if (len == sizeof(uint8_t))
		memcpy(to, from, sizeof(uint8_t));
	else if (len)
		memcpy(to, from, len);
}

static bool do_write(struct weft_shm_channel *shm, const struct weft_record_target *target,
		     const uint8_t *data, size_t len)
{
	bool granted;

	begin_access(shm);
	granted = grants(shm, target, FI_REMOTE_WRITE);
	if (granted)
		place((void *)(uintptr_t)target->addr, data, len);
	else
		granted = write_gpu(shm, target, data, len);
	end_access(shm);
	return granted;
}

/* The domain's device is the one actor for its integers. As on a device, no window allows a sum. */
static bool do_atomic(struct weft_shm_channel *shm, enum weft_record_kind kind,
		      const struct weft_record_atomic *atomic, uint64_t *old)
{
	const struct weft_record_target *target = &atomic->target;
	struct weft_device *device = shm->rail->rail.device;
	struct weft_request request = {
		.opcode = kind == WEFT_RECORD_ADD ? WEFT_FETCH_ADD : WEFT_COMPARE_SWAP,
		.remote = target->addr,
		.key = target->key,
		.operand = atomic->operand,
		.compare = atomic->compare,
	};
	bool done;

	if (target->len != sizeof(*old) || target->addr % sizeof(*old))
		return false;
	begin_access(shm);
	if (kind == WEFT_RECORD_LOAD) {
		done = grants(shm, target, FI_REMOTE_READ);
		if (done)
			*old = atomic_load((_Atomic uint64_t *)(uintptr_t)target->addr);
		else
			done = read_gpu(shm, target, old, sizeof(*old));
	} else if (weft_pd_grants(&device->pd, target->key, target->addr, sizeof(*old),
				  FI_REMOTE_WRITE)) {
		done = !device->transport->local_atomic(device, &request, old);
	} else {
		done = change_gpu(shm, target, &request, old);
	}
	end_access(shm);
	return done;
}

static bool may_read(struct weft_shm_channel *shm, const struct weft_record_target *target)
{
	bool granted;

	begin_access(shm);
	granted = grants(shm, target, FI_REMOTE_READ) || find_gpu(shm, target, FI_REMOTE_READ);
	end_access(shm);
	return granted;
}

void weft_shm_serve(struct weft_shm_channel *shm, enum weft_record_kind kind, const uint8_t *body,
		    size_t len)
{
	struct weft_record_atomic access = { 0 };
	size_t head = kind > WEFT_RECORD_READ ? sizeof(access) : sizeof(access.target);
	struct weft_shm_answer answer = { .kind = WEFT_RECORD_ANSWER };
	bool done;

	memcpy(&access, body, sizeof(access)); /* a record's first line is always there */
	if (len < head || len - head > (kind == WEFT_RECORD_WRITE ? access.target.len : 0)) {
		weft_shm_nonsense(shm, "an access of the wrong length");
		return;
	}
	if (kind == WEFT_RECORD_WRITE) {
		done = do_write(shm, &access.target, body + head, len - head);
	} else if (kind == WEFT_RECORD_READ) {
		answer = (struct weft_shm_answer){ .kind = WEFT_RECORD_READ,
						   .target = access.target };
		done = may_read(shm, &access.target);
	} else {
		done = do_atomic(shm, kind, &access, &answer.value);
	}
	if (!done)
		refuse(shm, &access.target);
	else if (kind != WEFT_RECORD_WRITE)
		owe(shm, answer);
}

static void write_refusal(struct weft_shm_channel *shm, const struct weft_record_target *target)
{
	weft_writer_publish(&shm->out, WEFT_RECORD_REFUSAL, 0);
	weft_warn("refusing a local peer %" PRIu64 " bytes at %#" PRIx64 " with key %#" PRIx64
		  ", and dropping it; check its key, address and access",
		  target->len, target->addr, target->key);
	shm->answer_count = 0;
	shm->deaf = true;
	weft_channel_fail(&shm->channel, -FI_ECONNABORTED);
}

/* The key may have ended since the read was taken. */
static bool copy_piece(struct weft_shm_channel *shm, struct weft_record_target *target, size_t len)
{
	bool granted;

	begin_access(shm);
	granted = grants(shm, target, FI_REMOTE_READ);
	if (granted && len)
		weft_hand_over(weft_cursor_body(&shm->out.at),
			       (const void *)(uintptr_t)target->addr, len);
	else if (!granted)
		granted = read_gpu(shm, target, weft_cursor_body(&shm->out.at), len);
	end_access(shm);
	if (granted) {
		target->addr += len;
		target->len -= len;
	}
	return granted;
}

bool weft_shm_write_answer(struct weft_shm_channel *shm)
{
	struct weft_shm_answer *answer = &shm->answers[shm->first_answer];
	size_t len = answer->kind == WEFT_RECORD_READ ?
			     weft_min((size_t)answer->target.len, WEFT_RING_PIECE) :
			     sizeof(answer->value);

	if (!weft_shm_find_room(shm, len))
		return false;
	if (answer->kind == WEFT_RECORD_ANSWER) {
		memcpy(weft_cursor_body(&shm->out.at), &answer->value, len);
	} else if (answer->kind == WEFT_RECORD_REFUSAL || !copy_piece(shm, &answer->target, len)) {
		write_refusal(shm, &answer->target);
		return true;
	}
	weft_writer_publish(&shm->out, WEFT_RECORD_ANSWER, len);
	if (!answer->target.len) {
		shm->first_answer = (shm->first_answer + 1) % WEFT_RING_REQUESTS;
		shm->answer_count--;
	}
	return true;
}
