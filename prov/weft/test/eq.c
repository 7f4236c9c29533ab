/* Checks event queues, on a fabric with no device. */
#include "api/completion/eq.h"
#include "unit.h"
#include <poll.h>
#include <rdma/fi_domain.h>
#include <signal.h>
#include <string.h>
#include <sys/time.h>

static struct fid_fabric *fabric;
static struct fid_eq *eq;
static struct weft_eq *inner;
static struct fid subject = { .context = &subject }, other;

static int set_up(void **state)
{
	struct fi_fabric_attr fabric_attr = { .api_version = FI_VERSION(1, 17) };
	struct fi_eq_attr attr = { .size = 1, .wait_obj = FI_WAIT_UNSPEC };
	int err = weft_fabric_open(&fabric_attr, &fabric, NULL) ||
		  fi_eq_open(fabric, &attr, &eq, NULL);

	inner = weft_container(eq, struct weft_eq, fid);
	return err;
}

static int tear_down(void **state)
{
	return fi_close(&eq->fid) || fi_close(&fabric->fid);
}

static ssize_t next(struct fi_eq_entry *entry, uint64_t flags)
{
	uint32_t kind;

	return fi_eq_read(eq, &kind, entry, sizeof(*entry), flags);
}

static bool readable(void)
{
	struct pollfd wait = { .events = POLLIN };

	assert_int_equal(fi_control(&eq->fid, FI_GETWAIT, &wait.fd), 0);
	return poll(&wait, 1, 0) == 1;
}

static void events_and_errors_keep_their_order_past_the_size(void **state)
{
	struct fi_eq_err_entry error = { 0 };
	struct fi_eq_entry entry;

	assert_int_equal(weft_eq_add(inner, FI_NOTIFY, &subject, NULL, 1), 0);
	assert_int_equal(weft_eq_add_error(inner, &subject, -FI_ECONNREFUSED, 8, NULL, 0), 0);
	assert_int_equal(weft_eq_add(inner, FI_NOTIFY, &subject, NULL, 2), 0);
	assert_int_equal(next(&entry, FI_PEEK), sizeof(entry));
	assert_int_equal(next(&entry, 0), sizeof(entry));
	assert_int_equal(entry.data, 1);
	assert_int_equal(next(&entry, 0), -FI_EAVAIL);
	assert_int_equal(fi_eq_readerr(eq, &error, 0), sizeof(error));
	assert_int_equal(error.err, FI_ECONNREFUSED);
	assert_ptr_equal(error.context, &subject);
	assert_non_null(strstr(fi_eq_strerror(eq, error.prov_errno, NULL, NULL, 0), "listening"));
	assert_int_equal(fi_eq_readerr(eq, &error, 0), -FI_EAGAIN);
	assert_int_equal(next(&entry, 0), sizeof(entry));
	assert_int_equal(entry.data, 2);
	assert_int_equal(next(&entry, 0), -FI_EAGAIN);
}

static void connection_data_is_cut_to_fit_but_the_entry_is_not(void **state)
{
	_Alignas(struct fi_eq_cm_entry) char buf[sizeof(struct fi_eq_cm_entry) + 3];
	const struct fi_eq_cm_entry *entry = (void *)buf;
	uint32_t kind;

	assert_int_equal(weft_eq_add_cm(inner, FI_CONNECTED, &subject, NULL, "hello", 5), 0);
	assert_int_equal(fi_eq_read(eq, &kind, buf, sizeof(*entry) - 1, 0), -FI_ETOOSMALL);
	assert_int_equal(fi_eq_read(eq, &kind, buf, sizeof(buf), 0), sizeof(buf));
	assert_int_equal(kind, FI_CONNECTED);
	assert_ptr_equal(entry->fid, &subject);
	assert_memory_equal(entry->data, "hel", 3);
}

static void error_data_is_copied_or_else_lent(void **state)
{
	static const char *const texts[] = { "copied", "lent", "lent once more" };
	char own[4];
	struct fi_eq_err_entry error = { .err_data = own, .err_data_size = sizeof(own) };

	for (size_t i = 0; i < weft_count(texts); i++)
		weft_eq_add_error(inner, &subject, -FI_EIO, 0, texts[i], strlen(texts[i]) + 1);
	assert_int_equal(fi_eq_readerr(eq, &error, 0), sizeof(error));
	assert_int_equal(error.err_data_size, sizeof(own));
	assert_memory_equal(own, "copi", sizeof(own));
	error.err_data_size = 0;
	for (size_t i = 1; i < weft_count(texts); i++) {
		assert_int_equal(fi_eq_readerr(eq, &error, 0), sizeof(error));
		assert_string_equal(error.err_data, texts[i]);
	}
}

static void a_closing_object_takes_its_events_along(void **state)
{
	struct fi_eq_entry entry;

	weft_eq_add_cm(inner, FI_CONNREQ, &subject, fi_allocinfo(), NULL, 0);
	weft_eq_add(inner, FI_NOTIFY, &other, NULL, 0);
	weft_eq_add_error(inner, &subject, -FI_EIO, 0, NULL, 0);
	weft_eq_forget(inner, &subject);
	assert_int_equal(next(&entry, FI_PEEK), sizeof(entry));
	assert_ptr_equal(entry.fid, &other);
	weft_eq_forget(inner, &other);
	assert_false(readable());
}

/* A search of the queue for each would take ten thousand million steps. */
static void errors_and_objects_are_found_in_a_long_queue(void **state)
{
	enum { COUNT = 100000 };
	static struct fid objects[COUNT];
	struct fi_eq_err_entry error = { 0 };

	for (size_t i = 0; i < COUNT; i++)
		assert_int_equal(weft_eq_add(inner, FI_NOTIFY, &objects[i], NULL, i), 0);
	for (size_t i = 0; i < COUNT; i++)
		assert_int_equal(weft_eq_add_error(inner, &objects[i], -FI_EIO, 0, NULL, 0), 0);
	for (size_t i = 0; i < COUNT; i += 2)
		weft_eq_forget(inner, &objects[i]);
	for (size_t i = 1; i < COUNT; i += 2) {
		assert_int_equal(fi_eq_readerr(eq, &error, 0), sizeof(error));
		assert_ptr_equal(error.fid, &objects[i]);
	}
	assert_int_equal(inner->subjects.count, COUNT / 2);
	for (size_t i = COUNT; i; i--)
		weft_eq_forget(inner, &objects[i - 1]);
	assert_false(readable());
}

static void on_alarm(int number)
{
}

static void a_signal_ends_an_endless_read(void **state)
{
	struct sigaction action = { .sa_handler = on_alarm, .sa_flags = SA_RESTART };
	struct itimerval often = { { 0, 5000 }, { 0, 5000 } }, never = { 0 };
	struct fi_eq_entry entry;
	uint32_t kind;

	assert_int_equal(fi_eq_sread(eq, &kind, &entry, sizeof(entry), 0, 0), -FI_EAGAIN);
	assert_int_equal(sigaction(SIGALRM, &action, NULL), 0);
	assert_int_equal(setitimer(ITIMER_REAL, &often, NULL), 0);
	assert_int_equal(fi_eq_sread(eq, &kind, &entry, sizeof(entry), -7, 0), -FI_EAGAIN);
	assert_int_equal(setitimer(ITIMER_REAL, &never, NULL), 0);
}

static void the_descriptor_is_readable_while_anything_is_queued(void **state)
{
	struct fi_eq_entry entry = { 0 };
	struct fid *fids[] = { &eq->fid };

	assert_int_equal(fi_trywait(fabric, fids, 1), 0);
	for (int i = 0; i < 2; i++)
		assert_int_equal(fi_eq_write(eq, FI_NOTIFY, &entry, sizeof(entry), 0),
				 sizeof(entry));
	for (int i = 0; i < 2; i++) {
		assert_true(readable());
		assert_int_equal(fi_trywait(fabric, fids, 1), -FI_EAGAIN);
		assert_int_equal(next(&entry, 0), sizeof(entry));
	}
	assert_false(readable());
}

static void *add_events(void *count)
{
	for (uint64_t i = 0; i < *(uint64_t *)count; i++)
		weft_eq_add(inner, FI_NOTIFY, &subject, NULL, i);
	return NULL;
}

static void a_sleeper_gets_every_event_of_another_thread(void **state)
{
	uint64_t count = 2000;
	struct fi_eq_entry entry;
	pthread_t thread;
	uint32_t kind;

	assert_int_equal(fi_eq_sread(eq, &kind, &entry, sizeof(entry), 1, 0), -FI_EAGAIN);
	assert_int_equal(pthread_create(&thread, NULL, add_events, &count), 0);
	for (uint64_t i = 0; i < count; i++) {
		assert_int_equal(fi_eq_sread(eq, &kind, &entry, sizeof(entry), -1, 0),
				 sizeof(entry));
		assert_int_equal(entry.data, i);
	}
	pthread_join(thread, NULL);
}

static void waiting_needs_a_wait_object(void **state)
{
	struct fi_eq_attr attr = { .wait_obj = FI_WAIT_MUTEX_COND };
	struct fi_eq_entry entry;
	struct fid_eq *plain;
	uint32_t kind;
	int fd;

	assert_int_equal(fi_eq_open(fabric, &attr, &plain, NULL), -FI_ENOSYS);
	attr.wait_obj = FI_WAIT_NONE;
	assert_int_equal(fi_eq_open(fabric, &attr, &plain, NULL), 0);
	assert_int_equal(fi_eq_sread(plain, &kind, &entry, sizeof(entry), -1, 0), -FI_EINVAL);
	assert_int_equal(fi_control(&plain->fid, FI_GETWAIT, &fd), -FI_ENODATA);
	assert_int_equal(fi_close(&plain->fid), 0);
}

static void what_is_in_use_stays_open(void **state)
{
	assert_int_equal(fi_close(&fabric->fid), -FI_EBUSY);
	inner->users++;
	assert_int_equal(fi_close(&eq->fid), -FI_EBUSY);
	inner->users--;
}

UNIT_MAIN(unit_with_fixture(events_and_errors_keep_their_order_past_the_size),
	  unit_with_fixture(connection_data_is_cut_to_fit_but_the_entry_is_not),
	  unit_with_fixture(error_data_is_copied_or_else_lent),
	  unit_with_fixture(a_closing_object_takes_its_events_along),
	  unit_with_fixture(errors_and_objects_are_found_in_a_long_queue),
	  unit_with_fixture(a_signal_ends_an_endless_read),
	  unit_with_fixture(the_descriptor_is_readable_while_anything_is_queued),
	  unit_with_fixture(a_sleeper_gets_every_event_of_another_thread),
	  unit_with_fixture(waiting_needs_a_wait_object),
	  unit_with_fixture(what_is_in_use_stays_open))
