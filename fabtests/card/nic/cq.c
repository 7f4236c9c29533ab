/* Writes completions, and raises the events that were asked for. */
#include "nic/cq.h"

#include <errno.h>

#include "base/report.h"
#include "nic/doorbell.h"

enum { CONSUMED_WORD, ARMING_WORD, INDEX_MASK = 0xffffff, SEQUENCE_SHIFT = 28, SOLICITED_BIT = 2 };

/* A first arming writes a word of zeros, so the record must start as something else. */
static const uint32_t never_armed = UINT32_MAX;

void cq_start(struct cq *cq, struct file *channel)
{
	if (!channel)
		return;
	cq->channel = file_hold(channel);
	process_write(cq->object.process, cq->object.record + sizeof(uint32_t), &never_armed,
		      sizeof(never_armed));
	uar_add_cq(cq->object.context->uar, cq);
}

/* Returns how many entries the process has yet to consume. */
static uint32_t count_unread(struct cq *cq)
{
	uint32_t record[2], unread;

	if (cq->may_overrun || !object_read_record(&cq->object, record))
		return 0;
	unread = (cq->produced - record[CONSUMED_WORD]) & INDEX_MASK;
	if (unread <= CQ_ENTRIES_MAX)
		return unread;
	report_misuse(
		cq->object.process,
		"completion queue %#x: entries up to %u were consumed, but the card owns those "
		"from %u on",
		cq->object.number, record[CONSUMED_WORD], cq->produced & INDEX_MASK);
	return 0;
}

unsigned int cq_stop(struct cq *cq)
{
	unsigned int read = cq->notifications;

	if (!cq->channel)
		return 0;
	read -= file_withdraw(cq->channel, cq->object.user_handle, sizeof(uint64_t));
	LIST_REMOVE(cq, link);
	file_release(cq->channel);
	cq->channel = NULL;
	return read;
}

static void notify(struct cq *cq)
{
	cq->arming = DISARMED;
	cq->notifications++;
	file_post(cq->channel, &cq->object.user_handle, sizeof(uint64_t));
}

static bool is_after(uint32_t index, uint32_t other)
{
	return ((index - other - 1) & INDEX_MASK) < CQ_ENTRIES_MAX;
}

/* An arming counts only if its sequence number shows that every earlier event was read. */
void cq_check_arming(struct cq *cq)
{
	uint32_t record[2], word;

	if (cq->arming == ARMED || !object_read_record(&cq->object, record))
		return;
	word = record[ARMING_WORD];
	if (word >> SEQUENCE_SHIFT != cq->notifications % 4)
		return;
	cq->arming = word & MLX5_CQ_DB_REQ_NOT_SOL ? ARMED_SOLICITED : ARMED;
	if (is_after(cq->arming == ARMED ? cq->produced : cq->solicited, word))
		notify(cq);
}

void *cq_scatter(const struct cq *cq, struct completion *completion, uint64_t length)
{
	if (!length || length > cq->entry_size / 2)
		return NULL;
	completion->entry.op_own = length <= 32 ? MLX5_INLINE_SCATTER_32 : MLX5_INLINE_SCATTER_64;
	return length <= 32 ? (void *)&completion->entry : completion->before;
}

/* The last byte hands the entry over, so it is written after the rest. */
static void write_entry(struct cq *cq, struct completion *completion, unsigned int opcode)
{
	uint64_t address = cq->address + (uint64_t)(cq->produced % cq->size) * cq->entry_size;
	const uint8_t *bytes = (uint8_t *)(completion + 1) - cq->entry_size;
	size_t last = cq->entry_size - 1;

	completion->entry.op_own |= opcode << 4 | !!(cq->produced++ & cq->size);
	process_write(cq->object.process, address, bytes, last);
	process_write(cq->object.process, address + last, bytes + last, 1);
}

void cq_add(struct cq *cq, struct completion *completion, unsigned int opcode, bool solicited)
{
	if (cq->overrun)
		return;
	if (count_unread(cq) >= cq->size) {
		report_misuse(cq->object.process, "completion queue %#x overran its %u entries",
			      cq->object.number, cq->size);
		cq->overrun = true;
		object_raise(&cq->object, IBV_EVENT_CQ_ERR);
		return;
	}
	if (solicited)
		completion->entry.op_own |= SOLICITED_BIT;
	write_entry(cq, completion, opcode);
	solicited |= opcode == MLX5_CQE_REQ_ERR || opcode == MLX5_CQE_RESP_ERR;
	if (solicited)
		cq->solicited = cq->produced;
	if (cq->arming == ARMED || (cq->arming == ARMED_SOLICITED && solicited))
		notify(cq);
}

/* A last entry in the old ring tells the library to move the unread ones. */
int cq_resize(struct cq *cq, uint64_t address, uint32_t size)
{
	struct pin pin;
	int err;

	if (count_unread(cq) >= MIN(size, cq->size))
		return EINVAL;
	err = process_pin(cq->object.process, address, (uint64_t)size * cq->entry_size, &pin);
	if (err)
		return err;
	write_entry(cq, &(struct completion){ 0 }, MLX5_CQE_RESIZE_CQ);
	process_unpin(&cq->object.pin);
	cq->object.pin = pin;
	cq->address = address;
	cq->size = size;
	return 0;
}
