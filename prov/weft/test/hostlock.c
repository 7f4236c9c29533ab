/* Checks that atomics exclude each other across processes, even ones that stop or die. */
#include "base/hostlock.h"
#include "base/arith.h"
#include "process.h"
#include <complex.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>

enum { PROCESSES = 3, ELEMENTS = 8, LEAST_TURNS = 20 };

static struct {
	_Alignas(32) char memory[32 * ELEMENTS + 1];
	atomic_uint calls, last, turns;
	int word;
} * shared;

static const struct sum {
	unsigned datatype;
	size_t offset;
	const void *one;
} sums[] = {
	{ FI_UINT8, 0, &(uint8_t){ 1 } },
	{ FI_UINT16, 0, &(uint16_t){ 1 } },
	{ FI_INT32, 0, &(int32_t){ 1 } },
	{ FI_INT32, 1, &(int32_t){ 1 } },
	{ FI_DOUBLE, 0, &(double){ 1 } },
	{ FI_DOUBLE_COMPLEX, 0, &(double complex){ 1 + I } },
	{ FI_LONG_DOUBLE_COMPLEX, 0, &(long double complex){ 1 + I } },
}, *sum;

static int set_up(void **state)
{
	shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		      0);
	return shared == MAP_FAILED;
}

static int tear_down(void **state)
{
	weft_hostlock_close();
	return munmap(shared, sizeof(*shared));
}

/* Goes on until the processes have often come between each other's calls. */
static void add_ones(void)
{
	size_t size = weft_arith_size(sum->datatype);
	char ones[32 * ELEMENTS];
	unsigned self = (unsigned)getpid();

	for (size_t i = 0; i < ELEMENTS; i++)
		memcpy(ones + i * size, sum->one, size);
	while (shared->turns < LEAST_TURNS) {
		for (int i = 0; i < 500; i++)
			weft_arith_apply(sum->datatype, FI_SUM, shared->memory + sum->offset, ones,
					 NULL, NULL, ELEMENTS);
		shared->calls += 500;
		shared->turns += atomic_exchange(&shared->last, self) != self;
	}
	weft_hostlock_close();
}

static void contend(void)
{
	_Alignas(32) char expected[32] = { 0 }, matched[32];
	pid_t children[PROCESSES];

	memset(shared, 0, sizeof(*shared));
	for (size_t i = 0; i < PROCESSES; i++)
		children[i] = start_child(add_ones);
	for (size_t i = 0; i < PROCESSES; i++)
		expect_clean_exit(children[i]);
	for (unsigned i = 0; i < shared->calls; i++)
		weft_arith_combine(sum->datatype, FI_SUM, expected, sum->one, 1);

	/* A long double has padding, so the comparing is left to FI_CSWAP, which zeroes a match. */
	for (size_t i = 0, size = weft_arith_size(sum->datatype); i < ELEMENTS; i++) {
		_Alignas(32) char zero[32] = { 0 };

		memcpy(matched, shared->memory + sum->offset + i * size, size);
		weft_arith_apply(sum->datatype, FI_CSWAP, matched, zero, expected, NULL, 1);
		assert_memory_equal(matched, zero, weft_min(size, 10));
	}
}

static void processes_lose_no_update_of_any_width_or_alignment(void **state)
{
	for (sum = sums; sum < sums + weft_count(sums); sum++)
		contend();
}

static void contend_under_a_filter(void)
{
	refuse_call(SYS_process_vm_readv);
	sum = &sums[weft_count(sums) - 1];
	contend();
	weft_hostlock_close();
}

static void no_update_is_lost_when_a_filter_refuses_the_kernels_copy(void **state)
{
	expect_clean_exit(start_child(contend_under_a_filter));
}

static void stop_while_holding(void)
{
	weft_hostlock_take(&shared->word, sizeof(int));
	raise(SIGSTOP);
	assert_false(weft_hostlock_commit(&(int){ 1 }));
	weft_hostlock_close();
}

static void store_despite(int signal)
{
	pid_t child = start_child(stop_while_holding);
	int status;

	assert_int_equal(waitpid(child, &status, WUNTRACED), child);
	if (signal == SIGKILL)
		kill(child, SIGKILL);
	do
		weft_hostlock_take(&shared->word, sizeof(int));
	while (!weft_hostlock_commit(&(int){ 2 }));
	kill(child, SIGCONT);
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, signal == SIGKILL ? SIGKILL : 0);
	assert_int_equal(shared->word, 2);
}

static void a_stopped_holder_loses_the_lock_and_its_store(void **state)
{
	store_despite(SIGSTOP);
}

static void a_killed_holder_loses_the_lock(void **state)
{
	store_despite(SIGKILL);
}

UNIT_MAIN(unit_with_fixture(processes_lose_no_update_of_any_width_or_alignment),
	  unit_with_fixture(no_update_is_lost_when_a_filter_refuses_the_kernels_copy),
	  unit_with_fixture(a_stopped_holder_loses_the_lock_and_its_store),
	  unit_with_fixture(a_killed_holder_loses_the_lock))
