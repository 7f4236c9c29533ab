/* Gives each request a slot, and a job if it can't be written whole at once. */
#include "transport/shm/post.h"
#include "transport/shm/send.h"
#include <stdlib.h>

static struct weft_slot *take(struct weft_shm_channel *shm, enum weft_shm_need need,
			      weft_done *done, void *context, uint64_t flags)
{
	struct weft_slot *slot = weft_channel_take(&shm->channel, done, context, flags);

	weft_shm_set_need(shm, slot, need);
	weft_shm_enlist(shm);
	return slot;
}

/* Its poster may never poll again, and so a peer that is known to be away is called at once. */
static void await_peer(struct weft_shm_channel *shm)
{
	weft_loop_park(shm->channel.loop, &shm->rail->parked);
	if (atomic_load_explicit(&shm->bell->unattended, memory_order_relaxed))
		weft_shm_call(shm, WEFT_CALL_LOOK);
}

int weft_shm_post_nothing(struct weft_channel *channel, weft_done *done, void *context,
			  uint64_t flags)
{
	int err = weft_channel_check_room(channel);

	if (!err)
		take(weft_shm_channel_of(channel), WEFT_SHM_NOTHING, done, context, flags);
	return err;
}

void weft_shm_track(struct weft_shm_channel *shm, weft_done *done, void *context, uint64_t flags)
{
	weft_shm_notify(shm);
	if (unlikely(flags & WEFT_URGENT)) {
		take(shm, WEFT_SHM_READING, done, context, flags);
		await_peer(shm);
	} else if (!(flags & WEFT_SILENT) || !weft_channel_idle(&shm->channel) || shm->gone) {
		take(shm, WEFT_SHM_READER, done, context, flags);
	}
}

/* With `copied`, it has one buffer of its own in place of `count`, which is yet to be filled. */
static struct weft_shm_job *new_job(enum weft_record_kind kind, size_t count, size_t len,
				    bool copied)
{
	size_t size = sizeof(struct weft_shm_job) + (copied ? 1 : count) * sizeof(struct iovec);
	struct weft_shm_job *job = malloc(size + (copied ? len : 0));

	if (!job)
		return NULL;
	job->kind = kind;
	job->access = (struct weft_record_atomic){ .target.len = len };
	job->next = job->buffers;
	if (copied)
		job->buffers[0] = (struct iovec){ (char *)job + size, len };
	return job;
}

static void queue(struct weft_shm_channel *shm, struct weft_shm_job *job, weft_done *done,
		  void *context, uint64_t flags)
{
	weft_shm_tally(shm, job->access.target.len);
	job->slot = take(shm, WEFT_SHM_JOB, done, context, flags);
	weft_list_append(&shm->jobs, &job->link);
	weft_shm_pump(shm);
	await_peer(shm);
}

int weft_shm_reserve(struct weft_channel *channel, struct weft_tx *tx, size_t least)
{
	struct weft_shm_channel *shm = weft_shm_channel_of(channel);
	struct weft_shm_job *job;
	int err = weft_channel_check_room(channel);

	if (err)
		return err;
	if (unlikely(weft_shm_queued(shm))) {
		tx->held = job = new_job(WEFT_RECORD_PACKET, 0, tx->size, true);
		if (!job)
			return -FI_ENOMEM;
		tx->start = job->buffers->iov_base;
		return 0;
	}
	if (unlikely(!weft_shm_find_room(shm, tx->size))) {
		shm->starved = true;
		weft_shm_enlist(shm);
		weft_loop_park(channel->loop, &shm->rail->parked);
		return -FI_EAGAIN;
	}
	tx->start = weft_cursor_body(&shm->out.at);
	tx->shared = true;
	tx->held = NULL;
	return 0;
}

int weft_shm_commit(struct weft_channel *channel, struct weft_tx *tx, weft_done *done,
		    void *context, uint64_t flags)
{
	struct weft_shm_channel *shm = weft_shm_channel_of(channel);
	struct weft_shm_job *job = tx->held;

	if (unlikely(!job && weft_shm_fenced(shm, flags))) {
		job = new_job(WEFT_RECORD_PACKET, 0, tx->size, true);
		if (job)
			memcpy(job->buffers->iov_base, tx->start, tx->size);
		/* What is left in the ring must not pass for records. */
		weft_writer_claim(&shm->out, weft_record_span(tx->size));
		if (!job)
			return -FI_ENOMEM;
	}
	if (unlikely(job))
		queue(shm, job, done, context, flags);
	else
		weft_shm_send(shm, tx->size, done, context, flags);
	return 0;
}

/* For a write of one buffer. Returns false unless it fits one record, and can go now. */
static bool write_at_once(struct weft_shm_channel *shm, const struct weft_request *request)
{
	struct weft_record_target target = { request->remote, request->key, request->sges->len };
	uint8_t *body;

	if (target.len > WEFT_RING_PIECE || weft_shm_queued(shm) ||
	    weft_shm_fenced(shm, request->flags) ||
	    !weft_shm_find_room(shm, sizeof(target) + target.len))
		return false;
	body = weft_cursor_body(&shm->out.at);
	memcpy(body, &target, sizeof(target));
	weft_shm_copy(body + sizeof(target), request->sges->addr, target.len);
	weft_writer_publish(&shm->out, WEFT_RECORD_WRITE, sizeof(target) + target.len);
	weft_shm_notify(shm);
	weft_shm_tally(shm, target.len);
	take(shm, WEFT_SHM_READING, request->done, request->context, request->flags);
	await_peer(shm);
	return true;
}

static struct weft_shm_job *job_for(const struct weft_request *request)
{
	static const enum weft_record_kind kinds[] = {
		[WEFT_WRITE] = WEFT_RECORD_WRITE,	[WEFT_READ] = WEFT_RECORD_READ,
		[WEFT_ATOMIC_READ] = WEFT_RECORD_LOAD,	[WEFT_FETCH_ADD] = WEFT_RECORD_ADD,
		[WEFT_COMPARE_SWAP] = WEFT_RECORD_SWAP,
	};
	bool copied = request->opcode == WEFT_WRITE && (request->flags & FI_INJECT);
	struct weft_shm_job *job;
	size_t len = 0;

	for (size_t i = 0; i < request->count; i++)
		len += request->sges[i].len;
	job = new_job(kinds[request->opcode], request->count, len, copied);
	if (!job)
		return NULL;
	job->access = (struct weft_record_atomic){ { request->remote, request->key, len },
						   request->operand,
						   request->compare };
	for (size_t i = 0, offset = 0; i < request->count; offset += request->sges[i++].len) {
		const struct weft_sge *from = &request->sges[i];

		if (copied)
			memcpy((char *)job->buffers->iov_base + offset, from->addr, from->len);
		else
			job->buffers[i] = (struct iovec){ from->addr, from->len };
	}
	return job;
}

ssize_t weft_shm_access(struct weft_channel *channel, const struct weft_request *request)
{
	struct weft_shm_channel *shm = weft_shm_channel_of(channel);
	struct weft_shm_job *job;
	int err = weft_channel_check_room(channel);
	ssize_t len;

	if (err)
		return err;
	if (request->opcode == WEFT_WRITE && request->count == 1 && write_at_once(shm, request))
		return (ssize_t)request->sges->len;
	job = job_for(request);
	if (!job)
		return -FI_ENOMEM;
	len = (ssize_t)job->access.target.len;
	queue(shm, job, request->done, request->context, request->flags);
	return len;
}
