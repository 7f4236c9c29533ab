/* Translates the results of verbs calls and work completions. */
#include "transport/verbs/status.h"

int weft_status_call(int result)
{
	if (!result)
		return 0;
	if (result != -1)
		errno = result < 0 ? -result : result;
	return weft_errno();
}

int weft_status_post(int result)
{
	int err = weft_status_call(result);

	return err == -FI_ENOMEM ? -FI_EAGAIN : err;
}

int weft_status_completion(int status, bool receive)
{
	switch (status) {
	case IBV_WC_SUCCESS:
		return 0;
	case IBV_WC_LOC_LEN_ERR:
		return receive ? -FI_ETRUNC : -FI_EMSGSIZE;
	/* Soft-RoCE reports a short buffer with these two, on RC and on UD. */
	case IBV_WC_LOC_QP_OP_ERR:
	case IBV_WC_REM_INV_REQ_ERR:
		return receive ? -FI_ETRUNC : -FI_EINVAL;
	case IBV_WC_LOC_EEC_OP_ERR:
	case IBV_WC_REM_INV_RD_REQ_ERR:
	case IBV_WC_INV_EECN_ERR:
		return -FI_EINVAL;
	case IBV_WC_LOC_PROT_ERR:
	case IBV_WC_LOC_ACCESS_ERR:
	case IBV_WC_REM_ACCESS_ERR:
	case IBV_WC_LOC_RDD_VIOL_ERR:
		return -FI_EACCES;
	case IBV_WC_WR_FLUSH_ERR:
		return -FI_ECANCELED;
	case IBV_WC_MW_BIND_ERR:
		return -FI_EKEYREJECTED;
	case IBV_WC_BAD_RESP_ERR:
	case IBV_WC_REM_OP_ERR:
		return -FI_EREMOTEIO;
	case IBV_WC_RETRY_EXC_ERR:
	case IBV_WC_RESP_TIMEOUT_ERR:
		return -FI_ETIMEDOUT;
	case IBV_WC_RNR_RETRY_EXC_ERR:
		return -FI_ENORX;
	case IBV_WC_REM_ABORT_ERR:
		return -FI_ECONNABORTED;
	case IBV_WC_INV_EEC_STATE_ERR:
		return -FI_EOPBADSTATE;
	case IBV_WC_FATAL_ERR:
		return -FI_ENODEV;
	default:
		return -FI_EIO;
	}
}

const char *weft_status_text(int status)
{
	return ibv_wc_status_str((enum ibv_wc_status)status);
}

const char *weft_status_event_text(int event)
{
	return ibv_event_type_str(event);
}
