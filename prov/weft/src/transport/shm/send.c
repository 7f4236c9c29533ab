/* Moves a job's bytes to and from the rings, and decides when each request has ended. */
#include "transport/shm/send.h"
#include "base/handover.h"
#include "transport/shm/notify.h"
#include "transport/shm/serve.h"
#include "transport/shm/socket.h"
#include <stdlib.h>
#include <string.h>

enum { STATUS_REFUSED = 0x1000 }; /* past every code of a device */

static void refresh(struct weft_shm_channel *shm)
{
	if (!weft_writer_refresh(&shm->out))
		weft_shm_nonsense(shm, "an impossible place in its ring");
}

bool weft_shm_seek_room(struct weft_shm_channel *shm, size_t len)
{
	if (weft_writer_make_room(&shm->out, len))
		return true;
	refresh(shm);
	return weft_writer_make_room(&shm->out, len);
}

/* Takes the next bytes of a job's buffers, at most *len, and sets *len to how many. */
static void *take_bytes(struct weft_shm_job *job, size_t *len)
{
	struct iovec *buffer = job->next;
	char *start = buffer->iov_base;

	*len = weft_min(*len, buffer->iov_len);
	buffer->iov_len -= *len;
	if (buffer->iov_len)
		buffer->iov_base = start + *len;
	else
		job->next++;
	job->access.target.addr += *len;
	job->access.target.len -= *len;
	return start;
}

static void end_job(struct weft_shm_channel *shm, struct weft_shm_job *job, enum weft_shm_need need)
{
	weft_shm_set_need(shm, job->slot, need);
	weft_list_unlink(&job->link);
	free(job);
}

/* How much of `access` begins a job's record, and how much of its data follows. */
static void measure(const struct weft_shm_job *job, size_t *head, size_t *data)
{
	size_t left = (size_t)job->access.target.len;

	*head = job->kind > WEFT_RECORD_READ ? sizeof(job->access) : sizeof(job->access.target);
	*data = job->kind == WEFT_RECORD_WRITE ? weft_min(left, WEFT_RING_PIECE) : 0;
	if (job->kind == WEFT_RECORD_PACKET) {
		*head = 0;
		*data = left;
	}
}

/* Writes the next record of the oldest job, if it can. */
static bool write_job(struct weft_shm_channel *shm)
{
	struct weft_shm_job *job = weft_list_first(&shm->jobs, struct weft_shm_job, link);
	size_t head, data;
	uint8_t *body;

	if (weft_list_empty(&shm->jobs) || weft_shm_fenced(shm, job->slot->flags))
		return false;
	measure(job, &head, &data);
	if (!weft_shm_find_room(shm, head + data))
		return false;
	body = weft_cursor_body(&shm->out.at);
	memcpy(body, &job->access, head);
	for (size_t done = 0, len; done < data; done += len) {
		const void *from;

		len = data - done;
		from = take_bytes(job, &len);
		weft_hand_over(body + head + done, from, len);
	}
	weft_writer_publish(&shm->out, job->kind, head + data);
	if (job->kind >= WEFT_RECORD_READ) {
		weft_list_unlink(&job->link);
		weft_list_append(&shm->fetches, &job->link);
	} else if (!job->access.target.len) {
		bool awaited = job->kind == WEFT_RECORD_WRITE || (job->slot->flags & WEFT_URGENT);

		end_job(shm, job, awaited ? WEFT_SHM_READING : WEFT_SHM_READER);
	}
	return true;
}

/* Jobs and answers take turns, so that neither side's long transfer holds up the other's. */
int weft_shm_pump(struct weft_shm_channel *shm)
{
	uint64_t end = shm->out.at.position + WEFT_RING_BYTES;
	int count = 0;

	while (shm->out.at.position < end) {
		int written = shm->answer_count && weft_shm_write_answer(shm);

		written += write_job(shm);
		if (!written)
			break;
		count += written;
		weft_shm_notify(shm);
	}
	/* That turns the fast paths away. */
	if (weft_shm_queued(shm))
		shm->out.limit = 0;
	return count;
}

void weft_shm_on_answer(struct weft_shm_channel *shm, const uint8_t *data, size_t len)
{
	struct weft_shm_job *job = weft_list_first(&shm->fetches, struct weft_shm_job, link);

	/* An atomic's comes whole, since its buffer may be NULL. */
	if (weft_list_empty(&shm->fetches) || len > job->access.target.len ||
	    (job->kind != WEFT_RECORD_READ && len != job->access.target.len)) {
		weft_shm_nonsense(shm, "an answer that we did not ask for");
		return;
	}
	for (size_t done = 0, part; done < len; done += part) {
		void *to;

		part = len - done;
		to = take_bytes(job, &part);
		if (to)
			memcpy(to, data + done, part);
	}
	if (!job->access.target.len)
		end_job(shm, job, WEFT_SHM_NOTHING);
}

static bool is_read(const struct weft_shm_channel *shm, const struct weft_slot *slot)
{
	return (intptr_t)((uintptr_t)shm->out.tail - (uintptr_t)slot->held) >= 0;
}

static bool is_over(struct weft_shm_channel *shm, const struct weft_slot *slot, bool *refreshed)
{
	if (slot->signal == WEFT_SHM_NOTHING || (slot->signal == WEFT_SHM_READER && !shm->gone))
		return true;
	if (slot->signal == WEFT_SHM_JOB)
		return false;
	if (!is_read(shm, slot) && !*refreshed) {
		refresh(shm);
		*refreshed = true;
	}
	return is_read(shm, slot);
}

/* A send to a peer that has just died must fail, even if the service thread has not yet heard. */
static void check_peer(struct weft_shm_channel *shm)
{
	if (!shm->gone && weft_shm_rail_has_events(shm->rail))
		shm->gone = weft_shm_has_hung_up(&shm->source.socket);
}

int weft_shm_reap(struct weft_shm_channel *shm)
{
	struct weft_channel *channel = &shm->channel;
	bool refreshed = false;
	int count = 0;

	if (weft_channel_idle(channel))
		return 0;
	if (channel->tail->signal <= WEFT_SHM_READER)
		check_peer(shm);
	for (const struct weft_slot *slot = channel->tail;
	     slot != channel->head && is_over(shm, slot, &refreshed); slot = slot->next)
		count++;
	if (count)
		channel->report(channel, (size_t)count);
	return count;
}

void weft_shm_drop_jobs(struct weft_shm_channel *shm)
{
	weft_list_splice(&shm->fetches, &shm->jobs);
	weft_list_each (&shm->fetches, struct weft_shm_job, link, job)
		free(job);
	weft_list_init(&shm->fetches);
	shm->answer_count = 0;
}

/* The peer has done all that came before the refused access, and has read nothing after it. */
void weft_shm_on_refusal(struct weft_shm_channel *shm)
{
	struct weft_channel *channel = &shm->channel;

	shm->gone = true;
	weft_shm_reap(shm);
	if (weft_channel_idle(channel) || channel->tail->signal == WEFT_SHM_READER) {
		weft_shm_nonsense(shm, "a refusal of nothing");
		return;
	}
	shm->deaf = true;
	weft_shm_drop_jobs(shm);
	weft_channel_fail(channel, -FI_EACCES);
	weft_channel_end_oldest(channel, &(struct weft_status){ .code = STATUS_REFUSED },
				-FI_EACCES);
}

const char *weft_shm_status_text(int code)
{
	return code == STATUS_REFUSED ? "remote access error, in shared memory" : NULL;
}

static bool waits_for_peer(const struct weft_shm_channel *shm)
{
	return shm->starved || weft_shm_queued(shm) ||
	       (!weft_channel_idle(&shm->channel) && shm->channel.tail->signal > WEFT_SHM_READER);
}

/* Two ends that refuse each other both stop reading, so room for a refusal may never come. */
static bool refuses_in_vain(const struct weft_shm_channel *shm)
{
	return shm->deaf && shm->answer_count &&
	       atomic_load(&shm->out.at.ring->attention) == WEFT_ATTENTION_CLOSED;
}

static int tend(struct weft_shm_channel *shm)
{
	int count = weft_shm_queued(shm) ? weft_shm_pump(shm) : 0;

	if (unlikely(refuses_in_vain(shm)))
		weft_channel_fail(&shm->channel, -FI_ECONNABORTED);
	if (shm->starved && (weft_shm_queued(shm) || weft_shm_find_room(shm, WEFT_RING_PACKET))) {
		shm->starved = false;
		count++;
	}
	return count + weft_shm_reap(shm);
}

int weft_shm_tend_all(struct weft_shm_rail *rail)
{
	struct weft_list due;
	int count = 0;

	weft_list_move(&due, &rail->busy);
	while (!weft_list_empty(&due)) {
		struct weft_shm_channel *shm =
			weft_list_first(&due, struct weft_shm_channel, busy_link);

		count += tend(shm);
		weft_list_remove(&shm->busy_link);
		if (waits_for_peer(shm))
			weft_shm_chase(shm);
		else if (weft_channel_idle(&shm->channel))
			continue;
		weft_list_append(&rail->busy, &shm->busy_link);
	}
	if (weft_list_empty(&rail->busy))
		weft_work_cancel(&rail->parked);
	return count;
}
