/* Checks a CQ's store of entries and errors, and waiting on CQs and counters, with no engine. */
#include "core/cq.h"
#include "base/compat.h"
#include "core/cntr.h"
#include "unit.h"
#include <poll.h>
#include <string.h>

enum { PATIENCE_MS = 60000, THREADS = 4, ROUNDS = 300 };

static struct weft_fabric fabric;
static struct weft_domain domain;

static void open_domain(bool serial, uint32_t version)
{
	fabric.fid.api_version = version;
	domain = (struct weft_domain){ .fabric = &fabric, .serial = serial };
	weft_gate_init(&domain.gate, serial);
}

static struct weft_cq *open_cq(struct fi_cq_attr attr)
{
	struct fid_cq *fid;

	assert_int_equal(weft_cq_open(&domain.fid, &attr, &fid, NULL), 0);
	return weft_container(fid, struct weft_cq, fid);
}

static void close_last(struct fid *fid)
{
	assert_int_equal(fi_close(fid), 0);
	assert_int_equal(domain.users, 0);
	weft_gate_destroy(&domain.gate);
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
		weft_cntr_count(cntr, false);
	}
	return NULL;
}

static void sleepers_with_different_thresholds_all_wake(void **state)
{
	struct fi_cntr_attr attr = { .wait_obj = FI_WAIT_UNSPEC };
	pthread_t threads[THREADS];
	struct fid_cntr *cntr;

	open_domain(false, FI_VERSION(1, 17));
	assert_int_equal(weft_cntr_open(&domain.fid, &attr, &cntr, NULL), 0);
	for (size_t i = 0; i < THREADS; i++)
		assert_int_equal(pthread_create(&threads[i], NULL, count_in_turn, cntr), 0);
	assert_int_equal(fi_cntr_wait(cntr, (uint64_t)THREADS * ROUNDS, PATIENCE_MS), 0);
	for (size_t i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	close_last(&cntr->fid);
}

UNIT_MAIN(cmocka_unit_test(entries_and_errors_keep_their_order_at_any_depth),
	  cmocka_unit_test(error_entries_follow_the_api_version),
	  cmocka_unit_test(descriptor_is_readable_only_after_news),
	  cmocka_unit_test(sleepers_with_different_thresholds_all_wake))
