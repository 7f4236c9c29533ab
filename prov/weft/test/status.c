/* Checks the translation of each driver's way of failing, and of completion statuses. */
#include "transport/verbs/status.h"
#include "unit.h"
#include <errno.h>
#include <infiniband/verbs.h>
#include <string.h>

static void each_convention_gives_the_same_code(void **state)
{
	errno = EBUSY;
	assert_int_equal(weft_status_call(0), 0);
	assert_int_equal(weft_status_call(EINVAL), -FI_EINVAL);
	assert_int_equal(weft_status_call(-EINVAL), -FI_EINVAL);
	errno = EINVAL;
	assert_int_equal(weft_status_call(-1), -FI_EINVAL);
}

static void a_full_queue_is_eagain_in_each_convention(void **state)
{
	errno = 0;
	assert_int_equal(weft_status_post(ENOMEM), -FI_EAGAIN);
	assert_int_equal(weft_status_post(-ENOMEM), -FI_EAGAIN);
	errno = ENOMEM;
	assert_int_equal(weft_status_post(-1), -FI_EAGAIN);
	assert_int_equal(weft_status_post(EINVAL), -FI_EINVAL);
}

static void a_failed_call_is_never_success_nor_a_reason_to_retry(void **state)
{
	errno = 0;
	assert_true(weft_errno() < 0);
	errno = 0;
	assert_true(weft_status_call(-1) < 0);
	assert_int_equal(weft_status_call(EAGAIN), -FI_ENOMEM);
}

static void common_failures_have_fitting_codes(void **state)
{
	assert_int_equal(weft_status_completion(IBV_WC_REM_ACCESS_ERR, false), -FI_EACCES);
	assert_int_equal(weft_status_completion(IBV_WC_LOC_PROT_ERR, true), -FI_EACCES);
	assert_int_equal(weft_status_completion(IBV_WC_LOC_LEN_ERR, true), -FI_ETRUNC);
	assert_int_equal(weft_status_completion(IBV_WC_LOC_LEN_ERR, false), -FI_EMSGSIZE);
	assert_int_equal(weft_status_completion(IBV_WC_WR_FLUSH_ERR, true), -FI_ECANCELED);
	assert_int_equal(weft_status_completion(IBV_WC_RETRY_EXC_ERR, false), -FI_ETIMEDOUT);
	assert_int_equal(weft_status_completion(IBV_WC_RNR_RETRY_EXC_ERR, false), -FI_ENORX);
}

static void every_status_even_an_unknown_one_has_an_error_and_words(void **state)
{
	assert_int_equal(weft_status_completion(IBV_WC_SUCCESS, false), 0);
	for (int status = 1; status < 64; status++) {
		for (int receive = 0; receive < 2; receive++) {
			int err = weft_status_completion(status, receive);

			assert_true(err < 0 && err != -FI_EAGAIN);
		}
		assert_true(strlen(weft_status_text(status)) > 0);
	}
}

UNIT_MAIN(cmocka_unit_test(each_convention_gives_the_same_code),
	  cmocka_unit_test(a_full_queue_is_eagain_in_each_convention),
	  cmocka_unit_test(a_failed_call_is_never_success_nor_a_reason_to_retry),
	  cmocka_unit_test(common_failures_have_fitting_codes),
	  cmocka_unit_test(every_status_even_an_unknown_one_has_an_error_and_words))
