/*
 * The lock is a word in named shared memory, where each process also has a seat. The holder has the
 * kernel make its store, to a place that the kernel reads from the seat. A process can't be stopped
 * in the middle of that call, so emptying its seat is enough to take the lock away.
 */
#include "base/hostlock.h"
#include "base/fork.h"
#include "base/log.h"
#include "base/shared.h"
#include <sched.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

enum { SEATS = 4096, PATIENCE_MS = 500, SPINS_BEFORE_SLEEP = 64, SLEEP_US = 50 };

/* To the kernel, a struct iovec. */
struct seat {
	void *target;
	atomic_size_t len;
};

_Static_assert(sizeof(struct seat) == sizeof(struct iovec), "a seat is an iovec");

struct table {
	atomic_uint_least64_t holder; /* a ticket, or 0 */
	atomic_uint_least64_t turns;
	struct seat seats[SEATS];
};

static struct {
	pthread_mutex_t mutex; /* a process's threads use its seat in turn */
	bool joined;
	struct weft_shared shared;
	struct table *table; /* NULL if it could not be joined */
	struct seat *seat;
	uint64_t ticket; /* SEATS times a number used once, plus the seat's */
	struct iovec store;
} lock = { .mutex = PTHREAD_MUTEX_INITIALIZER };

static int sit_down(void)
{
	/* The layout's version and the size of a pointer are part of the name. */
	int result = weft_shared_open(&lock.shared, sizeof(void *) == 8 ? "lock-1" : "lock-1-32",
				      sizeof(struct table));

	if (result < 0)
		return result;
	if (result)
		weft_shared_publish(&lock.shared);
	result = lock.shared.len == sizeof(struct table) ? weft_shared_claim(&lock.shared, SEATS) :
							   -FI_EINVAL;
	if (result < 0) {
		weft_shared_close(&lock.shared);
		return result;
	}
	lock.table = lock.shared.base;
	lock.seat = &lock.table->seats[result];
	return 0;
}

static void join(void)
{
	int err = sit_down();

	lock.joined = true;
	if (err)
		weft_warn("cannot share a lock through /dev/shm: %s; until it is writable, atomics "
			  "on "
			  "wide or unaligned elements don't exclude those of other processes",
			  fi_strerror(-err));
}

static void leave(void)
{
	if (lock.table)
		weft_shared_close(&lock.shared);
	lock.table = NULL;
	lock.joined = false;
}

static void lock_threads(void)
{
	pthread_mutex_lock(&lock.mutex);
}

static void unlock_threads(void)
{
	pthread_mutex_unlock(&lock.mutex);
}

static void leave_parents_seat(void)
{
	leave();
	unlock_threads();
}

WEFT_AT_FORK(WEFT_FORK_HOSTLOCK, lock_threads, unlock_threads, leave_parents_seat)

/* Waits until the holder is another. Returns false if it has had its time. */
static bool outwait(uint64_t holder)
{
	int64_t deadline = weft_now_ms() + PATIENCE_MS;

	for (unsigned spins = 0; lock.table->holder == holder; spins++) {
		if (spins < SPINS_BEFORE_SLEEP)
			sched_yield();
		else if (weft_now_ms() < deadline)
			usleep(SLEEP_US);
		else
			return false;
	}
	return true;
}

static void acquire(struct table *table)
{
	uint64_t holder = 0;

	lock.ticket = ++table->turns * SEATS + (uint64_t)(lock.seat - table->seats);
	lock.seat->target = lock.store.iov_base;
	lock.seat->len = lock.store.iov_len;
	while (!atomic_compare_exchange_strong(&table->holder, &holder, lock.ticket)) {
		if (!holder || outwait(holder)) {
			holder = 0;
			continue;
		}
		table->seats[holder % SEATS].len = 0;
		/* A store that has just begun must end. */
		if (outwait(holder))
			holder = 0;
	}
}

void weft_hostlock_take(void *target, size_t len)
{
	lock_threads();
	lock.store = (struct iovec){ target, len };
	if (!lock.joined)
		join();
	if (lock.table)
		acquire(lock.table);
}

static bool store(const void *bytes)
{
	struct iovec from = { (void *)bytes, lock.store.iov_len };

	if (lock.table) {
		ssize_t stored = process_vm_readv(getpid(), (void *)lock.seat, 1, &from, 1, 0);

		if (!stored || stored == (ssize_t)from.iov_len)
			return stored;
		/* A filter refuses the call. Only a stop between here and the copy does harm. */
		if (!lock.seat->len)
			return false;
	}
	memcpy(lock.store.iov_base, bytes, from.iov_len);
	return true;
}

bool weft_hostlock_commit(const void *bytes)
{
	bool stored = bytes && store(bytes);
	bool kept =
		!lock.table || atomic_compare_exchange_strong(&lock.table->holder, &lock.ticket, 0);

	unlock_threads();
	return bytes ? stored : kept;
}

void weft_hostlock_close(void)
{
	lock_threads();
	leave();
	unlock_threads();
}
