/* Has an atomic fetch into host memory, and moves the old values to the GPU when it ends. */
#include "proto/atomic.h"
#include "proto/gpu/gpu.h"
#include <stdlib.h>

struct weft_gpu_result {
	struct weft_buffers buffers; /* the application's */
	uint8_t old[];
};

static void end(struct weft_op *op)
{
	struct weft_gpu_result *result = op->swap.result;
	struct weft_gpu_user *user = weft_gpu_user_of(op);
	int err = op->err;

	if (!err)
		err = weft_gpu_scatter(user, &result->buffers, 0, result->old, op->xfer.len);
	if (!err)
		err = weft_gpu_flush_buffers(user, &result->buffers, op->xfer.len);
	if (err)
		weft_op_fail(op, err, NULL);
	free(result);
	weft_op_report(op);
}

int weft_gpu_step_atomic(struct weft_op *op)
{
	struct weft_gpu_result *result = malloc(sizeof(*result) + op->xfer.len);

	if (!result)
		return -FI_ENOMEM;
	result->buffers = op->xfer.result;
	weft_buffers_one(&op->xfer.result, result->old, op->xfer.len, NULL);
	op->swap.result = result;
	op->end = end;
	op->step = weft_atomic_step;
	return weft_atomic_step(op);
}
