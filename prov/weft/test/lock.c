/* Checks that a lock lets one thread in at a time, biased or not. */
#include "base/lock.h"
#include "process.h"
#include <sched.h>

enum { SEIZURES = 300 };

static struct weft_lock lock;
static atomic_bool finished;
static volatile unsigned occupants;
static atomic_uint clashes, visits;

/* Now and then it gives up the CPU while inside, so that one core is enough to show a fault. */
static void visit(bool linger)
{
	occupants = occupants + 1;
	if (linger)
		sched_yield();
	clashes += occupants != 1;
	occupants = occupants - 1;
}

static void *application(void *unused)
{
	for (unsigned i = 0; !finished; i++) {
		weft_lock_enter(&lock);
		visit(i % 4096 == 0);
		weft_lock_leave(&lock);
		visits++;
		if (i % 1024 == 512)
			sched_yield();
	}
	return NULL;
}

static void contend(bool biased, size_t applications, bool filtered)
{
	pthread_t threads[2];

	weft_lock_init(&lock, biased);
	finished = false;
	for (size_t i = 0; i < applications; i++)
		assert_int_equal(pthread_create(&threads[i], NULL, application, NULL), 0);
	for (int i = 0; i < SEIZURES; i++) {
		unsigned before = visits;

		if (filtered && i == SEIZURES / 2)
			refuse_call(SYS_membarrier);
		while (visits == before)
			sched_yield();
		weft_lock_seize(&lock);
		visit(i % 2);
		weft_lock_release(&lock);
	}
	finished = true;
	for (size_t i = 0; i < applications; i++)
		pthread_join(threads[i], NULL);
	weft_lock_destroy(&lock);
	assert_int_equal(clashes, 0);
}

static void a_biased_lock_keeps_the_service_thread_and_the_application_apart(void **state)
{
	contend(true, 1, false);
}

static void an_ordinary_lock_keeps_all_threads_apart(void **state)
{
	contend(false, 2, false);
}

static void contend_under_a_late_filter(void)
{
	contend(true, 1, true);
}

static void a_biased_lock_goes_on_when_membarrier_comes_to_be_refused(void **state)
{
	expect_clean_exit(start_child(contend_under_a_late_filter));
}

UNIT_MAIN(cmocka_unit_test(a_biased_lock_goes_on_when_membarrier_comes_to_be_refused),
	  cmocka_unit_test(a_biased_lock_keeps_the_service_thread_and_the_application_apart),
	  cmocka_unit_test(an_ordinary_lock_keeps_all_threads_apart))
