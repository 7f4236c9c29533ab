/*
 * Registers are shared memory that the card polls. So a ring can be overwritten before it is seen,
 * and after one, the records of all who share the register are read.
 */
#include "nic/doorbell.h"

#include <fcntl.h>
#include <rdma/mlx5-abi.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/report.h"
#include "base/settings.h"

enum {
	REGISTERS_OFFSET = 0x800,
	PER_PAGE = REGISTERS_PER_PAGE,
	INDICES_PER_PAGE = 4, /* libmlx5 also counts two that it may not use */
	UNSHARED_REGISTERS = 4, /* the last of the static ones */
	REGISTERS = STATIC_REGISTERS + DYNAMIC_REGISTERS,
};

/* libmlx5 says what kind of page it wants through the offset at which it maps one. */
enum {
	UNCACHED_PAGES = MLX5_IB_MMAP_NC_PAGE << 8, /* the static ones, when BlueFlame is off */
	DYNAMIC_PAGES = MLX5_IB_MMAP_ALLOC_WC << 8,
	UAR_SIZE = (DYNAMIC_PAGES + DYNAMIC_REGISTERS / PER_PAGE + 1) * PAGE,
};

/* For each queue pair on a register: thousands must not be read after every ring. */
#define SWEEP_DELAY (5 * MICROSECOND)

struct doorbell {
	LIST_ENTRY(doorbell) link;
	struct uar *uar;
	unsigned int number, users;
	LIST_HEAD(, qp) qps;
	struct timer sweep;
};

struct uar {
	LIST_ENTRY(uar) link;
	uint8_t *pages;
	LIST_HEAD(, cq) cqs;
	struct doorbell doorbells[REGISTERS];
};

static LIST_HEAD(, uar) uars;
static LIST_HEAD(, doorbell) in_use;

/* A write at its end fails, because it may not grow. */
int uar_create_file(const struct port *port)
{
	struct card_label label = { .lid = port->lid };
	int fd = memfd_create("uverbs", MFD_CLOEXEC | MFD_ALLOW_SEALING);

	if (fd < 0 || write(fd, &label, sizeof(label)) < 0 || ftruncate(fd, UAR_SIZE) ||
	    lseek(fd, 0, SEEK_END) < 0 || fchmod(fd, CARD_FILE_MODE) ||
	    fcntl(fd, F_ADD_SEALS, F_SEAL_GROW | F_SEAL_SHRINK))
		err(STATUS_BROKEN, "cannot make doorbell pages; check ulimit -Hn");
	return fd;
}

struct uar *uar_open(int fd)
{
	void *pages = mmap(NULL, UAR_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	struct uar *uar;

	close(fd);
	if (pages == MAP_FAILED)
		return NULL;
	uar = allocate(sizeof(*uar));
	uar->pages = pages;
	LIST_INSERT_HEAD(&uars, uar, link);
	return uar;
}

void uar_close(struct uar *uar)
{
	LIST_REMOVE(uar, link);
	munmap(uar->pages, UAR_SIZE);
	free(uar);
}

struct card_label *uar_label(struct uar *uar)
{
	return (void *)uar->pages;
}

void uar_add_cq(struct uar *uar, struct cq *cq)
{
	LIST_INSERT_HEAD(&uar->cqs, cq, link);
}

static void attach(struct uar *uar, struct qp *qp, unsigned int number)
{
	struct doorbell *doorbell = &uar->doorbells[number];

	doorbell->uar = uar;
	doorbell->number = number;
	if (!doorbell->users++)
		LIST_INSERT_HEAD(&in_use, doorbell, link);
	LIST_INSERT_HEAD(&doorbell->qps, qp, doorbell_link);
	qp->doorbell = doorbell;
}

/* Register 0 has no BlueFlame, and is not given out. */
uint32_t uar_add_qp(struct uar *uar, struct qp *qp)
{
	unsigned int shared_end = STATIC_REGISTERS - UNSHARED_REGISTERS, best = shared_end;

	while (best < STATIC_REGISTERS && uar->doorbells[best].users)
		best++;
	if (best == STATIC_REGISTERS) {
		best = 1;
		for (unsigned int number = 2; number < shared_end; number++)
			if (uar->doorbells[number].users < uar->doorbells[best].users)
				best = number;
	}
	attach(uar, qp, best);
	return best / PER_PAGE * INDICES_PER_PAGE + best % PER_PAGE;
}

/* Unlike those of the static registers, these indices have no gaps. */
bool uar_add_qp_dynamic(struct uar *uar, struct qp *qp, uint32_t index)
{
	if (index >= DYNAMIC_REGISTERS)
		return false;
	attach(uar, qp, STATIC_REGISTERS + index);
	return true;
}

void uar_remove_qp(struct qp *qp)
{
	if (!qp->doorbell)
		return;
	LIST_REMOVE(qp, doorbell_link);
	if (--qp->doorbell->users)
		return;
	LIST_REMOVE(qp->doorbell, link);
	timer_stop(&qp->doorbell->sweep);
}

static void sweep(struct timer *timer)
{
	struct qp *qp;

	LIST_FOREACH (qp, &CONTAINER(timer, struct doorbell, sweep)->qps, doorbell_link)
		if (qp->state >= IBV_QPS_RTS && qp_read_posted(qp) &&
		    qp->sq.posted != qp->sq.started)
			qp_wake(qp);
}

/* What is written to a register is the start of the last request's control segment. */
static void ring(struct doorbell *doorbell, uint64_t value)
{
	const struct object *owner = &LIST_FIRST(&doorbell->qps)->object;
	uint32_t number = (uint32_t)be64toh(value) >> 8;
	uint16_t index = be64toh(value) >> 40;
	struct qp *qp = object_find(owner->context, OBJECT_QP, number);

	if (doorbell->users > 1 && !doorbell->sweep.due)
		timer_start(&doorbell->sweep, doorbell->users * SWEEP_DELAY, sweep);
	if (!qp || !qp->doorbell ||
	    qp->doorbell->number / PER_PAGE != doorbell->number / PER_PAGE) {
		report_misuse(owner->process,
			      "a doorbell names queue pair %#x, which is not on its page", number);
		return;
	}
	if (qp->state < IBV_QPS_RTS) {
		report_misuse(qp->object.process, "queue pair %#x was rung before RTS", number);
		return;
	}
	if (!qp_read_posted(qp))
		return;
	if ((uint16_t)(qp->sq.posted - index - 1) >= QUEUE_ENTRIES_MAX)
		report_misuse(qp->object.process,
			      "queue pair %#x was rung for request %u, but its record ends at %u",
			      number, index, qp->sq.posted);
	qp_wake(qp);
}

static uint64_t take(uint8_t *address)
{
	_Atomic uint64_t *word = (void *)address;

	return atomic_load_explicit(word, memory_order_relaxed) ? atomic_exchange(word, 0) : 0;
}

static bool poll_page(struct doorbell *doorbell, unsigned int page)
{
	uint8_t *start = doorbell->uar->pages + page * PAGE + REGISTERS_OFFSET +
			 doorbell->number % PER_PAGE * REGISTER_SIZE;
	uint64_t first = take(start), second = take(start + REGISTER_SIZE / 2);

	if (first)
		ring(doorbell, first);
	if (second)
		ring(doorbell, second);
	return first || second;
}

static bool poll_register(struct doorbell *doorbell)
{
	unsigned int page = doorbell->number / PER_PAGE;

	if (doorbell->number >= STATIC_REGISTERS)
		return !settings.deaf_registers &&
		       poll_page(doorbell, DYNAMIC_PAGES + page - STATIC_REGISTERS / PER_PAGE);
	return poll_page(doorbell, page) || poll_page(doorbell, UNCACHED_PAGES + page);
}

static bool poll_arming(struct uar *uar)
{
	uint8_t *doorbell = uar->pages + MLX5_CQ_DOORBELL;
	struct cq *cq;

	if (LIST_EMPTY(&uar->cqs) || (!take(doorbell) && !take(doorbell + UNCACHED_PAGES * PAGE)))
		return false;
	LIST_FOREACH (cq, &uar->cqs, link)
		cq_check_arming(cq);
	return true;
}

bool doorbells_exist(void)
{
	return !LIST_EMPTY(&uars);
}

bool doorbells_poll(void)
{
	struct doorbell *doorbell;
	struct uar *uar;
	bool rung = false;

	LIST_FOREACH (doorbell, &in_use, link)
		rung |= poll_register(doorbell);
	LIST_FOREACH (uar, &uars, link)
		rung |= poll_arming(uar);
	return rung;
}

void doorbells_sweep(void)
{
	struct doorbell *doorbell;

	LIST_FOREACH (doorbell, &in_use, link) {
		if (doorbell->sweep.due) {
			timer_stop(&doorbell->sweep);
			sweep(&doorbell->sweep);
		}
	}
}
