/* Checks whom a device's asynchronous events reach, with made-up events. */
#include "transport/verbs/nic.h"
#include "unit.h"

static const struct ibv_async_event *pending;
static int acknowledged, told;

/* NOLINTNEXTLINE(bugprone-reserved-identifier) */
int __wrap_ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
	if (!pending)
		return -1;
	*event = *pending;
	pending = NULL;
	return 0;
}

/* NOLINTNEXTLINE(bugprone-reserved-identifier) */
void __wrap_ibv_ack_async_event(struct ibv_async_event *event)
{
	acknowledged++;
}

static void notify(void *arg, int err, int event)
{
	told = err;
}

/* What the owner of port 2 is told of an event, or 0. */
static int error_after(enum ibv_event_type type, int port)
{
	struct ibv_async_event event = { .event_type = type, .element.port_num = port };
	struct ibv_context context = { .async_fd = -1 };
	struct weft_nic nic = { .device = { .port.number = 2, .notify = notify },
				.context = &context,
				.event_lock = PTHREAD_MUTEX_INITIALIZER };

	pending = &event;
	acknowledged = told = 0;
	weft_nic_read_events(&nic);
	pending = NULL;
	assert_int_equal(acknowledged, 1);
	return told;
}

static void only_our_own_port_going_down_is_told(void **state)
{
	assert_int_equal(error_after(IBV_EVENT_PORT_ERR, 1), 0);
	assert_int_equal(error_after(IBV_EVENT_PORT_ERR, 2), -FI_ENETDOWN);
}

static void a_failure_of_the_whole_device_is_told(void **state)
{
	assert_int_equal(error_after(IBV_EVENT_DEVICE_FATAL, 0), -FI_EIO);
}

static void changes_that_break_nothing_are_not_told(void **state)
{
	assert_int_equal(error_after(IBV_EVENT_PORT_ACTIVE, 2), 0);
	assert_int_equal(error_after(IBV_EVENT_GID_CHANGE, 2), 0);
	assert_int_equal(error_after(IBV_EVENT_SM_CHANGE, 2), 0);
}

UNIT_MAIN(cmocka_unit_test(only_our_own_port_going_down_is_told),
	  cmocka_unit_test(a_failure_of_the_whole_device_is_told),
	  cmocka_unit_test(changes_that_break_nothing_are_not_told))
