/*
 * Registers are shared memory that the card polls. So a ring can be overwritten before it is seen,
 * and after one, the records of all who share the register are read.
 */
#include "nic/doorbell.h"

#include <errno.h>
#include <fcntl.h>
#include <rdma/mlx5-abi.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/report.h"

enum {
	REGISTERS_OFFSET = 0x800,
	PER_PAGE = 2,
	INDICES_PER_PAGE = 4, /* libmlx5 also counts two that it may not use */
	UNSHARED_REGISTERS = 4, /* the last of the static ones */
	REGISTERS = STATIC_REGISTERS + DYNAMIC_REGISTERS,
	UAR_SIZE = REGISTERS / PER_PAGE * PAGE,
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
	struct context *context;
	int fd;
	uint8_t *pages;
	LIST_HEAD(, cq) cqs;
	struct doorbell doorbells[REGISTERS];
};

static LIST_HEAD(, uar) uars;
static LIST_HEAD(, doorbell) in_use;

struct uar *uar_create(struct context *context)
{
	struct uar *uar = allocate(sizeof(*uar));

	uar->context = context;
	uar->fd = memfd_create("doorbells", MFD_CLOEXEC);
	if (uar->fd < 0 || ftruncate(uar->fd, UAR_SIZE))
		err(STATUS_BROKEN, "cannot make doorbell pages; check ulimit -Hn");
	uar->pages = mmap(NULL, UAR_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, uar->fd, 0);
	if (uar->pages == MAP_FAILED)
		err(STATUS_BROKEN, "cannot map doorbell pages");
	LIST_INSERT_HEAD(&uars, uar, link);
	return uar;
}

void uar_destroy(struct uar *uar)
{
	LIST_REMOVE(uar, link);
	munmap(uar->pages, UAR_SIZE);
	close(uar->fd);
	free(uar);
}

/* The offset, in pages, has a command in its second byte and an index around it. */
int uar_map(struct uar *uar, struct call *call)
{
	uint64_t offset = call->request.argument / PAGE;
	uint64_t page = (offset & 0xff) | offset >> 16 << 8, command = offset >> 8 & 0xff;

	if (command == MLX5_IB_MMAP_ALLOC_WC && page < DYNAMIC_REGISTERS / PER_PAGE)
		page += STATIC_REGISTERS / PER_PAGE;
	else if ((command != MLX5_IB_MMAP_REGULAR_PAGE && command != MLX5_IB_MMAP_NC_PAGE) ||
		 page >= STATIC_REGISTERS / PER_PAGE)
		return EINVAL;
	call->reply.address = page * PAGE;
	call->fd = fcntl(uar->fd, F_DUPFD_CLOEXEC, 0);
	return call->fd < 0 ? errno : 0;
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

bool uar_add_qp_dynamic(struct uar *uar, struct qp *qp, uint32_t index)
{
	unsigned int number = index / INDICES_PER_PAGE * PER_PAGE + index % INDICES_PER_PAGE;

	if (index % INDICES_PER_PAGE >= PER_PAGE || number >= DYNAMIC_REGISTERS)
		return false;
	attach(uar, qp, STATIC_REGISTERS + number);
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
	uint32_t number = (uint32_t)be64toh(value) >> 8;
	uint16_t index = be64toh(value) >> 40;
	struct qp *qp = object_find(doorbell->uar->context, OBJECT_QP, number);

	if (doorbell->users > 1 && !doorbell->sweep.due)
		timer_start(&doorbell->sweep, doorbell->users * SWEEP_DELAY, sweep);
	if (!qp || !qp->doorbell ||
	    qp->doorbell->number / PER_PAGE != doorbell->number / PER_PAGE) {
		report_misuse(LIST_FIRST(&doorbell->qps)->object.process,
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

static bool poll_register(struct doorbell *doorbell)
{
	uint8_t *start = doorbell->uar->pages + doorbell->number / PER_PAGE * PAGE +
			 REGISTERS_OFFSET + doorbell->number % PER_PAGE * REGISTER_SIZE;
	uint64_t first = take(start), second = take(start + REGISTER_SIZE / 2);

	if (first)
		ring(doorbell, first);
	if (second)
		ring(doorbell, second);
	return first || second;
}

static bool poll_arming(struct uar *uar)
{
	struct cq *cq;

	if (LIST_EMPTY(&uar->cqs) || !take(uar->pages + MLX5_CQ_DOORBELL))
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
