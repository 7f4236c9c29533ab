/* Checks a CQ's store of entries and errors, and waiting on CQs and counters, with no loop. */
#include "api/completion/cq.h"
#include "api/completion/cntr.h"
#include "base/compat.h"
#include "unit.h"
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

enum { PATIENCE_MS = 60000, THREADS = 4, ROUNDS = 300 };

static struct weft_fabric fabric;
static struct weft_domain domain;

static void open_domain(bool serial, uint32_t version)
{
	fabric.fid.api_version = version;
	domain = (struct weft_domain){ .fabric = &fabric, .serial = serial };
	weft_lock_init(&domain.lock, serial);
}

static struct weft_cq *open_cq(struct fi_cq_attr attr)
{
	struct fid_cq *fid;

	assert_int_equal(weft_cq_open(&domain.fid, &attr, &fid, NULL), 0);
	return weft_container(fid, struct weft_cq, fid);
}

static struct fid_cntr *open_counter(enum fi_wait_obj wait_obj)
{
	struct fi_cntr_attr attr = { .wait_obj = wait_obj };
	struct fid_cntr *cntr;

	open_domain(false, FI_VERSION(1, 17));
	assert_int_equal(weft_cntr_open(&domain.fid, &attr, &cntr, NULL), 0);
	return cntr;
}

static void close_last(struct fid *fid)
{
	assert_int_equal(fi_close(fid), 0);
	assert_int_equal(domain.users, 0);
	weft_lock_destroy(&domain.lock);
}

static bool fails(size_t number)
{
	return number % 997 < 2;
}

static void write_number(struct weft_cq *cq, size_t number)
{
	struct fi_cq_tagged_entry entry = { .op_context = (void *)number };

	if (fails(number))
		weft_cq_write_error(cq, &(struct weft_cq_error){ .entry = entry, .err = -FI_EIO });
	else
		weft_cq_write(cq, entry, number);
}

/* Reads once, and returns the number of the next entry. */
static size_t read_numbers(struct weft_cq *cq, size_t next, size_t most, bool sourced)
{
	struct fi_cq_tagged_entry entries[64];
	struct fi_cq_err_entry error = { 0 };
	fi_addr_t sources[64];
	ssize_t count = sourced ? fi_cq_readfrom(&cq->fid, entries, most, sources) :
				  fi_cq_read(&cq->fid, entries, most);

	if (fails(next)) {
		assert_int_equal(count, -FI_EAVAIL);
		assert_int_equal(fi_cq_readerr(&cq->fid, &error, 0), 1);
		assert_int_equal((uintptr_t)error.op_context, next);
		assert_int_equal(error.err, FI_EIO);
		return next + 1;
	}
	assert_in_range(count, 1, most);
	for (size_t i = 0; i < (size_t)count; i++, next++) {
		assert_false(fails(next));
		assert_int_equal(*(uintptr_t *)((char *)entries + i * cq->stride), next);
		if (sourced)
			assert_int_equal(sources[i], next);
	}
	return next;
}

static void entries_and_errors_keep_their_order_at_any_depth(void **state)
{
	uint64_t seed = 1;

	for (unsigned variant = 0; variant < 16; variant++) {
		bool sourced = variant & 4;
		size_t written = 0, next = 0;
		struct weft_cq *cq;

		open_domain(variant & 8, FI_VERSION(1, 17));
		cq = open_cq((struct fi_cq_attr){ .size = 1, .format = 1 + variant % 4 });
		if (sourced)
			assert_int_equal(weft_cq_keep_sources(cq), 0);
		for (size_t round = 0; round < 1500; round++) {
			size_t burst = round == 20 ? 10000 : unit_random(&seed, 100);
			size_t left = unit_random(&seed, 2) * unit_random(&seed, 300);

			while (burst--)
				write_number(cq, written++);
			while (next + left < written)
				next = read_numbers(cq, next, 1 + unit_random(&seed, 64), sourced);
			if (next == written)
				assert_int_equal(fi_cq_read(&cq->fid, NULL, 0), -FI_EAGAIN);
		}
		close_last(&cq->fid.fid);
	}
}

static struct weft_cq_err_entry read_detail(uint32_t version, void *err_data, size_t size)
{
	struct weft_cq_err_entry entry = { .err_data = err_data,
					   .err_data_size = size,
					   .src_addr = 7 };
	struct weft_cq *cq;

	open_domain(true, version);
	cq = open_cq((struct fi_cq_attr){ 0 });
	weft_cq_write_error(cq, &(struct weft_cq_error){
					.err = -FI_ECRC, .detail = "abcdef", .detail_len = 6 });
	assert_int_equal(fi_cq_readerr(&cq->fid, (void *)&entry, 0), 1);
	assert_memory_equal(entry.err_data, "abcd", 4);
	assert_int_equal(fi_cq_readerr(&cq->fid, (void *)&entry, 0), -FI_EAGAIN);
	close_last(&cq->fid.fid);
	return entry;
}

static void error_entries_follow_the_api_version(void **state)
{
	char own[8] = { 0 };
	struct weft_cq_err_entry entry = read_detail(FI_VERSION(1, 4), own, 4);

	assert_ptr_not_equal(entry.err_data, own);
	assert_int_equal(entry.err_data_size, 4);
	entry = read_detail(FI_VERSION(1, 19), own, 4);
	assert_string_equal(own, "abcd");
	assert_int_equal(entry.src_addr, 7);
	entry = read_detail(FI_VERSION(1, 20), NULL, 0);
	assert_int_equal(entry.err_data_size, 6);
	assert_int_equal(entry.src_addr, FI_ADDR_NOTAVAIL);
}

static void descriptor_is_readable_only_after_news(void **state)
{
	struct pollfd waiter = { .events = POLLIN };
	struct weft_cq *cq;

	open_domain(true, FI_VERSION(1, 17));
	cq = open_cq((struct fi_cq_attr){ .wait_obj = FI_WAIT_FD });
	assert_int_equal(fi_control(&cq->fid.fid, FI_GETWAIT, &waiter.fd), 0);
	for (size_t number = 2; number < 5; number++) {
		assert_int_equal(weft_cq_trywait(cq), 0);
		assert_int_equal(poll(&waiter, 1, 0), 0);
		write_number(cq, number);
		assert_int_equal(poll(&waiter, 1, 0), 1);
		assert_int_equal(weft_cq_trywait(cq), -FI_EAGAIN);
		read_numbers(cq, number, 1, false);
	}
	close_last(&cq->fid.fid);
}

/* The threads count in turn, so a single lost wake-up stops them all. */
static void *count_in_turn(void *arg)
{
	static atomic_uint places;
	struct weft_cntr *cntr = arg;

	for (uint64_t turn = places++; turn < (uint64_t)THREADS * ROUNDS; turn += THREADS) {
		if (fi_cntr_wait(&cntr->fid, turn, -1))
			break;
		weft_cntr_add(cntr, 1);
	}
	return NULL;
}

static void sleepers_with_different_thresholds_all_wake(void **state)
{
	struct fid_cntr *cntr = open_counter(FI_WAIT_UNSPEC);
	pthread_t threads[THREADS];

	for (size_t i = 0; i < THREADS; i++)
		assert_int_equal(pthread_create(&threads[i], NULL, count_in_turn, cntr), 0);
	assert_int_equal(fi_cntr_wait(cntr, (uint64_t)THREADS * ROUNDS, PATIENCE_MS), 0);
	for (size_t i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	close_last(&cntr->fid);
}

static const enum fi_wait_obj wait_objects[] = { FI_WAIT_UNSPEC, FI_WAIT_FD, FI_WAIT_YIELD };

static void threshold_is_a_value_and_only_a_hint(void **state)
{
	struct fi_cq_entry entries[4];
	fi_addr_t sources[4];
	struct weft_cq *cq;

	open_domain(false, FI_VERSION(1, 17));
	cq = open_cq(
		(struct fi_cq_attr){ .wait_obj = FI_WAIT_FD, .wait_cond = FI_CQ_COND_THRESHOLD });
	assert_int_equal(fi_cq_sread(&cq->fid, entries, 4, (void *)2, 1), -FI_EAGAIN);
	write_number(cq, 2);
	write_number(cq, 3);
	assert_int_equal(fi_cq_sread(&cq->fid, entries, 4, (void *)2, -1), 2);
	write_number(cq, 4);
	assert_int_equal(fi_cq_sreadfrom(&cq->fid, entries, 4, sources, (void *)SIZE_MAX, -1), 1);
	assert_ptr_equal(entries[0].op_context, 4);
	close_last(&cq->fid.fid);
}

static void a_condition_is_ignored_without_a_wait_object(void **state)
{
	struct fi_cq_attr attr = { .wait_obj = FI_WAIT_FD, .wait_cond = FI_CQ_COND_THRESHOLD + 1 };
	struct fid_cq *cq;

	open_domain(true, FI_VERSION(1, 17));
	assert_int_equal(weft_cq_open(&domain.fid, &attr, &cq, NULL), -FI_EINVAL);
	attr.wait_obj = FI_WAIT_NONE;
	close_last(&open_cq(attr)->fid.fid);
}

static void a_wait_lasts_for_its_timeout(void **state)
{
	struct fi_cq_entry entry;

	for (size_t i = 0; i < weft_count(wait_objects); i++) {
		struct weft_cq *cq;
		int64_t start;

		open_domain(true, FI_VERSION(1, 17));
		cq = open_cq((struct fi_cq_attr){ .wait_obj = wait_objects[i] });
		assert_int_equal(fi_cq_sread(&cq->fid, &entry, 1, NULL, 0), -FI_EAGAIN);
		start = weft_now_ms();
		assert_int_equal(fi_cq_sread(&cq->fid, &entry, 1, NULL, 20), -FI_EAGAIN);
		assert_true(weft_now_ms() - start >= 20);
		close_last(&cq->fid.fid);
	}
}

static atomic_uint handled;

static void on_signal(int number)
{
	handled++;
}

/* With SA_RESTART, as signal(3) installs it. */
static void handle_signals(void)
{
	struct sigaction action = { .sa_handler = on_signal, .sa_flags = SA_RESTART };

	assert_int_equal(sigaction(SIGUSR1, &action, NULL), 0);
	handled = 0;
}

struct sleeper {
	pthread_t thread;
	struct fid_cq *cq;
	struct fid_cntr *cntr;
	atomic_int result; /* 1 until the wait has ended */
};

static void *sleep_for_ever(void *arg)
{
	struct sleeper *sleeper = arg;
	struct fi_cq_entry entry;

	sleeper->result = sleeper->cq ? (int)fi_cq_sread(sleeper->cq, &entry, 1, NULL, -7) :
					fi_cntr_wait(sleeper->cntr, 1, -7);
	return NULL;
}

static void start_sleeper(struct sleeper *sleeper, struct fid_cq *cq, struct fid_cntr *cntr)
{
	*sleeper = (struct sleeper){ .cq = cq, .cntr = cntr, .result = 1 };
	assert_int_equal(pthread_create(&sleeper->thread, NULL, sleep_for_ever, sleeper), 0);
}

/* Repeats an action until the wait ends, since the sleeper may not have begun it yet. */
#define assert_woken(sleeper, action, wanted) \
	do { \
		for (int round = 0; round < PATIENCE_MS && (sleeper)->result == 1; round++) { \
			action; \
			usleep(1000); \
		} \
		assert_int_equal((sleeper)->result, wanted); \
		pthread_join((sleeper)->thread, NULL); \
	} while (0)

static void a_signal_ends_the_read_of_that_thread_only(void **state)
{
	handle_signals();
	for (size_t i = 0; i < weft_count(wait_objects); i++) {
		struct sleeper first, second;
		struct weft_cq *cq;

		open_domain(false, FI_VERSION(1, 17));
		cq = open_cq((struct fi_cq_attr){ .wait_obj = wait_objects[i] });
		start_sleeper(&first, &cq->fid, NULL);
		while (wait_objects[i] != FI_WAIT_YIELD && !cq->progress.armed)
			usleep(1000);
		/* This one waits behind the first, which has the descriptor. */
		start_sleeper(&second, &cq->fid, NULL);
		assert_woken(&second, pthread_kill(second.thread, SIGUSR1), -FI_EAGAIN);
		assert_int_equal(first.result, 1);
		assert_woken(&first, pthread_kill(first.thread, SIGUSR1), -FI_EAGAIN);
		close_last(&cq->fid.fid);
	}
}

static bool raise_at_second_look(void *arg)
{
	unsigned *looks = arg;

	if (++*looks == 2)
		raise(SIGUSR1);
	return *looks > 2;
}

static void a_signal_between_two_sleeps_is_not_missed(void **state)
{
	for (size_t i = 0; i < weft_count(wait_objects); i++) {
		unsigned looks = 0;
		struct weft_cq *cq;

		handle_signals();
		open_domain(true, FI_VERSION(1, 17));
		cq = open_cq((struct fi_cq_attr){ .wait_obj = wait_objects[i] });
		weft_progress_wait(&cq->progress, raise_at_second_look, &looks, -1,
				   WEFT_SIGNAL_ENDS);
		assert_int_equal(looks, 2);
		assert_int_equal(handled, 1);
		/* The thread has its own mask back. */
		raise(SIGUSR1);
		assert_int_equal(handled, 2);
		close_last(&cq->fid.fid);
	}
}

static void cq_signal_ends_every_wait_or_else_the_next(void **state)
{
	for (size_t i = 0; i < weft_count(wait_objects); i++) {
		struct sleeper sleepers[THREADS];
		struct fi_cq_entry entry;
		struct weft_cq *cq;
		int64_t start;

		open_domain(false, FI_VERSION(1, 17));
		cq = open_cq((struct fi_cq_attr){ .wait_obj = wait_objects[i] });
		assert_int_equal(fi_cq_signal(&cq->fid), 0);
		assert_int_equal(fi_cq_sread(&cq->fid, &entry, 1, NULL, -1), -FI_EAGAIN);
		start = weft_now_ms();
		assert_int_equal(fi_cq_sread(&cq->fid, &entry, 1, NULL, 5), -FI_EAGAIN);
		assert_true(weft_now_ms() - start >= 5);
		for (size_t j = 0; j < THREADS; j++)
			start_sleeper(&sleepers[j], &cq->fid, NULL);
		for (size_t j = 0; j < THREADS; j++)
			assert_woken(&sleepers[j], fi_cq_signal(&cq->fid), -FI_EAGAIN);
		close_last(&cq->fid.fid);
	}
}

static void a_wait_for_a_count_goes_on_after_a_signal(void **state)
{
	for (size_t i = 0; i < weft_count(wait_objects); i++) {
		struct fid_cntr *cntr = open_counter(wait_objects[i]);
		struct sleeper sleeper;

		handle_signals();
		start_sleeper(&sleeper, NULL, cntr);
		while (handled < 5 && sleeper.result == 1) {
			pthread_kill(sleeper.thread, SIGUSR1);
			usleep(1000);
		}
		assert_woken(&sleeper, fi_cntr_add(cntr, 1), 0);
		close_last(&cntr->fid);
	}
}

static void count_failure(struct fid_cntr *cntr)
{
	weft_cntr_fail(weft_container(cntr, struct weft_cntr, fid));
}

static void an_error_that_was_read_ends_no_wait(void **state)
{
	struct fid_cntr *cntr = open_counter(FI_WAIT_UNSPEC);
	struct weft_cq *cq = open_cq((struct fi_cq_attr){ 0 });

	write_number(cq, 0);
	count_failure(cntr);
	read_numbers(cq, 0, 1, false);
	assert_int_equal(fi_cntr_wait(cntr, 1, 1), -FI_ETIMEDOUT);
	count_failure(cntr);
	assert_int_equal(fi_cntr_readerr(cntr), 2);
	assert_int_equal(fi_cntr_wait(cntr, 1, 1), -FI_ETIMEDOUT);
	assert_int_equal(fi_cntr_adderr(cntr, 1), 0);
	assert_int_equal(fi_cntr_wait(cntr, 1, 1), -FI_ETIMEDOUT);
	count_failure(cntr);
	assert_int_equal(fi_cntr_seterr(cntr, 9), 0);
	assert_int_equal(fi_cntr_wait(cntr, 1, 1), -FI_ETIMEDOUT);
	assert_int_equal(fi_cntr_readerr(cntr), 9);
	assert_int_equal(fi_close(&cq->fid.fid), 0);
	close_last(&cntr->fid);
}

static void a_failure_just_before_the_wait_ends_it_once(void **state)
{
	struct fid_cntr *cntr = open_counter(FI_WAIT_UNSPEC);

	count_failure(cntr);
	assert_int_equal(fi_cntr_wait(cntr, 1, -1), -FI_EAVAIL);
	assert_int_equal(fi_cntr_wait(cntr, 1, 1), -FI_ETIMEDOUT);
	close_last(&cntr->fid);
}

static void any_change_of_the_errors_ends_a_wait(void **state)
{
	for (size_t i = 0; i < weft_count(wait_objects); i++) {
		struct fid_cntr *cntr = open_counter(wait_objects[i]);
		struct sleeper sleeper;
		uint64_t errors = UINT32_MAX;

		start_sleeper(&sleeper, NULL, cntr);
		assert_woken(&sleeper, (fi_cntr_adderr(cntr, 1), fi_cntr_seterr(cntr, 0)),
			     -FI_EAVAIL);
		start_sleeper(&sleeper, NULL, cntr);
		assert_woken(&sleeper, fi_cntr_seterr(cntr, errors--), -FI_EAVAIL);
		start_sleeper(&sleeper, NULL, cntr);
		assert_woken(&sleeper, (count_failure(cntr), fi_cntr_readerr(cntr)), -FI_EAVAIL);
		close_last(&cntr->fid);
	}
}

static void a_counter_has_no_operation_flags(void **state)
{
	struct fid_cntr *cntr = open_counter(FI_WAIT_NONE);
	uint64_t flags = FI_SEND;

	assert_int_equal(fi_control(&cntr->fid, FI_SETOPSFLAG, &flags), -FI_EBADFLAGS);
	assert_int_equal(fi_control(&cntr->fid, FI_GETOPSFLAG, &flags), 0);
	assert_int_equal(flags, 0);
	assert_int_equal(fi_control(&cntr->fid, FI_SETOPSFLAG, &flags), 0);
	close_last(&cntr->fid);
}

UNIT_MAIN(cmocka_unit_test(entries_and_errors_keep_their_order_at_any_depth),
	  cmocka_unit_test(error_entries_follow_the_api_version),
	  cmocka_unit_test(descriptor_is_readable_only_after_news),
	  cmocka_unit_test(sleepers_with_different_thresholds_all_wake),
	  cmocka_unit_test(threshold_is_a_value_and_only_a_hint),
	  cmocka_unit_test(a_condition_is_ignored_without_a_wait_object),
	  cmocka_unit_test(a_wait_lasts_for_its_timeout),
	  cmocka_unit_test(a_signal_ends_the_read_of_that_thread_only),
	  cmocka_unit_test(a_signal_between_two_sleeps_is_not_missed),
	  cmocka_unit_test(cq_signal_ends_every_wait_or_else_the_next),
	  cmocka_unit_test(a_wait_for_a_count_goes_on_after_a_signal),
	  cmocka_unit_test(an_error_that_was_read_ends_no_wait),
	  cmocka_unit_test(a_failure_just_before_the_wait_ends_it_once),
	  cmocka_unit_test(any_change_of_the_errors_ends_a_wait),
	  cmocka_unit_test(a_counter_has_no_operation_flags))
